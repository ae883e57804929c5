"""Evaluation results as plain data. The field names are the keys of a report's JSON."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from digitlens.evaluation.tables import Rows, build_summary_rows, format_table
from digitlens.storage import StrPath

if TYPE_CHECKING:
    from digitlens.evaluation.html import HtmlPage


class BaseReport:
    """A result that prints as a table, displays as HTML in a notebook, and can be written to a directory."""

    def to_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def build_rows(self) -> Rows:
        """Return the summary table."""
        raise NotImplementedError

    def build_page(self) -> HtmlPage:
        raise NotImplementedError

    def format_json(self) -> str:
        return json.dumps(self.to_dict(), ensure_ascii=False) + "\n"

    def write(self, output_directory: StrPath, inputs: Iterable[StrPath] = ()) -> Path:
        """Write report.json, report.html and its figures, without overwriting `inputs`. Return the page's path."""
        page = self.build_page()
        page.files["report.json"] = self.format_json().encode()
        return page.write(output_directory, inputs)

    def __str__(self) -> str:
        return format_table(self.build_rows())

    def _repr_html_(self) -> str:
        return self.build_page().render_fragment()


@dataclass(frozen=True, slots=True)
class Accuracy:
    """`low` and `high` bound a 95% Wilson interval."""

    accuracy: float
    low: float
    high: float
    errors: int
    count: int

    @classmethod
    def from_counts(cls, errors: int, count: int) -> Accuracy:
        z, accuracy = 1.959964, 1 - errors / count
        centre = (accuracy + z * z / (2 * count)) / (1 + z * z / count)
        half_width = z * (accuracy * (1 - accuracy) / count + (z / (2 * count)) ** 2) ** 0.5 / (1 + z * z / count)
        return cls(
            accuracy,
            max(0.0, min(accuracy, centre - half_width)),
            min(1.0, max(accuracy, centre + half_width)),
            errors,
            count,
        )

    def __str__(self) -> str:
        return f"{self.accuracy:.2%} ({self.low:.2%} to {self.high:.2%})"


@dataclass(frozen=True, slots=True)
class Training:
    """How a model was trained. `accuracy` is on the training images, or on a sample of a large training set."""

    recipe: str
    settings: dict[str, Any]
    data: str
    count: int
    fit_seconds: float
    accuracy: Accuracy


@dataclass(frozen=True, slots=True)
class ClassScore:
    label: str
    precision: float
    recall: float
    f1: float
    count: int


@dataclass(frozen=True, slots=True)
class Misclassification:
    """A misclassified test image: its 0-based `index`, its true label and the top two predictions."""

    index: int
    true: str
    first: str
    second: str | None


@dataclass(frozen=True, slots=True)
class Overlap:
    """Test images that are also training images, and the accuracy on the others, if there are any."""

    count: int
    unseen: Accuracy | None


@dataclass(frozen=True, slots=True)
class KSelection:
    """Cross-validated accuracy for k = 1, 2, ..., with its standard deviation over folds."""

    chosen: int
    accuracy: list[float]
    deviation: list[float]


@dataclass(frozen=True, slots=True)
class CurvePoint:
    training_count: int
    train_accuracy: float
    test_accuracy: float


@dataclass(slots=True)
class Result:
    """One model on one test set. `confusion` has a row for each true class and a column for each predicted one."""

    name: str
    test: Accuracy
    predict_seconds: float
    classes: list[ClassScore]
    confusion: list[list[int]]
    mistakes: list[Misclassification]
    overlap: Overlap | None = None
    k_choice: KSelection | None = None
    training: Training | None = None
    learning_curve: list[CurvePoint] = field(default_factory=list)


@dataclass(slots=True)
class Report(BaseReport):
    """Models scored on one test set. `test_images` are for the error galleries, and are not in the JSON."""

    data: str
    image_shape: tuple[int, ...]
    results: list[Result]
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    test_images: np.ndarray = field(kw_only=True, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        entries = asdict(replace(self, test_images=np.empty(0)))
        del entries["test_images"]
        return entries

    def build_rows(self) -> Rows:
        return build_summary_rows(self)

    def build_page(self) -> HtmlPage:
        from digitlens.evaluation.report_page import build_report_page  # imports Matplotlib

        return build_report_page(self)
