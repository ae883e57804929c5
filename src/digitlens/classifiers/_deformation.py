"""k-NN under the image distortion model (Keysers, Deselaers, Gollan and Ney, 2007)."""

from math import isqrt
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from digitlens.classifiers._base import check_count
from digitlens.classifiers._knn import NeighbourClassifier, Weights, check_tie_break, check_weights
from digitlens.classifiers._search import NeighbourIndex, convert_for_search
from digitlens.features._base import check_choice, check_range
from digitlens.features._jit import compile_kernel
from digitlens.features._threads import run_in_blocks

_MAX_COST, _MIN_SQUARED_MAGNITUDE = float(np.finfo(np.float32).max), 1e-30


class DeformationKNNClassifier(NeighbourClassifier):
    """k-NN with a distance that tolerates small local deformations.

    Each pixel of the query is matched with the most similar nearby pixel of the training image, by
    their Sobel gradients over a 3 x 3 window. Only the Euclidean nearest `shortlist` are measured this way.
    Flat rows are taken as square images if their length allows, and otherwise as one row of pixels.

    Parameters
    ----------
    n_neighbors, weights, tie_break, n_jobs : as for `KNNClassifier`.
    shortlist : how many training images to measure for each query. Time grows in proportion.
    warp : how far a pixel may move along each axis. None allows a fourteenth of the image's size, and at least 1.
    shift_penalty : the cost of a match is multiplied by 1 + `shift_penalty` x its squared displacement.
    roots : take the square root of each gradient's magnitude, so that faint edges count for more.
    """

    shift_penalty, roots = 0.0, False  # defaults for model files that lack these attributes

    def __init__(
        self,
        n_neighbors: int = 4,
        *,
        shortlist: int = 100,
        warp: int | None = None,
        shift_penalty: float = 0.0,
        roots: bool = False,
        weights: Weights = "distance",
        tie_break: str = "first",
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.shortlist = shortlist
        self.warp = warp
        self.shift_penalty = shift_penalty
        self.roots = roots
        self.weights = weights
        self.tie_break = tie_break
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Index `X`: (n, features), (n, height, width) or (n, height, width, channels)."""
        check_count("n_neighbors", self.n_neighbors)
        check_count("shortlist", self.shortlist)
        check_count("warp", 0 if self.warp is None else self.warp, minimum=0)
        check_range("shift_penalty", self.shift_penalty, 0, 100)
        check_choice("roots", self.roots, (True, False))
        check_weights(self.weights)
        check_tie_break(self.tie_break)
        rows, self.codes_ = self._validate_training_data(X, y)
        self.index_ = NeighbourIndex(rows, n_jobs=self.n_jobs)
        self.n_neighbors_ = self.n_neighbors
        return self

    def _search(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        rows = self.index_.rows
        side = isqrt(rows.shape[1])
        shape = (self.image_shape_ or ((side, side) if side * side == rows.shape[1] else (1, rows.shape[1])))[:2]
        warp = max(1, round(max(shape) / 14)) if self.warp is None else int(np.clip(self.warp, 0, max(shape)))
        options = warp, float(self.shift_penalty), bool(self.roots)
        distances, indices = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)

        def reshape_to_images(flat_rows: np.ndarray) -> np.ndarray:
            return flat_rows.astype(np.float32).reshape(len(flat_rows), *shape, -1)

        def rerank_block(block: slice) -> None:
            block_queries = convert_for_search(queries[block])
            _, shortlist = self.index_.search(block_queries, max(k, min(self.shortlist, len(rows))), n_jobs=1)
            pairs = zip(reshape_to_images(block_queries), shortlist, strict=True)
            candidate_distances = np.array(
                [
                    _compute_distortion_distances(query, reshape_to_images(rows[candidates]), *options)
                    for query, candidates in pairs
                ]
            )
            ranking = np.argsort(candidate_distances, axis=1, kind="stable")[:, :k]
            distances[block], indices[block] = (
                np.take_along_axis(values, ranking, axis=1) for values in (candidate_distances, shortlist)
            )

        run_in_blocks(rerank_block, len(queries), 500, self.n_jobs)
        return distances, indices


@compile_kernel(error_model="numpy")
def _compute_distortion_distances(
    query: np.ndarray, images: np.ndarray, warp: int, shift_penalty: float, roots: bool
) -> np.ndarray:
    """Return the image distortion distance from `query` to each of `images`, for shifts of up to `warp` pixels.

    Images are flattened with zero padding, so that a shift is an index offset and each loop is contiguous.
    """
    height, width, channels = query.shape
    margin = warp + 2
    stride = width + margin
    size = (height + 2 * margin + 1) * stride + margin
    origin, length = margin * stride + margin, (height - 1) * stride + width
    canvas = np.zeros(size, np.float32)
    query_gradients, image_gradients = (
        np.zeros((2 * channels, size), np.float32),
        np.zeros((2 * channels, size), np.float32),
    )
    costs, column_sums = np.zeros(length + 2 * stride + 2, np.float32), np.zeros(length + 2, np.float32)
    min_costs, distances = np.zeros((2, length), np.float32), np.zeros(len(images), np.float64)
    _compute_gradients(query, canvas, origin, stride, roots, query_gradients)
    start = origin - stride - 1
    for image_index in range(len(images)):
        _compute_gradients(images[image_index], canvas, origin, stride, roots, image_gradients)
        for i in range(length):
            min_costs[0, i] = _MAX_COST
        buffer_index = 0
        for dy in range(-warp, warp + 1):
            for dx in range(-warp, warp + 1):
                _compute_pixel_costs(query_gradients, start, image_gradients, start + dy * stride + dx, costs)
                factor = np.float32(1 + shift_penalty * (dy * dy + dx * dx))
                _update_min_costs(costs, factor, stride, column_sums, min_costs, buffer_index)
                buffer_index = 1 - buffer_index
        distances[image_index] = np.sqrt(_sum_pixels(min_costs[buffer_index], stride, width))
    return distances


# Unsigned indices disable Numba's negative-index check, which would prevent vectorisation.
_unsigned = np.uint64


@compile_kernel(fastmath=True, forceinline=True, error_model="numpy")
def _compute_gradients(
    image: np.ndarray, canvas: np.ndarray, origin: int, stride: int, roots: bool, planes: np.ndarray
) -> None:
    """Write the x and y Sobel gradients of each channel of `image` to `planes`, using `canvas` as a buffer."""
    height, width, channels = image.shape
    row_offset, one = _unsigned(stride), _unsigned(1)
    for channel in range(channels):
        for y in range(height):
            for x in range(width):
                canvas[_unsigned(origin + y * stride + x)] = image[y, x, channel]
        for i in range(_unsigned(origin - stride - 1), _unsigned(origin + height * stride + width + 1)):
            main_diagonal = canvas[i + row_offset + one] - canvas[i - row_offset - one]
            anti_diagonal = canvas[i - row_offset + one] - canvas[i + row_offset - one]
            planes[2 * channel, i] = main_diagonal + anti_diagonal + np.float32(2) * (canvas[i + one] - canvas[i - one])
            planes[2 * channel + 1, i] = (
                main_diagonal - anti_diagonal + np.float32(2) * (canvas[i + row_offset] - canvas[i - row_offset])
            )
        if roots:
            for i in range(_unsigned(planes.shape[1])):
                gradient_x, gradient_y = planes[2 * channel, i], planes[2 * channel + 1, i]
                square = gradient_x * gradient_x + gradient_y * gradient_y + np.float32(_MIN_SQUARED_MAGNITUDE)
                factor = np.float32(1) / np.sqrt(np.sqrt(square))
                planes[2 * channel, i], planes[2 * channel + 1, i] = factor * gradient_x, factor * gradient_y


@compile_kernel(fastmath=True, forceinline=True)
def _compute_pixel_costs(
    query_gradients: np.ndarray, query_start: int, image_gradients: np.ndarray, image_start: int, costs: np.ndarray
) -> None:
    """Write the squared gradient difference of each pixel, summed over the planes, to `costs`."""
    for plane in range(0, len(query_gradients), 2):
        for i in range(_unsigned(len(costs))):
            query_offset, image_offset = _unsigned(query_start) + i, _unsigned(image_start) + i
            dx, dy = (
                query_gradients[plane, query_offset] - image_gradients[plane, image_offset],
                query_gradients[plane + 1, query_offset] - image_gradients[plane + 1, image_offset],
            )
            costs[i] = dx * dx + dy * dy + (costs[i] if plane else np.float32(0))


@compile_kernel(fastmath=True, forceinline=True)
def _update_min_costs(
    costs: np.ndarray,
    factor: np.float32,
    stride: int,
    column_sums: np.ndarray,
    min_costs: np.ndarray,
    buffer_index: int,
) -> None:
    """Update `min_costs` with the minimum of itself and `factor` times the 3 x 3 window sums of `costs`.

    Reads row `buffer_index` and writes the other: an in-place update compiles to masked stores, which are slow on AMD.
    """
    for i in range(_unsigned(len(column_sums))):
        column_sums[i] = factor * (costs[i] + costs[i + _unsigned(stride)] + costs[i + _unsigned(2 * stride)])
    for i in range(_unsigned(min_costs.shape[1])):
        min_costs[1 - buffer_index, i] = min(
            min_costs[buffer_index, i], column_sums[i] + column_sums[i + _unsigned(1)] + column_sums[i + _unsigned(2)]
        )


@compile_kernel(fastmath=True, forceinline=True)
def _sum_pixels(pixels: np.ndarray, stride: int, width: int) -> float:
    """Return the sum of `pixels`, excluding the padding between `width` and `stride` in each row."""
    total = 0.0
    for start in range(0, len(pixels), stride):
        for i in range(_unsigned(start), _unsigned(start + width)):
            total += pixels[i]
    return total
