"""Bit-depth reduction and alpha compositing."""

import cv2
import numpy as np

from digitlens.images import limits
from digitlens.images.limits import DecodeError

_BAND_PIXELS = 1 << 17
_COMMON_BIT_DEPTHS = (1, 8, 10, 12, 14, 16)
_MIN_LIGHT_LEVEL = 200


def split_into_bands(height: int, width: int) -> list[slice]:
    """Return row slices of about _BAND_PIXELS pixels each, which bounds the size of temporary arrays."""
    step = max(1, _BAND_PIXELS // width)
    return [slice(top, min(top + step, height)) for top in range(0, height, step)]


def decode_array(array: np.ndarray) -> np.ndarray:
    """Validate `array` (H x W, or H x W x 1 to 4 channels in RGB order) and convert it to opaque uint8."""
    if array.dtype.kind not in "buif" or not (array.ndim == 2 or (array.ndim == 3 and 1 <= array.shape[2] <= 4)):
        raise DecodeError(
            f"an array of shape {array.shape} and type {array.dtype} is not an image; "
            "give numbers shaped (height, width) or (height, width, channels)"
        )
    limits.check_size(array.shape[1], array.shape[0])
    array = np.asarray(array[..., 0] if array.shape[2:] == (1,) else array)
    if array.dtype == np.uint8 and array.max() == 1:
        array = array.view(bool)  # a mask
    return convert_to_uint8(array)


def convert_to_uint8(array: np.ndarray, *, truncated_depth: bool = False) -> np.ndarray:
    """Return `array` as opaque, contiguous uint8. `truncated_depth` means that it holds the high bytes of 16-bit
    values.
    """
    if array.dtype != np.uint8:
        array = _scale_to_uint8(array)
    array = np.ascontiguousarray(array)
    if array.shape[2:] in ((2,), (4,)):
        array = _composite_alpha(array)
    if truncated_depth and array.max() < 64:
        array = cv2.convertScaleAbs(array, alpha=255 * 256 / _infer_white_level(256 * int(array.max())))
    return array


def _infer_white_level(max_value: float) -> float:
    """Return the maximum of the smallest common bit depth that holds `max_value`: scanners store 12 bits in 16."""
    return next((2**depth - 1 for depth in _COMMON_BIT_DEPTHS if max_value < 2**depth), max_value)


def _scale_to_uint8(array: np.ndarray) -> np.ndarray:
    finite = np.isfinite(array) if array.dtype.kind == "f" else True
    min_value, max_value = float(array.min(where=finite, initial=0)), float(array.max(where=finite, initial=0))
    # Resampling overshoots a little; only clearly negative values mean that the data was centred.
    black = min_value if min_value < -0.25 * max_value else 0.0
    white = max_value if black else _infer_white_level(max_value / 1.1 if array.dtype.kind == "f" else max_value)
    result = np.empty(array.shape, np.uint8)
    for rows in split_into_bands(*array.shape[:2]):
        scaled = (array[rows].astype(np.float64) - black) / (white - black)
        result[rows] = np.rint(255 * np.nan_to_num(scaled, nan=1).clip(0, 1))
    return result


def _composite_alpha(array: np.ndarray) -> np.ndarray:
    alpha = cv2.extractChannel(array, array.shape[2] - 1)
    colour = cv2.extractChannel(array, 0) if array.shape[2] == 2 else cv2.cvtColor(array, cv2.COLOR_RGBA2RGB)
    if alpha.min() == 255:
        return colour
    background = _choose_background(colour, alpha)
    for rows in split_into_bands(*alpha.shape):
        opacity = alpha[rows].astype(np.float32) / 255
        colour[rows] = cv2.blendLinear(colour[rows], np.full_like(colour[rows], background), opacity, 1 - opacity)
    return colour


def _choose_background(colour: np.ndarray, alpha: np.ndarray) -> int:
    """Return the background level: white, unless the visible pixels are too light to contrast with it."""
    grey = colour if colour.ndim == 2 else cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)
    visible = grey[alpha > alpha.max() // 2]
    light_count = np.count_nonzero(visible > _MIN_LIGHT_LEVEL)
    has_opaque_background = visible.size > alpha.size / 2 and light_count < visible.size
    if has_opaque_background or light_count <= 0.2 * visible.size:
        return 255
    return 0 if light_count > 0.9 * visible.size else 128
