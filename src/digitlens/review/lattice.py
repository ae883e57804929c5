"""The geometry of grid repair. Each operation works cell by cell, so it follows a skewed or curved grid."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median_low
from typing import Literal, NamedTuple

import numpy as np

from digitlens.corrections.grids import Grid
from digitlens.document.records import Box
from digitlens.errors import InputError

type Axis = Literal["row", "column"]

_MIN_CELL_SIZE = 4  # in pixels
_START, _END = 1, 3  # the indices of top and bottom in (left, top, right, bottom)


class LatticeCell(NamedTuple):
    """`span` is (0, 0) if another cell covers this one. `origin` is the index of its row before the edit, if any."""

    row: int
    column: int
    span: tuple[int, int]
    box: Box
    origin: int | None


class Lattice:
    """The rows or columns of `grid`, as `axis` selects. Both are called bands, and run horizontally in here.

    `quarter_turns` clockwise make the page upright, and `page_box` bounds it. Boxes in and out are in page pixels.
    """

    def __init__(self, grid: Grid, axis: Axis, quarter_turns: int, page_box: Box) -> None:
        self._axis = axis
        rotation = np.linalg.matrix_power(np.array([[0, -1], [1, 0]]), quarter_turns)
        self._matrix = rotation[::-1] if axis == "column" else rotation
        self._limits = self.transform_box(page_box)
        indices = np.array([(cell.row, cell.column, *cell.span) for cell in grid.cells])
        if axis == "column":
            indices = indices[:, [1, 0, 3, 2]]
        bounds = np.array([self.transform_box(cell.content.box) for cell in grid.cells])
        # `_owners` has the id of the cell that covers each position, and `_bounds` that position's part of its box.
        self._owners, self._bounds = _divide_spans(indices, bounds)
        self._origins: list[int | None] = list(range(self.band_count))
        self._row_count = max(cell.row + cell.span[0] for cell in grid.cells)

    @property
    def band_count(self) -> int:
        return len(self._owners)

    def transform_box(self, box: Box) -> np.ndarray:
        corners = np.array([(box.left, box.top), (box.right, box.bottom)], float) @ self._matrix.T
        return np.sort(corners, axis=0).ravel()

    def get_band_box(self, index: int) -> Box:
        return self._restore_box(self._bounds[index])

    def insert_band(self, index: int) -> None:
        """Insert a band before `index`. At an edge it extends the table; elsewhere oversized neighbours shrink."""
        sizes = (self._bounds[..., _END] - self._bounds[..., _START]).mean(axis=1)
        size = median_low(sizes)
        if index == 0:
            self._insert_between(index, self._bounds[0, :, _START] - size, self._bounds[0, :, _START])
        elif index == self.band_count:
            self._insert_between(index, self._bounds[-1, :, _END], self._bounds[-1, :, _END] + size)
        else:
            starts, ends = self._bounds[index - 1, :, _END], self._bounds[index, :, _START]
            gap, neighbour_sizes = max((ends - starts).mean(), 0), sizes[index - 1 : index + 1]
            shares = np.maximum(neighbour_sizes - size, 0)
            shares *= min(1, max(size - gap, 0) / (shares.sum() or 1))
            if (
                gap + shares.sum() < size / 2
            ):  # Cell margins supply the space, so that the neighbours' text stays whole.
                shares = np.minimum(neighbour_sizes, size) / 6
            self._insert_between(index, np.minimum(starts, ends) - shares[0], np.maximum(starts, ends) + shares[1])

    def insert_band_at(self, box: Box) -> tuple[int, int]:
        """Insert a band around `box`, and return its index and that of its cell at `box`."""
        left, start, right, end = self.transform_box(box)
        position = int(np.abs(self._bounds[..., ::2].mean(axis=(0, 2)) - (left + right) / 2).argmin())
        extents = self._bounds[:, position, 1::2]
        centre, size = (start + end) / 2, max(median_low(np.diff(extents).ravel()), end - start)
        index = int((extents.mean(axis=1) < centre).sum())
        neighbour = self._bounds[min(index, self.band_count - 1), :, 1::2].mean(axis=1)
        centres = centre + neighbour - neighbour[position]
        self._insert_between(index, centres - size / 2, centres + size / 2)
        return index, position

    def split_band(self, index: int, fraction: float) -> None:
        """Split band `index` at `fraction` of its size. A cell that spans several bands grows instead."""
        starts, ends = self._bounds[index, :, _START].copy(), self._bounds[index, :, _END].copy()
        is_spanning = self._find_shared_owners(index) | self._find_shared_owners(index + 1)
        new_owners = np.where(is_spanning, self._owners[index], self._owners[index] + self._owners.max() + 1)
        self._insert_copy(index + 1, index, new_owners)
        self._bounds[index, :, _END] = self._bounds[index + 1, :, _START] = starts + fraction * (ends - starts)

    def merge_bands(self, index: int) -> None:
        """Merge band `index` with the next."""
        if not 0 <= index < self.band_count - 1:
            raise InputError(f"there is no adjacent {self._axis} on that side to merge with")
        first, second = self._bounds[index], self._bounds[index + 1]
        first[:, :2], first[:, 2:] = np.minimum(first, second)[:, :2], np.maximum(first, second)[:, 2:]
        self._owners[index] = np.where(
            self._find_shared_owners(index + 2), self._owners[index + 1], self._owners[index]
        )
        self.delete_band(index + 1)

    def delete_band(self, index: int) -> None:
        if self.band_count == 1:
            raise InputError(f"the only {self._axis} of a table can't be deleted; delete its values instead")
        self._bounds, self._owners = np.delete(self._bounds, index, 0), np.delete(self._owners, index, 0)
        del self._origins[index]

    def move_boundary(self, index: int, offset: float) -> None:
        """Move the boundary before band `index` by `offset` pixels. `band_count` denotes the last boundary."""
        if index > 0:
            self._bounds[index - 1, :, _END] += offset
        if index < self.band_count:
            self._bounds[index, :, _START] += offset

    def iterate_cells(self) -> Iterator[LatticeCell]:
        """Yield every position in row-major order. Raise InputError if the edit left a cell with no area."""
        bounds = np.clip(self._bounds, np.tile(self._limits[:2], 2), np.tile(self._limits[2:], 2))
        is_new = np.array([origin is None for origin in self._origins])
        sizes = bounds[..., _END] - bounds[..., _START]
        if sizes.min() < 1 or sizes[is_new].min(initial=np.inf) < _MIN_CELL_SIZE:
            raise InputError(f"there is not enough space on the page for that {self._axis}")
        owners, origins = self._owners, self._origins
        if self._axis == "column":
            owners, bounds, origins = owners.T, bounds.swapaxes(0, 1), list(range(self._row_count))
        spans = _find_spans(owners)
        for row, column in np.ndindex(owners.shape):
            row_count, column_count = span = spans.get((row, column), (1, 1))
            box = self._restore_box(bounds[row : row + (row_count or 1), column : column + (column_count or 1)])
            yield LatticeCell(row, column, span, box, origins[row])

    def _insert_between(self, index: int, starts: np.ndarray, ends: np.ndarray) -> None:
        """Insert a band from `starts` to `ends` before `index`, and move the facing edges of its neighbours there."""
        source = min(index, self.band_count - 1)
        new_owners = np.arange(len(starts)) + self._owners.max() + 1
        self._insert_copy(index, source, np.where(self._find_shared_owners(index), self._owners[source], new_owners))
        self._bounds[index, :, _START], self._bounds[index, :, _END] = starts, ends
        if index > 0:
            np.minimum(self._bounds[index - 1, :, _END], starts, out=self._bounds[index - 1, :, _END])
        if index + 1 < self.band_count:
            np.maximum(self._bounds[index + 1, :, _START], ends, out=self._bounds[index + 1, :, _START])

    def _insert_copy(self, index: int, source: int, owners: np.ndarray) -> None:
        self._bounds = np.insert(self._bounds, index, self._bounds[source], 0)
        self._owners = np.insert(self._owners, index, owners, 0)
        self._origins.insert(index, None)

    def _find_shared_owners(self, index: int) -> np.ndarray:
        """Return a mask of the positions at which a cell spans the boundary before band `index`."""
        if not 0 < index < self.band_count:
            return np.zeros(self._owners.shape[1], bool)
        return np.equal(self._owners[index - 1], self._owners[index])

    def _restore_box(self, bounds: np.ndarray) -> Box:
        """Return the box, in page pixels, that encloses all `bounds`."""
        corners = np.rint(bounds.reshape(-1, 2) @ self._matrix).astype(int)
        return Box(*corners.min(axis=0).tolist(), *np.ptp(corners, axis=0).tolist())


def _divide_spans(indices: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the owner and bounds of each position. `indices` has each cell's two indices and two span lengths."""
    shape = tuple((indices[:, :2] + indices[:, 2:]).max(axis=0))
    owners, divided = np.zeros(shape, int), np.zeros((*shape, 4))
    for owner, (row, column, row_count, column_count) in enumerate(indices):
        area = np.s_[row : row + row_count, column : column + column_count]
        owners[area], divided[area] = owner, bounds[owner]
        for dimension, coordinate in ((0, 1), (1, 0)):
            first, count = indices[owner, dimension::2]
            if count > 1:
                edges = np.linspace(bounds[owner, coordinate], bounds[owner, coordinate + 2], count + 1)
                for step in range(1, count):  # Where other cells start within the span, their edges are used.
                    if (is_aligned := indices[:, dimension] == first + step).any():
                        edges[step] = np.median(bounds[is_aligned, coordinate])
                edges = np.maximum.accumulate(edges.clip(edges[0], edges[-1]))
                view = divided[area].swapaxes(0, dimension)
                view[..., coordinate], view[..., coordinate + 2] = edges[:-1, None], edges[1:, None]
    return owners, divided


def _find_spans(owners: np.ndarray) -> dict[tuple[int, int], tuple[int, int]]:
    """Return the span of each position that shares its owner. An owner that is no rectangle is left divided."""
    positions_by_owner: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for (row, column), owner in np.ndenumerate(owners):
        positions_by_owner[owner].append((row, column))
    spans: dict[tuple[int, int], tuple[int, int]] = {}
    for positions in positions_by_owner.values():
        if len(positions) > 1:
            row_count, column_count = (np.ptp(positions, axis=0) + 1).tolist()
            if row_count * column_count == len(positions):
                spans |= dict.fromkeys(positions, (0, 0)) | {positions[0]: (row_count, column_count)}
    return spans
