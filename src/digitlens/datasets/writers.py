"""Writers for every data set format that can be read."""

import csv
import gzip
import io
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from digitlens.datasets import arrays
from digitlens.datasets.records import Dataset, Samples, infer_full_scale
from digitlens.errors import UsageError
from digitlens.notation.csv_escaping import escape_formula
from digitlens.storage import StrPath, atomic_write, check_output

FORMATS = ("npz", "csv", "npy", "idx", "folders")


def export(
    data: Dataset, path: StrPath, format: str | None = None, *, scale: bool = False, inputs: Iterable[StrPath] = ()
) -> list[Path]:
    """Write `data` to `path` and return the paths written. With `scale`, pixels become float32 from 0 to 1.

    npz is one file, and so is csv if `path` ends in .csv. Otherwise `path` is a directory. None of `inputs` is
    replaced.
    """
    path, inputs = Path(path), list(inputs)
    suffix = path.suffix.casefold().lstrip(".")
    format = format or (suffix if suffix in ("npz", "csv") else None)
    if format not in FORMATS:
        raise UsageError(f"end the name in .npz or .csv, or give a format: {', '.join(FORMATS)}", source=path)
    if format == "npz" and suffix != "npz":
        raise UsageError("end the name in .npz, so that it can be read again", source=path)
    splits = {"train": data.train, "test": data.test}
    if not (data.train and data.test) or format == suffix == "csv":
        splits = {"": data.all_samples}
    if scale:
        max_intensity = np.float32(infer_full_scale(max(float(samples.images.max()) for samples in splits.values())))
        splits = {
            name: Samples((samples.images / max_intensity).astype(np.float32), samples.labels)
            for name, samples in splits.items()
        }
    if format == "folders":
        return [_export_images(splits, path)]
    if format == "csv":
        files = {
            path if suffix == "csv" else path / f"{name or 'train'}.csv": samples for name, samples in splits.items()
        }
        for file in files:
            check_output(file, inputs)
        for file, samples in files.items():
            with atomic_write(file) as output:
                _write_table(output, samples)
        return list(files)
    arrays_by_name = {
        f"{name}_{role}".lstrip("_"): array
        for name, samples in splits.items()
        for role, array in (("images", samples.images), ("labels", samples.labels))
        if array is not None
    }
    if format == "npz":
        with atomic_write(path, inputs=inputs) as output:
            np.savez_compressed(output, **cast(dict[str, Any], arrays_by_name))
        return [path]
    return _export_arrays(arrays_by_name, path, format, inputs)


def _export_arrays(
    arrays_by_name: dict[str, np.ndarray], directory: Path, format: str, inputs: list[StrPath]
) -> list[Path]:
    if format == "idx" and any(array.dtype.kind == "U" for array in arrays_by_name.values()):
        raise UsageError("IDX files can't hold labels that are text; export to npz, npy, csv or folders")
    files = {directory / _build_file_name(name, array, format): array for name, array in arrays_by_name.items()}
    for file in files:
        check_output(file, inputs)
    for file, array in files.items():
        with atomic_write(file) as output:
            if format == "npy":
                np.save(output, array, allow_pickle=False)
                continue
            fits_uint8 = array.ndim == 1 and array.min() >= 0 and array.max() <= 255
            with gzip.GzipFile("", "wb", 4, output, mtime=0) as compressed:
                arrays.write_idx(cast(IO[bytes], compressed), array.astype(np.uint8) if fits_uint8 else array)
    return list(files)


def _build_file_name(name: str, array: np.ndarray, format: str) -> str:
    if format == "npy":
        return f"{name}.npy"
    return f"{name.replace('test', 't10k').replace('_', '-')}-idx{array.ndim}-ubyte.gz"


def _export_images(splits: dict[str, Samples], directory: Path) -> Path:
    from digitlens.datasets.image_directories import write_image_directories

    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise UsageError("this path exists and is not an empty directory; choose another", source=directory)
    if not directory.exists():
        check_output(directory)
    temporary_path = directory.resolve().with_name(f".{os.urandom(6).hex()}.part")
    try:
        for name, samples in splits.items():
            write_image_directories(temporary_path / name, samples)
        if directory.exists():
            directory.rmdir()
        temporary_path.rename(directory)
    finally:
        shutil.rmtree(temporary_path, ignore_errors=True)
    return directory


def _write_table(file: IO[bytes], samples: Samples) -> None:
    """Write `samples` in Kaggle's CSV layout. For non-square images, column names are `ROWxCOLUMN` coordinates."""
    shape = samples.images.shape[1:]
    if len(shape) == 2 and shape[0] == shape[1]:
        names = [f"pixel{i}" for i in range(shape[0] * shape[1])]
    else:
        names = ["x".join(str(i + 1) for i in coordinates) for coordinates in np.ndindex(shape)]
    with io.TextIOWrapper(file, "utf-8", newline="") as text:
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(names if samples.labels is None else ["label", *names])
        for start in range(0, len(samples), 1000):
            block = samples[start : start + 1000]
            # Pixels have few distinct values, so each is formatted once.
            values, value_indices = np.unique(block.images, return_inverse=True)
            rows = values.astype(str).astype(object)[value_indices.reshape(len(block), -1)].tolist()
            if block.labels is not None:
                rows = [[escape_formula(label), *row] for label, row in zip(block.labels, rows, strict=True)]
            writer.writerows(rows)
