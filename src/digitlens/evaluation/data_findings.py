"""The result of a data check, and its forms as text, CSV and HTML."""

from dataclasses import asdict, astuple, dataclass, field
from enum import StrEnum
from typing import Any

from digitlens.datasets import Dataset
from digitlens.evaluation import tables
from digitlens.evaluation.html import HtmlPage
from digitlens.evaluation.results import BaseReport
from digitlens.notation.csv_escaping import format_csv

_LISTED_COUNT = 5  # findings of each kind in the summary table
_CSV_HEADER = (
    *("kind", "rank", "score", "split", "index", "label", "file", "suggested_label"),
    *("original_split", "original_index", "original_label", "original_file"),
)


class Kind(StrEnum):
    LABEL = "label"
    LEAK = "leak"
    DUPLICATE = "duplicate"
    OUTLIER = "outlier"


_HEADINGS = {
    Kind.LABEL: "suspect labels",
    Kind.LEAK: "leaks between splits",
    Kind.DUPLICATE: "duplicates",
    Kind.OUTLIER: "outliers",
}


@dataclass(frozen=True, slots=True)
class Sample:
    """An image, by its 0-based `index` in `split`, and by its `file` if it has one."""

    split: str
    index: int
    label: str | None
    file: str | None

    def __str__(self) -> str:
        return f"{self.split} #{self.index}"


@dataclass(frozen=True, slots=True)
class Finding:
    """A higher `score` is more certain, within one `kind`. `original` is the earlier image of a duplicate or a leak."""

    kind: Kind
    score: float
    sample: Sample
    suggested_label: str | None = None
    original: Sample | None = None


@dataclass(slots=True)
class DataCheck(BaseReport):
    """`findings` are grouped by kind, and ranked within each."""

    data: Dataset = field(repr=False)
    findings: list[Finding]
    notes: list[str]

    def get_findings(self, kind: str) -> list[Finding]:
        """Return the ranked findings of one `kind`: "label", "leak", "duplicate" or "outlier"."""
        return [finding for finding in self.findings if finding.kind == Kind(kind)]

    def to_dict(self) -> dict[str, Any]:
        return {"data": self.data.name, "findings": list(map(asdict, self.findings)), "notes": self.notes}

    def build_rows(self) -> tables.Rows:
        rows = [["check", "found", "first in rank"]]
        for kind, heading in _HEADINGS.items():
            findings = self.get_findings(kind)
            listed = ", ".join(finding.sample.file or str(finding.sample) for finding in findings[:_LISTED_COUNT])
            rows.append([heading, f"{len(findings):,}", listed or "-"])
        return rows

    def format_csv(self) -> str:
        rows: list[tuple[object, ...]] = [_CSV_HEADER]
        for kind in Kind:
            for rank, finding in enumerate(self.get_findings(kind), 1):
                original = astuple(finding.original) if finding.original else [None] * 4
                cells = (
                    kind,
                    rank,
                    f"{finding.score:.4f}",
                    *astuple(finding.sample),
                    finding.suggested_label,
                    *original,
                )
                rows.append(tuple("" if cell is None else cell for cell in cells))
        return format_csv(rows)

    def build_page(self) -> HtmlPage:
        page = HtmlPage(f"Check of {self.data.name}", self.notes)
        page.add_table(self.build_rows())
        page.files["findings.csv"] = self.format_csv().encode()
        for kind, heading in _HEADINGS.items():
            if findings := self.get_findings(kind):
                page.add_element("h2", heading.capitalize())
                page.add_figure(f"{kind}-gallery", self._draw_gallery(findings, heading))
        return page

    def _draw_gallery(self, findings: list[Finding], heading: str) -> bytes:
        from digitlens.evaluation.figures import GALLERY_SIZE, draw_gallery, truncate_label  # imports Matplotlib

        shown = findings[: GALLERY_SIZE // 2 if findings[0].original else GALLERY_SIZE]
        images, captions = [], []
        for finding in shown:
            for sample in filter(None, (finding.sample, finding.original)):
                images.append(getattr(self.data, sample.split).images[sample.index])
                labels = {"label": sample.label, "likely": finding.suggested_label}
                lines = [f"{name} {truncate_label(label)}" for name, label in labels.items() if label is not None]
                captions.append("\n".join([str(sample), *lines]))
        suffix = ", each followed by its original" if findings[0].original else ""
        return draw_gallery(images, captions, f"The first {len(shown)} of {len(findings):,} {heading}{suffix}")
