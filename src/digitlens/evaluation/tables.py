"""Results as rows of text, shared by the terminal and the HTML report."""

from typing import TYPE_CHECKING

import numpy as np

from digitlens.datasets import Dataset
from digitlens.datasets.records import describe_shape

if TYPE_CHECKING:
    from digitlens.evaluation.results import Report, Result

type Rows = list[list[str]]  # the first row is the header


def build_summary_rows(report: Report) -> Rows:
    rows = [["recipe", "test accuracy (95% interval)", "errors", "train accuracy", "fit", "predict"]]
    for result in report.results:
        name = result.name + (f" (k = {result.k_choice.chosen})" if result.k_choice else "")
        training = result.training
        training_cells = (
            [f"{training.accuracy.accuracy:.2%}", f"{training.fit_seconds:.2f} s"] if training else ["-", "-"]
        )
        errors = f"{result.test.errors:,} of {result.test.count:,}"
        rows.append([name, str(result.test), errors, *training_cells, f"{result.predict_seconds:.2f} s"])
    return rows


def build_class_rows(result: Result) -> Rows:
    return [["class", "precision", "recall", "F1", "images"]] + [
        [score.label, f"{score.precision:.4f}", f"{score.recall:.4f}", f"{score.f1:.4f}", f"{score.count:,}"]
        for score in result.classes
    ]


def format_table(rows: Rows) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=False)]).rstrip()
        for row in rows
    )


def describe_dataset(data: Dataset) -> str:
    """Return the summary of `data` that `digitlens data info` prints."""
    parts = {name: part for name, part in (("train", data.train), ("test", data.test)) if part}
    images = [part.images for part in parts.values()]
    low, high = min(stack.min() for stack in images), max(stack.max() for stack in images)
    counts = " and ".join(f"{len(part):,} {name}" for name, part in parts.items())
    shape = describe_shape(images[0].shape[1:])
    heading = f"{data.name}: {counts} images, {shape}, {images[0].dtype} from {low:g} to {high:g}"
    labels = {name: part.labels for name, part in parts.items() if part.labels is not None}
    if not labels:
        return f"{heading}, without labels"
    classes, codes = np.unique(np.concatenate(list(labels.values())), return_inverse=True)
    ends = np.cumsum([len(part) for part in labels.values()])[:-1]
    class_counts = [np.bincount(part, minlength=len(classes)) for part in np.split(codes, ends)]
    rows = [
        [str(label), *(f"{count:,}" for count in row_counts)]
        for label, *row_counts in zip(classes, *class_counts, strict=True)
    ]
    return f"{heading}, {len(classes)} classes\n\n{format_table([['class', *labels], *rows])}"
