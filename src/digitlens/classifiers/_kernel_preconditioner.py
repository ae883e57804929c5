"""An approximate inverse of the kernel matrix, which reduces the iteration count of conjugate gradients."""

from collections import deque

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve, cholesky, lapack

from digitlens.classifiers._kernel_tiles import TileStore, compute_gaussian_kernel, split_range
from digitlens.features._devices import Array

_PANEL_ROWS = 400  # rows of a triangular factor stored per panel, so that most of its zeros are never read
_UNIT_ROUNDOFF = (
    float(np.finfo(np.float32).eps) / 2
)  # times n, the approximate float32 rounding error of the largest eigenvalue


class Preconditioner:
    """Inverts B B' + D. B B' is Nystrom's approximation from `rank` columns; D is its residual on the diagonal tiles.

    It works best when similar points share a tile. With D = L L' and W = inv(L) B, the inverse is
    inv(L)' (I - W inv(I + W' W) W') inv(L).
    """

    def __init__(self, points: Array, nugget: float, tiles: TileStore, rank: int) -> None:
        self._spans, self._map_parallel = tiles.spans, tiles.map_parallel
        min_jitter = nugget + _UNIT_ROUNDOFF * len(points)
        landmarks = points[np.random.default_rng(0).permutation(len(points))[:rank]]

        def compute_kernel(left: Array, right: Array) -> np.ndarray:
            """Return the kernel matrix on the CPU, in Fortran order."""
            return tiles.device.download(compute_gaussian_kernel(right, left, np.float32, tiles.device)).T

        def compute_kernels(span: slice) -> tuple[np.ndarray, np.ndarray]:
            return compute_kernel(points[span], points[span]), compute_kernel(points[span], landmarks)

        # NumPy's products run first: NumPy and SciPy each have a BLAS, whose idle threads slow the other's.
        landmark_gram = compute_kernel(landmarks, landmarks)
        pending = deque(tiles.map_parallel(compute_kernels, tiles.spans))
        inverse_factor, core = _invert_cholesky_factor(landmark_gram, min_jitter), np.eye(len(landmarks), order="F")
        self._blocks = []
        while pending:
            diagonal_tile, landmark_kernel = pending.popleft()
            basis = blas.strmm(
                1, inverse_factor, landmark_kernel, side=True, lower=True, trans_a=True, overwrite_b=True
            )
            whitener = _invert_cholesky_factor(
                blas.ssyrk(-1, basis, 1, diagonal_tile, lower=True, overwrite_c=True), min_jitter
            )
            basis = blas.strmm(1, whitener, basis, lower=True, overwrite_b=True)
            core += blas.ssyrk(1, basis, trans=True, lower=True)
            panels = [whitener[rows, : rows.stop].copy(order="F") for rows in split_range(len(whitener), _PANEL_ROWS)]
            self._blocks.append((panels, basis))
        self._core = cho_factor(core, lower=True, overwrite_a=True, check_finite=False)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """Return `vectors`, of shape (count, n), multiplied by the approximate inverse."""

        def whiten_block(block: int) -> tuple[np.ndarray, np.ndarray]:
            panels, basis = self._blocks[block]
            part = vectors[:, self._spans[block]].astype(np.float32)
            whitened = np.concatenate([part[:, : panel.shape[1]] @ panel.T for panel in panels], axis=1)
            return whitened, whitened @ basis

        def unwhiten_block(block: int) -> np.ndarray:
            panels, basis = self._blocks[block]
            residual, result = whitened_blocks[block] - coefficients @ basis.T, np.zeros_like(whitened_blocks[block])
            for panel in panels:
                end = panel.shape[1]
                result[:, :end] += residual[:, end - len(panel) : end] @ panel
            return result

        blocks = range(len(self._blocks))
        whitened_blocks, parts = zip(*self._map_parallel(whiten_block, blocks), strict=True)
        coefficients = cho_solve(self._core, np.sum(parts, axis=0, dtype=np.float64).T, check_finite=False).T
        coefficients = coefficients.astype(np.float32)
        return np.concatenate(list(self._map_parallel(unwhiten_block, blocks)), axis=1, dtype=np.float64)


def _invert_cholesky_factor(matrix: np.ndarray, min_jitter: float) -> np.ndarray:
    """Return inv(L), where L L' is `matrix` plus at least `min_jitter` on its diagonal (more if that fails)."""
    diagonal = matrix.diagonal().copy()
    for jitter in min_jitter * 10.0 ** np.arange(12):
        np.fill_diagonal(matrix, diagonal + jitter)
        try:
            return lapack.strtri(cholesky(matrix, lower=True, check_finite=False), lower=True, overwrite_c=True)[0]
        except np.linalg.LinAlgError:
            continue
    raise np.linalg.LinAlgError("the kernel matrix is not positive definite")
