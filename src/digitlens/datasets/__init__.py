"""Labelled image data sets, loaded by name or by path."""

import os
from dataclasses import replace
from pathlib import Path

from digitlens.datasets.catalogue import NAMES, ProgressCallback, get_cache_directory, read_named
from digitlens.datasets.discovery import contains_data_files, list_input_files, read_path
from digitlens.datasets.records import Dataset, Samples, Size
from digitlens.datasets.splitting import SPLITS, split_dataset
from digitlens.datasets.writers import FORMATS, export
from digitlens.errors import InputError
from digitlens.storage import StrPath

__all__ = [
    "FORMATS",
    "NAMES",
    "SPLITS",
    "Dataset",
    "Samples",
    "Size",
    "contains_data_files",
    "export",
    "get_cache_directory",
    "list_source_files",
    "load",
    "read",
    "split_dataset",
]


def load(
    source: StrPath = "digits",
    *,
    test_size: float | None = None,
    seed: int = 0,
    split: str | None = None,
    size: Size | None = None,
    label_column: str | None = None,
    progress: ProgressCallback | None = None,
) -> Dataset:
    """Read `source` and, if it has no test split, hold one out. Unlabelled images are all in `test`.

    `test_size` is a fraction (0.3 by default) or a count. `split` is "stratified" (the default), "random" or "ordered".
    If either is given for a data set with a test split, its training split is divided instead, for validation.
    """
    return split_dataset(read(source, size=size, label_column=label_column, progress=progress), test_size, seed, split)


def read(
    source: StrPath,
    *,
    size: Size | None = None,
    label_column: str | None = None,
    progress: ProgressCallback | None = None,
) -> Dataset:
    """Read `source` as it is stored. An existing path has priority over a name.

    `size` is (width, height): the shape of flat rows that are not square, or the size to scale image files to.
    `label_column` is a CSV column's name, or "first", "last" or "none".
    """
    if os.fspath(source) and Path(source).exists():
        data = read_path(Path(source), size, label_column)
        if data.train.images.shape[1] == 1 < (length := data.train.images.shape[2]):
            note = f"Rows of {length} pixels are not square, so each is one pixel high; --size sets their shape."
            return replace(data, notes=(*data.notes, note))
        return data
    if isinstance(source, str) and (name := source.casefold()) in NAMES:
        return read_named(name, progress)
    raise InputError(f"no such file or directory; give a path, or one of {', '.join(NAMES)}", source=source)


def list_source_files(source: StrPath) -> list[Path]:
    """Return the files that reading `source` may open, which no output may replace."""
    path = Path(source) if Path(source).exists() else get_cache_directory() / os.fspath(source).casefold()
    return list_input_files(path) if path.exists() else []
