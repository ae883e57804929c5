"""Data sets stored as image files, with one directory per class."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, unquote

import cv2
import numpy as np
from PIL import Image

from digitlens import images as image_io
from digitlens.datasets.records import Samples, Size, check_byte_count, validate_samples
from digitlens.errors import UsageError

_MAX_COMMON_SIDE = 64  # when images of mixed sizes are scaled to a common size


def list_subdirectories(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if path.is_dir() and not path.name.startswith((".", "__MACOSX")))


def read_image_directories(split_directories: list[Path], size: Size | None) -> tuple[list[Samples], list[str]]:
    """Return the samples of each of `split_directories` at a common size, and notes on any resizing."""
    labelled_files: list[list[tuple[str, str | None]]] = [
        [
            (file, unquote(class_directory.name))
            for class_directory in list_subdirectories(split_directory)
            for file in image_io.find_images(class_directory)
        ]
        or [(file, None) for file in image_io.find_images(split_directory)]
        for split_directory in split_directories
    ]
    images, sizes, byte_count = [], Counter[Size](), 0
    for file, _ in (entry for entries in labelled_files for entry in entries):
        image = image_io.frame(file).pixels
        sizes[image.shape[1], image.shape[0]] += 1
        if image.ndim == 3 and (image == image[..., :1]).all():
            image = image[..., 0]
        images.append(_letterbox_image(image, size) if size else image)
        byte_count += images[-1].nbytes
        check_byte_count(f"{split_directories[0]} (unless --size scales it down)", byte_count)
    if not images:
        return [], []
    notes = []
    if size is None and len(sizes) > 1:
        modal_size, count = sizes.most_common(1)[0]
        typical_size = modal_size if 2 * count > len(images) else np.median(list(sizes.elements()), axis=0)
        width, height = (max(1, round(side * min(1, _MAX_COMMON_SIDE / max(typical_size)))) for side in typical_size)
        images = [_letterbox_image(image, (width, height)) for image in images]
        notes.append(f"The images differ in size, so all were scaled to {width} x {height}; --size sets another.")
    if any(image.ndim == 3 for image in images):
        images = [image if image.ndim == 3 else np.dstack([image] * 3) for image in images]
    stacks = np.split(np.stack(images), np.cumsum([len(entries) for entries in labelled_files])[:-1])
    labels = [[label for _, label in entries if label is not None] or None for entries in labelled_files]
    return [
        replace(validate_samples(directory, stack, names), files=np.array([str(file) for file, _ in entries]))
        for entries, directory, stack, names in zip(labelled_files, split_directories, stacks, labels, strict=True)
    ], notes


def _letterbox_image(image: np.ndarray, size: Size) -> np.ndarray:
    """Scale `image` to fit `size` at its aspect ratio, and pad it with the median colour of its border."""
    scale = min(size[0] / image.shape[1], size[1] / image.shape[0])
    width, height = (max(1, round(side * scale)) for side in image.shape[1::-1])
    scaled = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    canvas = np.empty((size[1], size[0], *image.shape[2:]), np.uint8)
    canvas[:] = np.median(np.concatenate([scaled[0], scaled[-1], scaled[:, 0], scaled[:, -1]]), axis=0)
    left, top = (size[0] - width) // 2, (size[1] - height) // 2
    canvas[top : top + height, left : left + width] = scaled
    return canvas


def write_image_directories(directory: Path, samples: Samples) -> None:
    if samples.images.dtype != np.uint8 or samples.images.shape[3:] not in ((), (3,)):
        raise UsageError("image files require greyscale or RGB values from 0 to 255; export to npz")
    for index, image in enumerate(samples.images):
        # Escaped, so that a label such as ".." or "/" stays a name.
        name = "" if samples.labels is None else quote(str(samples.labels[index]), safe=" ").replace(".", "%2E")
        (directory / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(directory / name / f"{index:0{len(str(len(samples)))}}.png")
