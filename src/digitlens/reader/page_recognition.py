"""Detects and recognises all the text of one greyscale image, the right way up."""

from collections.abc import Sequence

import cv2
import numpy as np

from digitlens.document.records import Box, Token
from digitlens.parallel.threads import map_in_threads
from digitlens.reader.detection.detector import Detector, is_line_crop
from digitlens.reader.detection.false_positives import (
    RecognisedRegion,
    filter_false_positives,
    select_illegible_fallback,
)
from digitlens.reader.detection.merging import estimate_skew
from digitlens.reader.layout import orientation
from digitlens.reader.layout.curved_text import read_curved_text
from digitlens.reader.layout.lone_digits import recover_lone_digits
from digitlens.reader.layout.show_through import remove_show_through
from digitlens.reader.layout.sideways_text import read_sideways_text
from digitlens.reader.recognised_page import RecognisedPage
from digitlens.reader.recognition.cascade import RegionRecogniser
from digitlens.reader.regions import TextRegion

_MIN_WHOLE_IMAGE_CONFIDENCE = 0.3


def _collect_tokens(results: Sequence[RecognisedRegion]) -> list[Token]:
    return [token for result in results for token in result.tokens]


def _propose_glyph_region(image: np.ndarray) -> list[TextRegion]:
    """Return the region of one large, narrow glyph on plain paper. Enlarged, a lone 1 passes for a ruling line."""
    foreground = cv2.threshold(image, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1]
    left, top, width, height = cv2.boundingRect(foreground)
    if not (0.4 * len(image) < height < len(image) and 0.04 * height < width < 0.7 * height):
        return []
    return [TextRegion(np.array([left, left + width], float), np.full(2, top + height / 2), float(height))]


def _propose_whole_image_regions(image: np.ndarray) -> list[TextRegion]:
    """Return regions that cover a line crop in which nothing was detected, since a crop usually contains a number."""
    height, width = image.shape
    if not is_line_crop(image.shape):
        return _propose_glyph_region(image)
    if height < 6 or not height / 4 < width < 20 * height or np.ptp(image) < 12:
        return []
    regions = [TextRegion.from_box(Box(0, 0, width, height))]
    if width < 1.3 * height:  # A single digit may touch both edges, where a 1 resembles a ruling line.
        centre_line = np.array([0.3, 0.7]) * width, np.full(2, height / 2)
        regions += [TextRegion(*centre_line, height), TextRegion(*centre_line, 1.2 * height)]
    return regions


class PageRecogniser:
    def __init__(self, detector: Detector, recogniser: RegionRecogniser, thread_count: int) -> None:
        self._detector, self._recogniser, self._thread_count = detector, recogniser, thread_count

    def recognise_page(self, image: np.ndarray, detect_orientation: bool = True) -> RecognisedPage:
        quarter_turns, detection = 0, self._detector.detect_text(image)
        results = filter_false_positives(image, unfiltered := self._recognise_all(image, detection.regions))
        if detect_orientation and (
            rotation := orientation.estimate_orientation(
                image, detection, _collect_tokens(results), self._detector, self.recognise_regions
            )
        ):
            quarter_turns, regions = rotation
            image = orientation.rotate_image(image, quarter_turns)
            results = filter_false_positives(image, unfiltered := self._recognise_all(image, regions))
        results = results or self._recognise_whole_image(image)
        if is_line_crop(image.shape):
            results = results or select_illegible_fallback(unfiltered)
        results = remove_show_through(image, results, unfiltered, self.recognise_regions)
        regions, tokens = [result.region for result in results], _collect_tokens(results)
        if not is_line_crop(image.shape):
            tokens = read_curved_text(image, results, tokens, self.recognise_regions)
        if detect_orientation and not quarter_turns and (kernels := detection.sideways_boxes):
            tokens = read_sideways_text(image, kernels, tokens, self._detector.detect, self.recognise_regions)
        return RecognisedPage(image, quarter_turns, estimate_skew(regions), regions, tokens)

    def recognise_regions(self, image: np.ndarray, regions: Sequence[TextRegion]) -> list[Token]:
        """Recognise `regions` of `image` without detection or false-positive filtering."""
        return _collect_tokens(self._recognise_all(image, regions))

    def _recognise_whole_image(self, image: np.ndarray) -> list[RecognisedRegion]:
        for region in _propose_whole_image_regions(image):
            tokens = self._recogniser.recognise(image, region)
            if tokens and min(token.confidence for token in tokens) > _MIN_WHOLE_IMAGE_CONFIDENCE:
                return [RecognisedRegion(region, tokens)]
        return []

    def _recognise_all(self, image: np.ndarray, regions: Sequence[TextRegion]) -> list[RecognisedRegion]:
        def recognise(region: TextRegion) -> RecognisedRegion:
            return RecognisedRegion(region, self._recogniser.recognise(image, region))

        return recover_lone_digits(map_in_threads(recognise, regions, self._thread_count))
