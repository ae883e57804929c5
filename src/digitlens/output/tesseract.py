"""Writers of Tesseract's TSV and hOCR. A page is one block of one paragraph; page numbers continue across files."""

import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from digitlens import __version__
from digitlens.document import Box, Failure, Line, Page, Token
from digitlens.notation.csv_escaping import escape_formula
from digitlens.output.rows import Layout
from digitlens.output.streams import filter_pages, write_chunks

_TSV_COLUMNS = "level page_num block_num par_num line_num word_num left top width height conf text"

_HOCR_HEAD = f"""<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE html>
<html xmlns="http://www.w3.org/1999/xhtml">
 <head>
  <title>digitlens</title>
  <meta http-equiv="Content-Type" content="text/html;charset=utf-8"/>
  <meta name="ocr-system" content="digitlens {__version__}"/>
  <meta name="ocr-capabilities" content="ocr_page ocr_carea ocr_par ocr_line ocrx_word ocrp_wconf"/>
 </head>
 <body>
"""
# XML can't represent control characters, which a file name may contain.
_XML_ESCAPES = {ord(char): f"&#{ord(char)};" for char in "&<>'"} | dict.fromkeys(range(32), " ")


def write_tsv(results: Iterable[Page | Failure], file: BinaryIO, layout: Layout) -> None:
    write_chunks(_format_tsv(filter_pages(results)), file)


def write_hocr(results: Iterable[Page | Failure], file: BinaryIO, layout: Layout) -> None:
    write_chunks(_format_hocr(filter_pages(results)), file)


def _format_tsv(pages: Iterable[Page]) -> Iterator[str]:
    yield _TSV_COLUMNS.replace(" ", "\t") + "\n"
    for page_number, page in enumerate(pages, 1):
        rows = [_format_tsv_row((page_number,), Box(0, 0, page.width, page.height))]
        if page.lines:
            block = Box.from_boxes(line.box for line in page.lines)
            rows += [_format_tsv_row((page_number, 1), block), _format_tsv_row((page_number, 1, 1), block)]
        for line_number, line in enumerate(page.lines, 1):
            rows.append(_format_tsv_row((page_number, 1, 1, line_number), line.box))
            for word_number, token in enumerate(line.tokens, 1):
                indices = (page_number, 1, 1, line_number, word_number)
                rows.append(
                    _format_tsv_row(indices, token.box, f"{100 * token.confidence:.2f}", _escape_tsv_text(token.text))
                )
        yield "".join(rows)


def _format_tsv_row(indices: tuple[int, ...], box: Box, confidence: str = "-1", text: str = "") -> str:
    return "\t".join(map(str, (len(indices), *indices, *[0] * (5 - len(indices)), *box, confidence, text))) + "\n"


def _escape_tsv_text(text: str) -> str:
    """Escape a formula, even inside quotation marks: this format has no quoting, but a spreadsheet strips them."""
    unquoted = text.replace('"', "")
    return text if escape_formula(unquoted) == unquoted else f"'{text}"


def _format_hocr(pages: Iterable[Page]) -> Iterator[str]:
    yield _HOCR_HEAD
    for page_number, page in enumerate(pages, 1):
        yield "\n".join(_format_hocr_page(page, page_number)) + "\n"
    yield " </body>\n</html>\n"


def _format_hocr_page(page: Page, page_number: int) -> Iterator[str]:
    name = re.sub(r'(["\\])', r"\\\1", page.source)
    title = f'image "{name}"; bbox 0 0 {page.width} {page.height}; ppageno {page_number - 1}'
    if page.dpi:
        title += f"; scan_res {page.dpi:.0f} {page.dpi:.0f}"
    yield f"  <div class='ocr_page' id='page_{page_number}' title='{_escape_xml(title)}'>"
    if page.lines:
        block = _format_bbox(Box.from_boxes(line.box for line in page.lines))
        yield f"   <div class='ocr_carea' id='block_{page_number}_1' title='{block}'>"
        yield f"    <p class='ocr_par' id='par_{page_number}_1' title='{block}'>"
        for line_number, line in enumerate(page.lines, 1):
            yield from _format_hocr_line(line, f"{page_number}_{line_number}", page.rotation)
        yield "    </p>\n   </div>"
    yield "  </div>"


def _format_hocr_line(line: Line, id_suffix: str, rotation: float) -> Iterator[str]:
    # `textangle` is the text's anticlockwise angle, which equals the clockwise rotation that corrects it.
    angle = f"; textangle {rotation % 360:g}" if rotation % 360 else ""
    yield f"     <span class='ocr_line' id='line_{id_suffix}' title='{_format_bbox(line.box)}{angle}'>"
    for word_number, token in enumerate(line.tokens, 1):
        yield "      " + _format_hocr_word(token, f"{id_suffix}_{word_number}")
    yield "     </span>"


def _format_hocr_word(token: Token, id_suffix: str) -> str:
    title = f"{_format_bbox(token.box)}; x_wconf {100 * token.confidence:.0f}"
    # An attribute and not a second class, since much code tests for class == "ocrx_word".
    flag_attribute = "" if token.reason is None else f" data-doubtful='{_escape_xml(token.reason)}'"
    attributes = f"class='ocrx_word' id='word_{id_suffix}' title='{title}'{flag_attribute}"
    return f"<span {attributes}>{_escape_xml(token.text)}</span>"


def _format_bbox(box: Box) -> str:
    return f"bbox {box.left} {box.top} {box.right} {box.bottom}"


def _escape_xml(text: str) -> str:
    return text.translate(_XML_ESCAPES)
