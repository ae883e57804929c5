"""Real images for the text detector: annotated pages, and line crops assembled into grids and scenes.

The data has no word boxes. They are estimated from the foreground, and supervise geometry only where the estimate
is consistent with the transcription.
"""

import json
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from digitlens.synthesis import distractors
from digitlens.synthesis.degradation import degrade_photo
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.display_panels import Panel
from digitlens.synthesis.pages import sample_page_homography
from digitlens.synthesis.word_boxes import PageSample, Word, scale_words, transform_words
from digitlens.training.corpus import read_archive

# The typical digit height as a fraction of the crop's height, and the side margin as a fraction of one digit's width.
_DISPLAY_GEOMETRY = {"water_meters": (0.48, 0.5), "meter_wheels": (0.66, 0.2), "lcd_digits": (0.8, 0.2)}
_DISPLAY_WEIGHTS = {"water_meters": 5, "meter_wheels": 4, "lcd_digits": 1}


def _extract_strokes(pixels: np.ndarray, line_length: tuple[int, int]) -> np.ndarray:
    """Return a mask of the dark strokes of `pixels`, without ruling lines longer than `line_length` (x, y)."""
    darkness = cv2.morphologyEx(pixels, cv2.MORPH_BLACKHAT, np.ones((11, 11), np.uint8))
    ruling_lines = [
        cv2.morphologyEx(darkness, cv2.MORPH_OPEN, np.ones(shape, np.uint8))
        for shape in ((1, line_length[0]), (line_length[1], 1))
    ]
    return cv2.subtract(darkness, cv2.max(*ruling_lines))


def estimate_number_box(darkness: np.ndarray, text: str, min_height: float) -> tuple[float, ...] | None:
    """Return the box of the number `text` in the stroke image `darkness`, or None if the strokes don't match it.

    Components shorter than `min_height` count as punctuation or noise.
    """
    mask = (darkness > max(14, 0.3 * int(darkness.max()))).astype(np.uint8)
    stats = cv2.connectedComponentsWithStats(mask)[2][1:]
    stats = stats[stats[:, cv2.CC_STAT_HEIGHT] >= min_height]
    digit_count = sum(character.isdigit() for character in text)
    if not 0 < len(stats) <= digit_count:
        return None
    lefts, tops, rights, bottoms = *stats[:, :2].T, *(stats[:, :2] + stats[:, 2:4]).T
    top, bottom = (tops.min() + tops.mean()) / 2, (bottoms.max() + bottoms.mean()) / 2
    height, width = bottom - top, rights.max() - lefts.min()
    is_aligned = tops.max() < (top + bottom) / 2 < bottoms.min()
    if not is_aligned or not 0.62 * (digit_count - 0.8) <= width / height <= 1.25 * len(text):
        return None
    return lefts.min() - (0.4 * height if text[0] == "." else 0), top, rights.max(), bottom


def _annotate_text_line(darkness: np.ndarray, text: str, height: float, slope: float) -> list[Word]:
    """Return approximate words along the strokes in `darkness`, split at gaps wider than the text `height`."""
    mask = darkness > max(14, 0.25 * int(darkness.max()))
    columns = np.flatnonzero(mask.sum(0) > 1)
    words = []
    for span in np.split(columns, np.flatnonzero(np.diff(columns) > 0.7 * height) + 1):
        if len(span) < 0.5 * height:
            continue
        # Short pieces follow a curved line.
        for piece in np.array_split(np.arange(span[0], span[-1] + 1), 1 + int((span[-1] - span[0]) / (8 * height))):
            rows = np.nonzero(mask[:, piece[0] : piece[-1] + 1])[0]
            if len(rows) and rows.std() > 0.12 * height:  # Anything flatter is a dash that fills the line.
                centre_y = np.median(rows) - 0.08 * height
                word = Word.from_box(text, (piece[0], centre_y - height / 2, piece[-1] + 1, centre_y + height / 2))
                word.corners[:, 1] += (word.corners[:, 0] - piece.mean()) * slope
                words.append(replace(word, supervision="approximate"))
    return words


