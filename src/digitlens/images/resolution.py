"""The resolution that a raster file declares, and resampling of non-square pixels."""

import cv2
import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from digitlens.images import limits

# Below this range the two resolutions differ by rounding; above it they are not those of a scanner or fax.
_MIN_ANISOTROPY, _MAX_ANISOTROPY = 1.05, 4.5
_JFIF_ABSOLUTE_UNITS = (1, 2)
_EXIF_UNITS_PER_INCH = {2: 1.0, 3: 2.54}


def is_anisotropic(x_resolution: float, y_resolution: float) -> bool:
    """Return whether the two resolutions describe non-square pixels."""
    low, high = sorted((x_resolution, y_resolution))
    return _MIN_ANISOTROPY * low < high < _MAX_ANISOTROPY * low


def get_dpi(image: Image.Image) -> tuple[float, float] | None:
    """Return the horizontal and vertical dots per inch of `image` as stored, or None if it declares none."""
    try:
        if image.format in ("JPEG", "MPO") and image.info.get("jfif_unit") not in _JFIF_ABSOLUTE_UNITS:
            # Pillow substitutes 72 dpi when an EXIF block has no resolution.
            exif = image.getexif()
            factor = _EXIF_UNITS_PER_INCH[exif.get(Tag.ResolutionUnit, 2)]
            x_dpi = float(exif[Tag.XResolution]) * factor
            y_dpi = float(exif.get(Tag.YResolution, exif[Tag.XResolution])) * factor
        else:
            x_dpi, y_dpi = map(float, image.info["dpi"])
    except (KeyError, *limits.METADATA_ERRORS):
        return None
    return (x_dpi, y_dpi) if 1 < x_dpi < 1e6 else None  # 0 and 1 mean "unknown"


def get_pixel_density(image: Image.Image) -> tuple[float, float]:
    """Return the horizontal and vertical resolution of `image` in any common unit; (1, 1) if it declares none."""
    if image.format is None:  # A derived image inherits `info`, which no longer describes it after resizing.
        return 1.0, 1.0
    x_density, y_density = get_dpi(image) or image.info.get("resolution") or image.info.get("aspect") or (1, 1)
    return float(x_density), float(y_density)


def resample_to_square_pixels(pixels: np.ndarray, x_density: float, y_density: float) -> np.ndarray:
    """Upsample the coarser axis of `pixels` to the density of the finer one."""
    density = max(x_density, y_density)
    width, height = round(pixels.shape[1] * density / x_density), round(pixels.shape[0] * density / y_density)
    limits.check_size(width, height)
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)
