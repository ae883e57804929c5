"""Netpbm files, which may hold several concatenated images. Pillow decodes only the first."""

import io
import re
from typing import IO

import numpy as np
from PIL.PpmImagePlugin import PpmImageFile

from digitlens.images import limits
from digitlens.images.raster import RasterPages

_FIELD = rb"(?:\s|#[^\r\n]*+)++(\d{1,10})"
_BINARY_HEADER = re.compile(rb"\s*+(?P<magic>P4|(?P<has_maxval>P[56]))%b%b(?(has_maxval)%b)\s" % ((_FIELD,) * 3))
_MAX_HEADER_BYTES = 4096


class NetpbmPages:
    """One page for each image in `file`."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._offsets = _find_image_offsets(file)

    def __len__(self) -> int:
        return len(self._offsets)

    def decode(self, index: int) -> tuple[np.ndarray, float | None]:
        self._file.seek(self._offsets[index])
        return RasterPages(PpmImageFile(self._file), self._file).decode(0)

    def close(self) -> None:
        del self._file


def _find_image_offsets(file: IO[bytes]) -> list[int]:
    """Return the byte offset of each image. Only the binary formats (P4 to P6) can be followed by another image."""
    offsets, position, file_size = [], 0, file.seek(0, io.SEEK_END)
    while position < file_size:
        file.seek(position)
        header = file.read(_MAX_HEADER_BYTES)
        if not (match := _BINARY_HEADER.match(header)):
            # A plain-text or truncated image is still a page: the decoder reads it or reports the error.
            if signature := re.match(rb"\s*(P[1-6])", header):
                offsets.append(position + signature.start(1))
            break
        offsets.append(position + match.start("magic"))
        limits.check_page_count(len(offsets))
        width, height, max_value = (int(field or 0) for field in match.groups()[2:])
        sample_bytes = (3 if match["magic"] == b"P6" else 1) * (2 if max_value > 255 else 1)
        position += match.end() + height * (width * sample_bytes if match["has_maxval"] else (width + 7) // 8)
    return offsets
