"""Registering a page to a form's reference image, and measuring whether it has that layout."""

import math
from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

import cv2
import numpy as np

from digitlens.forms.keypoints import count_transform_inliers, detect_keypoints, fit_transforms, match_keypoints
from digitlens.forms.ruled_layout import (
    LONG_LINE_LENGTH,
    SHORT_LINE_LENGTH,
    LineSequence,
    estimate_shear,
    extract_ruling_lines,
    find_grid_corners,
    mask_ruled_area,
)
from digitlens.imageops.foreground import compute_black_hat
from digitlens.imageops.morphology import create_box_kernel
from digitlens.imageops.warps import (
    MESH_STEP,
    MeshWarp,
    create_mesh_nodes,
    fit_smooth_field,
    resize_image,
    sample_mesh,
)

WORKING_PIXEL_COUNT = 700_000
# Fractions of the reference's tiles that are found on a page.
MIN_MATCH_FRACTION = 0.75
RELIABLE_MATCH_FRACTION = 0.85
_EARLY_EXIT_MATCH_FRACTION = 0.93  # Below this, a grid may be matched one row off, so other candidates are tried.
_MAX_ACCEPTED_CANDIDATES = 3
_TILE_SIZE = 56
_MIN_DASH_LENGTH = 13  # Faint ruling lines break into dashes.
_MIN_INLIER_COUNT = 15
_MIN_GRID_LINES = 10
_MIN_TILE_CORRELATION = 0.55
_MAX_REPLACED_CORRELATION = 0.7  # Other words in the same typeface can correlate this well.
_FIELD_STIFFNESS = (1e-4, 0.004, 0.06)
_WIDE_RADIUS, _MEDIUM_RADIUS, _NARROW_RADIUS = 18, 6, 3  # of the tile search, in each refinement pass
_LINE_SEARCH_NODES = 6  # the margin around the reference in which ruling lines are matched, in mesh nodes

type Bounds = tuple[float, float, float, float]  # left, top, right, bottom


def compute_foreground(image: np.ndarray) -> np.ndarray:
    """Return the darkness of greyscale `image` relative to its local background, which is invariant to shadows."""
    black_hat = compute_black_hat(image, 16)
    relative = cv2.divide(black_hat, cv2.add(cv2.max(image, np.full_like(image, 10)), black_hat), scale=255)
    peak = max(float(np.quantile(relative[::3, ::3], 0.997)), 25)
    return cv2.convertScaleAbs(relative, alpha=220 / peak)


def _erase_writing(foreground: np.ndarray, writing_mask: np.ndarray, min_length: int) -> np.ndarray:
    """Return `foreground` with only ruling lines left inside `writing_mask`."""
    return cv2.max(foreground & ~writing_mask, extract_ruling_lines(foreground, min_length))


def _mask_text(foreground: np.ndarray) -> np.ndarray:
    """Return where `foreground` is more than ruling lines, which are up to twice as dark where they cross."""
    lines = cv2.dilate(extract_ruling_lines(foreground), create_box_kernel(3, 3))
    return cv2.subtract(foreground, cv2.add(lines, lines)) > 50


class Registration(NamedTuple):
    """The mapping of a reference onto a page, with its quality."""

    warp: MeshWarp  # from the working-size reference to the page
    match_fraction: float  # of the reference's tiles that were found
    mean_correlation: float
    tile_centres: np.ndarray  # of the tiles that lie on the page, in working-size reference pixels
    tile_correlations: np.ndarray
    has_slipped: bool = False  # The ruling lines match better one or more rows or columns off.
    has_replaced_text: bool = False  # Other text stands where the reference has a phrase, such as its title.

    def has_local_mismatch(self, bounds: Bounds) -> bool:
        """Return whether most tiles around `bounds` are missing, as when a revised form has moved that one box."""
        lower, upper = np.array(bounds[:2]) - _TILE_SIZE / 2, np.array(bounds[2:]) + _TILE_SIZE / 2
        is_near = ((self.tile_centres > lower) & (self.tile_centres < upper)).all(1)
        return bool(is_near.any() and (self.tile_correlations[is_near] > _MIN_TILE_CORRELATION).mean() < 0.5)


