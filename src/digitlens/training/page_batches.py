"""Training tiles for the text detector, from a weighted mixture of generated and real images."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from digitlens.imageops.preprocessing import normalise_page
from digitlens.nets.detector import PageBatch
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.display_lines import draw_display_line
from digitlens.synthesis.display_panels import Panel, draw_panel
from digitlens.synthesis.display_scenes import draw_display_scene
from digitlens.synthesis.lines import draw_line
from digitlens.synthesis.pages import Stock, draw_page
from digitlens.synthesis.scribe import Scribe
from digitlens.synthesis.word_boxes import PageSample, Word, scale_words, split_words, transform_words
from digitlens.training.detector_targets import compute_targets
from digitlens.training.real_pages import RealImages

TILE_SHAPE = 192, 256
_GENERATED_WEIGHTS = {"page": 45, "line_crops": 18, "display": 17}
_REAL_WEIGHTS = {"real_page": 9, "real_register": 5, "real_display": 4}
_DISPLAY_HEIGHT_WEIGHTS = {(4, 10): 7, (10, 48): 80, (48, 220): 13}
_CROP_CACHE_SIZE = 200


class PageTileSource:
    """Samples detector tiles. Create one instance in each worker process.

    `data_directory` holds `notary_pages/` and `lines/`; with None, every tile is generated. Real images come from
    the training groups, or from the held-out groups if `validation` is true.
    """

    def __init__(self, scribe: Scribe, data_directory: Path | None = None, validation: bool = False) -> None:
        self._renderer, self._text_cache = scribe, Stock(scribe)
        self._real_images = RealImages(data_directory, validation) if data_directory else None
        self._crop_cache: list[PageSample] = []
        self.source_weights = _GENERATED_WEIGHTS | (_REAL_WEIGHTS if data_directory else {})

    def sample(self, rng: Dice, source: str | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a standardised float32 tile of TILE_SHAPE, its target maps and their weights.

        `source` is a key of `source_weights`; by default it is drawn with those weights.
        """
        source = source or rng.weighted_choice(self.source_weights)
        if source == "line_crops":
            pixels, words = self._tile_line_crops(rng)
            return pixels, *compute_targets(words, TILE_SHAPE)
        is_sideways = rng.bernoulli(0.06)
        height, width = TILE_SHAPE[::-1] if is_sideways else TILE_SHAPE
        page = self._sample_page(rng, source, height, width)
        pixels, words = normalise_page(page.pixels), page.words
        if is_sideways:
            is_clockwise = rng.bernoulli(0.5)
            pixels = cv2.rotate(pixels, cv2.ROTATE_90_CLOCKWISE if is_clockwise else cv2.ROTATE_90_COUNTERCLOCKWISE)
            rotation = [[0, -1, height], [1, 0, 0]] if is_clockwise else [[0, 1, 0], [-1, 0, width]]
            words = transform_words(words, np.array([*rotation, [0, 0, 1]], float))
        return pixels, *compute_targets(words, TILE_SHAPE)

    def _sample_page(self, rng: Dice, source: str, height: int, width: int) -> PageSample:
        real_images = self._real_images
        sample_panel: Callable[[], Panel]
        match source:
            case "page":
                return draw_page(rng, self._text_cache, height, width)
            case "real_page" if real_images:
                return real_images.sample_page(rng, height, width)
            case "real_register" if real_images:
                return real_images.sample_register(rng, height, width)
            case "display":
                sample_panel = partial(draw_panel, rng, self._renderer)
                text_height = rng.log_uniform(*rng.weighted_choice(_DISPLAY_HEIGHT_WEIGHTS))
            case "real_display" if real_images:
                sample_panel, text_height = partial(real_images.sample_panel, rng), rng.log_uniform(12, 40)
            case _:
                raise ValueError(f"source must be one of {', '.join(self.source_weights)}, got {source!r}")
        return draw_display_scene(rng, self._text_cache, sample_panel, height, width, text_height)

    def _draw_line_crop(self, rng: Dice) -> PageSample:
        """Return a new generated or real crop of one line."""
        if self._real_images and rng.bernoulli(0.2):
            return self._real_images.sample_line_crop(rng)
        while True:
            line = (draw_display_line if rng.bernoulli(0.15) else draw_line)(rng, self._renderer, loose=True)
            if line.condition in ("upright", "struck"):
                return PageSample(line.pixels, split_words(line.text, line.boxes, line.band[1], line.band[3]))

    def _sample_line_crop(self, rng: Dice) -> PageSample:
        """Return a new or a recently drawn crop of one line. Each crop is used about three times."""
        if len(self._crop_cache) > 20 and rng.bernoulli(0.65):
            return rng.choice(self._crop_cache)
        self._crop_cache = [*self._crop_cache[-_CROP_CACHE_SIZE:], self._draw_line_crop(rng)]
        return self._crop_cache[-1]

    def _tile_line_crops(self, rng: Dice) -> tuple[np.ndarray, list[Word]]:
        """Return a tile of separately standardised line crops, as the detector sees users' crops, and its words."""
        tile_height, tile_width = TILE_SHAPE
        tile, words, top = np.zeros(TILE_SHAPE, np.float32), [], rng.randint(0, 8)
        while top < tile_height - 30:
            height, left = min(rng.randint(36, 52), tile_height - top), rng.randint(0, 12)
            while left < tile_width - 80:
                crop = self._sample_line_crop(rng)
                scale = height / len(crop.pixels)
                resized = cv2.resize(crop.pixels, (max(1, round(crop.pixels.shape[1] * scale)), height))
                pixels = normalise_page(resized)[:, : tile_width - left]
                tile[top : top + height, left : left + pixels.shape[1]] = pixels
                words += scale_words(crop.words, scale, left, top)
                left += pixels.shape[1] + rng.randint(36, 60)
            top += height + rng.randint(12, 24)
        return tile, words


def generate_page_batches(
    rng: Dice, renderer: Scribe, size: int = 10, data_directory: Path | None = None
) -> Iterator[PageBatch]:
    """Yield batches of `size` tiles without end, with real images from `data_directory` if it is given."""
    source = PageTileSource(renderer, data_directory)
    while True:
        pixels, targets, weights = map(np.stack, zip(*(source.sample(rng) for _ in range(size)), strict=True))
        yield PageBatch(pixels[:, None], targets, weights)
