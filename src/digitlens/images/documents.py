"""A source as a sequence of pages. The format is detected from the content, never from the file name."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol, Self

import numpy as np
from PIL import Image

from digitlens.errors import DigitlensError, InputError, MissingExtraError, UsageError, describe_os_error
from digitlens.images import limits, raster
from digitlens.images.limits import DecodeError
from digitlens.images.pixels import decode_array
from digitlens.images.text_layer import TextLayer

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image | np.ndarray

# PDF allows other bytes before its signature, up to this many.
_HEADER_BYTES = 1024


@dataclass(frozen=True, slots=True, eq=False)
class PageImage:
    """One decoded page; `page` is 1-based. `pixels` is read-only uint8, H x W or H x W x 3 (RGB).

    `captured_at` is a photo's EXIF capture time in ISO 8601, with a UTC offset only if the camera recorded one.
    `text_layer` is the visible text of a PDF page.
    """

    source: str
    page: int
    pixels: np.ndarray
    dpi: float | None = None
    captured_at: str | None = None
    text_layer: TextLayer | None = None


class _Pages(Protocol):
    def __len__(self) -> int: ...

    def decode(self, index: int) -> tuple[np.ndarray, float | None, *tuple[TextLayer | None, ...]]: ...

    def close(self) -> None: ...


class _ArrayPage:
    def __init__(self, array: np.ndarray) -> None:
        self._array = array

    def __len__(self) -> int:
        return 1

    def decode(self, index: int) -> tuple[np.ndarray, float | None]:
        return decode_array(self._array), None

    def close(self) -> None:
        del self._array


class Document:
    """An open source whose pages are decoded on request, by one thread at a time. Raises InputError.

    `password` opens an encrypted PDF, and is ignored for any other source. With `prefer_greyscale`, a PDF page that
    is read from its text layer may have greyscale pixels, which is several times faster.
    """

    def __init__(
        self, source: Source, name: str | None = None, *, password: str | None = None, prefer_greyscale: bool = False
    ) -> None:
        self.name = _get_source_name(source) if name is None else name
        self.password = password
        with ExitStack() as resources, _translate_errors(self.name):
            self._file = None
            if isinstance(source, np.ndarray):
                self._pages: _Pages = _ArrayPage(source)
            elif isinstance(source, Image.Image):
                self._pages = raster.RasterPages(source)
            else:
                file = _open_file(source, resources)
                self._file = file if file.seekable() else io.BytesIO(_read_to_end(file))
                self._pages = _open_pages(self._file, password, prefer_greyscale)
            resources.callback(self._pages.close)
            self.is_pdf = getattr(self._pages, "is_pdf", False)
            self.page_count = len(self._pages)
            limits.check_page_count(self.page_count)
            self._resources = resources.pop_all()

    def decode_page(self, page: int) -> PageImage:
        if not 1 <= page <= self.page_count:
            raise InputError(f"there is no page {page}; the pages are 1 to {self.page_count}", source=self.name)
        with _translate_errors(self.name, page if self.page_count > 1 else None):
            pixels, dpi, *text_layer = self._pages.decode(page - 1)
            captured_at = self._pages.get_capture_time() if isinstance(self._pages, raster.RasterPages) else None
            return PageImage(self.name, page, pixels, dpi, captured_at, *text_layer)

    def read_bytes(self) -> bytes:
        """Return the encoded file, which is empty for a Pillow image or an array."""
        if self._file is None:
            return b""
        with _translate_errors(self.name):
            self._file.seek(0)
            return self._file.read()

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def frames(
    source: Source, name: str | None = None, *, password: str | None = None, prefer_greyscale: bool = False
) -> Iterator[PageImage]:
    """Yield each page of a path, bytes, binary stream, Pillow image or array, decoding one at a time."""
    with Document(source, name, password=password, prefer_greyscale=prefer_greyscale) as document:
        for page in range(1, document.page_count):
            yield document.decode_page(page)
        last = document.decode_page(document.page_count)
    # Yielded after closing, so that the decoder's copy of a large image is released before recognition starts.
    yield last


def frame(source: Source, page: int = 1, name: str | None = None, *, password: str | None = None) -> PageImage:
    """Decode only the 1-based `page` of `source`. `name` replaces the source's name in results and errors."""
    with Document(source, name, password=password) as document:
        return document.decode_page(page)