def annotate_page(pixels: np.ndarray, lines: list[dict[str, Any]]) -> tuple[list[Word], float]:
    """Return the words of a page and its median digit height, from `lines` with `text`, `baseline` and `outline`."""
    darkness = _extract_strokes(pixels, (len(pixels) // 40, len(pixels) // 35))
    words, unmeasured_lines = [], []
    for line in lines:
        outline, text = np.array(line["outline"], np.int32).reshape(-1, 2).clip(0), line["text"].strip()
        left, top, width, height = cv2.boundingRect(outline)
        region = darkness[top : top + height, left : left + width]
        if not region.size:
            continue
        mask = np.zeros_like(region)
        cv2.fillPoly(mask, [outline], 1, offset=(-left, -top))
        region = region * mask
        is_number = text[:1].isdigit() and not any(character.isalpha() for character in text)
        if is_number and (box := estimate_number_box(region, text, len(pixels) / 270)):
            words += scale_words([Word.from_box(text, box)], 1, left, top)
        else:
            unmeasured_lines.append((line, region, left, top))
    digit_height = float(np.median([word.height for word in words])) if words else len(pixels) / 120
    for line, region, left, top in unmeasured_lines:
        (x0, y0), (x1, y1) = line["baseline"][0], line["baseline"][-1]
        slope = float(np.clip((y1 - y0) / max(x1 - x0, 5 * digit_height), -0.1, 0.1))
        estimates = []
        if any(character.isalnum() for character in line["text"]):
            estimates = _annotate_text_line(region, line["text"], digit_height, slope)
        # Faint strokes may be missed, so the whole line is exempt from being background.
        centre_y = (y0 + y1) / 2 - top - 0.2 * digit_height
        if estimates:
            centre_y = float(np.mean([word.corners[:, 1] for word in estimates]))
        half_height = digit_height * (0.4 if estimates else 0.7)
        extent = Word.from_box("", (0, centre_y - half_height, region.shape[1], centre_y + half_height), "ignored")
        extent.corners[:, 1] += (extent.corners[:, 0] - region.shape[1] / 2) * slope
        words += scale_words([extent, *estimates], 1, left, top)
    return words, digit_height


class _CropArchive:
    """The encoded crops of one zip file of lines, by group."""

    def __init__(self, path: Path, validation: bool) -> None:
        groups = defaultdict(list)
        for line in read_archive(path):
            if line.is_validation == validation:
                groups[line.group].append((line.encoded_image, line.text))
        self.groups: list[list[tuple[bytes, str]]] = list(groups.values())
        self.crops = [crop for group in self.groups for crop in group]


def _decode_image(content: bytes) -> np.ndarray:
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_GRAYSCALE)
    assert pixels is not None
    return pixels


def _annotate_cell(content: bytes, text: str) -> PageSample:
    """Return the encoded table cell `content` with the box of `text`, which is ignored if it can't be estimated."""
    pixels = _decode_image(content)
    height, width = pixels.shape
    enlarged = cv2.resize(pixels, None, fx=2, fy=2)
    darkness = _extract_strokes(enlarged, (round(width * 0.8), round(height * 1.7)))
    box = estimate_number_box(darkness, text, 0.55 * height)
    if box and 0.6 * height < box[3] - box[1] < 1.6 * height and 0.6 < (box[1] + box[3]) / 2 / height < 1.4:
        return PageSample(pixels, [Word.from_box(text, np.array(box) / 2)])
    return PageSample(
        pixels, [Word.from_box(text, (0.2 * width, 0.15 * height, 0.8 * width, 0.85 * height), "ignored")]
    )


def _warp_and_degrade(
    rng: Dice, page: PageSample, scale: float, centre: np.ndarray, size: tuple[int, int]
) -> PageSample:
    """Return a randomly rotated and degraded view of `size` (width, height) around `centre` of `page`, at `scale`."""
    width, height = size
    scale_x = scale * rng.log_uniform(0.85, 1.15)
    crop = [[scale_x, 0, width / 2 - centre[0] * scale_x], [0, scale, height / 2 - centre[1] * scale], [0, 0, 1]]
    homography = sample_page_homography(rng, height, width) @ crop
    pixels = cv2.warpPerspective(page.pixels, homography, size, borderValue=float(np.median(page.pixels[::16, ::16])))
    corners = np.array([word.corners for word in page.words]).reshape(-1, 4, 2)
    radius = 0.75 * max(size) / scale
    is_near = ((corners.max(1) > centre - radius) & (corners.min(1) < centre + radius)).all(1)
    words = transform_words([page.words[index] for index in np.flatnonzero(is_near)], homography)
    if rng.bernoulli(0.7):
        pixels = degrade_photo(rng, pixels, 12, 60)
    return PageSample(255 - pixels if rng.bernoulli(0.05) else pixels, words)


class RealImages:
    """Samples real images from `data_directory`, from its validation groups if `validation` is true.

    Files are decoded and annotated on first use and then kept in memory (about 200 MB).
    """

    def __init__(self, data_directory: Path, validation: bool = False) -> None:
        self._directory, self._validation = data_directory, validation
        self._archives: dict[str, _CropArchive] = {}
        self._pages: dict[str, tuple[PageSample, float]] = {}
        self._cells: dict[tuple[bytes, str], PageSample] = {}

    @cached_property
    def _page_records(self) -> list[str]:
        """The JSON record of each page. A page is held out if the recogniser holds out the lines of its register."""
        lines = read_archive(self._directory / "lines" / "notaries.zip")
        registers = {line.group.partition("/")[0].removeprefix("random-") for line in lines if line.is_validation}
        records = (self._directory / "notary_pages/lines.jsonl").read_text(encoding="utf-8").splitlines()
        return [
            record
            for record in records
            if any(register in json.loads(record)["file"] for register in registers) == self._validation
        ]

    def _load_archive(self, name: str) -> _CropArchive:
        if name not in self._archives:
            self._archives[name] = _CropArchive(self._directory / "lines" / f"{name}.zip", self._validation)
        return self._archives[name]

    def _load_cell(self, content: bytes, text: str) -> PageSample:
        if (content, text) not in self._cells:
            self._cells[content, text] = _annotate_cell(content, text)
        return self._cells[content, text]

    def sample_page(self, rng: Dice, height: int, width: int) -> PageSample:
        """Return a randomly scaled tile of an annotated page, most often around a number."""
        record = rng.choice(self._page_records)
        if record not in self._pages:
            fields = json.loads(record)
            pixels = _decode_image((self._directory / "notary_pages" / fields["file"]).read_bytes())
            words, digit_height = annotate_page(pixels, fields["lines"])
            self._pages[record] = PageSample(pixels, words), digit_height
        page, digit_height = self._pages[record]
        scale = rng.log_uniform(11, 34) / digit_height
        numbers = [word for word in page.words if word.supervision == "exact"]
        if numbers and rng.bernoulli(0.65):
            centre = (
                rng.choice(numbers).corners[0]
                + np.array([rng.uniform_symmetric(width), rng.uniform_symmetric(height)]) * 0.4 / scale
            )
        else:
            centre = np.array([rng.uniform(0.03, 0.97), rng.uniform(0.03, 0.97)]) * page.pixels.shape[::-1]
        return _warp_and_degrade(rng, page, scale, centre, (width, height))

    def sample_register(self, rng: Dice, height: int, width: int) -> PageSample:
        """Return a tile of a grid that is assembled from the handwritten cells of one rainfall register."""
        group = rng.choice(self._load_archive("daily_rainfall").groups)
        cells = [self._load_cell(*crop) for crop in rng.choices(group, k=14)]
        cells = [cell for cell in cells if cell.words[0].supervision == "exact"] or cells
        cell_height, cell_width = np.min([cell.pixels.shape for cell in cells], 0).tolist()
        scale = rng.log_uniform(20, 56) / cell_height
        row_count, column_count = int(height / scale / cell_height) + 1, int(width / scale / cell_width) + 1
        background = float(np.median(cells[0].pixels))
        pixels = np.full((row_count * cell_height, column_count * cell_width), background, np.uint8)
        words, fill_fraction = [], rng.choice((0.5, 0.8, 1, 1))
        for top in range(0, pixels.shape[0], cell_height):
            for left in range(0, pixels.shape[1], cell_width):
                if rng.bernoulli(fill_fraction):
                    cell = rng.choice(cells)
                    dy, dx = (cell.pixels.shape[0] - cell_height) // 2, (cell.pixels.shape[1] - cell_width) // 2
                    patch = cell.pixels[dy : dy + cell_height, dx : dx + cell_width]
                    pixels[top : top + cell_height, left : left + cell_width] = patch
                    words += scale_words(cell.words, 1, left - dx, top - dy)
        if rng.bernoulli(0.5):
            ruling_lines, ruler = np.zeros_like(pixels), distractors.RulingStyle(rng, 6, faint=True)
            for left in range(0, pixels.shape[1], cell_width):
                ruler.draw_vertical(ruling_lines, left)
            pixels = cv2.subtract(pixels, ruling_lines)
        return _warp_and_degrade(
            rng, PageSample(pixels, words), scale, np.array(pixels.shape[::-1]) / 2, (width, height)
        )

    def sample_panel(self, rng: Dice) -> Panel:
        """Return a photographed counter or display, with the approximate box of its reading."""
        name = rng.weighted_choice(_DISPLAY_WEIGHTS)
        content, text = rng.choice(self._load_archive(name).crops)
        pixels, (text_fraction, margin_fraction) = _decode_image(content), _DISPLAY_GEOMETRY[name]
        height, width = pixels.shape
        dx, dy = width * margin_fraction / (len(text) + margin_fraction), height * (1 - text_fraction) / 2
        reading = Word.from_box(text, (dx, dy, width - dx, height - dy), "approximate")
        return Panel(pixels, [reading], np.empty((0, 4)), float(pixels.std()))

    def sample_line_crop(self, rng: Dice) -> PageSample:
        """Return a handwritten table cell or a display, as users crop them."""
        if rng.bernoulli(0.6):
            return self._load_cell(*rng.choice(self._load_archive("daily_rainfall").crops))
        panel = self.sample_panel(rng)
        return PageSample(panel.pixels, panel.words)
