"""The reading pipeline: detection, recognition, orientation, layout and tables."""

import math
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from digitlens.document import joining
from digitlens.document.records import Box, Page, Token
from digitlens.errors import InputError, UsageError
from digitlens.images import PageImage, convert_to_greyscale, frames
from digitlens.parallel.threads import count_usable_cores
from digitlens.reader.detection.detector import Detector, compute_min_coarse_height
from digitlens.reader.layout import orientation
from digitlens.reader.layout.display import has_large_display, select_display_reading
from digitlens.reader.layout.numbers import assign_values, flag_truncated_numbers, resolve_notation
from digitlens.reader.layout.reading_order import arrange_lines
from digitlens.reader.options import PageOptions
from digitlens.reader.page_recognition import PageRecogniser
from digitlens.reader.recognised_page import RecognisedPage
from digitlens.reader.recognition.cascade import Cascade, ConstrainedRecogniser, RegionRecogniser
from digitlens.reader.recognition.recogniser import Recogniser
from digitlens.reader.regions import TextRegion
from digitlens.storage import StrPath, read_model


class Reader:
    """Reads numbers from images. An instance is reusable and thread-safe.

    `model` is a file made by `digitlens teach` or `digitlens train`. `threads` is the number of threads that process
    one page; the default is one per core.
    """

    def __init__(self, model: StrPath | None = None, threads: int | None = None) -> None:
        self.threads = threads or count_usable_cores()
        self.detector = Detector(threads=self.threads)
        self.recogniser: RegionRecogniser = Cascade(Recogniser()) if model is None else _load_recogniser(model)

    def read(
        self, source: Any, *, password: str | None = None, join_tables: bool = False, **options: Any
    ) -> list[Page]:
        """Read every page of a path, bytes, binary file, PIL image or array, with the fields of `PageOptions`.

        `password` opens an encrypted PDF. `join_tables` continues a table from one page to the next.
        """
        if join_tables and not options.get("table"):
            raise UsageError("join_tables needs table=True")
        pages = [self.read_page(frame, **options) for frame in frames(source, password=password, prefer_greyscale=True)]
        return list(joining.join_tables(pages)) if join_tables else pages

    def read_page(self, frame: PageImage, **keywords: Any) -> Page:
        """Read one decoded page, with the fields of `PageOptions` as `keywords`."""
        options = PageOptions(**keywords)
        height, width = frame.pixels.shape[:2]
        area = _clip_region(frame, options.region)
        recogniser = (
            self.recogniser if options.pattern is None else ConstrainedRecogniser(self.recogniser, options.pattern)
        )
        recognised = self._recognise_area(frame, area, options, recogniser)
        flag_truncated_numbers(recognised, frame.pixels, area, recogniser)
        page = Page(frame.source, frame.page, width, height, _compute_rotation(recognised), dpi=frame.dpi)
        page.with_words, page.captured_at = options.words_in_lines, frame.captured_at
        if options.table:
            from digitlens.reader.tables import find_tables  # imported on use, for a quick start without tables

            page.tables = find_tables(recognised, recogniser, options.words_in_tables, self.threads)
        tokens = [token for token in recognised.tokens if options.words_in_lines or token.is_number]
        page.lines = arrange_lines(select_display_reading(tokens) if options.display else tokens, recognised.skew)
        assign_values(page, options.decimal, options.parentheses, recognised.skew)
        if page.tables:
            from digitlens.reader.checks.tables import check_tables

            check_tables(page, options)
        _map_boxes_to_source(page, recognised, area)
        _drop_evidence(page)
        return page

    def _recognise_area(
        self, frame: PageImage, area: Box, options: PageOptions, recogniser: RegionRecogniser
    ) -> RecognisedPage:
        """Return the tokens in `area` of `frame`, with their notation resolved."""
        pixels = frame.pixels[area.top : area.bottom, area.left : area.right]
        matches_pattern = recogniser.matches if isinstance(recogniser, ConstrainedRecogniser) else None
        resolve = partial(resolve_notation, pixels=pixels, matches_pattern=matches_pattern)
        recognise_page = partial(self.recognise_page, recogniser=recogniser)
        if frame.text_layer is not None:
            from digitlens.reader.text_layer.reading import read_text_layer

            return resolve(
                read_text_layer(
                    frame.text_layer, frame.pixels, area, options.pattern, recognise_page, self.recognise_regions
                )
            )
        image = convert_to_greyscale(pixels)
        # A display is usually large enough for the coarse scales, which take a sixth of the detector's time.
        if options.display and (min_height := compute_min_coarse_height(image.shape)):
            page_recogniser = PageRecogniser(self.detector.copy_coarse(), recogniser, self.threads)
            coarse_page = resolve(page_recogniser.recognise_page(image))
            if has_large_display(coarse_page.tokens, min_height):
                return coarse_page
        return resolve(recognise_page(image))

    def recognise_page(
        self, image: np.ndarray, detect_orientation: bool = True, recogniser: RegionRecogniser | None = None
    ) -> RecognisedPage:
        """Detect and recognise all text in a greyscale `image`. `recogniser` overrides the reader's own."""
        page_recogniser = PageRecogniser(self.detector, recogniser or self.recogniser, self.threads)
        return page_recogniser.recognise_page(image, detect_orientation)

    def recognise_regions(self, image: np.ndarray, regions: Sequence[TextRegion]) -> list[Token]:
        """Recognise `regions` of `image` without detection or false-positive filtering."""
        return PageRecogniser(self.detector, self.recogniser, self.threads).recognise_regions(image, regions)


