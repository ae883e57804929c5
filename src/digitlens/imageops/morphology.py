"""Structuring elements for morphological operations."""

import numpy as np


def create_box_kernel(width: int, height: int) -> np.ndarray:
    return np.ones((height, width), np.uint8)
