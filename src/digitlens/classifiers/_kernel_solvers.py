"""Direct and iterative solvers of (K + nugget I) weights = targets, for the Gaussian kernel matrix K of `points`."""

import logging
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from digitlens.classifiers._kernel_preconditioner import Preconditioner
from digitlens.classifiers._kernel_products import multiply_tiled
from digitlens.classifiers._kernel_tiles import TileIndex, TileStore, compute_gaussian_kernel
from digitlens.features._devices import Array
from digitlens.parallel.blas import limit_blas_threads

_log = logging.getLogger(__name__)

_MAX_ITERATIONS = 1000
# The kernel's value at a distance of one sigma. Tiles store their difference from it, for float32 precision.
_KERNEL_OFFSET = float(np.float32(np.exp(-0.5)))


def solve_by_cholesky(points: Array, targets: np.ndarray, nugget: float, tiles: TileStore) -> np.ndarray:
    """Return the weights by a tiled float64 factorisation, which stores only the factor."""
    spans, device = tiles.spans, tiles.device
    for row, column in tiles.iterate_indices():
        tile = compute_gaussian_kernel(points[spans[row]], points[spans[column]], np.float64, device)
        for inner in range(column):
            tile -= tiles[row, inner] @ tiles[column, inner].T
        if row == column:
            tile[range(len(tile)), range(len(tile))] += nugget
            tiles[row, row] = device.compute_cholesky_factor(tile)
        else:
            tiles[row, column] = device.solve_triangular(tiles[column, column], tile.T).T
    weights = device.upload(targets.copy())
    for row, span in enumerate(spans):
        for column in range(row):
            weights[span] -= tiles[row, column] @ weights[spans[column]]
        weights[span] = device.solve_triangular(tiles[row, row], weights[span])
    for row, span in reversed(list(enumerate(spans))):
        weights[span] = device.solve_triangular(tiles[row, row], weights[span], transpose=True)
        for column in range(row):
            weights[spans[column]] -= tiles[row, column].T @ weights[span]
    return device.download(weights)


def solve_iteratively(
    points: Array, targets: np.ndarray, nugget: float, tiles: TileStore, rank: int, tolerance: float
) -> np.ndarray:
    """Return the weights by preconditioned block conjugate gradients over float32 tiles.

    `rank` is the preconditioner's rank, and `tolerance` the relative residual that every class must reach.
    """

    def compute_tile(index: TileIndex) -> None:
        row, column = index
        tile = compute_gaussian_kernel(points[tiles.spans[row]], points[tiles.spans[column]], np.float32, tiles.device)
        if row == column:
            tile[range(len(tile)), range(len(tile))] = 1
        tile -= _KERNEL_OFFSET
        tiles[index] = tile

    precondition = Preconditioner(points, nugget, tiles, rank)
    list(tiles.map_parallel(compute_tile, tiles.iterate_indices()))
    residuals = targets.T.copy()
    weights, max_residuals = np.zeros_like(residuals), tolerance * np.linalg.norm(residuals, axis=1)
    with limit_blas_threads():
        directions = precondition(residuals)
        for iteration in range(_MAX_ITERATIONS):
            # Orthonormal directions keep the small systems well conditioned after a class has converged.
            directions_float32 = np.linalg.qr(directions.T)[0].T.astype(np.float32)
            directions = directions_float32.astype(np.float64)
            products = (
                multiply_tiled(directions_float32, tiles)
                + _KERNEL_OFFSET * directions.sum(axis=1, keepdims=True)
                + nugget * directions
            )
            curvature = directions @ products.T
            if np.linalg.eigvalsh(curvature)[0] <= 0:
                break  # rounding has made the matrix indefinite
            steps = np.linalg.solve(curvature, directions @ residuals.T).T
            weights += steps @ directions
            residuals -= steps @ products
            if (np.linalg.norm(residuals, axis=1) <= max_residuals).all():
                _log.debug("Kriging converged in %d iterations.", iteration + 1)
                return weights.T
            preconditioned = precondition(residuals)
            directions = preconditioned - np.linalg.solve(curvature, products @ preconditioned.T).T @ directions
    message = f"kriging did not converge with nugget={nugget}; increase nugget, or set solver to cholesky"
    warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return weights.T
