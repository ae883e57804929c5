"""Rendered text as a coverage mask with character boxes, which is the output of every rendering style."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

DIGIT_HEIGHT = 32  # The height of a digit, in pixels.
CAP_LINE = 20
BASELINE = CAP_LINE + DIGIT_HEIGHT
MASK_HEIGHT = 76


@dataclass(frozen=True)
class RenderedText:
    text: str
    mask: np.ndarray  # uint8 coverage, MASK_HEIGHT rows
    boxes: np.ndarray  # left, top, right, bottom of each character, spaces included
    handwritten: bool = False
    min_text_height: float = 5.5  # the smallest digit height, in pixels, at which the text is legible

    @property
    def band(self) -> tuple[float, float]:
        """The top and bottom of the text, as in the detector's training targets."""
        boxes = self.boxes[[character.isalnum() for character in self.text]]
        if not self.handwritten or not len(boxes):
            return CAP_LINE, BASELINE
        return (min(boxes[:, 1].min(), CAP_LINE + 4) + CAP_LINE) / 2, (boxes[:, 3].max() + BASELINE) / 2

    @property
    def extent(self) -> tuple[float, float, float, float]:
        top, bottom = self.band
        return self.boxes[:, 0].min(), top, self.boxes[:, 2].max(), bottom

    def stretch_and_shear(self, stretch: float, slant: float = 0.0) -> "RenderedText":
        """Scale the width by `stretch` and shear to the right by `slant`."""
        margin = abs(slant) * MASK_HEIGHT / 2
        matrix = np.array([[stretch, -slant, margin + slant * MASK_HEIGHT / 2], [0, 1, 0]])
        ink = cv2.warpAffine(self.mask, matrix, (int(self.mask.shape[1] * stretch + 2 * margin) + 1, MASK_HEIGHT))
        return replace(self, mask=ink, boxes=transform_boxes(self.boxes, matrix))


def transform_boxes(boxes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Transform `boxes` by an affine `matrix` with little rotation."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 @ matrix[:, :2].T + matrix[:, 2]
    half_sizes = (boxes[:, 2:] - boxes[:, :2]) / 2 @ (np.abs(matrix[:, :2]) * [[1, 0.5], [0.5, 1]]).T
    return np.hstack([centres - half_sizes, centres + half_sizes])


def composite_patch(canvas: np.ndarray, patch: np.ndarray, left: float, top: float) -> None:
    """Composite `patch` onto `canvas` in place by the pixelwise maximum, clipped to the canvas."""
    x, y = round(left), round(top)
    target = canvas[max(y, 0) : max(y + patch.shape[0], 0), max(x, 0) : max(x + patch.shape[1], 0)]
    if target.size:
        np.maximum(target, patch[max(-y, 0) :, max(-x, 0) :][: target.shape[0], : target.shape[1]], out=target)


def assemble_patches(text: str, patches: list[tuple[np.ndarray, float, float]]) -> RenderedText:
    """Composite one (patch, left, top) for each character of `text`. A space is a blank patch."""
    boxes = np.array([(x, y, x + patch.shape[1], y + patch.shape[0]) for patch, x, y in patches], float)
    shift = 6 - boxes[:, 0].min()
    boxes[:, ::2] += shift
    ink = np.zeros((MASK_HEIGHT, int(boxes[:, 2].max()) + 6), np.uint8)
    for patch, left, top in patches:
        composite_patch(ink, patch, left + shift, top)
    return RenderedText(text, ink, boxes)


def create_space_patch(width: float) -> np.ndarray:
    return np.zeros((DIGIT_HEIGHT, max(1, round(width))), np.uint8)


def crop_to_foreground(ink: np.ndarray) -> tuple[np.ndarray, int, int]:
    """Return the crop of `ink` to its foreground, and the crop's left and top."""
    left, top, width, height = cv2.boundingRect(cv2.compare(ink, np.array([40.0]), cv2.CMP_GT))
    return ink[top : top + max(height, 1), left : left + max(width, 1)], left, top


def restore_punctuation(rendered: RenderedText, degraded: np.ndarray) -> RenderedText:
    """Return `rendered` with the `degraded` mask, but with its points, commas and other small symbols intact.

    A label that names an erased point would train the recogniser to read points in plain spaces.
    """
    is_small = [not (character.isascii() and character.isalnum()) and character != " " for character in rendered.text]
    for left, top, right, bottom in rendered.boxes[is_small].round().astype(int).clip(0):
        box = np.s_[top:bottom, left:right]
        degraded[box] = np.maximum(degraded[box], rendered.mask[box])
    return replace(rendered, mask=degraded)
