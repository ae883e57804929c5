"""Raster formats, decoded by Pillow.

Plugins are called directly, not through `Image.open`. That imports only the required plugin, excludes formats that
start other programs (EPS), and applies MAX_PIXELS without changing Pillow's global limit.
"""

import re
from collections.abc import Callable
from datetime import datetime
from importlib import import_module
from typing import IO

import numpy as np
from PIL import ExifTags, Image

from digitlens.errors import MissingExtraError
from digitlens.images import limits, pixels, resolution, tiff

_SIGNATURES = [
    (rb"\x89PNG", "PIL.PngImagePlugin", "PngImageFile"),
    (rb"\xff\xd8\xff", "PIL.JpegImagePlugin", "JpegImageFile"),
    (rb"II[*+]\0|MM\0[*+]", "PIL.TiffImagePlugin", "TiffImageFile"),
    (rb"RIFF....WEBP", "PIL.WebPImagePlugin", "WebPImageFile"),
    (rb"BM.{12}.\0\0\0", "PIL.BmpImagePlugin", "BmpImageFile"),
    (rb"GIF8[79]a", "PIL.GifImagePlugin", "GifImageFile"),
    (rb"P[1-6]\s", "PIL.PpmImagePlugin", "PpmImageFile"),
    (rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", "PIL.Jpeg2KImagePlugin", "Jpeg2KImageFile"),
    (rb"....ftyp(?:....){0,6}avi[fs]", "PIL.AvifImagePlugin", "AvifImageFile"),
    (rb"....ftyp(?:he[iv][cxms]|m[is]f1)", "pillow_heif", "HeifImageFile"),
]

_ORIENTATION = 274
_TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)
# For each EXIF orientation: the correcting transpose, whether it swaps the axes, and whether it reverses the rows.
_TRANSPOSES = {
    2: (Image.Transpose.FLIP_LEFT_RIGHT, False, False),
    3: (Image.Transpose.ROTATE_180, False, True),
    4: (Image.Transpose.FLIP_TOP_BOTTOM, False, True),
    5: (Image.Transpose.TRANSPOSE, True, False),
    6: (Image.Transpose.ROTATE_270, True, False),
    7: (Image.Transpose.TRANSVERSE, True, True),
    8: (Image.Transpose.ROTATE_90, True, True),
}


def find_decoder(header: bytes) -> Callable[[IO[bytes]], Image.Image] | None:
    """Return the Pillow class that opens a file starting with `header`, or None."""
    for signature, module, name in _SIGNATURES:
        if re.match(signature, header, re.DOTALL):
            try:
                return getattr(import_module(module), name)
            except ImportError as error:
                if module == "pillow_heif":
                    raise MissingExtraError("HEIC", "heic") from error
                raise
    return None


class RasterPages:
    """Pages of a TIFF or frames of an animation. Without `file`, the caller owns `image`, and `close` restores its
    frame.
    """

    def __init__(self, image: Image.Image, file: IO[bytes] | None = None) -> None:
        limits.check_size(*image.size)
        self._image, self._file, self._start = image, file, image.tell()
        self._positions = self._find_pages()

    def __len__(self) -> int:
        return len(self._positions)

    def _find_pages(self) -> list[int]:
        image = self._image
        # If the caller has seeked to a frame, use only that. An MPO's other frames are previews and depth maps.
        if (self._file is None and self._start) or image.format == "MPO":
            return [self._start]
        if image.format == "TIFF":
            return tiff.find_pages(image, self._file)
        frame_count = getattr(image, "n_frames", 1)
        limits.check_page_count(frame_count)
        return list(range(frame_count))

    def decode(self, index: int) -> tuple[np.ndarray, float | None]:
        image = self._image
        if image.tell() != self._positions[index]:
            with limits.suppress_size_warning():
                image.seek(self._positions[index])
        limits.check_size(*image.size)
        truncated_depth = _is_deep_colour(image)
        if image.format == "TIFF" and self._file is not None:
            tiff.prepare_page(image, self._file)
        is_transposed = get_exif_orientation(image) in _TRANSPOSING_ORIENTATIONS  # Loading a TIFF removes the tag.
        image.load()
        array = pixels.convert_to_uint8(_convert_to_oriented_array(image), truncated_depth=truncated_depth)
        if image.format == "TIFF" and tiff.needs_inversion(image):
            array = 255 - array
        dpi, density = resolution.get_dpi(image), resolution.get_pixel_density(image)
        if not resolution.is_anisotropic(*density):
            return array, round(dpi[0], 1) if dpi else None
        array = resolution.resample_to_square_pixels(array, *(density[::-1] if is_transposed else density))
        return array, round(max(dpi), 1) if dpi else None

    def get_capture_time(self) -> str | None:
        """Return EXIF's DateTimeOriginal of the current frame in ISO 8601, or None if it is absent or invalid."""
        try:
            tags = self._image.getexif().get_ifd(ExifTags.IFD.Exif)
            local_time = datetime.strptime(str(tags[ExifTags.Base.DateTimeOriginal])[:19], "%Y:%m:%d %H:%M:%S")
        except (KeyError, *limits.METADATA_ERRORS):
            return None
        offset = re.match(r"[+-][01][0-9]:[0-5][0-9]", str(tags.get(ExifTags.Base.OffsetTimeOriginal)))
        return local_time.isoformat() + (offset[0] if offset else "")

    def close(self) -> None:
        if self._file is None and self._image.tell() != self._start:
            self._image.seek(self._start)
        del self._image


def _is_deep_colour(image: Image.Image) -> bool:
    """Whether the file has 16 bits a channel, of which Pillow will keep the high 8. Known only before `load`."""
    tiles = getattr(image, "tile", None)
    return bool(tiles and len(image.getbands()) > 1 and re.search(";16[BLN]", str(tiles[0].args)))


def get_exif_orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(_ORIENTATION, 1))
    except limits.METADATA_ERRORS:
        return 1  # viewers show a photo whose EXIF block is damaged as it is stored


def _get_array_mode(image: Image.Image) -> str:
    """Return the closest mode with an array form: greyscale of any depth or RGB, with or without alpha."""
    if image.mode[0] in "IF":
        return image.mode
    base = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    return base + "A" * image.has_transparency_data


def _convert_to_oriented_array(image: Image.Image) -> np.ndarray:
    """Convert and orient `image` one band of rows at a time, so that at most two copies of it are in memory."""
    transpose, swaps_axes, reverses_rows = _TRANSPOSES.get(get_exif_orientation(image), (None, False, False))
    width, height = image.size[::-1] if swaps_axes else image.size
    mode = _get_array_mode(image)

    def convert_band(part: Image.Image) -> np.ndarray:
        part = part if transpose is None else part.transpose(transpose)
        return np.asarray(part if part.mode == mode else part.convert(mode))

    bands = pixels.split_into_bands(height, width)
    if len(bands) == 1:
        return convert_band(image)
    for rows in bands:
        start, stop = (height - rows.stop, height - rows.start) if reverses_rows else (rows.start, rows.stop)
        band = convert_band(image.crop((start, 0, stop, width) if swaps_axes else (0, start, width, stop)))
        if rows.start == 0:
            array = np.empty((height, *band.shape[1:]), band.dtype)
        array[rows] = band
    return array
