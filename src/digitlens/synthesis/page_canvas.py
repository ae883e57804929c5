"""The layers that a generated page is drawn on, and the cache of rendered text that fills them."""

from typing import Literal

import cv2
import numpy as np

from digitlens.synthesis import texts
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.lines import render_random_text
from digitlens.synthesis.rendered_text import DIGIT_HEIGHT, RenderedText, composite_patch
from digitlens.synthesis.scribe import Scribe
from digitlens.synthesis.word_boxes import Word, scale_words, split_words

type Content = Literal["phrase", "digit", "measurement"]

_DIGIT_FORMATS = "######001"  # A single 0 or 1 must outweigh the rings and rules that are drawn as background.
_MEASUREMENT_FORMATS = ("#", "##", "##", "###", "###", "####", ".##", ".##", "#.#", "#.##", "##.#", "##,#", "#,#")


class Stock:
    """A cache of rendered text. A page needs dozens of texts, and the detector doesn't need them all to be new."""

    def __init__(self, scribe: Scribe, size: int = 300) -> None:
        self._renderer, self._size = scribe, size
        self._entries: dict[tuple[str, Content], list[RenderedText]] = {}

    def sample_text(self, rng: Dice, style: str, content: Content = "phrase") -> RenderedText:
        """Return a cached or a new text in `style`. The fuller the cache, the less often a new one is rendered."""
        entries = self._entries.setdefault((style, content), [])
        if entries and not rng.bernoulli(max(0.04, 20 / len(entries) - 0.1)):
            return rng.choice(entries)
        if content == "phrase":
            rendered = render_random_text(rng, self._renderer, style)
        else:
            pattern = rng.choice(_DIGIT_FORMATS if content == "digit" else _MEASUREMENT_FORMATS)
            text = "".join(texts.sample_digits(rng, 1) if character == "#" else character for character in pattern)
            rendered = self._renderer.render_text(rng, style, text.replace(",", ".") if style == "segments" else text)
        entries.append(rendered)
        del entries[: -self._size]
        return rendered


def compute_text_width(rendered: RenderedText, text_height: float) -> float:
    """Return the width of `rendered` when its digits are `text_height` pixels tall."""
    return float(rendered.boxes[:, 2].max() - rendered.boxes[:, 0].min()) * text_height / DIGIT_HEIGHT


class PageCanvas:
    """Coverage layers of the text and of everything else, with the words drawn so far."""

    def __init__(self, rng: Dice, text_cache: Stock, height: int, width: int, style: str, content: Content) -> None:
        self.rng, self.text_cache, self.height, self.width = rng, text_cache, height, width
        self.style, self.content = style, content
        self.text_layer, self.distractor_layer, self.occupancy_mask = np.zeros((3, height, width), np.uint8)
        self.words: list[Word] = []

    def sample_text(self, content: Content | None = None) -> RenderedText:
        """Return a text in the page's style. `content` defaults to the page's."""
        return self.text_cache.sample_text(self.rng, self.style, content or self.content)

    def reserve(self, left: float, top: float, right: float, bottom: float, force: bool = False) -> bool:
        """Mark a box as occupied and return True, unless part of it is occupied already and `force` is False."""
        region = self.occupancy_mask[max(0, int(top)) : max(0, int(bottom)), max(0, int(left)) : max(0, int(right))]
        is_free = force or (region.size > 0 and not region.any())
        if is_free:
            region[:] = 1
        return is_free

    def draw_text(self, rendered: RenderedText, left: float, centre_y: float, text_height: float) -> None:
        """Draw `rendered` with digits `text_height` pixels tall, and record its words."""
        scale, (start, top, _, bottom) = text_height / DIGIT_HEIGHT, rendered.extent
        x, y = round(left - start * scale), round(centre_y - (top + bottom) / 2 * scale)
        if scale < 2:
            size = max(1, round(rendered.mask.shape[1] * scale)), max(1, round(len(rendered.mask) * scale))
            interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
            composite_patch(self.text_layer, cv2.resize(rendered.mask, size, interpolation=interpolation), x, y)
        else:
            coverage = cv2.warpAffine(
                rendered.mask, np.array([[scale, 0, x], [0, scale, y]]), (self.width, self.height)
            )
            # Upscaling softens edges that a close photo would show sharp, and perhaps thin.
            coverage = cv2.addWeighted(coverage, scale, coverage, 0, -scale * self.rng.uniform(70, 190))
            composite_patch(self.text_layer, coverage, 0, 0)
        self.words += scale_words(split_words(rendered.text, rendered.boxes, top, bottom), scale, x, y)

    def draw_rotated_text(self, rendered: RenderedText, centre_x: float, top: float, text_height: float) -> None:
        """Draw `rendered` rotated by a quarter turn, as in the header of a narrow column."""
        rotated = PageCanvas(self.rng, self.text_cache, self.width, self.height, self.style, self.content)
        rotated.draw_text(
            rendered, self.height - top - compute_text_width(rendered, text_height), centre_x, text_height
        )
        composite_patch(self.text_layer, np.rot90(rotated.text_layer), 0, 0)
        self.words += [Word(word.text, word.corners[:, ::-1] * (1, -1) + (0, self.height)) for word in rotated.words]