def read_stream(stream: IO[bytes], name: str) -> bytes:
    """Read `stream` to its end. Raise InputError immediately if its header is not that of an image or PDF."""
    with _translate_errors(name):
        return _read_to_end(stream)


def _get_source_name(source: Source) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    name = getattr(source, "filename", None) or getattr(source, "name", None)
    if isinstance(name, str):
        return name
    if isinstance(source, Image.Image | np.ndarray):
        return "<image>"
    return "<bytes>"


def _open_pages(file: IO[bytes], password: str | None, prefer_greyscale: bool) -> _Pages:
    file.seek(0)
    decoder = _identify_format(file.read(_HEADER_BYTES))
    file.seek(0)
    if getattr(decoder, "format", None) == "PPM":
        from digitlens.images.netpbm import NetpbmPages

        return NetpbmPages(file)
    if decoder is not None:
        with limits.suppress_size_warning():
            return raster.RasterPages(decoder(file), file)

    from digitlens.images.pdf import PdfPages

    return PdfPages(file, password, prefer_greyscale)


def _open_file(source: Source, resources: ExitStack) -> IO[bytes]:
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    if isinstance(source, str | os.PathLike):
        try:
            return resources.enter_context(Path(source).open("rb"))
        except IsADirectoryError:
            raise DecodeError("this is a directory; give the image files in it") from None
        except OSError as error:
            raise DecodeError(describe_os_error(error)) from error
    if isinstance(source, io.TextIOBase | Image.Image | np.ndarray) or not hasattr(source, "seekable"):
        raise UsageError(
            f"can't read a {type(source).__name__}; give a path, bytes, a binary stream, a Pillow image or an array"
        )
    return source


def _identify_format(header: bytes) -> Callable[[IO[bytes]], Image.Image] | None:
    """Return the Pillow class that opens a file starting with `header`, or None for a PDF."""
    if not header:
        raise DecodeError("the file is empty; copy or export it again")
    decoder = raster.find_decoder(header)
    if decoder is None and b"%PDF-" not in header:
        raise DecodeError("not an image or PDF that digitlens can open; save it as PNG, JPEG, TIFF or PDF")
    return decoder


def _read_to_end(stream: IO[bytes]) -> bytes:
    buffer = io.BytesIO()
    buffer.write(stream.read(_HEADER_BYTES))
    _identify_format(buffer.getvalue())
    while chunk := stream.read(1 << 20):
        if buffer.tell() + len(chunk) > limits.MAX_STREAM_BYTES:
            raise DecodeError(f"the stream is over the limit of {limits.MAX_STREAM_BYTES >> 30} GB; save it as a file")
        buffer.write(chunk)
    return buffer.getvalue()


@contextmanager
def _translate_errors(source: str, page: int | None = None) -> Iterator[None]:
    """Re-raise any decoding failure as an InputError with `source` and `page`."""
    try:
        yield
    except (DecodeError, MissingExtraError) as error:
        raise InputError(str(error), source=source, page=page) from error
    except Image.DecompressionBombError as error:
        limit = min(limits.MAX_PIXELS, 2 * (Image.MAX_IMAGE_PIXELS or limits.MAX_PIXELS)) // 10**6
        cause = f"the image is over the limit of {limit} megapixels; scale it down"
        raise InputError(cause, source=source, page=page) from error
    except (DigitlensError, MemoryError):
        raise
    except Exception as error:
        # Decoders raise many exception types for corrupt data, and only the message identifies truncation.
        detail = " ".join(str(error).split()) or type(error).__name__
        cause = f"the file is damaged or of an unsupported kind ({detail}); export it again"
        cause = limits.TRUNCATED_FILE if "truncated" in detail.lower() else cause
        raise InputError(cause, source=source, page=page) from error
