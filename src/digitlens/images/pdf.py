"""The pages of a PDF, rendered by PDFium."""

import io
import math
import threading
from contextlib import closing
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw

from digitlens.images import limits
from digitlens.images.limits import DecodeError
from digitlens.images.pdf_integrity import check_image
from digitlens.images.pdf_metadata import ImageMetadata, PageMetadata, read_page_metadata
from digitlens.images.pdf_visibility import extract_text_layer
from digitlens.images.resolution import is_anisotropic
from digitlens.images.text_layer import TextLayer

_POINTS_PER_INCH = 72
_VECTOR_DPI = 200
# Vector content has no native resolution, so a poster is rendered at a lower one instead of being rejected.
_MAX_VECTOR_PIXELS = 40_000_000
# Fractions of the page's area. Images that together cover _MIN_SCAN_COVERAGE are a scan, rendered at its native
# resolution. A smaller figure or logo raises the resolution to at most _MAX_FIGURE_DPI, and a tiny one not at all.
_MIN_SCAN_COVERAGE, _MIN_FIGURE_COVERAGE = 0.25, 0.02
_MAX_FIGURE_DPI = 300
_TRAILER_BYTES = 4096
_PDF_WHITESPACE = b"\0\t\n\f\r "
_EPSILON = 1e-5

# PDFium allows one call at a time in a process. Re-entrant, because garbage collection may close a document anywhere.
PDFIUM_LOCK = threading.RLock()


class _ImageLayer(NamedTuple):
    scale: float  # native pixels per page unit
    area: float  # in square page units


class _PdfDocument(pdfium.PdfDocument):
    def get_formtype(self) -> int:
        """Make `init_forms` act without an /AcroForm too: merging PDFs drops it, yet viewers show the fields."""
        return super().get_formtype() or raw.FORMTYPE_ACRO_FORM


class PdfPages:
    is_pdf = True

    def __init__(self, file: IO[bytes], password: str | None = None, prefer_greyscale: bool = False) -> None:
        _check_trailer(file)
        with PDFIUM_LOCK:
            self._document = open_pdf(file, password)
            self._document.init_forms()  # Required to render the values of form fields.
            self._page_count = len(self._document)
        self._metadata = PageMetadata(1.0, {})
        self._prefer_greyscale = prefer_greyscale
        self._verification_cache: dict[Any, Any] = {}

    def __len__(self) -> int:
        return self._page_count

    def decode(self, index: int) -> tuple[np.ndarray, float | None, TextLayer | None]:
        with PDFIUM_LOCK, closing(self._document[index]) as page:
            objects = [item for item in page.get_objects() if item.type != raw.FPDF_PAGEOBJ_FORM]
            scale, has_figures = self._prepare_page(page, objects, index)
            dpi = round(scale * _POINTS_PER_INCH / self._metadata.user_unit, 2)
            text_objects = [item for item in objects if item.type == raw.FPDF_PAGEOBJ_TEXT]
            for is_greyscale in (
                (True, False) if self._prefer_greyscale and text_objects and not has_figures else (False,)
            ):
                render = partial(_render_page, page, scale, is_greyscale)
                pixels = render()
                layer = extract_text_layer(page, text_objects, pixels, render, self._verification_cache)
                # Coloured text that is hidden in greyscale may be visible in colour.
                if layer is not None and not layer.has_hidden_colour:
                    break
            return pixels, dpi, layer

    def close(self) -> None:
        with PDFIUM_LOCK:
            self._document.close()

    def _prepare_page(self, page: pdfium.PdfPage, objects: list[pdfium.PdfObject], index: int) -> tuple[float, bool]:
        """Validate and align the images of `page`. Return its scale in pixels per unit, and whether any is large."""
        images = [item for item in objects if item.type == raw.FPDF_PAGEOBJ_IMAGE]
        keys = [(*image.get_px_size(), raw.FPDFImageObj_GetImageDataRaw(image, None, 0)) for image in images]
        # Where all pages share one resource dictionary, reading the metadata copies every image, so it is reused.
        if len(self._metadata.images) <= len(keys) or not keys or not self._metadata.images.keys() >= set(keys):
            self._metadata = read_page_metadata(self._document, index)
        page_area, layers = math.prod(page.get_size()), []
        for image, key in zip(images, keys, strict=True):
            metadata = self._metadata.images.get(key, ImageMetadata())
            layer = _measure_image(image, metadata)
            check_image(image, metadata)
            if layer.area >= _MIN_FIGURE_COVERAGE * page_area:
                layers.append(layer)
                _inset_image(image)
        has_vector_content = len(objects) > len(layers) or raw.FPDFPage_GetAnnotCount(page) > 0
        return _choose_scale(layers, has_vector_content, page_area, self._metadata.user_unit), bool(layers)


