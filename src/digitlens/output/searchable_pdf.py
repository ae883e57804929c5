"""Writes a copy of the input as one PDF, with the results as an invisible text layer."""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from typing import BinaryIO

import numpy as np
import pypdfium2 as pdfium

from digitlens.document import Failure, Page, Token
from digitlens.errors import InputError
from digitlens.images import Document
from digitlens.images.pdf import PDFIUM_LOCK, open_pdf
from digitlens.images.pdf_glyphs import get_page_to_pixel_matrix
from digitlens.output.pdf_pages import build_image_page, build_text_page, embed_jpeg, encode_pixels
from digitlens.output.rows import Layout
from digitlens.output.streams import filter_pages

OpenSource = Callable[[Page], Document]

_CHANGED_SOURCE = "the file has changed since it was read; read it again"


def write_searchable_pdf(
    results: Iterable[Page | Failure],
    file: BinaryIO,
    layout: Layout,
    open_source: OpenSource,
    *,
    drops_other_pages: bool = False,
) -> None:
    """Write the sources of `results` to `file`. `open_source` opens a page's source.

    A single PDF is copied whole, with its bookmarks, form fields and encryption. Of several, only the pages are copied.
    With `drops_other_pages`, nothing of a PDF's pages that are not among `results` is copied.
    """
    parts = _convert_sources(filter_pages(results), open_source, drops_other_pages)
    buffer = io.BytesIO()  # PDFium cannot report an error from `file`, such as a full disk.
    with ExitStack() as resources:

        def close_document(document: pdfium.PdfDocument) -> None:
            with PDFIUM_LOCK:
                document.close()

        with PDFIUM_LOCK:
            merged = pdfium.PdfDocument.new()
        resources.callback(close_document, merged)
        # The lock is released between parts, since producing `results` may need it in other threads.
        if (first := next(parts, None)) is not None:
            resources.callback(close_document, first)
        for part in parts:
            with PDFIUM_LOCK, closing(part):
                for source in (part,) if len(merged) else (first, part):
                    merged.import_pages(source)
        with PDFIUM_LOCK:
            (first if first is not None and not len(merged) else merged).save(buffer)
    file.write(buffer.getbuffer())


def _group_by_source(pages: Iterable[Page]) -> Iterator[list[Page]]:
    """Yield the consecutive pages of each source. A source that is given twice forms two groups."""
    group: list[Page] = []
    for page in pages:
        if group and (page.source != group[-1].source or page.page <= group[-1].page):
            yield group
            group = []
        group.append(page)
    if group:
        yield group


def _convert_sources(
    pages: Iterable[Page], open_source: OpenSource, drops_other_pages: bool
) -> Iterator[pdfium.PdfDocument]:
    """Yield a searchable document for each PDF source and for each page of any other. The caller closes them."""
    for group in _group_by_source(pages):
        with open_source(group[0]) as source:
            if source.is_pdf:
                with PDFIUM_LOCK, ExitStack() as cleanup:
                    document = cleanup.enter_context(
                        closing(open_pdf(io.BytesIO(source.read_bytes()), source.password))
                    )
                    for page in group:
                        _add_text_layer(document, page)
                    if drops_other_pages and len(group) < len(document):
                        document, whole_document = pdfium.PdfDocument.new(), document
                        document.import_pages(whole_document, [page.page - 1 for page in group])
                    else:
                        cleanup.pop_all()
                yield document
                continue
            jpeg = embed_jpeg(source.read_bytes()) if source.page_count == 1 else None
            for page in group:
                pixels = source.decode_page(page.page).pixels
                _check_size(page, pixels.shape[1], pixels.shape[0])
                content = build_image_page(page, jpeg or encode_pixels(pixels))
                with PDFIUM_LOCK:
                    document = pdfium.PdfDocument(content)
                yield document


def _check_size(page: Page, width: float, height: float) -> None:
    """Raise InputError unless `width` and `height` have the proportions of `page`, give or take a pixel."""
    if abs(page.width * height - page.height * width) > 2 * max(width, height):
        raise InputError(_CHANGED_SOURCE, source=page.source, page=page.page)


def _add_text_layer(document: pdfium.PdfDocument, page: Page) -> None:
    """Add the tokens of `page` that its existing text lacks. The original content is not modified."""
    if page.page > len(document):
        raise InputError(_CHANGED_SOURCE, source=page.source, page=page.page)
    with closing(document[page.page - 1]) as target:
        _check_size(page, *target.get_size())
        to_pixels = np.c_[get_page_to_pixel_matrix(target, page.width, page.height), (0, 0, 1)]
        to_page = np.linalg.inv(to_pixels)[:, :2]
        with closing(target.get_textpage()) as text_page:

            def is_missing(token: Token) -> bool:
                corners = np.array([(*token.box[:2], 1), (token.box.right, token.box.bottom, 1)]) @ to_page
                existing = "".join(text_page.get_text_bounded(*corners.min(0), *corners.max(0)).split())
                # A token from the text layer has confidence 1, and its text is normalised.
                return not existing or (token.confidence < 1 and token.text.replace(" ", "") not in existing)

            content = build_text_page(page, is_missing)
        if content is None:
            return
        with closing(pdfium.PdfDocument(content)) as overlay, closing(overlay.page_as_xobject(0, document)) as xobject:
            form = xobject.as_pageobject()
            flip = np.array([(1, 0, 0), (0, -1, 0), (0, page.height, 1)])
            form.transform(pdfium.PdfMatrix(*(flip @ to_page).ravel()))
            target.insert_obj(form)
            target.gen_content()
