"""Input size limits, and the error that decoders raise."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from PIL import Image

MAX_PIXELS = 160_000_000
MAX_PAGES = 20_000
MAX_STREAM_BYTES = 2 << 30

TRUNCATED_FILE = "the file ends early; copy or export it again"
CORRUPT_IMAGE_DATA = "the image data is damaged; copy, scan or export the file again"

# What Pillow raises for a malformed EXIF block or tag.
METADATA_ERRORS = (SyntaxError, ValueError, TypeError, OSError, struct.error)

_warning_filters_lock = Lock()  # Warning filters are global to the process.


class DecodeError(Exception):
    """A decoding failure. `Document` re-raises it as an InputError with `source` and `page`."""


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise DecodeError(
            f"{width} x {height} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"
        )
    if width * height == 0:
        raise DecodeError("the image has no pixels; check how it was cropped")


@contextmanager
def suppress_size_warning() -> Iterator[None]:
    """Suppress Pillow's DecompressionBombWarning (from 89 megapixels). The caller must call `check_size` afterwards."""
    with _warning_filters_lock, warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        yield


def check_page_count(count: int) -> None:
    if count > MAX_PAGES:
        raise DecodeError(f"the file has more than the limit of {MAX_PAGES:,} pages; split it")
