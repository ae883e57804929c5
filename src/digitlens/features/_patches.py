"""Single-layer patch codes (Coates, Lee and Ng, 2011)."""

from functools import partial
from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from digitlens.features._base import (
    ImageTransformer,
    apply_root_normalisation,
    check_choice,
    check_range,
    convert_to_channels_first,
    extract_in_blocks,
)
from digitlens.features._devices import Array, Device, resolve_device, resolve_device_or_cpu
from digitlens.features._jit import compile_kernel
from digitlens.features._kmeans import count_block_rows, find_centres
from digitlens.features._memory import allocate_rows, resolve_budget

_DEFAULT_FEATURE_COUNT = 4608
_WHITENING_EPSILON = 0.1
_WINDOW_WIDTH = 0.45  # sigma over the side of a region
_PATCHES_PER_CODE, _MAX_PATCH_COUNT = 120, 1_000_000  # for clustering


class PatchCodes(ImageTransformer):
    """Codes each whitened patch of a 0-255 image against k-means centres, and sums the codes over each quadrant.

    Parameters
    ----------
    n_codes : centres, or fewer if the images have too few distinct patches. Each gives a feature in each region.
        None takes enough for 4,608 features.
    patch_size : None takes 12 / `grid` pixels, or half the image if that is less. Soft pooling takes 6 for grey images.
    encoding : "triangle" is max(0, mean distance - distance); "gaussian" is exp(-distance^2 / (2 mean distance^2)).
    contrast : whether to normalise each patch's brightness and contrast first.
    contrast_floor : added to a patch's variance before that, so that noise is not amplified. None takes 10 for grey
        images and 400 for colour.
    grid : regions along each side; 2 makes quadrants. None takes 2 for grey images and 3 for colour.
    pooling : "sum" adds the codes within each region. "soft" weights them by a Gaussian window around its centre.
    roots : whether to return the sums' square roots, in a row of unit length.
    random_state : the seed for choosing patches and centres.
    memory : gigabytes. Features that would take over half are mapped from disk. None takes 60% of the available memory.
    scratch : the directory for them; None uses the system's temporary directory.
    device : "cpu", "cuda", "cuda:1" and so on, or "auto". Where a fitted model's GPU is absent, the CPU transforms.
    """

    # Defaults for model files that lack these attributes.
    contrast_floor: float | None = 10.0
    grid: int | None = 2
    memory: float | None = None
    scratch: str | None = None
    contrast_floor_, grid_, pooling, roots, device = 10.0, 2, "sum", False, "cpu"

    def __init__(
        self,
        n_codes: int | None = 1152,
        *,
        patch_size: int | None = None,
        encoding: str = "triangle",
        contrast: bool = True,
        contrast_floor: float | None = 10.0,
        grid: int | None = 2,
        pooling: str = "sum",
        roots: bool = False,
        random_state: int = 0,
        memory: float | None = None,
        scratch: str | None = None,
        device: str = "cpu",
    ) -> None:
        self.n_codes = n_codes
        self.patch_size = patch_size
        self.encoding = encoding
        self.contrast = contrast
        self.contrast_floor = contrast_floor
        self.grid = grid
        self.pooling = pooling
        self.roots = roots
        self.random_state = random_state
        self.memory = memory
        self.scratch = scratch
        self.device = device

    def _fit_images(self, images: np.ndarray) -> None:
        side, is_colour = min(images.shape[1:3]), images.ndim == 4
        self.grid_ = (3 if is_colour else 2) if self.grid is None else self.grid
        check_range("grid", self.grid_, 1, 12, integer=True)
        code_count = _DEFAULT_FEATURE_COUNT // self.grid_**2 if self.n_codes is None else self.n_codes
        default_size = 6 if self.pooling == "soft" and not is_colour else 12 // self.grid_
        self.patch_size_ = min(default_size, max(1, side // 2)) if self.patch_size is None else self.patch_size
        self.contrast_floor_ = (400.0 if is_colour else 10.0) if self.contrast_floor is None else self.contrast_floor
        check_range("n_codes", code_count, 1, 1e6, integer=True)
        check_range("patch_size", self.patch_size_, 1, side, integer=True)
        check_range("contrast_floor", self.contrast_floor_, 1e-6, 1e6)
        check_choice("encoding", self.encoding, ("triangle", "gaussian"))
        check_choice("pooling", self.pooling, ("sum", "soft"))
        device = resolve_device(self.device)
        patches = self._sample_patches(images, min(_PATCHES_PER_CODE * code_count, _MAX_PATCH_COUNT))
        self.mean_ = patches.mean(axis=0, dtype=np.float64).astype(np.float32)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(patches.T, bias=True)))
        self.whitening_ = (axes / np.sqrt(variances.clip(0) + _WHITENING_EPSILON) @ axes.T).astype(np.float32)
        # The background repeats one patch, which would attract most of the centres.
        whitened = ((patches - self.mean_) @ self.whitening_).round(3) + np.float32(0)  # the sum makes -0.0 equal 0.0
        distinct = whitened[np.unique(whitened.view(f"V{whitened[0].nbytes}"), return_index=True)[1]]
        count = max(1, min(code_count, len(distinct) // 4))
        self.centres_ = find_centres(distinct, count, np.random.default_rng(self.random_state), device)

    def _sample_patches(self, images: np.ndarray, max_count: int) -> np.ndarray:
        rng, size = np.random.default_rng(self.random_state), self.patch_size_
        windows = sliding_window_view(images.reshape(*images.shape[:3], -1), (size, size), axis=(1, 2))
        count = min(max_count, prod(windows.shape[:3]))
        patches = windows[tuple(rng.integers(0, length, count) for length in windows.shape[:3])]
        return self._normalise_patches(patches.reshape(count, -1).astype(np.float32))

    def _normalise_patches(self, patches: np.ndarray) -> np.ndarray:
        if not self.contrast:
            return patches / 255
        centred = patches - patches.mean(axis=1, keepdims=True)
        return centred / np.sqrt(np.square(centred).mean(axis=1, keepdims=True) + self.contrast_floor_)

    def _transform_images(self, images: np.ndarray) -> np.ndarray:
        device, code_count = resolve_device_or_cpu(self.device), len(self.centres_)
        budget, centres = resolve_budget(self.memory), device.upload(self.centres_)
        features = allocate_rows((len(images), self.grid_**2 * code_count), budget // 2, self.scratch)
        # A block also holds the patches' pixels, several times over.
        block_size = count_block_rows(prod(images.shape[1:3]) * (code_count + 4 * len(self.mean_)), device)
        extract = partial(self._extract_features, centres, self._build_pooling_weights(), device)
        return extract_in_blocks(extract, images, block_size, features)

    def _build_pooling_weights(self) -> np.ndarray:
        """Return the weight of each patch position in each region, (positions, regions), both in row-major order."""
        factors = []
        for side in self.image_shape_[:2]:
            length = side - self.patch_size_ + 1
            positions, regions = np.arange(length)[:, None], np.arange(self.grid_)
            offsets = (positions + 0.5) * self.grid_ / length - (regions + 0.5)
            is_inside = positions * self.grid_ // length == regions
            factors.append(np.exp(-0.5 * (offsets / _WINDOW_WIDTH) ** 2) if self.pooling == "soft" else is_inside)
        weights = np.kron(*factors).astype(np.float32)
        return np.where(weights < 1e-12, 0, weights)  # tiny values would turn subnormal, which is slow

    def _extract_features(self, centres: Array, weights: np.ndarray, device: Device, images: np.ndarray) -> np.ndarray:
        windows = sliding_window_view(convert_to_channels_first(images), (self.patch_size_,) * 2, axis=(2, 3))
        patches, weights = _merge_blank_patches(
            np.moveaxis(windows, 1, 3).reshape(len(images), len(weights), -1), weights
        )
        normalised = self._normalise_patches(patches.reshape(-1, patches.shape[2]))
        whitened = device.upload((normalised - self.mean_) @ self.whitening_)
        patch_squares, centre_squares = (
            device.namespace.einsum("ij,ij->i", rows, rows) for rows in (whitened, centres)
        )
        encode = _encode_on_gpu if device.is_gpu else _encode_on_cpu
        codes = encode(whitened @ centres.T, patch_squares, centre_squares, self.encoding == "triangle")
        sums = device.download(device.upload(weights).mT @ codes.reshape(*patches.shape[:2], -1))
        return apply_root_normalisation(sums.reshape(len(images), -1)) if self.roots else sums.reshape(len(images), -1)


def _merge_blank_patches(patches: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return fewer patches per image and their (images, patches, regions) weights, which pool to the same sums.

    `patches` is (images, positions, pixels). Many patches of a glyph are all zero, and one of them can take the
    `weights` of the rest.
    """
    is_blank = ~patches.any(axis=2)
    order, count = np.argsort(is_blank, axis=1, kind="stable"), (~is_blank).sum(axis=1).max() + 1
    merged_weights = weights[order[:, :count]]
    merged_weights[:, -1] += weights[order[:, count:]].sum(axis=1)
    return patches[np.arange(len(patches))[:, None], order[:, :count]], merged_weights


@compile_kernel(fastmath=True)
def _encode_on_cpu(
    products: np.ndarray, patch_squares: np.ndarray, centre_squares: np.ndarray, triangle: bool
) -> np.ndarray:
    """Overwrite the (patches, centres) dot `products` with the codes, and return them."""
    zero, code_count = np.float32(0), len(centre_squares)
    for patch in range(len(products)):
        row, square, total = products[patch], patch_squares[patch], zero
        for code in range(code_count):
            distance = np.sqrt(max(square + centre_squares[code] - np.float32(2) * row[code], zero))
            row[code] = distance
            total += distance
        mean = total / np.float32(code_count)
        if triangle:
            for code in range(code_count):
                row[code] = max(mean - row[code], zero)
        else:
            rate = np.float32(-0.5 / max(float(mean), 1e-6) ** 2)
            for code in range(code_count):
                row[code] = np.exp(rate * row[code] * row[code])
    return products


def _encode_on_gpu(products: Array, patch_squares: Array, centre_squares: Array, triangle: bool) -> Array:
    """`_encode_on_cpu` for PyTorch tensors."""
    distances = products.mul_(-2).add_(patch_squares[:, None]).add_(centre_squares).clamp_(min=0).sqrt_()
    means = distances.mean(1, keepdim=True)
    if triangle:
        return distances.neg_().add_(means).clamp_(min=0)
    return distances.div_(means.clamp(min=1e-6)).square_().mul_(-0.5).exp_()
