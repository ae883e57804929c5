"""Fits a recogniser's confidence calibrator on labelled crops: `python -m digitlens.training.calibration --help`."""

import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from digitlens.images import convert_to_greyscale, frames
from digitlens.reader.pipeline import Reader
from digitlens.reader.recognition.confidence import FEATURE_NAMES
from digitlens.reader.recognition.tokens import CONFIDENCE_THRESHOLD
from digitlens.storage import read_model, write_model
from digitlens.training.corpus import read_archive


class CalibrationSet(NamedTuple):
    features: np.ndarray  # (crops, features)
    is_correct: np.ndarray


def _read_labelled_crops(source: Path) -> Iterator[tuple[Path | bytes, str]]:
    """Yield the images and texts of a directory's rows outside its test split, or a corpus zip's validation lines."""
    if source.is_dir():
        with (source / "truth.tsv").open(encoding="utf-8-sig", newline="") as file:
            rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
            yield from ((source / row["file"], row["text"]) for row in rows if row.get("split") != "test")
    else:
        yield from ((line.encoded_image, line.text) for line in read_archive(source) if line.is_validation)


def collect_features(reader: Reader, crops: Iterable[tuple[Path | bytes, str]]) -> CalibrationSet:
    """Read `crops`, and keep those that give one number. It is correct if its digits are those of the label."""
    rows, is_correct = [], []
    for image, text in crops:
        tokens = reader.recognise_page(convert_to_greyscale(next(iter(frames(image))).pixels)).tokens
        numbers = [token for token in tokens if token.is_number]
        if len(numbers) == 1 and numbers[0].evidence and re.fullmatch(r"[-\d.,]+", text):
            rows.append([numbers[0].evidence.features[name] for name in FEATURE_NAMES])
            is_correct.append(re.sub(r"\D", "", numbers[0].text) == re.sub(r"\D", "", text))
    features = np.array(rows).reshape(-1, len(FEATURE_NAMES))
    return CalibrationSet(features, np.array(is_correct))


def fit_calibrator(sets: Iterable[CalibrationSet]) -> np.ndarray:
    """Return the weights of a logistic regression on all of `sets`."""
    features, is_correct = map(np.concatenate, zip(*sets, strict=True))
    return LogisticRegression(alpha=0.1, fit_intercept=False, max_iter=1000).fit(features, is_correct).coef_[0]


def _describe_fit(held_out: CalibrationSet, weights: np.ndarray) -> str:
    confidence = 0.5 + 0.5 * np.tanh(held_out.features @ weights / 2)
    is_flagged = confidence < CONFIDENCE_THRESHOLD
    return (
        f"{len(confidence)} crops, {held_out.is_correct.mean():.1%} right, mean confidence {confidence.mean():.1%}, "
        f"log loss {log_loss(held_out.is_correct, confidence, labels=[False, True]):.3f}, "
        f"{is_flagged.mean():.1%} flagged, {np.mean(~is_flagged & ~held_out.is_correct):.1%} silent"
    )


def calibrate_model(
    model: Annotated[Path, typer.Argument(help="A recogniser made by digitlens.teaching.finishing.")],
    crops: Annotated[list[Path], typer.Argument(help="Directories with a truth.tsv, or zips of the corpus.")],
    output: Annotated[Path, typer.Option("--output", "-o")],
) -> None:
    """Store the calibrator in the model, and print how it does on each source when fitted on the others."""
    reader = Reader(model)
    sets = {source: collect_features(reader, _read_labelled_crops(source)) for source in crops}
    for source, held_out in sets.items() if len(sets) > 1 else ():
        weights = fit_calibrator(other for other in sets.values() if other is not held_out)
        print(f"{source.stem}: {_describe_fit(held_out, weights)}")
    calibration = dict(zip(FEATURE_NAMES, fit_calibrator(sets.values()).round(4).tolist(), strict=True))
    file = read_model(model, "recogniser")
    write_model(output, file.kind, file.metadata | {"calibration": calibration}, file.payloads, inputs=[model])


if __name__ == "__main__":
    typer.run(calibrate_model)
