"""Loaders for real handwritten glyphs, as images and as pen trajectories. Only training splits are opened."""

from functools import cache
from itertools import accumulate, pairwise
from pathlib import Path

import cv2
import numpy as np

from digitlens.datasets.arrays import read_array
from digitlens.errors import InputError
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.rendered_text import crop_to_foreground

Strokes = list[np.ndarray]  # x, y points in digit heights
_REQUIRED_FILES = (
    *("mnist/train-images-idx3-ubyte.gz", "mnist/train-labels-idx1-ubyte.gz", "pendigits.npz"),
    *("swiss.npz", "nist_sd19.npz", "optdigits32.npz", "semeion.npz"),
)
_NEIGHBOUR_BITS = np.array([[128, 1, 2], [64, 0, 4], [32, 16, 8]], np.float32)


@cache
def _build_thinning_tables() -> list[np.ndarray]:
    """Return the two Zhang-Suen passes as lookup tables from a pixel's 8-neighbourhood to whether it is kept."""
    ring = np.arange(256)[:, None] >> np.arange(8) & 1
    north, _, east, _, south, _, west, _ = ring.T
    count, rises = ring.sum(1), (ring < np.roll(ring, -1, 1)).sum(1)
    edge = (count >= 3) & (count <= 6) & (rises == 1)
    needed = (east & south & (north | west), north & west & (east | south))
    return [(~edge | (side == 1)).astype(np.uint8) for side in needed]


def extract_skeleton(image: np.ndarray) -> Strokes:
    """Return the skeleton of `image` as strokes, which can be rendered at any stroke width."""
    scale = 40 / max(image.shape)
    enlarged = cv2.resize(np.pad(image, 2), None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    mask: np.ndarray = (enlarged > 115).astype(np.uint8)
    for table in _build_thinning_tables() * 5:
        mask &= cv2.LUT(cv2.filter2D(mask, -1, _NEIGHBOUR_BITS), table)
    contours = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    paths: Strokes = [contour[:, 0].astype(np.float32) for contour in contours]
    paths = [cv2.blur(np.vstack([path, path[:1]]), (1, 3))[::2] for path in paths] or [np.zeros((2, 2), np.float32)]
    return _normalise_strokes(paths)


def _normalise_strokes(strokes: Strokes) -> Strokes:
    points = np.vstack(strokes)
    low, (width, height) = points.min(0), np.ptp(points, axis=0)
    return [(stroke - low) / max(height, width / 1.4, 1e-3) for stroke in strokes]


def _compute_difficulty(images: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Rank `images` by a ridge classifier's margin, from 0 (largest margin) to 1 (smallest)."""
    small = np.array([cv2.resize(image, (14, 14), interpolation=cv2.INTER_AREA).ravel() for image in images]) / 255
    features, targets = np.c_[small, np.ones(len(small))], labels[:, None] == np.unique(labels)
    scores = features @ np.linalg.solve(features.T @ features + np.eye(features.shape[1]), features.T @ targets)
    return (np.where(targets, -1, scores).max(1) - scores[targets]).argsort().argsort() / len(labels)


class GlyphImages:
    """Scanned glyphs, light on dark. Hard examples are sampled up to eight times as often as easy ones."""

    def __init__(self, images: np.ndarray, labels: np.ndarray) -> None:
        self._images, labels = images, labels.astype(str)
        self.indices = {str(label): np.flatnonzero(labels == label).tolist() for label in np.unique(labels)}
        weights = 1 + 7 * _compute_difficulty(images, labels) ** 3
        self._cumulative_weights = {
            label: list(accumulate(weights[indices].tolist())) for label, indices in self.indices.items()
        }
        self._skeletons: dict[int, Strokes] = {}

    def _sample_index(self, rng: Dice, character: str) -> int:
        return rng.choices(self.indices[character], cum_weights=self._cumulative_weights[character])[0]

    def _get_image(self, index: int) -> np.ndarray:
        image = self._images[index]
        return crop_to_foreground(cv2.convertScaleAbs(image, alpha=255 / max(int(image.max()), 1)))[0]

    def sample_image(self, rng: Dice, character: str) -> np.ndarray:
        return self._get_image(self._sample_index(rng, character))

    def sample_strokes(self, rng: Dice, character: str) -> Strokes:
        index = self._sample_index(rng, character)
        if index not in self._skeletons:
            self._skeletons[index] = extract_skeleton(self._get_image(index))
        return self._skeletons[index]


class Trajectories:
    """Digits recorded on a tablet."""

    def __init__(self, path: Path, split: str = "train") -> None:
        with np.load(path) as archive:
            points, stroke_offsets, glyph_offsets, labels = (
                archive[f"{split}_{name}"] for name in ("points", "stroke_offsets", "glyph_offsets", "labels")
            )
        strokes = [points[start:end] for start, end in pairwise(stroke_offsets)]
        self._glyphs: dict[str, list[Strokes]] = {}
        for label, (first, last) in zip(labels, pairwise(glyph_offsets), strict=True):
            self._glyphs.setdefault(str(label), []).append(_normalise_strokes(strokes[first:last]))

    def sample_strokes(self, rng: Dice, character: str) -> Strokes:
        return rng.choice(self._glyphs[character])


class GlyphSets:
    """The glyph sets that bundled weights may train on; docs/model-card.md describes `directory`."""

    def __init__(self, directory: Path) -> None:
        if missing := next((name for name in _REQUIRED_FILES if not (directory / name).is_file()), None):
            raise InputError("a glyph set is missing; the model card lists them", source=directory / missing)
        images, labels, pendigits, *others = (directory / name for name in _REQUIRED_FILES)
        swiss, nist, optdigits, semeion = map(np.load, others)
        self.pendigits = Trajectories(pendigits)
        self.mnist = GlyphImages(read_array(images), read_array(labels))
        self.swiss = GlyphImages(255 - swiss["images"], swiss["labels"])
        self.nist = GlyphImages(255 - nist["images"], nist["classes"][nist["labels"]])
        self.optdigits = GlyphImages(optdigits["images"], optdigits["labels"])
        # Semeion's digits were stretched to fill a square.
        narrowed = [cv2.resize(image, (22, 32)) for image in semeion["images"]]
        self.semeion = GlyphImages(np.array(narrowed), semeion["labels"])
