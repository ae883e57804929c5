"""Geometric augmentation: meshes are sampled on the CPU and applied to a whole batch on its device."""

from typing import NamedTuple

import numpy as np
from torch import Tensor
from torch.nn import functional

_KNOT_COUNT = 5


class Distortion(NamedTuple):
    """The maximum of each transformation. Angles are in radians, and lengths are fractions of the image's side."""

    rotation: float
    shear: float
    shift: float
    stretch: float  # of width and height independently
    zoom: float = 0  # of both together
    elastic: float = 0  # the standard deviation of a smooth displacement

    def sample_meshes(self, rng: np.random.Generator, count: int, strength: float, mirror: bool) -> np.ndarray:
        """Return (count, 2, knots, knots) source coordinates of a coarse mesh, as x and y from -1 to 1."""

        def sample_uniform(maximum: float) -> np.ndarray:
            return rng.uniform(-maximum * strength, maximum * strength, (count, 1, 1))

        y, x = np.meshgrid(*[np.linspace(-1, 1, _KNOT_COUNT)] * 2, indexing="ij")
        zoom, rotation, shear = 1 + sample_uniform(self.zoom), sample_uniform(self.rotation), sample_uniform(self.shear)
        x, y = x * zoom * (1 + sample_uniform(self.stretch)), y * zoom * (1 + sample_uniform(self.stretch))
        x, y = (
            x - y * np.sin(shear) + 2 * sample_uniform(self.shift),
            y * np.cos(shear) + 2 * sample_uniform(self.shift),
        )
        x, y = x * np.cos(rotation) - y * np.sin(rotation), x * np.sin(rotation) + y * np.cos(rotation)
        if mirror:
            x *= rng.choice((-1, 1), (count, 1, 1))
        meshes = np.stack([x, y], axis=1)
        return (meshes + rng.normal(0, 2 * self.elastic * strength, meshes.shape)).astype(np.float32)


def warp_images(images: Tensor, meshes: Tensor) -> Tensor:
    """Resample (n, channels, height, width) images by their meshes. Borders are extended by replication."""
    grid = functional.interpolate(meshes, images.shape[2:], mode="bilinear", align_corners=True)
    return functional.grid_sample(images, grid.permute(0, 2, 3, 1), padding_mode="border", align_corners=True)
