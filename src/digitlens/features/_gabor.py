"""Log-Gabor responses of the image's gradients, pooled."""

import numpy as np
from scipy import fft, ndimage

from digitlens.features._base import (
    ImageTransformer,
    apply_root_normalisation,
    check_choice,
    check_range,
    convert_to_channels_first,
    extract_in_blocks,
)

_MIN_WAVELENGTH, _WAVELENGTH_FACTOR = 3, 2
_RADIAL_WIDTH = 0.65  # sigma over the centre frequency
_ANGULAR_OVERLAP = 1.5  # the spacing of orientations over their sigma
_WINDOW_WIDTH = 0.55  # sigma over the stride
_VALUES_PER_BLOCK = 300_000
_MAX_MATRIX_DFT_LENGTH = 48  # up to this length, a DFT by matrix product is faster than the FFT


class LogGabor(ImageTransformer):
    """Kovesi's filter bank on the x and y Sobel responses of each channel.

    Magnitudes are pooled in half-overlapping windows; their square roots make one row of unit length.

    Parameters
    ----------
    scales, orientations : the bank's size.
    stride : pixels between pooling windows, which are twice as wide. None takes 4 for images of 28 to 40 pixels,
        and keeps about as many windows for others.
    signed : filter rising and falling edges separately, which doubles the features, rather than the absolute response.
    pooling : "max" takes each window's maximum. "soft" takes maxima over 2 x 2 samples, and averages them under a
        Gaussian window; from a stride of 4 it samples every second pixel.
    """

    signed, pooling, step_ = False, "max", 1  # defaults for model files that lack these attributes

    def __init__(
        self,
        scales: int = 4,
        orientations: int = 6,
        stride: int | None = None,
        *,
        signed: bool = False,
        pooling: str = "max",
    ) -> None:
        self.scales = scales
        self.orientations = orientations
        self.stride = stride
        self.signed = signed
        self.pooling = pooling

    def _fit_images(self, images: np.ndarray) -> None:
        check_range("scales", self.scales, 1, 10, integer=True)
        check_range("orientations", self.orientations, 1, 32, integer=True)
        check_choice("signed", self.signed, (True, False))
        check_choice("pooling", self.pooling, ("max", "soft"))
        side = max(images.shape[1:3])
        self.stride_ = max(min(4, round(side / 7)), side // 9, 1) if self.stride is None else self.stride
        check_range("stride", self.stride_, 1, side, integer=True)
        self.step_ = 2 if self.pooling == "soft" and self.stride_ >= 4 else 1
        height, width = (length + -length % self.step_ for length in images.shape[1:3])
        self.bank_ = _build_filter_bank(height, width, self.scales, self.orientations)

    def _transform_images(self, images: np.ndarray) -> np.ndarray:
        bank = _fold_spectra(self.bank_, self.step_)
        values_per_image = (4 if self.signed else 2) * len(self.bank_) * images[0].size // self.step_**2
        return extract_in_blocks(
            lambda block: self._extract_features(block, bank), images, _VALUES_PER_BLOCK // values_per_image
        )

    def _extract_features(self, images: np.ndarray, bank: np.ndarray) -> np.ndarray:
        """Return one feature row per image. Intermediate arrays have spatial axes first, for contiguous loops."""
        spectra = _fold_spectra(fft.fft2(self._compute_edges(images)), self.step_).swapaxes(2, 3).copy()
        pooled = np.abs(_compute_inverse_dft((bank @ spectra.view(np.float32)).view(np.complex64)))
        for _ in ("rows", "columns"):
            pooled = _max_pool_rows(pooled, self.stride_) if self.pooling == "max" else _max_pool_pairs(pooled)
            pooled = pooled.swapaxes(0, 1)
        if self.pooling == "soft":
            row_weights, column_weights = (
                _build_gaussian_windows(length, self.stride_ / self.step_) for length in pooled.shape[:2]
            )
            rows = (row_weights @ pooled.reshape(len(pooled), -1)).reshape(len(row_weights), pooled.shape[1], -1)
            pooled = (column_weights @ rows).reshape(len(row_weights), len(column_weights), *pooled.shape[2:])
        return apply_root_normalisation(pooled.transpose(3, 2, 0, 1).reshape(len(images), -1))

    def _compute_edges(self, images: np.ndarray) -> np.ndarray:
        """Return the gradient planes, (planes, height, width), grouped by image and padded to the size of `bank_`."""
        planes = convert_to_channels_first(images)
        if planes.shape[2:] != self.bank_.shape[1:]:
            planes = np.pad(planes, [(0, 0), (0, 0), *((0, -side % self.step_) for side in planes.shape[2:])], "edge")
        gradients = [
            ndimage.correlate1d(ndimage.correlate1d(planes, (-1, 0, 1), derivative_axis), (1, 2, 1), smoothing_axis)
            for derivative_axis, smoothing_axis in ((3, 2), (2, 3))
        ]
        stacked = np.concatenate(gradients, axis=1)
        edges = np.concatenate([stacked, -stacked], axis=1).clip(0) if self.signed else np.abs(stacked)
        return edges.reshape(-1, *edges.shape[2:])


def _fold_spectra(spectra: np.ndarray, step: int) -> np.ndarray:
    """Return (rows, columns, spectra, aliases). Summing over the aliases subsamples the image by `step`."""
    count, height, width = spectra.shape
    parts = spectra.reshape(count, step, height // step, step, width // step).transpose(2, 4, 0, 1, 3)
    return np.ascontiguousarray(parts).reshape(height // step, width // step, count, step**2)


def _compute_inverse_dft(spectra: np.ndarray) -> np.ndarray:
    """Return the inverse DFT of `spectra` over its first two axes."""
    height, width = spectra.shape[:2]
    if max(height, width) > _MAX_MATRIX_DFT_LENGTH:
        return fft.ifft2(spectra, axes=(0, 1), overwrite_x=True)
    row_dft, column_dft = (fft.ifft(np.eye(length, dtype=np.complex64)) for length in (height, width))
    return (row_dft @ (column_dft @ spectra.reshape(height, width, -1)).reshape(height, -1)).reshape(spectra.shape)


def _build_filter_bank(height: int, width: int, scales: int, orientations: int) -> np.ndarray:
    """Return (filters, height, width) in the frequency domain. Each is one-sided, so its magnitude is an envelope."""
    frequency_y, frequency_x = fft.fftfreq(height)[:, None], fft.fftfreq(width)
    radius, angle = np.hypot(frequency_y, frequency_x), np.arctan2(-frequency_y, frequency_x)
    radius[0, 0] = 1
    wavelengths = _MIN_WAVELENGTH * float(_WAVELENGTH_FACTOR) ** np.arange(scales)[:, None, None]
    radial = np.exp(-(np.log(radius * wavelengths) ** 2) / (2 * np.log(_RADIAL_WIDTH) ** 2))
    radial[:, 0, 0] = 0
    spacing = np.pi / orientations
    angle_offsets = np.angle(np.exp(1j * (angle - spacing * np.arange(orientations)[:, None, None])))
    angular = np.exp(-(angle_offsets**2) / (2 * (spacing / _ANGULAR_OVERLAP) ** 2))
    bank = (radial[:, None] * angular).reshape(-1, height, width)
    return np.where(bank < 1e-12, 0, bank).astype(np.float32)  # tiny values would turn subnormal, which is slow


def _max_pool_rows(values: np.ndarray, stride: int) -> np.ndarray:
    """Return the maximum over windows of 2 x `stride` rows, `stride` apart. The last window may be shorter."""
    cells = values[::stride].copy()
    for offset in range(1, stride):
        rows = values[offset::stride]
        np.maximum(cells[: len(rows)], rows, out=cells[: len(rows)])
    return _max_pool_pairs(cells)


def _max_pool_pairs(rows: np.ndarray) -> np.ndarray:
    return np.maximum(rows[:-1], rows[1:]) if len(rows) > 1 else rows


def _build_gaussian_windows(length: int, stride: float) -> np.ndarray:
    """Return (windows, length) Gaussian weights, `stride` apart and centred as a group."""
    count = max(1, int(length / stride))
    centres = (np.arange(count) - (count - 1) / 2) * stride + (length - 1) / 2
    weights = np.exp(-0.5 * ((np.arange(length) - centres[:, None]) / (_WINDOW_WIDTH * stride)) ** 2)
    return np.where(weights < 1e-12, 0, weights).astype(np.float32)