def _load_recogniser(model: StrPath) -> RegionRecogniser:
    if read_model(model, only=()).kind != "classifier":
        return Cascade(Recogniser(model))
    from digitlens.classifiers.saving import load
    from digitlens.glyphs import GlyphClassifier
    from digitlens.reader.recognition.glyph_recogniser import GlyphRecogniser

    return GlyphRecogniser(GlyphClassifier(load(model)), Cascade(Recogniser()))


def _clip_region(frame: PageImage, region: Sequence[int] | None) -> Box:
    height, width = frame.pixels.shape[:2]
    requested = Box(*region) if region is not None else Box(0, 0, width, height)
    left, top, right, bottom = (
        max(requested.left, 0),
        max(requested.top, 0),
        min(requested.right, width),
        min(requested.bottom, height),
    )
    if right <= left or bottom <= top:
        raise InputError(
            f"the region misses the {width} x {height} page; give left, top, width, height", source=frame.source
        )
    return Box(left, top, right - left, bottom - top)


def _compute_rotation(recognised_page: RecognisedPage) -> float:
    """Return the page's clockwise rotation in degrees. Skew is omitted if too little text supports the estimate."""
    has_enough_text = (
        sum(region.length / region.height for region in recognised_page.regions if region.length > 2 * region.height)
        > 8
    )
    skew = math.degrees(math.atan(recognised_page.skew))
    return round(90 * recognised_page.quarter_turns - (skew if has_enough_text and abs(skew) >= 1 else 0), 1)


def _map_boxes_to_source(page: Page, recognised_page: RecognisedPage, area: Box) -> None:
    """Clip every box of `page`, and map it from the upright `area` to the coordinates of the source image."""
    height, width = recognised_page.image.shape
    tokens = [token for line in page.lines for token in line.tokens]
    boxed: list[Any] = [*tokens, *(character for token in tokens for character in token.characters)]
    for item in boxed + [part for table in page.tables for part in (table, *table.cells)]:
        left, top, box_width, box_height = item.box
        if left < 0 or top < 0 or left + box_width > width or top + box_height > height:
            right, bottom = min(left + box_width, width), min(top + box_height, height)
            left, top = min(max(left, 0), width - 1), min(max(top, 0), height - 1)
            item.box = Box(left, top, max(right - left, 1), max(bottom - top, 1))
        if recognised_page.quarter_turns or area.left or area.top:
            left, top, box_width, box_height = orientation.unrotate_box(
                item.box, recognised_page.quarter_turns, height, width
            )
            item.box = Box(left + area.left, top + area.top, box_width, box_height)


def _drop_evidence(page: Page) -> None:
    """Release the emissions, which are far larger than the results."""
    for line in page.lines:
        for token in line.tokens:
            token.evidence = None
    for table in page.tables:
        for cell in table.cells:
            cell.evidence = None


@cache
def _get_default_reader() -> Reader:
    return Reader()


def read(source: Any, *, model: StrPath | None = None, **options: Any) -> list[Page]:
    """Read every page of `source`, as `Reader.read` does."""
    return (_get_default_reader() if model is None else Reader(model)).read(source, **options)
