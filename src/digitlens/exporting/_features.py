"""Converters of the feature extractors."""

from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from digitlens.exporting._conversion import Batch, register_converter
from digitlens.exporting._graph import Tensor
from digitlens.features import LogGabor, PatchCodes, PrincipalAxes, _gabor

_SOBEL_X = np.outer((1, 2, 1), (-1, 0, 1))
SOBEL_KERNELS = np.array([[_SOBEL_X], [_SOBEL_X.T]], np.float32)


def _apply_root_normalisation(features: Tensor) -> Tensor:
    graph = features.graph
    return graph.Sqrt(features) / graph.Max(graph.Sqrt(features.sum(1)), 1e-12)


@register_converter(PrincipalAxes)
def _convert_principal_axes(step: PrincipalAxes, batch: Batch) -> Batch:
    return batch if step.axes_ is None else Batch(batch.get_rows() @ step.axes_.T, (len(step.axes_),))


@register_converter(LogGabor)
def _convert_log_gabor(step: LogGabor, batch: Batch) -> Batch:
    batch = batch.reshape(*step.image_shape_)
    graph, (filter_count, height, width), channels = batch.graph, step.bank_.shape, prod(batch.shape[2:])
    pads = [0, 0, 1, 1, 0, 0, 1 + height - batch.shape[0], 1 + width - batch.shape[1]]
    padded = graph.Pad(batch.get_planes(), pads, mode="edge").reshape(-1, 1, height + 2, width + 2)
    gradients = graph.Conv(padded, SOBEL_KERNELS).reshape(-1, channels, 2, height * width).transpose(0, 2, 1, 3)
    edges = graph.Relu(graph.Concat(gradients, -gradients, axis=1)) if step.signed else graph.Abs(gradients)
    map_count = (4 if step.signed else 2) * channels * filter_count
    graph.reserve_values(8 * map_count * height * width)
    pooled = _compute_magnitudes(edges.reshape(-1, height, width), step.bank_, step.step_)
    lengths = [height // step.step_, width // step.step_]
    if step.pooling == "max":
        strides = [step.stride_] * 2
        pooled = graph.MaxPool(pooled, kernel_shape=strides, strides=strides, ceil_mode=True)
        lengths = [-(-length // step.stride_) for length in lengths]
    pooled = graph.MaxPool(pooled, kernel_shape=[min(2, length) for length in lengths])
    lengths = [max(1, length - 1) for length in lengths]
    if step.pooling == "soft":
        rows, columns = (_gabor._build_gaussian_windows(length, step.stride_ / step.step_) for length in lengths)
        pooled, lengths = rows @ (pooled @ columns.T), [len(rows), len(columns)]
    feature_count = map_count * prod(lengths)
    return Batch(_apply_root_normalisation(pooled.reshape(-1, feature_count)), (feature_count,))


def _compute_magnitudes(planes: Tensor, bank: np.ndarray, stride: int) -> Tensor:
    """Return the magnitudes of the responses of `planes`, (n, height, width), to the frequency-domain `bank`.

    The result is (n, filters, height / stride, width / stride). ONNX has no complex matrix product, so the last axis
    of an intermediate tensor holds the real parts and then the imaginary parts.
    """
    filter_count, height, width = bank.shape

    def transform_last_axis(values: Tensor, matrix: np.ndarray, row_count: int) -> Tensor:
        """Multiply (..., row_count, 2 * length) `values` by the complex `matrix`, and swap the last two axes."""
        products = values @ np.block([[matrix.real, matrix.imag], [-matrix.imag, matrix.real]])
        swapped = products.reshape(-1, row_count, 2, matrix.shape[1]).transpose(0, 3, 2, 1)
        return swapped.reshape(-1, matrix.shape[1], 2 * row_count)

    spectra = planes.graph.Pad(planes, [0, 0, 0, 0, 0, width])
    spectra = transform_last_axis(
        transform_last_axis(spectra, fft.fft(np.eye(width)), height), fft.fft(np.eye(height)), width
    )
    responses = spectra.reshape(-1, 1, height, 2 * width) * np.tile(bank, 2)
    responses = transform_last_axis(responses, fft.ifft(np.eye(width))[:, ::stride], height)
    responses = transform_last_axis(responses, fft.ifft(np.eye(height))[:, ::stride], width // stride)
    parts = responses.square().reshape(-1, filter_count, height // stride, 2, width // stride)
    return planes.graph.Sqrt(parts.sum(3, keepdims=False))


@register_converter(PatchCodes)
def _convert_patch_codes(step: PatchCodes, batch: Batch) -> Batch:
    graph, shape = batch.graph, step.image_shape_
    pixel_indices = np.arange(prod(shape)).reshape(*shape[:2], -1)
    windows = sliding_window_view(pixel_indices, (step.patch_size_,) * 2, axis=(0, 1))
    patch_count = prod(windows.shape[:2])
    graph.reserve_values(patch_count * len(step.centres_))
    patches = graph.Gather(batch.get_rows(), windows.reshape(patch_count, -1), axis=1)
    if step.contrast:
        patches = patches - patches.mean(2)
        patches = patches / graph.Sqrt(patches.square().mean(2) + step.contrast_floor_)
    else:
        patches = patches / 255
    patches = (patches - step.mean_) @ step.whitening_
    squares = patches @ (-2 * step.centres_.T) + np.square(step.centres_).sum(axis=1) + patches.square().sum(2)
    distances = graph.Sqrt(graph.Relu(squares))
    if step.encoding == "triangle":
        codes = graph.Relu(distances.mean(2) - distances)
    else:
        codes = graph.Exp(-0.5 * (distances / graph.Max(distances.mean(2), 1e-6)).square())
    pooling_weights = step._build_pooling_weights().T
    feature_count = len(pooling_weights) * len(step.centres_)
    sums = (pooling_weights @ codes).reshape(-1, feature_count)
    return Batch(_apply_root_normalisation(sums) if step.roots else sums, (feature_count,))
