"""Discovery of a data set's splits, images and labels from conventional file and array names."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from digitlens.datasets import arrays, tables
from digitlens.datasets.records import Dataset, Samples, Size, validate_samples
from digitlens.errors import InputError

_SPLIT_WORDS = {"train": {"train", "training"}, "test": {"test", "testing", "t10k"}}
_ROLE_WORDS = {
    "labels": {"labels", "label", "y", "target", "targets"},
    "images": {"images", "image", "imgs", "x", "data", "features", "pixels"},
}
_VALIDATION_WORDS = {"val", "valid", "validation", "dev"}
_FORMAT_WORDS = {"npy", "gz", "idx", "idx1", "idx2", "idx3", "idx4", "ubyte"}
_POSITIONAL_ROLES = {"arr_0": "images", "arr_1": "labels"}  # numpy.savez's names for arrays given without any


def _tokenise_name(name: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|^[xyXY](?=train|test)", r"\g<0> ", name)
    return set(re.findall(r"[^\W_]+", spaced.casefold())) - _FORMAT_WORDS


def _classify_name(name: str, keywords: dict[str, set[str]]) -> str | None:
    return next((kind for kind, words in keywords.items() if words & _tokenise_name(name)), None)


def _is_table(path: Path) -> bool:
    return path.name.casefold().removesuffix(".gz").endswith(tables.SUFFIXES)


def _is_array(path: Path) -> bool:
    return bool(re.search(r"(\.npy|ubyte|idx\d?)(\.gz)?$", path.name.casefold())) and path.is_file()


def _list_visible_entries(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if not path.name.startswith("."))


def read_path(path: Path, size: Size | None, label_column: str | None) -> Dataset:
    if path.is_dir():
        return _read_directory(path, size, label_column)
    if _is_table(path):
        return Dataset.from_splits(str(path), tables.read_table(path, size, label_column))
    if path.suffix.casefold() == ".npz":
        return _read_npz(path, size)
    files = _find_array_pair(path)
    labels = arrays.read_array(files[1]) if files[1:] else None
    return Dataset.from_splits(str(path), validate_samples(files[0], arrays.read_array(files[0]), labels, size))


def list_input_files(path: Path) -> list[Path]:
    """Return the data files that reading `path` may open."""
    if path.is_dir():
        return _list_data_files(path) or [Path(file) for file in _list_images(path)]
    return _find_array_pair(path) if _is_array(path) else [path]


def contains_data_files(directory: Path) -> bool:
    """Return whether `directory` stores its data as arrays or tables, as opposed to image files."""
    return bool(_list_data_files(directory))


def _list_data_files(directory: Path) -> list[Path]:
    return [
        file
        for file in _list_visible_entries(directory)
        if (_is_array(file) and _classify_name(file.name, _ROLE_WORDS))
        or (_is_table(file) and _classify_name(file.name, _SPLIT_WORDS))
    ]


def _list_images(directory: Path) -> Iterable[str]:
    from digitlens.images import find_images

    return find_images(directory)


def _find_array_pair(path: Path) -> list[Path]:
    """Return the image array's file and, if present, the label array's: their names differ only in the role word."""
    role, roles = _classify_name(path.name, _ROLE_WORDS) or "images", set().union(*_ROLE_WORDS.values())
    counterparts = [
        other
        for other in _list_visible_entries(path.parent)
        if _is_array(other)
        and (_classify_name(other.name, _ROLE_WORDS) or "images") != role
        and _tokenise_name(other.name) - roles == _tokenise_name(path.name) - roles
    ]
    return [path, *counterparts[:1]] if role == "images" else [*counterparts[:1], path]


def _read_npz(path: Path, size: Size | None) -> Dataset:
    names = arrays.list_npz_members(path)
    dataset = _read_named_arrays(path, names, lambda name: arrays.read_npz_member(path, name), size)
    if not dataset:
        member_list = ", ".join(names[:8]) or "nothing"
        raise InputError(
            f"holds {member_list}; name the arrays images and labels, or train_images and so on", source=path
        )
    return dataset


def _read_named_arrays(
    source: Path, names: Iterable[str], read: Callable[[str], np.ndarray], size: Size | None
) -> Dataset | None:
    """Build a data set from the arrays whose `names` identify a split and a role; None if there are no images."""
    array_names: dict[tuple[str, str], str] = {}
    for name in names:
        role = _POSITIONAL_ROLES.get(name) or _classify_name(name, _ROLE_WORDS)
        if role is None or _tokenise_name(name) & (_VALIDATION_WORDS | {"names"}):
            continue
        key = (_classify_name(name, _SPLIT_WORDS) or "train", role)
        # A file may be there both compressed and decompressed.
        if _tokenise_name(array_names.setdefault(key, name)) != _tokenise_name(name):
            raise InputError(
                f"both {array_names[key]} and {name} could be its {role}; keep one, or name a file", source=source
            )

    def read_split(split: str) -> Samples | None:
        if (split, "images") not in array_names:
            return None
        labels = read(array_names[split, "labels"]) if (split, "labels") in array_names else None
        return validate_samples(
            f"{source} ({array_names[split, 'images']})", read(array_names[split, "images"]), labels, size
        )

    train, test = read_split("train"), read_split("test")
    return None if train is None and test is None else Dataset.from_splits(str(source), train, test)


def _read_directory(directory: Path, size: Size | None, label_column: str | None) -> Dataset:
    entries = _list_visible_entries(directory)
    names = [path.name for path in entries if _is_array(path)]
    if dataset := _read_named_arrays(directory, names, lambda name: arrays.read_array(directory / name), size):
        return dataset
    if paths_by_split := _group_by_split(directory, [path for path in entries if _is_table(path) and path.is_file()]):
        samples = {split: tables.read_table(path, size, label_column) for split, path in paths_by_split.items()}
        return Dataset.from_splits(str(directory), samples.get("train"), samples.get("test"))

    from digitlens.datasets import image_directories

    subdirectories = image_directories.list_subdirectories(directory)
    paths_by_split = _group_by_split(directory, subdirectories) or {"train": directory}
    splits, notes = image_directories.read_image_directories(list(paths_by_split.values()), size)
    if not splits:
        raise InputError(
            "no data set here; name a file, or a directory with IDX files, .npy pairs, train.csv "
            "or a directory of images for each class",
            source=directory,
        )
    samples = dict(zip(paths_by_split, splits, strict=True))
    return Dataset.from_splits(str(directory), samples.get("train"), samples.get("test"), *notes)


def _group_by_split(directory: Path, paths: list[Path]) -> dict[str, Path]:
    """Map split names to `paths`. A directory named "train" among other directories is a class, not a split."""
    paths_by_split: dict[str, Path] = {}
    for path in paths:
        if (split := _classify_name(path.name, _SPLIT_WORDS)) and paths_by_split.setdefault(split, path) != path:
            raise InputError(
                f"both {paths_by_split[split].name} and {path.name} could be the {split} part; name one",
                source=directory,
            )
    others = [
        path
        for path in paths
        if path not in paths_by_split.values() and not _tokenise_name(path.name) & _VALIDATION_WORDS
    ]
    return {} if len(paths_by_split) == 1 and others and others[0].is_dir() else paths_by_split
