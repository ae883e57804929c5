"""Figures of evaluation results. Each `draw_` function returns the bytes of a PNG file."""

import io
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from math import prod
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from digitlens.datasets import Dataset
from digitlens.evaluation.results import KSelection, Report, Result

if TYPE_CHECKING:
    from digitlens.evaluation.prediction import Explanation

GALLERY_SIZE = 60
_MAX_LABELLED_CLASSES = 64
_BLUE, _RED = "#2563a8", "#c0392b"
_STYLE: Any = {
    "text.parse_math": False,  # a label may be "$"
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def _render_as_png[**P](draw: Callable[P, Figure]) -> Callable[P, bytes]:
    @wraps(draw)
    def render(*arguments: P.args, **options: P.kwargs) -> bytes:
        png = io.BytesIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(Glyph .* missing|Matplotlib currently does not support)")
            draw(*arguments, **options).savefig(png, format="png", dpi=120, pil_kwargs={"compress_level": 3})
        return png.getvalue()

    return render


def truncate_label(label: object) -> str:
    return text if len(text := str(label)) <= 11 else f"{text[:10]}…"


def _draw_image_grid(
    axes: Any, images: Sequence[np.ndarray], captions: Sequence[str], columns: int, highlights: Sequence[bool] = ()
) -> None:
    """Draw `images` in a grid on one `axes`, which is faster than one axes each. `highlights` marks red captions."""
    row_height = _compute_row_height(captions)
    low, high = min(float(image.min()) for image in images), max(float(image.max()) for image in images)
    for index, (image, caption) in enumerate(zip(images, captions, strict=True)):
        row, column = divmod(index, columns)
        normalised = (image.astype(np.float32) - low) / (high - low or 1)
        if normalised.ndim == 3 and normalised.shape[2] != 3:
            normalised = normalised.mean(axis=2)
        width, height = (0.86 * side / max(image.shape[:2]) for side in image.shape[1::-1])
        x, y = column + 0.5, row_height * row + 0.45
        extent = (x - width / 2, x + width / 2, y + height / 2, y - height / 2)
        axes.imshow(normalised, "gray", vmin=0, vmax=1, extent=extent, interpolation="nearest")
        colour = _RED if highlights and highlights[index] else "black"
        axes.text(x, y + 0.47, caption, ha="center", va="top", fontsize=7.5, color=colour)
    axes.set(xlim=(0, columns), ylim=(row_height * -(-len(images) // columns), 0))
    axes.set_axis_off()


def _compute_row_height(captions: Sequence[str]) -> float:
    """Return the height of a grid row with `captions`, in column widths."""
    return 1.05 + 0.15 * max(2, *(caption.count("\n") + 1 for caption in captions))


def _create_grid_figure(
    captions: Sequence[str], columns: int, title: str, bottom_margin: float = 0
) -> tuple[Figure, Any]:
    """Return a figure and the axes for a grid of captioned images, above a margin of `bottom_margin` inches."""
    grid_height = 0.85 * _compute_row_height(captions) * -(-len(captions) // columns)
    height = grid_height + bottom_margin + 0.4
    figure = Figure((max(0.85 * columns, 5), height))
    figure.suptitle(title, y=1 - 0.1 / height)
    return figure, figure.add_axes((0, bottom_margin / height, 1, grid_height / height))


@_render_as_png
def draw_overview(data: Dataset, count: int = 10, seed: int = 0) -> Figure:
    """Draw `count` random training images with their labels, above the class histogram."""
    samples = data.train or data.test
    selection = samples[np.random.default_rng(seed).permutation(len(samples))[:count]]
    bottom_margin = 0 if samples.labels is None else 2.4
    captions = [""] * len(selection) if selection.labels is None else list(map(truncate_label, selection.labels))
    title = f"{data.name}: {len(selection)} of {len(samples):,} images"
    figure, axes = _create_grid_figure(captions, 10, title, bottom_margin)
    _draw_image_grid(axes, list(selection.images), captions, 10)
    if samples.labels is not None:
        names, counts = np.unique(samples.labels, return_counts=True)
        height = figure.get_figheight()
        bars = figure.add_axes((0.09, 0.7 / height, 0.88, 1.55 / height), ylabel="images")
        bars.bar(range(len(names)), counts, color=_BLUE)
        _set_class_ticks(bars.xaxis, names.tolist())
    return figure


def _set_class_ticks(axis: Any, names: list[Any]) -> None:
    if len(names) > _MAX_LABELLED_CLASSES:
        axis.set_ticks([])
        return
    is_horizontal = axis.axis_name == "y" or all(len(str(name)) <= 2 for name in names)
    text_options = {} if is_horizontal else {"rotation": 40, "ha": "right"}
    axis.set_ticks(
        range(len(names)), list(map(truncate_label, names)), fontsize=9 if len(names) <= 30 else 6, **text_options
    )


@_render_as_png
def draw_gallery(images: Sequence[np.ndarray], captions: Sequence[str], title: str) -> Figure:
    """Draw `images` in rows of ten, each above its caption."""
    figure, axes = _create_grid_figure(captions, 10, title)
    _draw_image_grid(axes, images, captions, 10)
    return figure


def draw_errors(result: Result, images: np.ndarray) -> bytes:
    """Draw the first misclassified `images` of `result` with their index, true label and top two predictions."""
    errors = result.mistakes[:GALLERY_SIZE]
    title = f"{result.name}: {len(errors)} of {result.test.errors:,} errors, with index, label and top two predictions"
    captions = [
        f"#{error.index}\ntrue {truncate_label(error.true)}\n{truncate_label(error.first)}"
        + ("" if error.second is None else f", {truncate_label(error.second)}")
        for error in errors
    ]
    return draw_gallery([images[error.index] for error in errors], captions, title)


@_render_as_png
def draw_neighbours(explanations: Sequence[Explanation]) -> Figure:
    """Draw each query beside its nearest training images."""
    images, captions, highlights = [], [], []
    for explanation in explanations:
        nearest = explanation.nearest
        images += [nearest.query, *nearest.images]
        truth = "" if explanation.true is None else f"true {truncate_label(explanation.true)}\n"
        captions.append(f"{truth}predicted {truncate_label(explanation.predicted)}")
        captions += [
            f"{truncate_label(name)}\nat {distance:.4g}"
            for name, distance in zip(nearest.labels, nearest.distances, strict=True)
        ]
        highlights += [explanation.true not in (None, explanation.predicted), *[False] * len(nearest.labels)]
    columns = len(images) // len(explanations)
    figure, axes = _create_grid_figure(captions, columns, "Each query, then its nearest training images")
    _draw_image_grid(axes, images, captions, columns, highlights)
    axes.axvline(1, color="0.6", linewidth=0.8)
    return figure


@_render_as_png
def draw_confusion_matrix(result: Result) -> Figure:
    counts = np.array(result.confusion)
    side = min(9, 3 + 0.2 * len(counts))
    figure = Figure((side, side), layout="constrained")
    axes = figure.add_subplot(title=f"{result.name}: confusion matrix", xlabel="predicted", ylabel="true")
    # A logarithmic scale keeps rare confusions visible beside the diagonal.
    shades = np.log1p(counts) / np.log1p(counts.max())
    axes.imshow(shades, "Blues", vmin=0, vmax=1)
    for axis in (axes.xaxis, axes.yaxis):
        _set_class_ticks(axis, [score.label for score in result.classes])
    if len(counts) <= 30:
        for row, column in zip(*np.nonzero(counts), strict=True):
            colour = "white" if shades[row, column] > 0.6 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", fontsize=7, color=colour)
    return figure


def _create_chart(title: str, xlabel: str) -> tuple[Figure, Any]:
    figure = Figure((7, 4), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=xlabel)
    axes.grid(alpha=0.25)
    return figure, axes


@_render_as_png
def draw_accuracy_against_k(name: str, choice: KSelection) -> Figure:
    figure, axes = _create_chart(f"{name}: cross-validated accuracy, with its deviation over folds", "k")
    axes.errorbar(range(1, len(choice.accuracy) + 1), choice.accuracy, choice.deviation, marker="o", color=_BLUE)
    axes.axvline(choice.chosen, color=_RED, linestyle=":", label=f"chosen: k = {choice.chosen}")
    axes.xaxis.set_major_locator(MaxNLocator(15, integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return figure


@_render_as_png
def draw_accuracies(report: Report) -> Figure:
    figure, axes = _create_chart("Test accuracy, with its 95% interval", "")
    tests = [result.test for result in report.results]
    error_bars = np.array([(test.accuracy - test.low, test.high - test.accuracy) for test in tests]).T
    axes.errorbar(
        [test.accuracy for test in tests], range(len(tests)), xerr=error_bars, fmt="o", color=_BLUE, capsize=3
    )
    axes.set_yticks(range(len(tests)), [result.name for result in report.results])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.invert_yaxis()
    return figure


@_render_as_png
def draw_learning_curves(report: Report) -> Figure:
    figure, axes = _create_chart(
        "Accuracy on a fixed test set (solid) and the training set (dotted)", "training images"
    )
    colours = matplotlib.color_sequences["tab10"] + matplotlib.color_sequences["Dark2"]
    for result, colour in zip(report.results, colours, strict=False):
        counts = [point.training_count for point in result.learning_curve]
        axes.plot(
            counts, [point.test_accuracy for point in result.learning_curve], ".-", color=colour, label=result.name
        )
        axes.plot(counts, [point.train_accuracy for point in result.learning_curve], ":", color=colour, alpha=0.6)
    features = prod(report.image_shape)
    axes.axvline(5 * features, color="0.3", linestyle="--", linewidth=1, label=f"5 x {features:,} features")
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter("")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside right center")
    return figure
