"""TIFF handling that Pillow lacks: skipping thumbnails, and detecting truncated or corrupt files."""

import io
from itertools import count
from typing import IO, Any

from PIL import Image

from digitlens.images import fax, limits
from digitlens.images.limits import DecodeError

_SUBFILE_TYPE, _WIDTH, _HEIGHT, _PHOTOMETRIC = 254, 256, 257, 262
_STRIPS, _TILES = (273, 279), (324, 325)
_FILL_ORDER, _ROWS_PER_STRIP, _TILE_HEIGHT = 266, 278, 323
_THUMBNAIL_OR_MASK = 0b101


def find_pages(image: Any, file: IO[bytes] | None) -> list[int]:
    """Return the frame indices that are not thumbnails or masks. With `file`, also check for truncation."""
    positions = []
    for position in count():
        limits.check_page_count(position)
        try:
            image.seek(position)
        except EOFError:
            break
        except TypeError as error:  # how Pillow reports a page that starts beyond the end
            raise DecodeError(limits.TRUNCATED_FILE) from error
        if file is not None:
            _check_directory(file, image.tag_v2.offset)
        if not image.tag_v2.get(_SUBFILE_TYPE, 0) & _THUMBNAIL_OR_MASK:
            positions.append(position)
    return positions or [0]


def _check_directory(file: IO[bytes], offset: int) -> None:
    """Reject a truncated directory at `offset`, which Pillow would treat as the last one, dropping later pages."""
    file.seek(0)
    header = file.read(4)
    count_size, tag_size, link_size = (8, 20, 8) if b"+" in header else (2, 12, 4)
    file.seek(offset)
    tags = int.from_bytes(file.read(count_size), "little" if header.startswith(b"II") else "big")
    if offset + count_size + tags * tag_size + link_size > file.seek(0, io.SEEK_END):
        raise DecodeError(limits.TRUNCATED_FILE)


def prepare_page(image: Any, file: IO[bytes]) -> None:
    """Validate the current page of `image` and allocate its buffer, before `load`."""
    tags = image.tag_v2
    # Checked here because libtiff would print its own complaint to stderr.
    for offsets, lengths in (_STRIPS, _TILES):
        ends = map(sum, zip(tags.get(offsets, ()), tags.get(lengths, ()), strict=False))
        if image.info["compression"] != "raw" and max(ends, default=0) > file.seek(0, io.SEEK_END):
            raise DecodeError(limits.TRUNCATED_FILE)
    if image.info["compression"] in ("group3", "group4"):
        _check_fax_data(image, file)
    # The plugin's own allocation warns of a decompression bomb from 89 megapixels.
    if image.tile and image.width * image.height > (Image.MAX_IMAGE_PIXELS or limits.MAX_PIXELS):
        image.im = Image.new(image.mode, (tags[_WIDTH], tags[_HEIGHT]), None).im


def _check_fax_data(image: Any, file: IO[bytes]) -> None:
    """Check each CCITT-coded strip or tile: libtiff reports corrupt data only as a warning, which Pillow discards."""
    tags = image.tag_v2
    offsets, lengths = (tags.get(tag, ()) for tag in (_TILES if _TILES[0] in tags else _STRIPS))
    lsb_first, rows_per_strip = tags.get(_FILL_ORDER) == 2, tags.get(_ROWS_PER_STRIP, tags[_HEIGHT])
    for index, (offset, length) in enumerate(zip(offsets, lengths, strict=False)):
        file.seek(offset)
        if image.info["compression"] == "group4":
            fax.check_group4(file.read(length), lsb_first=lsb_first)
        else:
            row_count = tags.get(_TILE_HEIGHT) or min(rows_per_strip, tags[_HEIGHT] - index * rows_per_strip)
            fax.check_group3(file.read(length), row_count, lsb_first=lsb_first)


def needs_inversion(image: Any) -> bool:
    """Return whether `image` is 16-bit WhiteIsZero: Pillow inverts such pages only up to 8 bits."""
    return image.mode.startswith("I;16") and image.tag_v2.get(_PHOTOMETRIC) == 0
