"""Mesh warps from a rectified view of a page to the source image."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

MESH_STEP = 16  # spacing of the mesh nodes, in pixels of the view
_FIELD_NODES = 7


def resize_image(image: np.ndarray, scale: float) -> np.ndarray:
    """Resize `image` by `scale`, with area averaging for strong reductions."""
    size = max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale < 0.6 else cv2.INTER_LINEAR)


def halve_image(image: np.ndarray) -> np.ndarray:
    """Average `image` in 2 x 2 blocks. Without an odd last row or column, OpenCV does this several times as fast."""
    height, width = image.shape
    return resize_image(image[: max(height & ~1, 1), : max(width & ~1, 1)], 0.5)


def _compute_bilinear_weights(
    points: np.ndarray, size: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat indices of the four mesh nodes around each of `points`, and their bilinear weights."""
    coordinates = (points / size).clip(0, 1 - 1e-9) * (shape[1] - 1, shape[0] - 1)
    (column, row), (x, y) = coordinates.astype(int).T, (coordinates % 1).T
    corners = (row * shape[1] + column)[:, None] + [0, 1, shape[1], shape[1] + 1]
    return corners, np.column_stack([(1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y])


def sample_mesh(mesh: np.ndarray, points: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Interpolate `mesh`, which covers `size`, bilinearly at `points`."""
    corners, weights = _compute_bilinear_weights(points, size, mesh.shape)
    return (mesh.ravel()[corners] * weights).sum(1)


def fit_smooth_field(
    samples: np.ndarray, size: np.ndarray, stiffness: Sequence[float], tolerances: Sequence[float]
) -> np.ndarray:
    """Fit a mesh covering `size` to `samples`, rows of (x, y, value, weight), by iteratively reweighted least squares.

    `stiffness` penalises the values, first differences and second differences. Each of `tolerances` is the scale of the
    Cauchy loss in one iteration.
    """
    identity = np.eye(_FIELD_NODES)
    costs = [
        np.diff(identity, order, axis=0).T @ np.diff(identity, order, axis=0) * c for order, c in enumerate(stiffness)
    ]
    penalty = np.kron(identity, sum(costs)) + np.kron(sum(costs), identity)
    design = np.zeros((len(samples), identity.size))
    np.put_along_axis(design, *_compute_bilinear_weights(samples[:, :2], size, identity.shape), axis=1)
    field = np.zeros(identity.size)
    for tolerance in tolerances:
        weighted = design.T * (samples[:, 3] / (1 + ((design @ field - samples[:, 2]) / tolerance) ** 2))
        field = np.linalg.solve(weighted @ design + penalty, weighted @ samples[:, 2])
    return field.reshape(identity.shape)


def create_mesh_nodes(width: float, height: float) -> np.ndarray:
    """Return the (rows, columns, 2) mesh nodes, MESH_STEP apart, that cover a view of `width` by `height`."""
    return np.dstack(
        np.meshgrid(np.arange(0.0, width + MESH_STEP, MESH_STEP), np.arange(0.0, height + MESH_STEP, MESH_STEP))
    )


class MeshWarp:
    """A warp from a rectified view to the page. `mesh` holds the page coordinates of each mesh node."""

    def __init__(self, mesh: np.ndarray) -> None:
        self.mesh = mesh
        self._xs, self._ys = np.ascontiguousarray(mesh.transpose(2, 0, 1))
        self._size = (np.array(self._xs.shape[::-1]) - 1.0) * MESH_STEP
        self._axes = np.array([np.diff(mesh, axis=axis).mean((0, 1)) for axis in (1, 0)]) / MESH_STEP
        self.scale = 1 / math.sqrt(abs(np.linalg.det(self._axes)))  # view pixels per page pixel

    @property
    def rotation(self) -> float:
        """The clockwise rotation, in degrees, that makes the page upright."""
        return -math.degrees(math.atan2(self._axes[0, 1], self._axes[0, 0]))

    def to_page(self, points: np.ndarray) -> np.ndarray:
        """Map (x, y) `points` from the view to the page."""
        return np.column_stack([sample_mesh(mesh, points, self._size) for mesh in (self._xs, self._ys)])

    def from_page(self, points: np.ndarray) -> np.ndarray:
        """Map (x, y) `points` from the page to the view, by fixed-point iteration."""
        estimate, inverse = np.broadcast_to(self._size / 2, points.shape), np.linalg.inv(self._axes)
        for _ in range(25):
            steps = (points - self.to_page(estimate)) @ inverse
            estimate = estimate + steps
            if np.abs(steps).max(initial=0) < 0.1:
                break
        return estimate

    def render(self, image: np.ndarray, scale: float, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
        """Render the whole view from `image`, which is the page resized by `scale`."""
        # Resizing samples at pixel centres, so the mesh is first interpolated to the centres of its cells.
        cell_centres = (
            cv2.blur(mesh.astype(np.float32), (2, 2))[1:, 1:] * scale - 0.5 for mesh in (self._xs, self._ys)
        )
        xs, ys = (
            cv2.resize(mesh, self._size.astype(int).tolist(), interpolation=cv2.INTER_LINEAR) for mesh in cell_centres
        )
        return cv2.remap(image, xs, ys, cv2.INTER_LINEAR, borderMode=border)

    def extract_patch(self, image: np.ndarray, box: tuple[int, int, int, int], zoom: float) -> np.ndarray:
        """Render `box` (left, top, width, height) of the view from the page `image`, magnified by `zoom`.

        The box must be small enough for a homography to approximate the warp.
        """
        supersampling = math.ceil(0.7 / (self.scale * zoom))  # Sampling alone would skip thin strokes.
        width, height = (max(1, round(side * zoom)) * supersampling for side in box[2:])
        corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], float)
        inner = (corners * box[2:] + box[:2]).clip(0, self._size)
        outline = self.to_page(inner) - 0.5
        # Crop to the neighbourhood first, because OpenCV limits the size of a warp's source.
        margin = np.ptp(outline, axis=0).max() + 2
        low = (outline.min(0) - margin).astype(int).clip(0, np.subtract(image.shape[::-1], 1))
        high = np.maximum((outline.max(0) + margin).astype(int), low) + 1
        image = image[low[1] : high[1], low[0] : high[0]]
        ends = ((inner - box[:2]) / box[2:] * (width, height) - 0.5, outline - low)
        matrix = cv2.getPerspectiveTransform(ends[0].astype(np.float32), ends[1].astype(np.float32))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        patch = cv2.warpPerspective(image, matrix, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        return resize_image(patch, 1 / supersampling)


def find_viterbi_path(gains: np.ndarray, stiffness: float) -> np.ndarray:
    """Return the Viterbi path through `gains`: a column for each row, with squared steps penalised by `stiffness`."""
    shifts = np.arange(gains.shape[1])
    costs = stiffness * (shifts[:, None] - shifts) ** 2
    scores, backpointers = gains[0], []
    for row in gains[1:]:
        backpointers.append((scores - costs).argmax(1))
        scores = row + (scores - costs).max(1)
    path = [int(scores.argmax())]
    for backpointer in reversed(backpointers):
        path.append(int(backpointer[path[-1]]))
    return np.array(path[::-1])
