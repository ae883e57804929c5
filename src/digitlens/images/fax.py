"""Integrity checks for CCITT fax data, whose decoders stop at damage and return a partial page without an error.

Both checks rely on ITU-T T.4: 11 consecutive zero bits occur only in the end-of-line (EOL) code.
"""

import re

import numpy as np

from digitlens.images.limits import CORRUPT_IMAGE_DATA, DecodeError

_EOL_ZEROS = b"\0" * 11
_EOL = _EOL_ZEROS + b"\1"
_MAX_PADDING_BITS = 64
# The last code word may end in up to 3 zeros, and some encoders align the end-of-block code to a byte.
_END_OF_BLOCK = re.compile(b"\0{0,10}" + _EOL * 2)


def _unpack_bits(data: bytes, lsb_first: bool) -> bytes:
    return np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little" if lsb_first else "big").tobytes()


def check_group4(data: bytes, *, lsb_first: bool = False) -> None:
    """Raise DecodeError if `data` has an EOL code anywhere but in its end-of-block code or final padding."""
    bits = _unpack_bits(data, lsb_first)
    position = bits.find(_EOL_ZEROS)
    if 0 <= position < len(bits) - _MAX_PADDING_BITS and not _END_OF_BLOCK.match(bits, position):
        raise DecodeError(CORRUPT_IMAGE_DATA)


def check_group3(data: bytes, row_count: int, *, lsb_first: bool = False) -> None:
    """Raise DecodeError if `data` has EOL codes, but too few to separate `row_count` rows."""
    if 0 < _unpack_bits(data, lsb_first).count(_EOL) < row_count - 1:
        raise DecodeError(CORRUPT_IMAGE_DATA)
