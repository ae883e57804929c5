"""A form's reference image: locating its fields, and subtracting its pre-printed content from a page."""

import math
from collections import Counter
from itertools import accumulate, pairwise
from typing import NamedTuple

import cv2
import numpy as np

from digitlens.document.records import Box
from digitlens.forms.definition import FieldSpec, Form, Table
from digitlens.forms.marks import MarkPatch
from digitlens.forms.registration import WORKING_PIXEL_COUNT, Bounds, ImageRegistrar
from digitlens.forms.ruled_layout import extract_lines
from digitlens.imageops.foreground import compute_black_hat, remove_ruling_lines
from digitlens.imageops.morphology import create_box_kernel
from digitlens.imageops.warps import MeshWarp, create_mesh_nodes, resize_image
from digitlens.reader.cell_content import extract_cell_content
from digitlens.reader.recognition.cascade import RegionRecogniser
from digitlens.reader.tables.cell_results import CellResult

BOX_HEIGHT = 64  # of a field, in patch pixels
_MARGIN_FRACTION = 0.45  # of BOX_HEIGHT: how far handwriting may extend beyond its box
_MAX_REGISTRATION_ERROR = 3  # in patch pixels


class FieldRegion(NamedTuple):
    """A field or a table cell, with its `bounds` in working-size reference pixels."""

    spec: FieldSpec
    bounds: Bounds
    table: str | None = None
    row: int | None = None


class FieldPatch(NamedTuple):
    """The image around one field of a page, without the pre-printed content."""

    foreground: np.ndarray
    box: Box  # of the field, in `foreground`
    min_intensity: float  # Anything fainter is a stain or noise, unless it is legible.
    noise_intensity: float
    is_isolated: bool  # No other field is near, so writing that overlaps the box belongs to this one.
    extends_reference: bool  # The box contains all that it does on a filled reference, and more.


def compute_column_edges(table: Table, scale: float) -> list[float]:
    """Return the x coordinates of the column boundaries of `table`, multiplied by `scale`."""
    left, _, right, _ = _compute_bounds(table.box, scale)
    offsets = list(accumulate((column.width for column in table.columns), initial=0.0))
    return [left + (right - left) * offset / offsets[-1] for offset in offsets]


def _list_field_regions(form: Form, scale: float) -> list[FieldRegion]:
    """Return the fields of `form`, then the cells of its tables that have a fixed row count."""
    regions = [FieldRegion(field, _compute_bounds(field.box, scale)) for field in form.fields]
    for table in form.tables:
        _, top, _, bottom = _compute_bounds(table.box, scale)
        for row, (row_top, row_bottom) in enumerate(pairwise(np.linspace(top, bottom, (table.rows or 0) + 1)), 1):
            for column, (left, right) in zip(table.columns, pairwise(compute_column_edges(table, scale)), strict=True):
                regions.append(FieldRegion(column, (left, row_top, right, row_bottom), table.name, row))
    return regions


def _compute_bounds(box: tuple[int, int, int, int] | None, scale: float) -> Bounds:
    assert box, "a form with a reference has a box for every entry"
    left, top, width, height = (coordinate * scale for coordinate in box)
    return left, top, left + width, top + height