class ImageRegistrar:
    """Registers pages to the working-size `reference`, by keypoints and then by correlating tiles of its print.

    `field_mask` covers the fields and tables. Only ruling lines are compared there, and in the rest of the ruled
    area, which may hold writing that the form does not read. The labels in that area count too, unless `is_filled`.
    """

    def __init__(self, reference: np.ndarray, field_mask: np.ndarray, is_filled: bool) -> None:
        self._field_mask, self._is_filled = field_mask, is_filled
        self._min_line_length = LONG_LINE_LENGTH if is_filled else SHORT_LINE_LENGTH
        foreground = compute_foreground(reference)
        self._size = np.array(foreground.shape[::-1], float)
        self._keypoints = detect_keypoints(
            _erase_writing(foreground, field_mask, SHORT_LINE_LENGTH) if is_filled else foreground
        )
        self._grid_corners, self._shear = find_grid_corners(foreground), estimate_shear(foreground)
        self._line_sequences = [LineSequence.from_foreground(foreground, axis) for axis in (0, 1)]
        # A search radius above half the spacing of a dense grid's lines would match each line with its neighbour.
        spacings = [
            np.median(np.diff(lines.positions))
            for lines in self._line_sequences
            if len(lines.positions) >= _MIN_GRID_LINES
        ]
        self._first_radius = int(np.clip(min(spacings, default=np.inf) / 2 - 1, _MEDIUM_RADIUS, _WIDE_RADIUS))
        label_mask = cv2.dilate(_mask_text(foreground).view(np.uint8), create_box_kernel(_TILE_SIZE, _TILE_SIZE // 2))
        self._writing_mask = field_mask | mask_ruled_area(foreground) * ((label_mask == 0) | is_filled)
        foreground = _erase_writing(foreground, self._writing_mask, self._min_line_length)
        self._foreground = cv2.GaussianBlur(foreground, (0, 0), 0.9)
        self._comparison_mask = ~self._writing_mask | cv2.dilate(
            cv2.inRange(foreground, 50, 255), create_box_kernel(7, 7)
        )
        height, width = foreground.shape
        origins = [
            (x, y)
            for y in np.linspace(0, max(height - _TILE_SIZE, 0), math.ceil(height / _TILE_SIZE)).astype(int)
            for x in np.linspace(0, max(width - _TILE_SIZE, 0), math.ceil(width / _TILE_SIZE)).astype(int)
            if np.count_nonzero(foreground[y : y + _TILE_SIZE, x : x + _TILE_SIZE] > 50) > 0.7 * _TILE_SIZE
        ]
        self._tile_origins = np.array(origins, int).reshape(-1, 2)
        self._text_mask = _mask_text(foreground)
        near_field_mask = cv2.dilate(field_mask, create_box_kernel(_TILE_SIZE, _TILE_SIZE)) > 0
        self._tile_has_text, self._tile_is_near_field = (
            np.array([mask[y : y + _TILE_SIZE, x : x + _TILE_SIZE].sum() > _TILE_SIZE for x, y in origins], bool)
            for mask in (self._text_mask, near_field_mask)
        )
        self.has_enough_tiles = len(origins) >= 4

    def register_page(self, image: np.ndarray) -> Registration:
        """Return the best registration to the greyscale `image`, however low its `match_fraction`."""
        scale = min(math.sqrt(1.3 * WORKING_PIXEL_COUNT / image.size), 2.0)
        foreground = compute_foreground(resize_image(image, scale))
        candidates: list[Registration] = []
        accepted_count = 0
        for homography, displacement in self._propose_warps(foreground):
            candidates.append(candidate := self._refine_homography(foreground, homography, displacement))
            is_complete = self._is_mostly_visible(candidate) and not candidate.has_slipped
            if is_complete and candidate.match_fraction >= MIN_MATCH_FRACTION:
                accepted_count += 1
                if candidate.match_fraction >= _EARLY_EXIT_MATCH_FRACTION or accepted_count == _MAX_ACCEPTED_CANDIDATES:
                    break
        best = max(candidates, key=self._score_candidate)
        return best._replace(
            warp=MeshWarp(best.warp.mesh / scale),
            has_slipped=best.has_slipped or (self._is_filled and not self._is_mostly_visible(best)),
            has_replaced_text=not self._is_filled and self._detect_replaced_text(best, foreground),
        )

    def _is_mostly_visible(self, candidate: Registration) -> bool:
        """Return whether few tiles lie off the page. Periodic ruling lines also match when shifted partly off it."""
        return len(candidate.tile_centres) >= 0.9 * len(self._tile_origins)

    def _score_candidate(self, candidate: Registration) -> float:
        visible_fraction = len(candidate.tile_centres) / len(self._tile_origins)
        return candidate.match_fraction * visible_fraction + candidate.mean_correlation - 0.1 * candidate.has_slipped

    def _detect_replaced_text(self, registration: Registration, foreground: np.ndarray) -> bool:
        """Return whether three adjacent text tiles lack the reference's text and have other ink instead.

        A stamp leaves the text in place, and glare or a finger leaves no ink, so neither counts.
        """
        page = registration.warp.render(foreground, 1, cv2.BORDER_CONSTANT)
        page_mask = page[: self._text_mask.shape[0], : self._text_mask.shape[1]] > 30
        missing_mask = self._text_mask & (cv2.dilate(page_mask.view(np.uint8), create_box_kernel(3, 3)) == 0)
        foreign_mask = page_mask & (self._foreground < 10)
        replaced_centres = []
        for centre in registration.tile_centres[registration.tile_correlations < _MAX_REPLACED_CORRELATION]:
            x, y = (centre - _TILE_SIZE / 2).astype(int)
            text_area, missing_area, foreign_area = (
                mask[y : y + _TILE_SIZE, x : x + _TILE_SIZE].sum()
                for mask in (self._text_mask, missing_mask, foreign_mask)
            )
            if text_area > _TILE_SIZE and min(missing_area, foreign_area) > 0.1 * text_area:
                replaced_centres.append(centre)
        centres = np.reshape(replaced_centres, (-1, 2))
        is_adjacent = (np.abs(centres[:, None] - centres) <= _TILE_SIZE + 1).all(2)
        return bool(is_adjacent.sum(1).max(initial=0) >= 3)

    def _propose_warps(self, foreground: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray | float]]:
        """Yield homographies with mesh displacements: those that align the ruling lines, if any must move, and none."""
        for homography in self._propose_homographies(foreground):
            displacement = self._align_ruling_lines(foreground, homography)
            # Pages of a blank reference are copies of it, so their lines can be shifted but not spaced differently.
            is_uniform = np.ptp(displacement, axis=(0, 1)).max() <= _WIDE_RADIUS
            if np.abs(displacement).max() > _MEDIUM_RADIUS and (self._is_filled or is_uniform):
                yield homography, displacement
            yield homography, 0.0

    def _propose_homographies(self, foreground: np.ndarray) -> Iterator[np.ndarray]:
        """Yield transforms from the reference to the page, most probable first."""
        sources, targets = match_keypoints(self._keypoints, detect_keypoints(foreground))
        count_inliers = partial(count_transform_inliers, sources, targets, _WIDE_RADIUS)
        fitted = [each for each in fit_transforms(sources, targets) if self._is_plausible(each, foreground.shape)]
        # Keypoints cannot distinguish the rows of a dense grid, but its outline can. They still give the orientation.
        if self._grid_corners is not None and (corners := find_grid_corners(foreground)) is not None:
            outlines = [cv2.getPerspectiveTransform(self._grid_corners, np.roll(corners, turn, 0)) for turn in range(4)]
            outline = max(outlines, key=lambda each: max(count_inliers(each), _MIN_INLIER_COUNT - 1))
            fitted = [outline] * self._is_plausible(outline, foreground.shape) + fitted
        (scale_x, scale_y), (height, width) = np.array(foreground.shape[::-1]) / self._size, foreground.shape
        yield from (homography for homography in fitted if count_inliers(homography) >= _MIN_INLIER_COUNT)
        yield np.linalg.inv(estimate_shear(foreground)) @ np.diag([scale_x, scale_y, 1]) @ self._shear
        yield from (homography for homography in fitted if count_inliers(homography) < _MIN_INLIER_COUNT)
        yield np.array([[-scale_x, 0, width], [0, -scale_y, height], [0, 0, 1]])

    def _align_ruling_lines(
        self, foreground: np.ndarray, homography: np.ndarray, displacement: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """Return the further mesh displacements that move the reference's ruling lines onto those of `foreground`."""
        mesh = create_mesh_nodes(*self._size)
        padding = ((_LINE_SEARCH_NODES,) * 2, (_LINE_SEARCH_NODES,) * 2, (0, 0))
        padded_mesh = np.pad(mesh, padding, "reflect", reflect_type="odd")
        padded_mesh += np.pad(np.broadcast_to(displacement, mesh.shape), padding, "edge")
        page = MeshWarp(cv2.perspectiveTransform(padded_mesh, homography)).render(foreground, 1, cv2.BORDER_CONSTANT)
        shifts = np.zeros_like(mesh)
        for axis, reference_lines in enumerate(self._line_sequences):
            positions, weights = LineSequence.from_foreground(page, axis)
            page_lines = LineSequence(positions - _LINE_SEARCH_NODES * MESH_STEP, weights)
            sources, targets = reference_lines.match_lines(page_lines)
            if len(sources) > len(reference_lines.positions) / 2:
                shifts[..., axis] = np.interp(mesh[..., axis], sources, targets - sources)
        return shifts

    def _is_plausible(self, homography: np.ndarray, page_shape: tuple[int, ...]) -> bool:
        """Return whether `homography` has moderate perspective and scale, and does not mirror."""
        corners = np.c_[np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * self._size, np.ones(4)] @ homography.T
        depths = corners[:, 2] / corners[:, 2].mean()
        if not (np.isfinite(depths).all() and depths.min() > 0.5):
            return False
        area = cv2.contourArea((corners[:, :2] / corners[:, 2:]).astype(np.float32), oriented=True)
        singular_values = np.linalg.svd(homography[:2, :2], compute_uv=False)
        return (
            bool(singular_values[0] < 1.6 * singular_values[1]) and 0.05 < area / (page_shape[0] * page_shape[1]) < 20
        )

    def _refine_homography(
        self, foreground: np.ndarray, homography: np.ndarray, displacement: np.ndarray | float
    ) -> Registration:
        """Locate each tile and fit a smooth deformation to the shifts, repeating with smaller search radii."""
        mesh = create_mesh_nodes(*self._size)
        nodes, centres = mesh.reshape(-1, 2), self._tile_origins + _TILE_SIZE / 2
        deformed_mesh = mesh + displacement
        warp = MeshWarp(cv2.perspectiveTransform(deformed_mesh, homography))
        radii, previous_found_count = [self._first_radius, _MEDIUM_RADIUS, _NARROW_RADIUS], 0
        while radii:
            radius = radii.pop(0)
            shifts, weights, correlations = self._locate_tiles(warp, foreground, radius)
            is_visible, is_found = ~np.isnan(correlations), correlations > _MIN_TILE_CORRELATION
            found_count, visible_count = int(is_found.sum()), int(is_visible.sum())
            if found_count < 0.3 * visible_count:
                break
            # A fit that covers only part of the page is extended, as long as each wide search finds more tiles.
            is_growing = previous_found_count + 0.05 * len(centres) < found_count < 0.9 * visible_count
            if len(radii) == 2 and is_growing:
                radii.insert(0, radius)
            previous_found_count = found_count
            tolerances = radius * np.array([1, 0.5, 0.25, 0.15]) + 0.5
            for axis in (0, 1):
                observations = np.c_[centres, shifts[:, axis], weights[:, axis]]
                field = fit_smooth_field(observations, self._size, _FIELD_STIFFNESS, tolerances)
                deformed_mesh[..., axis] += sample_mesh(field, nodes, self._size).reshape(mesh.shape[:2])
            warp = MeshWarp(cv2.perspectiveTransform(deformed_mesh, homography))
        match_fraction = self._compute_match_fraction(is_found, is_visible)
        mean_correlation = float(np.nan_to_num(correlations).mean())
        has_slipped = match_fraction >= MIN_MATCH_FRACTION and self._detect_slip(
            foreground, homography, deformed_mesh - mesh
        )
        return Registration(
            warp, match_fraction, mean_correlation, centres[is_visible], correlations[is_visible], has_slipped
        )

    def _detect_slip(self, foreground: np.ndarray, homography: np.ndarray, displacement: np.ndarray) -> bool:
        """Return whether aligning the ruling lines would still move over a tenth of the fields' area."""
        distances = np.abs(self._align_ruling_lines(foreground, homography, displacement)).max(2)
        is_field = cv2.resize(self._field_mask, distances.shape[::-1], interpolation=cv2.INTER_AREA) > 0
        return bool(np.count_nonzero(distances[is_field] > _MEDIUM_RADIUS) > 0.1 * is_field.sum())

    def _compute_match_fraction(self, is_found: np.ndarray, is_visible: np.ndarray) -> float:
        """Return the lowest fraction found among all tiles, those near fields, and those with the fields' labels.

        Related forms share their headings and notes, and a grid matches itself one column off. Labels get a margin,
        because typeset text shifts more than ruling lines do. Text on a filled reference may be anyone's writing, so
        only its ruling lines count, if they are most of its tiles.
        """

        def compute_fraction(subset: np.ndarray) -> float:
            if subset.sum() < 4:
                return 1.0
            return float(is_found[subset].sum() / max(is_visible[subset].sum(), 0.6 * subset.sum()))

        if self._is_filled and self._tile_has_text.mean() < 0.5:
            return compute_fraction(~self._tile_has_text)
        return min(
            compute_fraction(np.ones_like(is_visible)),
            compute_fraction(self._tile_is_near_field),
            compute_fraction(self._tile_is_near_field & self._tile_has_text) + 0.1,
        )

    def _locate_tiles(self, warp: MeshWarp, foreground: np.ndarray, radius: int) -> tuple[np.ndarray, ...]:
        """Return each tile's shift, the shift's weight on each axis, and its correlation (NaN outside the page)."""
        centres, stride = warp.to_page(self._tile_origins + _TILE_SIZE / 2), 1 + (radius > 2 * _MEDIUM_RADIUS)
        is_inside = (centres > _TILE_SIZE / 4) & (centres < np.array(foreground.shape[::-1]) - _TILE_SIZE / 4)
        indices = np.flatnonzero(is_inside.all(1))
        peaks = np.tile([0, 0, 0, 0, np.nan], (len(centres), 1))
        score_maps = self._correlate_tiles(warp, foreground, radius // stride, stride, indices)
        for index, scores in zip(indices, score_maps, strict=True):
            peaks[index] = _find_peak(scores)
        weights = (peaks[:, 2:4] / (0.12 * stride)).clip(0, 1) ** 2 * np.nan_to_num(peaks[:, 4:]).clip(0) ** 2
        return peaks[:, :2] * stride, weights, peaks[:, 4]

    def _correlate_tiles(
        self, warp: MeshWarp, foreground: np.ndarray, radius: int, stride: int, indices: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Yield the correlation map of each tile in `indices` for shifts up to `radius` + 1, downscaled by `stride`."""
        height, width = self._foreground.shape
        page = warp.render(foreground, 1, cv2.BORDER_CONSTANT)[:height, :width]
        if radius == _NARROW_RADIUS:  # The error is now small enough to mask the handwriting without losing print.
            page = _erase_writing(page, self._writing_mask, _MIN_DASH_LENGTH)
            page = cv2.min(cv2.GaussianBlur(page, (0, 0), 0.7), self._comparison_mask)
        else:
            page = cv2.GaussianBlur(_erase_writing(page, self._writing_mask, self._min_line_length), (0, 0), 0.7)
        page, reference, size = (
            resize_image(page, 1 / stride),
            resize_image(self._foreground, 1 / stride),
            _TILE_SIZE // stride,
        )
        page = cv2.copyMakeBorder(page, radius + 1, radius + 2, radius + 1, radius + 2, cv2.BORDER_CONSTANT)
        for x, y in (self._tile_origins[indices] // stride).tolist():
            window = page[y : y + size + 2 * radius + 2, x : x + size + 2 * radius + 2]
            yield cv2.matchTemplate(window, reference[y : y + size, x : x + size], cv2.TM_CCOEFF_NORMED)


@cache
def _compute_distance_penalty(radius: int) -> np.ndarray:
    return -0.03 * np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) / radius


def _find_peak(scores: np.ndarray) -> tuple[float, ...]:
    """Return the sub-pixel x and y of the maximum of `scores` from the centre, its two curvatures and its value.

    Of nearly equal maxima, the one nearest the centre is chosen.
    """
    radius = len(scores) // 2 - 1
    x, y = cv2.minMaxLoc(scores[1:-1, 1:-1] + _compute_distance_penalty(radius))[3]
    (_, above, _), (left, peak, right), (_, below, _) = scores[y : y + 3, x : x + 3].tolist()
    curvature_x, curvature_y = max(2 * peak - left - right, 1e-3), max(2 * peak - above - below, 1e-3)
    dx = min(max((right - left) / (2 * curvature_x), -0.5), 0.5)
    dy = min(max((below - above) / (2 * curvature_y), -0.5), 0.5)
    return x - radius + dx, y - radius + dy, curvature_x, curvature_y, peak