def _render_page(page: pdfium.PdfPage, scale: float, is_greyscale: bool) -> np.ndarray:
    def create_bitmap(width: int, height: int, **options: Any) -> pdfium.PdfBitmap:
        """Skip the zeroing of the default buffer, which takes as long as rendering a page of text."""
        buffer = np.empty(width * height * (1 if is_greyscale else 3), np.uint8)
        return pdfium.PdfBitmap.new_native(width, height, buffer=np.ctypeslib.as_ctypes(buffer), **options)

    # PDFium rounds the bitmap size up, so a slightly smaller scale maps a scan's pixels one to one.
    with closing(
        page.render(
            scale * (1 - _EPSILON), rev_byteorder=not is_greyscale, grayscale=is_greyscale, bitmap_maker=create_bitmap
        )
    ) as bitmap:
        return np.ascontiguousarray(bitmap.to_numpy())


def open_pdf(file: IO[bytes], password: str | None) -> pdfium.PdfDocument:
    try:
        return _PdfDocument(file, password)
    except pdfium.PdfiumError as error:
        if error.err_code == raw.FPDF_ERR_SECURITY:
            raise DecodeError("the PDF's encryption is not supported; save a copy without it") from error
        if error.err_code != raw.FPDF_ERR_PASSWORD:
            raise
        if not password:
            raise DecodeError("the PDF is encrypted; give its password, as with --password-file") from error
    try:  # A file with only an owner password opens without one, even in a batch whose other files need `password`.
        return _PdfDocument(file)
    except pdfium.PdfiumError as error:
        raise DecodeError("the PDF is encrypted, and the password is wrong; check the password") from error


def _check_trailer(file: IO[bytes]) -> None:
    """Require %%EOF near the end, ignoring padding: PDFium repairs a truncated file and renders lost pages blank."""
    end = file.seek(0, io.SEEK_END)
    while end:
        start = file.seek(max(0, end - (1 << 16)))
        content = file.read(end - start).rstrip(_PDF_WHITESPACE)
        end = start + len(content)
        if content:
            break
    start = file.seek(max(0, end - _TRAILER_BYTES))
    if b"%%EOF" not in file.read(end - start):
        raise DecodeError(limits.TRUNCATED_FILE)


def _choose_scale(layers: list[_ImageLayer], has_vector_content: bool, page_area: float, user_unit: float) -> float:
    """Return the pixels per page unit: the highest that the scan, the figures or the vector content need."""

    def convert_dpi(dpi: float) -> float:
        return min(dpi * user_unit / _POINTS_PER_INCH, math.sqrt(_MAX_VECTOR_PIXELS / page_area))

    scales = [convert_dpi(_VECTOR_DPI)] if has_vector_content or not layers else []
    covered_area = 0.0
    for layer in sorted(layers, reverse=True):
        covered_area += layer.area
        is_scan = covered_area >= _MIN_SCAN_COVERAGE * page_area
        scales.append(layer.scale if is_scan else min(layer.scale, convert_dpi(_MAX_FIGURE_DPI)))
    return min(max(scales), 0.99 * math.sqrt(limits.MAX_PIXELS / page_area))


def _measure_image(image: pdfium.PdfImage, metadata: ImageMetadata) -> _ImageLayer:
    """Return the area of `image` on the page, and its native scale or that of its mask, whichever is higher."""
    width, height = (max(1, side) for side in max(image.get_px_size(), metadata.mask_size or (0, 0), key=math.prod))
    limits.check_size(width, height)
    # An image is a unit square, transformed by its own matrix and by that of each enclosing form object.
    matrix, container = image.get_matrix(), image.container
    while container is not None:
        matrix, container = matrix.multiply(container.get_matrix()), container.container
    area = abs(matrix.a * matrix.d - matrix.b * matrix.c)
    if not area:
        return _ImageLayer(0.0, 0.0)
    axis_scales = width / math.hypot(matrix.a, matrix.b), height / math.hypot(matrix.c, matrix.d)
    return _ImageLayer(max(axis_scales) if is_anisotropic(*axis_scales) else math.sqrt(width * height / area), area)


def _inset_image(image: pdfium.PdfImage) -> None:
    """PDFium rounds an image's edges outwards, so a rounding error would stretch a scan by a pixel and blur it."""
    inset = pdfium.PdfMatrix(1 - 2 * _EPSILON, 0, 0, 1 - 2 * _EPSILON, _EPSILON, _EPSILON)
    image.set_matrix(inset.multiply(image.get_matrix()))
