"""The named data sets: their mirrors, checksums and download cache."""

import gzip
import hashlib
import io
import os
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from digitlens.datasets import arrays
from digitlens.datasets.records import Dataset, validate_samples
from digitlens.errors import InputError
from digitlens.storage import write_bytes

ProgressCallback = Callable[[str, int, int], object]  # file name, bytes received, total bytes (0 if unknown)

_MAX_DOWNLOAD_BYTES = 256 << 20
_IDX_FILES = [f"{part}-{role}-ubyte.gz" for part in ("train", "t10k") for role in ("images-idx3", "labels-idx1")]


@dataclass(frozen=True, slots=True)
class Remote:
    """Mirror URLs and each file's SHA-256. IDX files are hashed decompressed, since mirrors' compression differs."""

    mirrors: tuple[str, ...]
    checksums: dict[str, str]


def _map_idx_checksums(*checksums: str) -> dict[str, str]:
    return dict(zip(_IDX_FILES, checksums, strict=True))


REMOTES = {
    "mnist": Remote(
        ("https://ossci-datasets.s3.amazonaws.com/mnist/", "https://storage.googleapis.com/cvdf-datasets/mnist/"),
        _map_idx_checksums(
            "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
            "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
            "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
            "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
        ),
    ),
    "fashion-mnist": Remote(
        (
            "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
            "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        ),
        _map_idx_checksums(
            "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
            "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
            "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
            "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
        ),
    ),
    "cifar10": Remote(
        ("https://www.cs.toronto.edu/~kriz/",),
        {"cifar-10-binary.tar.gz": "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"},
    ),
}
NAMES = ("digits", *REMOTES)


def get_cache_directory() -> Path:
    if override := os.environ.get("DIGITLENS_DATA"):
        return Path(override).expanduser()
    import pooch

    return Path(pooch.os_cache("digitlens"))


def read_named(name: str, progress: ProgressCallback | None = None) -> Dataset:
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        return Dataset.from_splits(name, validate_samples(name, digits.images.astype(np.uint8), digits.target))
    files = [_find_cached_file(name, file) or _download_file(name, file, progress) for file in REMOTES[name].checksums]
    if name == "cifar10":
        return Dataset.from_splits(name, *arrays.read_cifar(files[0]))
    images, labels, test_images, test_labels = map(arrays.read_array, files)
    return Dataset.from_splits(
        name, validate_samples(name, images, labels), validate_samples(name, test_images, test_labels)
    )


def _verify_checksum(name: str, file: str, content: bytes) -> bool:
    if file in _IDX_FILES and content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(_MAX_DOWNLOAD_BYTES)
        except (OSError, EOFError, zlib.error):
            return False
    return hashlib.sha256(content).hexdigest() == REMOTES[name].checksums[file]


def _find_cached_file(name: str, file: str) -> Path | None:
    root, decompressed_name = get_cache_directory(), file.removesuffix(".gz")
    for directory in (root / name, root):
        for path in (
            directory / decompressed_name,
            directory / decompressed_name.replace("-idx", ".idx"),
            directory / file,
        ):
            if path.is_file() and _verify_checksum(name, file, path.read_bytes()):
                return path
    if (corrupt_path := root / name / file).exists():
        raise InputError(f"the checksum does not match {name}'s; delete it to download it again", source=corrupt_path)
    return None


class _DownloadBuffer(io.BytesIO):
    """An in-memory download target that also implements pooch's progress bar interface, to receive the total size."""

    total = 0

    def __init__(self, file: str, progress: ProgressCallback | None) -> None:
        super().__init__()
        self._file, self._progress = file, progress

    def update(self, _: int) -> None:
        if self.tell() > _MAX_DOWNLOAD_BYTES:
            raise OSError("the download is too large")
        if self._progress:
            self._progress(self._file, self.tell(), self.total)

    def reset(self) -> None:
        pass

    def close(self) -> None:
        pass


def _download_file(name: str, file: str, progress: ProgressCallback | None) -> Path:
    import pooch

    remote, directory, custom_mirror = REMOTES[name], get_cache_directory() / name, os.environ.get("DIGITLENS_MIRROR")
    mirrors = (f"{custom_mirror.rstrip('/')}/{name}/",) if custom_mirror else remote.mirrors
    cause = "no server could supply it"
    for mirror in mirrors:
        buffer = _DownloadBuffer(file, progress)
        try:
            pooch.HTTPDownloader(progressbar=buffer, chunk_size=1 << 16, timeout=15)(mirror + file, buffer, None)
        except OSError:  # requests' errors are among these
            continue
        if _verify_checksum(name, file, buffer.getvalue()):
            write_bytes(directory / file, buffer.getvalue())
            return directory / file
        cause = "it arrived with the wrong checksum"
    missing = ", ".join(file_name for file_name in remote.checksums if not _find_cached_file(name, file_name))
    raise InputError(
        f"can't download {file} ({cause}); get {missing} from {mirrors[0]} and put them in {directory}",
        source=name,
    )
