"""The reviewed values as training data: a crop of each, with its text in a `.gt.txt` file of the same name."""

import zipfile
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from digitlens.corrections.items import ReviewItem
from digitlens.corrections.pages import apply_stored_edits
from digitlens.corrections.store import ReviewStore
from digitlens.document.records import Box
from digitlens.errors import InputError
from digitlens.reader.layout.orientation import rotate_image
from digitlens.review.image_encoding import encode_png
from digitlens.review.pages import load_page_image, load_reading

# Margins around a token's box, in text heights. A cell's box already includes a margin.
_HORIZONTAL_MARGIN, _VERTICAL_MARGIN = 0.4, 0.2


def iterate_labelled_files(store: ReviewStore) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each file. Pages whose source file has changed or is missing are skipped."""
    unique_pages = {(record.digest, record.page_number): record for record in store.list_pages_with_decisions()}
    for (digest, page_number), record in unique_pages.items():
        try:
            page, items = apply_stored_edits(store, record, load_reading(store, record))
            pixels = load_page_image(store, record).pixels
        except InputError:
            continue
        for item in items:
            if item.is_reviewed and item.text:
                stem = "-".join(map(str, (str(digest)[:12], page_number, *item.box)))
                yield f"{stem}.png", encode_png(_crop_item(pixels, item, round(page.rotation / 90) % 4))
                yield f"{stem}.gt.txt", f"{item.text}\n".encode()


def write_labelled_zip(store: ReviewStore, file: BinaryIO) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in iterate_labelled_files(store):
            archive.writestr(f"labelled/{name}", content)


def _crop_item(pixels: np.ndarray, item: ReviewItem, quarter_turns: int) -> np.ndarray:
    """Return the region of `pixels` around `item`, rotated clockwise by `quarter_turns`."""
    box = item.box
    if item.line is not None:
        text_height = box.width if quarter_turns % 2 else box.height
        margins = round(_HORIZONTAL_MARGIN * text_height), round(_VERTICAL_MARGIN * text_height)
        dx, dy = margins[::-1] if quarter_turns % 2 else margins
        box = Box(box.left - dx, box.top - dy, box.width + 2 * dx, box.height + 2 * dy)
    return rotate_image(pixels[max(box.top, 0) : box.bottom, max(box.left, 0) : box.right], quarter_turns)