class _ReferencePatch:
    """The reference image around one `region`, at the scale at which pages are sampled."""

    def __init__(self, region: FieldRegion, warp: MeshWarp, reference: np.ndarray, all_bounds: np.ndarray) -> None:
        left, top, right, bottom = region.bounds
        # The width limits the scale of a narrow box, because its text cannot be much taller than that.
        self._scale = BOX_HEIGHT / min(bottom - top, 1.6 * (right - left), 90)
        margin = _MARGIN_FRACTION * BOX_HEIGHT / self._scale
        x, y = math.floor(left - margin), math.floor(top - margin)
        self._area = Box(x, y, math.ceil(right + margin) - x, math.ceil(bottom + margin) - y)
        is_near = (all_bounds[:, :2] < (self._area.right, self._area.bottom)) & (all_bounds[:, 2:] > (x, y))
        self._is_isolated = region.table is None and bool(is_near.all(1).sum() == 1)
        self._grey_image = (
            warp.extract_patch(reference, self._area, self._scale) if region.spec.kind != "number" else None
        )
        self.box = Box(*(round(length * self._scale) for length in (left - x, top - y, right - left, bottom - top)))
        self._box_slice = np.s_[self.box.top : self.box.bottom, self.box.left : self.box.right]
        self.foreground = self.extract_foreground(warp, reference)
        self._mask = cv2.inRange(self.foreground, max(0.15 * float(self.foreground.max()), 18), 255)
        self._horizontal_lines = extract_lines(self._mask, 0.9 * BOX_HEIGHT, 1)
        self._vertical_lines = extract_lines(self._mask, 1, 0.8 * min(self.box.height, 1.2 * BOX_HEIGHT))
        for divider in np.linspace(self.box.left, self.box.right, (region.spec.comb or 1) + 1).astype(int):
            self._vertical_lines[:, divider - 3 : divider + 4] |= self._mask[:, divider - 3 : divider + 4]
        # Components inside the box are either pre-printed, such as "kg", or were written on the reference.
        line_mask = cv2.dilate(self._horizontal_lines | self._vertical_lines, create_box_kernel(3, 3))
        residual = cv2.subtract(self._mask, line_mask)
        label_count, components = cv2.connectedComponents(residual)
        labels = np.asarray(components, int)
        areas_inside = np.bincount(labels[self._box_slice].ravel(), minlength=label_count)
        is_inside = areas_inside > 0.3 * np.bincount(labels.ravel())
        self.content_mask = residual * is_inside[labels]

    def extract_foreground(self, warp: MeshWarp, image: np.ndarray) -> np.ndarray:
        """Return the black-hat transform of this patch of `image`, to which `warp` maps the reference."""
        return compute_black_hat(warp.extract_patch(image, self._area, self._scale), 0.26 * BOX_HEIGHT)

    def extract_marks(self, warp: MeshWarp, image: np.ndarray) -> MarkPatch | None:
        """Return this patch of `image` beside the reference's, or None if the field holds a number."""
        if self._grey_image is None:
            return None
        return MarkPatch(warp.extract_patch(image, self._area, self._scale), self._grey_image, self.box)

    def subtract_print(self, foreground: np.ndarray, is_filled: bool, page_contrast: float) -> FieldPatch:
        """Remove the pre-printed content from a page's `foreground`, keeping strokes that cross ruling lines."""
        foreground = self._align_patch(foreground, is_filled)
        noise_level = float(np.quantile(foreground[::2, ::2], 0.6))
        noise_intensity = 2.2 * noise_level + 6
        min_intensity = max(0.14 * page_contrast, noise_intensity)
        page_mask = cv2.dilate(cv2.inRange(foreground, min_intensity, 255), create_box_kernel(3, 3))
        content_area = np.count_nonzero(self.content_mask)
        repeats_content = np.count_nonzero(cv2.min(page_mask, self.content_mask)) >= 0.8 * content_area
        written_mask = 0 if repeats_content and not is_filled else self.content_mask
        text_mask = self._mask & ~(self._horizontal_lines | self._vertical_lines | written_mask)
        size = self._estimate_dilation_size(foreground, min_intensity)
        horizontal, vertical, text = (
            cv2.dilate(mask, create_box_kernel(size, size)) > 0
            for mask in (self._horizontal_lines, self._vertical_lines, text_mask)
        )
        without_text = np.where(text & ~horizontal & ~vertical, 0, foreground)
        residual = remove_ruling_lines(without_text, horizontal, vertical, size + 9, min_intensity)
        residual *= _mask_separate_components(residual, 0.6 * min_intensity, horizontal | vertical | text)
        is_new = (residual > min_intensity) & (cv2.dilate(self.content_mask, create_box_kernel(7, 7)) == 0)
        new_area = np.count_nonzero(is_new[self._box_slice])
        extends_reference = bool(is_filled and repeats_content and content_area > 40 and new_area > 40)
        return FieldPatch(
            residual, self.box, min_intensity, noise_intensity, self._is_isolated and not is_filled, extends_reference
        )

    def _align_patch(self, foreground: np.ndarray, is_filled: bool) -> np.ndarray:
        """Return `foreground` shifted by the few pixels that maximise its correlation with the pre-printed content."""
        if not self._mask.any():
            return foreground
        padded = np.pad(foreground, _MAX_REGISTRATION_ERROR, "edge")
        preprinted = cv2.subtract(self.foreground, self.content_mask) if is_filled else self.foreground
        x, y = cv2.minMaxLoc(cv2.matchTemplate(padded, preprinted, cv2.TM_CCORR))[3]
        return padded[y : y + foreground.shape[0], x : x + foreground.shape[1]]

    def _estimate_dilation_size(self, foreground: np.ndarray, min_intensity: float) -> int:
        """Return the kernel size at which the reference's mask covers its blurred, offset image in `foreground`."""
        covered = self._mask
        for size in (1, 3, 5, 7):
            dilated = cv2.dilate(covered, create_box_kernel(3, 3))
            border = foreground[dilated > covered]
            if size > 1 and np.count_nonzero(border > 0.6 * min_intensity) <= 0.2 * len(border):
                return size
            covered = dilated
        return 9


