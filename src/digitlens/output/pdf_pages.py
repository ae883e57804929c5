"""Builds one-page PDFs that have a page's tokens as invisible text, optionally over its image."""

import io
import zlib
from collections.abc import Callable
from itertools import batched, groupby
from statistics import median
from typing import NamedTuple

import numpy as np
from PIL.JpegImagePlugin import JpegImageFile

from digitlens.document import Page, Token
from digitlens.images.pdf_syntax import FIRST_OBJECT_NUMBER, build_pdf, format_stream
from digitlens.images.raster import get_exif_orientation

_DEFAULT_DPI, _POINTS_PER_INCH = 200, 72
_MAX_PAGE_SIDE = 14_400  # points
# Every viewer has Courier. Its glyphs are never drawn, so /ToUnicode may give any character to its ASCII codes.
_FONT = "<</Type/Font/Subtype/Type1/BaseFont/Courier/Encoding/WinAnsiEncoding/ToUnicode {} 0 R>>"
_CODES = range(32, 127)
_ADVANCE = 0.6  # in font sizes
_FONT_SIZE, _BASELINE_OFFSET = 1.2, 0.35  # in token heights; the offset is from the token's centre
_CMAP = """/CIDInit/ProcSet findresource begin 12 dict begin begincmap
/CIDSystemInfo<</Registry(Adobe)/Ordering(UCS)/Supplement 0>>def /CMapName/Adobe-Identity-UCS def /CMapType 2 def
1 begincodespacerange <00> <ff> endcodespacerange
{} beginbfchar
{}
endbfchar
endcmap CMapName currentdict/CMap defineresource pop end end"""
# For each EXIF orientation, the matrix that maps the stored image's unit square to the upright one.
_ORIENTATION_MATRICES = {
    1: "1 0 0 1 0 0", 2: "-1 0 0 1 1 0", 3: "-1 0 0 -1 1 1", 4: "1 0 0 -1 0 1",
    5: "0 -1 -1 0 1 1", 6: "0 -1 1 0 0 1", 7: "0 1 1 0 0 0", 8: "0 1 -1 0 1 0",
}  # fmt: skip
_JPEG_START, _JPEG_SCAN_MARKER, _JPEG_EXIF_MARKER = b"\xff\xd8", 0xDA, 0xE1


class ImageObject(NamedTuple):
    stream: bytes
    matrix: str = _ORIENTATION_MATRICES[1]


def _format_image(data: bytes, size: tuple[int, int], is_colour: bool, bit_depth: int, filter_name: str) -> bytes:
    entries = f"/Type/XObject/Subtype/Image/Width {size[0]}/Height {size[1]}/BitsPerComponent {bit_depth}"
    return format_stream(data, f"{entries}/ColorSpace/Device{'RGB' if is_colour else 'Gray'}/Filter/{filter_name}")


def encode_pixels(pixels: np.ndarray) -> ImageObject:
    """Compress `pixels` without loss, at one bit each if they are only black and white."""
    is_bilevel = pixels.ndim == 2 and not ((pixels > 0) & (pixels < 255)).any()
    data = zlib.compress((np.packbits(pixels, axis=1) if is_bilevel else pixels).tobytes())
    size = pixels.shape[1], pixels.shape[0]
    return ImageObject(_format_image(data, size, pixels.ndim == 3, 1 if is_bilevel else 8, "FlateDecode"))


def embed_jpeg(content: bytes) -> ImageObject | None:
    """Return `content` without recompression, or None unless it is a greyscale or RGB JPEG.

    Its EXIF and XMP segments are omitted: they may hold a location, and some viewers would apply the orientation twice.
    """
    if not content.startswith(_JPEG_START):
        return None
    segments, position = [_JPEG_START], len(_JPEG_START)
    while (header := content[position : position + 4])[1:2] != bytes([_JPEG_SCAN_MARKER]):
        if len(header) < 4 or header[0] != 0xFF or header[1] == 0xFF:
            return None
        end = position + 2 + int.from_bytes(header[2:])
        if header[1] != _JPEG_EXIF_MARKER:
            segments.append(content[position:end])
        position = end
    with JpegImageFile(io.BytesIO(content)) as image:
        if image.mode not in ("L", "RGB"):
            return None
        stream = _format_image(b"".join(segments) + content[position:], image.size, image.mode == "RGB", 8, "DCTDecode")
        return ImageObject(stream, _ORIENTATION_MATRICES.get(get_exif_orientation(image), _ORIENTATION_MATRICES[1]))


