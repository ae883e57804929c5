"""Converters of the transformers that map images to images: pixel scale, polarity and geometry."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from digitlens.datasets.records import infer_full_scale
from digitlens.errors import InputError
from digitlens.exporting._conversion import Batch, build_refusal, register_converter
from digitlens.exporting._graph import Tensor
from digitlens.features import Deskew, FitBox, InkOnBlack, MomentNormaliser, Pixels, Resize, Shear, _deformations

_TINY = 1e-30  # the floor of a divisor whose quotient is discarded


@register_converter(Pixels)
def _convert_pixels(pixels: Pixels, batch: Batch) -> Batch:
    shape = (pixels.n_features_in_,) if pixels.flat else pixels.image_shape_
    if batch.peaks is None or batch.is_uint8 is None:
        if infer_full_scale(pixels.highest_) != 255:
            raise build_refusal(pixels, "it must come before the other transformers")
        return batch.reshape(*shape)
    factors = np.zeros(256, np.float32)
    for index, peak in enumerate(batch.peaks):
        with suppress(InputError):
            factors[index] = 255 / pixels._infer_scale(0, peak)
    if not factors[batch.peaks > 0].any():
        training_range = f"{pixels.lowest_:g} to {pixels.highest_:g}"
        raise build_refusal(pixels, f"uint8 can't represent pixels from {training_range}; train on 0 to 255")
    graph = batch.graph
    # ONNX has no assertion, but an index out of range fails the run with the node's name.
    indices = graph.Gather(graph.add_constant(np.where(factors, np.arange(256), 256)), graph.peak)
    name = f"the pixel scale differs from that of the training images ({indices.name})"
    values = batch.values * graph.Gather(graph.add_constant(factors), indices, name=name)
    return Batch(values, batch.shape, batch.peaks * factors, batch.is_uint8 & (factors % 1 == 0)).reshape(*shape)


@register_converter(InkOnBlack)
def _convert_ink_on_black(step: InkOnBlack, batch: Batch) -> Batch:
    batch = batch.reshape(*step.image_shape_)
    return replace(batch, values=255 - batch.values, peaks=None) if step.negate_ else batch


def _sample_planes(batch: Batch, x: Tensor, y: Tensor) -> Tensor:
    """Return the planes of `batch`, interpolated at the pixel coordinates `x` and `y`, each (n, height, width)."""
    graph, (height, width) = batch.graph, batch.shape[:2]
    grid = [((2 * axis + 1) / side - 1).reshape(-1, height, width, 1) for axis, side in ((x, width), (y, height))]
    return graph.GridSample(batch.get_planes(), graph.Concat(*grid, axis=3).cast(np.float32))


@register_converter(Deskew, MomentNormaliser)
def _convert_deskew(step: Deskew, batch: Batch) -> Batch:
    batch = batch.reshape(*step.image_shape_)
    if isinstance(step, MomentNormaliser) and not step.spread_:
        return batch
    graph, (y, x) = batch.graph, np.indices(batch.shape[:2], np.float64)
    greyscale = batch.get_planes().cast(np.float64).mean(1, keepdims=False)
    mass = graph.Max(greyscale.sum(1, 2), _TINY)
    centroid_x, centroid_y = ((greyscale * axis).sum(1, 2) / mass for axis in (x, y))
    dx, dy = x - centroid_x, y - centroid_y
    variance_x, covariance, variance_y = ((greyscale * term).sum(1, 2) / mass for term in (dx * dx, dx * dy, dy * dy))
    max_slant = _deformations._MAX_SLANT
    slant = graph.Min(graph.Max(covariance / graph.Max(variance_y, _TINY), -max_slant), max_slant)
    target_x, target_y = (graph.add_constant(axis - axis.mean()) for axis in (x, y))
    if isinstance(step, MomentNormaliser):
        deskewed_variance = variance_x - 2 * slant * covariance + slant * slant * variance_y
        deviation_x, deviation_y = (
            graph.Sqrt(graph.Max(variance, _deformations._MIN_DEVIATION**2))
            for variance in (deskewed_variance, variance_y)
        )
        max_deviation = graph.Max(deviation_x, deviation_y)
        target_x = target_x * (graph.Sqrt(deviation_x * max_deviation) / step.spread_)
        target_y = target_y * (graph.Sqrt(deviation_y * max_deviation) / step.spread_)
    warped = _sample_planes(batch, centroid_x + target_x + slant * target_y, centroid_y + target_y)
    if batch.is_uint8 is not None:
        warped = graph.Where(graph.Gather(graph.add_constant(batch.is_uint8), graph.peak), graph.Round(warped), warped)
    planes = graph.Where(variance_y.reshape(-1, 1, 1, 1) > 1e-12, warped, batch.get_planes())
    return replace(Batch.from_planes(planes, batch.shape), is_uint8=batch.is_uint8)


@register_converter(Shear)
def _convert_shear(step: Shear, batch: Batch) -> Batch:
    batch = batch.reshape(*step.image_shape_)
    y, x = np.indices(batch.shape[:2], np.float64)
    zeros = 0 * batch.get_rows(np.float64).slice(1, 0, 1).reshape(-1, 1, 1)  # broadcasts the grid over the batch
    planes = _sample_planes(batch, zeros + (x - step.amount * (y - y.mean())), zeros + y)
    return Batch.from_planes(planes, batch.shape)


def resize_like(batch: Batch, resize_image: Callable[[np.ndarray], np.ndarray]) -> Batch:
    """Return `batch` resized as `resize_image`, a separable resampling of one float32 greyscale image, would."""
    height, width = batch.shape[:2]
    # The responses to single rows and columns are the matrices of the two axes.
    rows = [resize_image(np.outer(impulse, np.ones(width)).astype(np.float32))[:, 0] for impulse in np.eye(height)]
    columns = [resize_image(np.outer(np.ones(height), impulse).astype(np.float32))[0] for impulse in np.eye(width)]
    planes = np.transpose(rows) @ batch.get_planes() @ np.array(columns)
    return Batch.from_planes(planes, (len(rows[0]), len(columns[0]), *batch.shape[2:]))


@register_converter(Resize)
def _convert_resize(step: Resize, batch: Batch) -> Batch:
    return resize_like(batch.reshape(*step.image_shape_), lambda image: _deformations._resize_image(image, step.factor))


@register_converter(FitBox)
def _convert_fit_box(step: FitBox, batch: Batch) -> Batch:
    batch = batch.reshape(*step.image_shape_)
    graph, planes, (height, width) = batch.graph, batch.get_planes(), batch.shape[:2]
    greyscale = planes.cast(np.float64).mean(1)
    mask = (greyscale > 0.1 * greyscale.max(2, 3)).cast(np.float64)
    top, box_height = _find_extent(mask.max(3).transpose(0, 1, 3, 2))
    left, box_width = _find_extent(mask.max(2))
    factor = step.share * graph.Min(width / box_width, height / box_height)
    row_weights = _build_box_weights(top, box_height, factor, height)
    column_weights = _build_box_weights(left, box_width, factor, width)
    return Batch.from_planes(row_weights @ planes @ column_weights.transpose(0, 1, 3, 2), batch.shape)


def _find_extent(mask: Tensor) -> tuple[Tensor, Tensor]:
    """Return the start and the length of the nonzero span of `mask`, (n, 1, 1, side); the whole side if none."""
    start, last = (mask.graph.ArgMax(mask, axis=3, select_last_index=end).cast(np.float64) for end in (False, True))
    return start, last - start + 1


def _build_box_weights(start: Tensor, length: Tensor, factor: Tensor, side: int) -> Tensor:
    """Return (n, 1, side, side) weights that scale `length` pixels from `start` by `factor` and centre them.

    As in `features.FitBox`, shrinking averages areas and enlarging interpolates linearly.
    """
    graph = start.graph
    new_length = graph.Max(graph.Round(length * factor), 1)
    step = length / new_length
    source = np.arange(side) - start
    target = np.arange(side)[:, None] - graph.Floor(((side - new_length) / 2).cast(np.float32)).cast(np.float64)
    area = (graph.Min((target + 1) * step, source + 1) - graph.Max(target * step, source)) / step
    linear = 1 - graph.Abs(graph.Min(graph.Max((target + 0.5) * step - 0.5, 0), length - 1) - source)
    inside_mask = graph.And(target > -0.5, target < new_length - 0.5)
    weights = graph.Where(factor < 1, area.cast(np.float32), linear.cast(np.float32))
    return graph.Where(inside_mask, graph.Relu(weights), 0)
