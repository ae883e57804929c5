"""Integrity checks for the images in a PDF. PDFium renders a corrupt image as partly or wholly blank, with no error."""

import io
import zlib

import pypdfium2 as pdfium
from PIL.JpegImagePlugin import JpegImageFile

from digitlens.images import fax
from digitlens.images.limits import CORRUPT_IMAGE_DATA, DecodeError
from digitlens.images.pdf_metadata import ImageMetadata

_MAX_BYTES_PER_PIXEL = 16
_INFLATE_CHUNK_BYTES = 4096  # inflates to at most about 4 MB
_ZLIB_HEADER_BYTES, _ZLIB_CHECKSUM_BYTES = 2, 4
_SYNC_FLUSH_MARKER = b"\0\0\xff\xff"


def check_image(image: pdfium.PdfImage, metadata: ImageMetadata) -> None:
    """Raise DecodeError if the encoded data of `image` is truncated or corrupt."""
    filters = image.get_filters()
    width, height = image.get_px_size()
    if filters[:1] == ["FlateDecode"]:
        _check_zlib(bytes(image.get_data()), _MAX_BYTES_PER_PIXEL * width * height)
    if "DCTDecode" in filters:
        _check_jpeg(bytes(image.get_data(decode_simple=True)))
    elif "CCITTFaxDecode" in filters and metadata.is_group4:
        fax.check_group4(bytes(image.get_data(decode_simple=True)))
    elif "JPXDecode" in filters and not image.get_metadata().bits_per_pixel:  # 0 if PDFium cannot decode it
        raise DecodeError(CORRUPT_IMAGE_DATA)


def _check_jpeg(data: bytes) -> None:
    try:
        with JpegImageFile(io.BytesIO(data[max(data.find(b"\xff\xd8"), 0) :])) as jpeg:
            jpeg.draft(None, (1, 1))  # Decoding at 1/8 scale still consumes all the data.
            jpeg.load()
    except (OSError, SyntaxError) as error:
        raise DecodeError(CORRUPT_IMAGE_DATA) from error


def _check_zlib(data: bytes, max_output_bytes: int) -> None:
    """Inflate `data` in chunks. Some PDF writers omit the checksum or the final block, which loses no pixels."""
    inflater, checksum, output_bytes = zlib.decompressobj(-zlib.MAX_WBITS), zlib.adler32(b""), 0
    for start in range(_ZLIB_HEADER_BYTES, len(data), _INFLATE_CHUNK_BYTES):
        end = start + _INFLATE_CHUNK_BYTES
        try:
            output = inflater.decompress(data[start:end])
        except zlib.error as error:
            raise DecodeError(CORRUPT_IMAGE_DATA) from error
        checksum, output_bytes = zlib.adler32(output, checksum), output_bytes + len(output)
        if inflater.eof:
            stored = (inflater.unused_data + data[end : end + _ZLIB_CHECKSUM_BYTES])[:_ZLIB_CHECKSUM_BYTES]
            if len(stored) == _ZLIB_CHECKSUM_BYTES and int.from_bytes(stored) != checksum:
                raise DecodeError(CORRUPT_IMAGE_DATA)
            return
        if output_bytes > max_output_bytes:
            return
    if not data.rstrip(b"\r\n").endswith(_SYNC_FLUSH_MARKER):
        raise DecodeError(CORRUPT_IMAGE_DATA)
