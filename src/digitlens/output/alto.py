"""The writer of ALTO 4.3. A page is one text block, and page numbers continue across files."""

import re
import shutil
import tempfile
from collections.abc import Iterable
from typing import BinaryIO
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from digitlens import __version__
from digitlens.document import Box, Failure, Page, Token
from digitlens.output.rows import Layout
from digitlens.output.streams import filter_pages

_HEAD = b"""<?xml version="1.0" encoding="UTF-8"?>
<alto xmlns="http://www.loc.gov/standards/alto/ns-v4#" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" \
xsi:schemaLocation="http://www.loc.gov/standards/alto/ns-v4# http://www.loc.gov/standards/alto/v4/alto-4-3.xsd" \
SCHEMAVERSION="4.3">
"""
# XML cannot represent these characters, which a file name may contain.
_INVALID_CHARACTERS = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_alto(results: Iterable[Page | Failure], file: BinaryIO, layout: Layout) -> None:
    """Write `results` as one document. Its header lists the sources and flags, so the pages are buffered on disk."""
    sources: list[str] = []
    tag_ids: dict[str, str] = {}
    with tempfile.TemporaryFile() as buffer:
        for page_number, page in enumerate(filter_pages(results), 1):
            sources.append(page.source)
            buffer.write(_serialise_element(_build_page(page, page_number, tag_ids), 2))
        if not sources:  # The schema requires a page.
            buffer.write(_serialise_element(Element("Page", ID="page_1", PHYSICAL_IMG_NR="1", QUALITY="Missing"), 2))
        tags = Element("Tags")
        tags.extend(Element("OtherTag", ID=id, TYPE="doubtful", LABEL=flag) for flag, id in tag_ids.items())
        file.write(_HEAD + _serialise_element(_build_description(sources), 1) + _serialise_element(tags, 1))
        file.write(b"  <Layout>\n")
        buffer.seek(0)
        shutil.copyfileobj(buffer, file)
        file.write(b"  </Layout>\n</alto>\n")


def _serialise_element(element: Element, level: int) -> bytes:
    indent(element, level=level)
    return _INVALID_CHARACTERS.sub("\ufffd", f"{'  ' * level}{tostring(element, 'unicode')}\n").encode()


def _build_description(sources: list[str]) -> Element:
    """Return the header. ALTO has one `fileName`, so several `sources` become a `fileIdentifier` for each page."""
    description = Element("Description")
    SubElement(description, "MeasurementUnit").text = "pixel"
    information = SubElement(description, "sourceImageInformation")
    if len(set(sources)) == 1:
        SubElement(information, "fileName").text = sources[0]
    else:
        for page_number, source in enumerate(sources, 1):
            SubElement(information, "fileIdentifier", fileIdentifierLocation=f"page_{page_number}").text = source
    software = SubElement(SubElement(description, "Processing", ID="processing_1"), "processingSoftware")
    SubElement(software, "softwareName").text = "digitlens"
    SubElement(software, "softwareVersion").text = __version__
    return description


def _add_boxed_element(parent: Element, tag: str, id: str, box: Box) -> Element:
    left, top, width, height = map(str, box)
    return SubElement(parent, tag, ID=id, HPOS=left, VPOS=top, WIDTH=width, HEIGHT=height)


def _build_page(page: Page, number: int, tag_ids: dict[str, str]) -> Element:
    """Return the element of `page`, and add its flags to `tag_ids`."""
    element = Element("Page", ID=f"page_{number}", PHYSICAL_IMG_NR=str(number))
    element.attrib |= {"WIDTH": str(page.width), "HEIGHT": str(page.height)}
    space = _add_boxed_element(element, "PrintSpace", f"space_{number}", Box(0, 0, page.width, page.height))
    if not page.lines:
        return element
    block = _add_boxed_element(space, "TextBlock", f"block_{number}", Box.from_boxes(line.box for line in page.lines))
    if page.rotation % 360:  # The text's anticlockwise angle equals the clockwise rotation that corrects it.
        block.set("ROTATION", f"{page.rotation % 360:g}")
    for line_number, line in enumerate(page.lines, 1):
        text_line = _add_boxed_element(block, "TextLine", f"line_{number}_{line_number}", line.box)
        for word_number, token in enumerate(line.tokens, 1):
            if word_number > 1:
                SubElement(text_line, "SP")
            _add_string(text_line, token, f"word_{number}_{line_number}_{word_number}", tag_ids)
    return element


def _add_string(text_line: Element, token: Token, id: str, tag_ids: dict[str, str]) -> None:
    string = _add_boxed_element(text_line, "String", id, token.box)
    string.attrib |= {"CONTENT": token.text, "WC": f"{token.confidence:.4f}"}
    if token.flags:
        ids = [tag_ids.setdefault(str(flag), f"flag_{len(tag_ids) + 1}") for flag in token.flags]
        string.set("TAGREFS", " ".join(ids))
    for alternative in token.alternatives:
        SubElement(string, "ALTERNATIVE").text = alternative.text
