"""Recursive search for image files."""

import os
import re
from collections.abc import Callable, Iterator

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".webp", ".bmp", ".gif", ".pdf"),
    *(".heic", ".heif", ".hif", ".avif", ".jp2", ".j2k", ".pbm", ".pgm", ".ppm", ".pnm"),
)
# The suffix of `read --annotate` output, which a second run must not treat as input.
ANNOTATED_SUFFIX = ".annotated.png"


def find_images(directory: str | os.PathLike[str], on_error: Callable[[OSError], None] | None = None) -> Iterator[str]:
    """Yield the image files in `directory`, then in its subdirectories, with `2.png` before `10.png`.

    Hidden names are skipped, and symbolic links to directories are not followed. An OSError from listing a directory is
    passed to `on_error`, or raised if that is None.
    """
    for parent, subdirectories, files in os.walk(directory, onerror=on_error or _raise_error):
        subdirectories[:] = sorted(
            (name for name in subdirectories if not name.startswith(".")), key=_get_natural_sort_key
        )
        for name in sorted(filter(_is_image_name, files), key=_get_natural_sort_key):
            yield os.path.join(parent, name)  # noqa: PTH118 (Path would normalise `directory`)


def _is_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES) and not name.startswith(".") and not name.endswith(ANNOTATED_SUFFIX)


def _get_natural_sort_key(name: str) -> tuple[str, str]:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name.casefold()), name


def _raise_error(error: OSError) -> None:
    raise error
