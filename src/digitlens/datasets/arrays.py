"""The binary formats: IDX, NumPy's .npy and .npz, and CIFAR-10's archive."""

import gzip
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import IO, cast

import numpy as np

from digitlens.datasets.records import Samples, check_byte_count
from digitlens.errors import DigitlensError, InputError

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_DECODE_ERRORS = (EOFError, ValueError, TokenError, SyntaxError, zlib.error, zipfile.BadZipFile, OSError, RuntimeError)


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    """Convert the decoding errors of libraries into an InputError for `path`."""
    try:
        yield
    except _DECODE_ERRORS as error:
        if isinstance(error, DigitlensError) or getattr(error, "filename", None):
            raise
        raise InputError("the file is damaged or cut short; copy or export it again", source=path) from error


@contextmanager
def open_decompressed(path: Path) -> Iterator[IO[bytes]]:
    """Open `path`, decompressing it if its content is gzip. Browsers often decompress without renaming."""
    with path.open("rb") as file, _translate_errors(path):
        yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == b"\x1f\x8b" else file


def read_array(path: Path) -> np.ndarray:
    """Read the array in the IDX or .npy file `path`."""
    with open_decompressed(path) as file:
        magic = file.read(4)
        if magic == b"\x93NUM":
            file.seek(0)
            return _read_npy(path, file)
        if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _IDX_TYPES or not magic[3]:
            raise InputError("not a data set; give IDX, CSV, .npy or .npz files, or a directory per class", source=path)
        shape = np.frombuffer(file.read(4 * magic[3]), ">u4", magic[3]).tolist()
        dtype = np.dtype(_IDX_TYPES[magic[2]])
        check_byte_count(path, prod(shape) * dtype.itemsize)
        # Requesting one extra byte detects an overlong file, and makes gzip verify its checksum.
        return np.frombuffer(bytearray(file.read(prod(shape) * dtype.itemsize + 1)), dtype).reshape(shape)


def _read_npy(source: object, file: IO[bytes]) -> np.ndarray:
    formats = np.lib.format
    read_header = formats.read_array_header_2_0 if formats.read_magic(file)[0] > 1 else formats.read_array_header_1_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError("holds pickled objects, which are unsafe to load; save numbers or text instead", source=source)
    check_byte_count(source, prod(shape) * dtype.itemsize)
    file.seek(0)
    return formats.read_array(file, allow_pickle=False)


def list_npz_members(path: Path) -> list[str]:
    with _translate_errors(path), zipfile.ZipFile(path) as archive:
        check_byte_count(path, sum(member.file_size for member in archive.infolist()))
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def read_npz_member(path: Path, name: str) -> np.ndarray:
    with _translate_errors(path), zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as file:
        return _read_npy(f"{path} ({name})", file)


def write_idx(file: IO[bytes], array: np.ndarray) -> None:
    code = next((code for code, dtype in _IDX_TYPES.items() if np.can_cast(array.dtype, dtype)), 0x0E)
    file.write(bytes([0, 0, code, array.ndim]) + np.array(array.shape, ">u4").tobytes())
    file.write(array.astype(_IDX_TYPES[code]).tobytes())


def read_cifar(path: Path) -> tuple[Samples, Samples]:
    """Return the training and test splits of CIFAR-10's binary archive. A record is a label and three planes."""
    batches = {}
    with tarfile.open(path) as archive:
        for member in archive:
            if member.name.endswith(".bin") and (file := archive.extractfile(member)):
                batches[Path(member.name).stem] = np.frombuffer(file.read(), np.uint8).reshape(-1, 1 + 3 * 32 * 32)

    def join_batches(prefix: str) -> Samples:
        records = np.concatenate([batches[name] for name in sorted(batches) if name.startswith(prefix)])
        images = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        return Samples(np.ascontiguousarray(images), records[:, 0].astype(np.int64))

    return join_batches("data_batch"), join_batches("test_batch")
