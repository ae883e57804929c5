"""Training samples from real crops: reframed as the detector would frame them, recombined and degraded."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import cv2
import numpy as np

from digitlens.imageops.preprocessing import LINE_HEIGHT, TEXT_HEIGHT_FRACTION, normalise_line
from digitlens.synthesis import degradation, distractors, texts
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.lines import LineSample
from digitlens.training.augmentation import augment_line
from digitlens.training.corpus import RealLine

_TEXT_HEIGHT = LINE_HEIGHT * TEXT_HEIGHT_FRACTION
_NO_BOXES = np.empty((0, 4))
# Mean log probabilities of a label's characters under the aligning recogniser.
_MIN_TO_SEGMENT, _MIN_TO_TRUST = -3.5, -8.5
_MIN_POINT_LOG_ODDS = -6.0  # Below this, a labelled leading point is taken to be invisible.
_RECOMBINED_FRACTION = 0.5


class LineGeometry(NamedTuple):
    """Where the text lies in a crop, in the crop's pixels. The optional fields are known for plain numbers."""

    centre_y: float
    text_height: float
    slant: float = 0.0
    boundaries: list[float] | None = None  # x before, between and after the characters, at `centre_y`
    log_probability: float = 0.0  # mean over the label's characters
    point_log_odds: float = 0.0  # of the label with its leading point, against without it

    @property
    def is_segmented(self) -> bool:
        return self.boundaries is not None and self.log_probability > _MIN_TO_SEGMENT


class _Record(NamedTuple):
    line: RealLine
    geometry: LineGeometry
    image: np.ndarray


def frame_line(
    image: np.ndarray, geometry: LineGeometry, left: float, right: float, stretch: float = 1.0, shear: float = 0.0
) -> np.ndarray:
    """Return columns `left` to `right` of `image` at LINE_HEIGHT rows, widened by `stretch`, less `shear`."""
    step = geometry.text_height / _TEXT_HEIGHT
    if step > 1.2:
        image = cv2.GaussianBlur(image, (0, 0), 0.35 * step)
    centre = (LINE_HEIGHT - 1) / 2
    matrix = np.array(
        [
            [step / stretch, -shear * step, left + shear * step * centre + step / stretch / 2 - 0.5],
            [0, step, geometry.centre_y - step * centre - 0.5],
        ]
    )
    size = max(12, round((right - left) * stretch / step)), LINE_HEIGHT
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix, size, flags=flags, borderValue=(float(np.median(image[::2, ::2])),))


def _split_characters(record: _Record) -> list[tuple[str, np.ndarray]]:
    """Return each character of a segmented line with its deslanted foreground columns."""
    line, geometry, image = record
    assert geometry.boundaries
    left, scale = geometry.boundaries[0], _TEXT_HEIGHT / geometry.text_height
    pixels = frame_line(image, geometry, left, geometry.boundaries[-1], shear=geometry.slant)
    foreground = normalise_line(pixels).astype(np.float16)
    columns = [round((x - left) * scale) for x in geometry.boundaries]
    segments = list(zip(line.text, (foreground[:, start:end] for start, end in pairwise(columns)), strict=True))
    if geometry.point_log_odds < 0:  # The point was not located, so it may lie in the first digit's segment.
        del segments[:2]
    return [
        (character, segment)
        for character, segment in segments
        if (5 if character.isdigit() else 3) <= segment.shape[1] <= 34 and segment.max() > 0.45
    ]