def _mask_separate_components(foreground: np.ndarray, threshold: float, print_mask: np.ndarray) -> np.ndarray:
    """Return a mask that excludes the connected components of `foreground` that lie mostly in `print_mask`."""
    label_count, label_image = cv2.connectedComponents(cv2.inRange(foreground, threshold, 255))
    labels = np.asarray(label_image, int)
    is_separate = np.bincount(labels[~print_mask], minlength=label_count) > 0.2 * np.bincount(labels.ravel())
    return is_separate[labels] | (labels == 0)


class Template:
    """The field regions of `form` on its `reference` image. `scale` converts reference pixels to working size."""

    def __init__(self, form: Form, reference: np.ndarray, recogniser: RegionRecogniser) -> None:
        self.scale = math.sqrt(WORKING_PIXEL_COUNT / reference.size)
        working_image = resize_image(reference, self.scale)
        warp = MeshWarp(create_mesh_nodes(*working_image.shape[::-1]) / self.scale)
        self.regions = _list_field_regions(form, self.scale)
        all_bounds = np.reshape([region.bounds for region in self.regions], (-1, 4))
        self._patches = [_ReferencePatch(region, warp, reference, all_bounds) for region in self.regions]
        self.is_filled = self._detect_filled_reference(recogniser) if form.filled is None else form.filled
        field_mask = np.zeros_like(working_image)
        for box in [field.box for field in form.fields] + [table.box for table in form.tables]:
            left, top, right, bottom = map(round, _compute_bounds(box, self.scale))
            field_mask[top:bottom, left:right] = 255
        has_detected_rows = any(table.rows is None for table in form.tables)
        self.registrar = ImageRegistrar(working_image, field_mask, self.is_filled or has_detected_rows)

    def _detect_filled_reference(self, recogniser: RegionRecogniser) -> bool:
        """Return whether many boxes hold a unique number. Pre-printed numbers, such as "/10", usually repeat."""
        patches = [patch for patch, each in zip(self._patches, self.regions, strict=True) if each.spec.kind == "number"]
        patches, number_counts = patches[:: len(patches) // 30 + 1], Counter[str]()
        for patch in patches:
            foreground = patch.foreground & cv2.dilate(patch.content_mask, create_box_kernel(3, 3))
            if content := extract_cell_content(foreground, patch.box, 0.55 * BOX_HEIGHT, 18):
                number_counts[CellResult.from_content(content, recogniser).number] += 1
        return sum(count == 1 for number, count in number_counts.items() if number) > 0.3 * len(patches)

    def extract_patches(self, warp: MeshWarp, image: np.ndarray) -> list[FieldPatch | MarkPatch]:
        """Return a patch for each of `regions` from the greyscale `image`, to which `warp` maps the reference."""
        foregrounds = [patch.extract_foreground(warp, image) for patch in self._patches]
        contrast = float(np.median([foreground.max() for foreground in foregrounds] or [0]))
        return [
            patch.extract_marks(warp, image) or patch.subtract_print(foreground, self.is_filled, contrast)
            for patch, foreground in zip(self._patches, foregrounds, strict=True)
        ]
