"""SIFT keypoints, and the transforms between two images that their matches support."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from digitlens.imageops.warps import resize_image

_MAX_KEYPOINTS = 3000


class Keypoints(NamedTuple):
    coordinates: np.ndarray
    descriptors: np.ndarray


def match_keypoints(reference: Keypoints, page: Keypoints) -> tuple[np.ndarray, np.ndarray]:
    """Return the coordinates of the `reference` keypoints that pass the ratio test, and of their matches on `page`."""
    if len(page.coordinates) < 2:
        return page.coordinates[:0], page.coordinates[:0]
    squared_distances = 2 - 2 * reference.descriptors @ page.descriptors.T
    nearest, rows = squared_distances.argmin(1), np.arange(len(squared_distances))
    min_distances, squared_distances[rows, nearest] = squared_distances[rows, nearest], np.inf
    is_distinct = min_distances < 0.7 * squared_distances.min(1)
    return reference.coordinates[is_distinct], page.coordinates[nearest[is_distinct]]


def fit_transforms(sources: np.ndarray, targets: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a homography and up to two similarity transforms that map the points `sources` to `targets`."""
    if len(sources) >= 8 and (homography := cv2.findHomography(sources, targets, cv2.USAC_MAGSAC, 8.0)[0]) is not None:
        yield homography
    # Keypoints in one narrow band cannot determine a perspective, and a heading may be offset from the rest.
    for _ in range(2):
        if len(sources) < 8:
            return
        similarity, inliers = cv2.estimateAffinePartial2D(sources, targets, ransacReprojThreshold=5.0)
        if similarity is None:
            return
        yield np.vstack([similarity, (0, 0, 1)])
        sources, targets = sources[inliers[:, 0] == 0], targets[inliers[:, 0] == 0]


def count_transform_inliers(sources: np.ndarray, targets: np.ndarray, radius: float, homography: np.ndarray) -> int:
    if not len(sources):
        return 0
    errors = np.linalg.norm(cv2.perspectiveTransform(sources[None], homography)[0] - targets, axis=1)
    return int(np.count_nonzero(errors < radius))


def detect_keypoints(foreground: np.ndarray) -> Keypoints:
    """Return keypoint coordinates and RootSIFT descriptors. SIFT upscales by 2, so its input is halved."""
    detector = cv2.SIFT.create(_MAX_KEYPOINTS, contrastThreshold=0.02)
    keypoints, descriptors = detector.detectAndCompute(resize_image(foreground, 0.5), None)
    if not keypoints:
        return Keypoints(np.empty((0, 2), np.float32), np.empty((0, 128), np.float32))
    coordinates = 2 * np.array([keypoint.pt for keypoint in keypoints], np.float32) + 0.5
    return Keypoints(coordinates, np.sqrt(descriptors / descriptors.sum(1, keepdims=True).clip(1)))