def _draw_mark(rng: Dice, character: str) -> np.ndarray:
    """Return foreground columns for a sign that the real lines lack: a space, minus, point or comma."""
    width = {" ": rng.randint(14, 26), "-": rng.randint(11, 18)}.get(character, rng.randint(6, 10))
    canvas, y = np.zeros((LINE_HEIGHT, width), np.uint8), rng.randint(23, 26)
    ends = {
        "-": ((2, y - 8), (width - 3, y - 8 + rng.randint(-2, 1))),
        ".": ((width // 2, y), (width // 2 + rng.randint(-1, 1), y + 1)),
        ",": ((width // 2 + 1, y), (width // 2 - rng.randint(1, 2), y + rng.randint(4, 6))),
    }
    if character in ends:
        cv2.line(canvas, *ends[character], 255, 2 if character == "." else rng.randint(1, 2), cv2.LINE_AA)
    return cv2.GaussianBlur(canvas.astype(np.float32), (3, 3), 0.6) * rng.uniform(0.8, 1.3) / 255


def _sample_number_text(rng: Dice) -> str:
    text = texts.sample_digits(rng, rng.choice((1, 2, 2, 3, 3, 3, 4, 4, 5, 6)))
    if rng.bernoulli(0.35):
        index = max(len(text) - rng.choice((1, 1, 2, 2, 3)), 0)
        text = text[:index] + (rng.choice("..,") if index else ".") + text[index:]
    return "-" + text if rng.bernoulli(0.04) else text


class RealLineSource:
    """Samples one source's lines. Numbers and rare texts weigh more, so that frequent values are not memorised.

    `is_photographed` turns off the operations that assume ink on paper.
    """

    def __init__(self, lines: Sequence[tuple[RealLine, LineGeometry]], is_photographed: bool = False) -> None:
        self._is_photographed = is_photographed
        records = [_Record(line, geometry, line.decode_image()) for line, geometry in lines]
        self._glyphs: dict[str, dict[str, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
        for record in records:
            if record.geometry.is_segmented and not is_photographed:
                for character, segment in _split_characters(record):
                    self._glyphs[record.line.group][character].append(segment)
        # The aligning recogniser reads photographs too badly to judge their labels.
        self._records = [record for record in records if is_photographed or self._has_credible_label(record.geometry)]
        counts = Counter(record.line.text for record in self._records)
        labels = (record.line.text for record in self._records)
        weights = ((2.5 if any(map(str.isdigit, text)) else 1) / counts[text] ** 0.4 for text in labels)
        self._cumulative_weights = list(accumulate(weights))

    @staticmethod
    def _has_credible_label(geometry: LineGeometry) -> bool:
        return geometry.log_probability > _MIN_TO_TRUST and geometry.point_log_odds > _MIN_POINT_LOG_ODDS

    def _sample_record(self, rng: Dice) -> _Record:
        return rng.choices(self._records, cum_weights=self._cumulative_weights)[0]

    def __call__(self, rng: Dice) -> LineSample:
        record = self._sample_record(rng)
        can_recombine = record.geometry.is_segmented and len(self._glyphs.get(record.line.group, ())) > 5
        if can_recombine and rng.bernoulli(_RECOMBINED_FRACTION):
            pixels, text = self._recombine(rng, record)
            pixels = augment_line(rng, pixels)
        else:
            pixels, text = self._reframe(rng, record), record.line.text
            pixels = augment_line(rng, pixels) if rng.bernoulli(0.7) else pixels
        if not self._is_photographed and rng.bernoulli(0.6):
            pixels = self._degrade(rng, pixels)
        return LineSample(pixels, text, _NO_BOXES, (0, 0, 0, 0))

    def _reframe(self, rng: Dice, record: _Record) -> np.ndarray:
        geometry, (left, right) = record.geometry, (0.0, float(record.image.shape[1]))
        height = geometry.text_height * math.exp(rng.gauss(0, 0.09))
        if geometry.boundaries and geometry.is_segmented and not self._is_photographed and rng.bernoulli(0.7):
            left = max(geometry.boundaries[0] - height * rng.uniform(0.1, 0.5), -0.15 * height)
            right = min(geometry.boundaries[-1] + height * rng.uniform(0.1, 0.5), right + 0.15 * height)
        else:
            left, right = left - height * rng.uniform(0.05, 0.3), right + height * rng.uniform(0.05, 0.3)
        geometry = geometry._replace(text_height=height, centre_y=geometry.centre_y + rng.gauss(0, 0.04 * height))
        shear = rng.uniform_symmetric(0.15) + geometry.slant * rng.choice((0, 0, rng.random()))
        return frame_line(record.image, geometry, left, right, rng.log_uniform(0.85, 1.2), shear)

    def _recombine(self, rng: Dice, record: _Record) -> tuple[np.ndarray, str]:
        """Return a new number built from character segments of the same page, as in StackMix."""
        glyphs = self._glyphs[record.line.group]
        digits = [character for character in glyphs if character.isdigit()]
        text = " ".join(_sample_number_text(rng) for _ in range(1 + rng.bernoulli(0.08)))
        text = "".join(rng.choice(digits) if c.isdigit() and c not in glyphs else c for c in text)
        slant = record.geometry.slant + rng.uniform_symmetric(0.2)
        segments = [rng.choice(glyphs[c]) if c in glyphs and c != "," else _draw_mark(rng, c) for c in text]
        margin, max_overlap = 5 + round(abs(slant) * 12), rng.choice((0, 0, 2, 4))
        canvas = np.zeros((LINE_HEIGHT, sum(segment.shape[1] for segment in segments) + 2 * margin), np.float32)
        left = margin
        for character, segment in zip(text, segments, strict=True):
            target = canvas[:, left : left + segment.shape[1]]
            np.maximum(target, np.roll(segment, rng.choice((-1, 0, 0, 1)), 0), out=target)
            left += segment.shape[1] - (rng.randint(0, max_overlap) if character.isdigit() else 0)
        matrix = np.array([[1, -slant, slant * LINE_HEIGHT / 2], [0, 1, 0]])
        canvas = cv2.warpAffine(canvas, matrix, (left + margin, LINE_HEIGHT))
        return (220 - 140 * canvas).clip(0, 255).astype(np.uint8), text

    def _degrade(self, rng: Dice, pixels: np.ndarray) -> np.ndarray:
        """Put the writing of `pixels` in other surroundings: neighbouring rows, rules, another pen and scanner."""
        foreground = normalise_line(pixels)
        height, width = foreground.shape
        if rng.bernoulli(0.25):
            neighbour = normalise_line(self._reframe(rng, self._sample_record(rng)))[:, :width]
            rows = rng.randint(6, 10)
            target, source = rng.choice(((np.s_[:rows], np.s_[-rows:]), (np.s_[-rows:], np.s_[:rows])))
            visible = foreground[target, : neighbour.shape[1]]
            np.maximum(visible, neighbour[source], out=visible)
        if rng.bernoulli(0.3):  # A broader pen, or a scanner set to black and white.
            enlarged = cv2.resize(foreground, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
            enlarged = ((enlarged - rng.uniform(0.15, 0.3)) * rng.log_uniform(1.5, 12)).clip(0, 1)
            enlarged = cv2.dilate(enlarged, np.ones((rng.randint(1, 3), rng.randint(1, 3)), np.uint8))
            foreground = cv2.resize(enlarged, (width, height), interpolation=cv2.INTER_AREA)
        marks = np.zeros((height, width), np.uint8)
        if rng.bernoulli(0.12):
            distractors.draw_security_pattern(rng, marks, _TEXT_HEIGHT)
        if rng.bernoulli(0.4):
            ruler = distractors.RulingStyle(rng, _TEXT_HEIGHT)
            for y, probability in ((rng.uniform(0, 7), 0.4), (rng.uniform(22, 31), 0.75)):
                if rng.bernoulli(probability):
                    ruler.draw_horizontal(marks, y, rng.gauss(0, 0.008))
            for x in (rng.uniform(0, 3), width - rng.uniform(1, 4)):
                if rng.bernoulli(0.3):
                    ruler.draw_vertical(marks, x, rng.gauss(0, 0.012))
        coverage = cv2.add((foreground * 220).clip(0, 255).astype(np.uint8), marks)
        return degradation.degrade_image(rng, coverage, _TEXT_HEIGHT, 15, is_faint=True)