def build_image_page(page: Page, image: ImageObject) -> bytes:
    """Return a PDF of `image` at the physical size of `page`, with all tokens of `page`."""
    scale = min(_POINTS_PER_INCH / (page.dpi or _DEFAULT_DPI), _MAX_PAGE_SIDE / max(page.width, page.height))
    text, fonts, objects = _format_text(page, lambda token: True)
    content = (
        f"{scale:.9f} 0 0 {scale:.9f} 0 0 cm q {page.width} 0 0 {page.height} 0 0 cm {image.matrix} cm/Scan Do Q\n"
    )
    resources = f"{fonts}/XObject<</Scan {FIRST_OBJECT_NUMBER + len(objects)} 0 R>>"
    size = page.width * scale, page.height * scale
    return build_pdf(size, (content + text).encode(), resources, [*objects, image.stream])


def build_text_page(page: Page, is_included: Callable[[Token], bool]) -> bytes | None:
    """Return a PDF with one unit for each pixel of `page` and the included tokens, or None if there are none."""
    text, fonts, objects = _format_text(page, is_included)
    return build_pdf((page.width, page.height), text.encode(), fonts, objects) if text else None


def _format_text(page: Page, is_included: Callable[[Token], bool]) -> tuple[str, str, list[bytes]]:
    """Return the content stream, the font resources and their objects. Each token is stretched to fill its box."""
    characters = set("".join(token.text for line in page.lines for token in line.tokens))
    repertoires = [
        tuple(map(chr, _CODES)),
        *batched(sorted(characters - set(map(chr, _CODES))), len(_CODES) - 1, strict=False),
    ]
    codes: dict[str, tuple[int, int]] = {}
    fonts, objects = "", []
    for index, repertoire in enumerate(repertoires):
        pairs = list(zip(repertoire, _CODES[bool(index) :], strict=False))  # Only the first font has the space.
        codes |= {character: (index, code) for character, code in pairs}
        entries = [f"<{code:x}> <{character.encode('utf-16-be', 'replace').hex()}>" for character, code in pairs]
        objects.append(format_stream(_CMAP.format(len(entries), "\n".join(entries)).encode()))
        fonts += f"/F{index}{_FONT.format(FIRST_OBJECT_NUMBER + index)}"

    cosine, sine = ((1, 0), (0, 1), (-1, 0), (0, -1))[round(page.rotation / 90) % 4]
    operations = []
    for line in page.lines:
        height = median(token.box.width if sine else token.box.height for token in line.tokens)
        size, offset = _FONT_SIZE * height, _BASELINE_OFFSET * height
        for token in filter(is_included, line.tokens):
            box = token.box
            length = box.height if sine else box.width
            x = box.left + box.width / 2 - cosine * length / 2 + sine * offset
            y = page.height - box.top - box.height / 2 - sine * length / 2 - cosine * offset
            width = length / (_ADVANCE * max(len(token.text), 1))
            matrix = cosine * width, sine * width, -sine * size, cosine * size, x, y
            operations.append(" ".join(f"{value:.3f}" for value in matrix) + " Tm")
            for index, run in groupby((codes[character] for character in token.text + " "), lambda pair: pair[0]):
                operations.append(f"/F{index} 1 Tf<{bytes(code for _, code in run).hex()}>Tj")
    text = "\n".join(["BT 3 Tr", *operations, "ET"]) if operations else ""
    return text, f"/Font<<{fonts}>>", objects
