"""Entries of a PDF page's dictionaries that PDFium's API does not expose: /UserUnit, masks and fax parameters.

PDFium writes a copy of the page, which resolves object streams, encryption and incremental updates, and leaves every
dictionary as plain text in one spelling.
"""

import io
import re
from contextlib import closing
from dataclasses import dataclass

import pypdfium2 as pdfium

_OBJECT = re.compile(rb"\n(\d+) 0 obj\r\n(.*?)(?:stream\r\n|\r\nendobj)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class ImageMetadata:
    """`mask_size` is the width and height of the image's /Mask or /SMask. `is_group4` means unpadded CCITT T.6 data."""

    mask_size: tuple[int, int] | None = None
    is_group4: bool = False


@dataclass(frozen=True, slots=True)
class PageMetadata:
    """`user_unit` is in points. `images` is keyed by each image's width, height and encoded length in bytes."""

    user_unit: float
    images: dict[tuple[int, int, int], ImageMetadata]


def read_page_metadata(document: pdfium.PdfDocument, index: int) -> PageMetadata:
    """Return the metadata of page `index` of `document`, and of every image in that page's resources."""
    buffer = io.BytesIO()
    with closing(pdfium.PdfDocument.new()) as copy:
        copy.import_pages(document, [index])
        copy.save(buffer)
    objects = {match[1]: match[2] for match in _OBJECT.finditer(buffer.getbuffer())}

    def get_referenced_object(dictionary: bytes, key: bytes) -> bytes:
        match = re.search(rb"/%b\[? (\d+) 0 R" % key, dictionary)
        return objects.get(match[1], b"") if match else b""

    def get_number(dictionary: bytes, key: bytes) -> float:
        value = get_referenced_object(dictionary, key)
        match = re.search(rb"/%b\s+([-+]?\d*\.?\d+)" % key, b"/%b %b" % (key, value) if value else dictionary)
        return float(match[1]) if match else 0.0

    def get_size(dictionary: bytes) -> tuple[int, int]:
        return int(get_number(dictionary, b"Width")), int(get_number(dictionary, b"Height"))

    user_unit, images = 1.0, {}
    for dictionary in objects.values():
        if re.search(rb"/Type/Page\b", dictionary):
            user_unit = get_number(dictionary, b"UserUnit")
        elif b"/Subtype/Image" in dictionary:
            mask_size = get_size(get_referenced_object(dictionary, b"S?Mask"))
            parameters = get_referenced_object(dictionary, b"DecodeParms") or dictionary
            is_group4 = get_number(parameters, b"K") < 0 and b"/EncodedByteAlign true" not in parameters
            key = *get_size(dictionary), int(get_number(dictionary, b"Length"))
            images[key] = ImageMetadata(mask_size if min(mask_size) > 0 else None, is_group4)
    return PageMetadata(user_unit if user_unit > 0 else 1.0, images)
