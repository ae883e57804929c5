"""Fine-tuning of the recogniser on a user's labelled images."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from digitlens.document.records import Box
from digitlens.errors import InputError, MissingExtraError, ModelError, UsageError
from digitlens.forms.reading import FormReader
from digitlens.imageops.preprocessing import LINE_HEIGHT
from digitlens.reader.pipeline import Reader
from digitlens.reader.recognition.recogniser import FIRST_RECOGNISER_PATH, Recogniser
from digitlens.storage import ModelFile, StrPath, check_output, read_model, write_model
from digitlens.storage.models import FLOAT_PAYLOAD, INT8_PAYLOAD
from digitlens.synthesis.dice import Dice
from digitlens.teaching.located_values import extract_located_lines
from digitlens.teaching.records import FineTuningReport, LabelledLine, LocatedPage, Skipped, Stage
from digitlens.teaching.transcriptions import LabelledInputs, find_labelled_images
from digitlens.training.replay import load_replay

try:
    from digitlens.nets.adaptation import FineTuner
    from digitlens.nets.quantising import quantise_network
    from digitlens.teaching.alignment import ForcedAligner
    from digitlens.teaching.batches import BATCH_COLUMNS, build_validation_batch, generate_batches
    from digitlens.teaching.known_values import find_known_pages, locate_known_values
    from digitlens.teaching.samples import extract_labelled_lines, find_numerals
    from digitlens.teaching.validation import evaluate_recogniser, split_replay_validation, split_validation
    from digitlens.training.line_batches import build_calibration_inputs
except ModuleNotFoundError as error:
    raise MissingExtraError("teaching", "train") from error

DEFAULT_SECONDS = 90.0
MAX_ALPHABET = 4000

type ProgressCallback = Callable[[Stage, float], None]

_MIN_STEPS, _MAX_EPOCHS = 250, 120
_MIN_LOCATED_SAMPLES, _MAX_LOCATED_SAMPLES = 1000, 20_000
_VALIDATION_SECONDS = 4.0
_CALIBRATION_LINE_COUNT = 60  # for quantisation: this many user lines, and as many replay samples
_TEMPERATURE_FACTORS = (1.0, 1.1, 1.2, 1.35, 1.5, 1.75, 2.0)
_TEMPERATURE_PENALTY = 4.0  # limits the effect of a small validation set


def teach(
    sources: Sequence[StrPath],
    output: StrPath,
    *,
    seconds: float = DEFAULT_SECONDS,
    steps: int | None = None,
    base_model: StrPath | None = None,
    include_test: bool = False,
    exact: bool = False,
    form: StrPath | None = None,
    region: Sequence[int] | None = None,
    seed: int = 0,
    on_progress: ProgressCallback = lambda stage, fraction: None,
    on_skip: Callable[[Skipped], None] = lambda skipped: None,
) -> FineTuningReport:
    """Fine-tune the recogniser on the directories, label tables and images in `sources`, and save it as `output`.

    The call takes at most about `seconds`, unless `steps` sets the training length instead. `base_model` is the
    initial model; the default is the bundled one. `exact` states that labels without points and commas mean that the
    images have none. `on_progress` receives the stage and its completed fraction; if it raises, nothing is saved.

    With a `form` file, `sources` are sheets of known values for its pages. With `region` (left, top, width, height),
    the transcriptions cover only those pixels of each page.

    If accuracy regresses and `output` exists, that file is preserved and the report's `model` names the new file.
    """
    job = _Job(output, base_model or FIRST_RECOGNISER_PATH, seconds, steps, seed, on_progress, on_skip)
    source = ", ".join(map(str, sources[:3]))
    if form and region:
        raise UsageError("form defines where the values are, so it cannot be combined with region")
    if form:
        form_reader, labelled = FormReader(form, job.reader), LabelledInputs()
        labelled.files += [Path(form), *form_reader.form.list_reference_files(form)]
        known_pages = find_known_pages(sources, form_reader.form, labelled)
        located = (locate_known_values(known, form_reader) for known in known_pages)
        return _fine_tune(job, _extract_pages(job, located, len(known_pages)), labelled, source)
    labelled = find_labelled_images(sources, include_test)
    aligner = ForcedAligner(job.reader, Recogniser(job.base_model).alphabet)
    report_progress, box = partial(on_progress, "aligning"), Box(*region) if region else None
    return _fine_tune(
        job, extract_labelled_lines(labelled.items, aligner, exact, report_progress, box), labelled, source
    )


def teach_located_pages(
    pages: Sequence[LocatedPage],
    inputs: LabelledInputs,
    output: StrPath,
    *,
    source: str,
    base_model: StrPath | None = None,
    **options: Any,
) -> FineTuningReport:
    """Fine-tune on the values of `pages`, which are in order of priority. `options` are as for `teach`."""
    job = _Job(output, base_model or FIRST_RECOGNISER_PATH, **options)
    return _fine_tune(job, _extract_pages(job, ([page] for page in pages), len(pages)), inputs, source)


@dataclass
class _Job:
    """The settings that every kind of input shares, as `teach` describes them."""

    output: StrPath
    base_model: StrPath
    seconds: float = DEFAULT_SECONDS
    steps: int | None = None
    seed: int = 0
    on_progress: ProgressCallback = lambda stage, fraction: None
    on_skip: Callable[[Skipped], None] = lambda skipped: None
    start_time: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if not 0 < self.seconds < math.inf:
            raise UsageError(f"seconds must be a finite number greater than 0, got {self.seconds}")
        if self.steps is not None and self.steps < 1:
            raise UsageError(f"steps must be at least 1, got {self.steps}")

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.base_model)

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self.start_time


def _extract_pages(
    job: _Job, pages: Iterable[Iterable[LocatedPage | Skipped]], page_count: int
) -> Iterator[LabelledLine | Skipped]:
    """Yield the samples of `pages`, until there are `_MAX_LOCATED_SAMPLES` or a third of the time has passed."""
    sample_count = 0
    for index, items in enumerate(pages):
        job.on_progress("aligning", index / page_count)
        is_late = not job.steps and job.elapsed_seconds > job.seconds / 3
        if sample_count >= (_MIN_LOCATED_SAMPLES if is_late else _MAX_LOCATED_SAMPLES):
            yield Skipped(f"{page_count - index} more pages", "there are enough samples for this training time")
            return
        for item in items:
            for result in [item] if isinstance(item, Skipped) else extract_located_lines(item, job.reader):
                sample_count += isinstance(result, LabelledLine)
                yield result


def _fine_tune(
    job: _Job, samples: Iterable[LabelledLine | Skipped], labelled: LabelledInputs, source: str
) -> FineTuningReport:
    """Train on `samples`, which are extracted only once the output path is known to be safe, and save the model."""
    output, base_model, steps, on_progress = job.output, job.base_model, job.steps, job.on_progress
    inputs = [*labelled.files, base_model]
    check_output(output, inputs)
    base_recogniser = Recogniser(base_model)
    lines = _collect_lines(source, labelled, samples, job.on_skip)

    texts, rng = [line.sample.text for line in lines], Dice(job.seed)
    new_characters = "".join(sorted(set("".join(texts)) - set(base_recogniser.alphabet)))
    alphabet = base_recogniser.alphabet + new_characters
    if len(alphabet) > MAX_ALPHABET:
        raise InputError(f"the labels exceed the limit of {MAX_ALPHABET} distinct characters", source=source)
    training_lines, validation_lines = split_validation(rng, lines)
    replay_samples, replay_validation = split_replay_validation(
        [line for line in load_replay() if set(line.text) <= set(alphabet)]
    )
    before = evaluate_recogniser(base_recogniser, validation_lines)
    replay_before = evaluate_recogniser(base_recogniser, replay_validation)

    fine_tuner, step_count = _create_fine_tuner(base_model, base_recogniser, new_characters), 0
    # Regardless of alignment time, training gets at least a third of the time.
    time_left = max(job.seconds - job.elapsed_seconds - _VALIDATION_SECONDS, job.seconds / 3)
    max_steps = _MIN_STEPS + _MAX_EPOCHS * sum(line.width for line in training_lines) // BATCH_COLUMNS
    batches = generate_batches(rng, training_lines, replay_samples, alphabet)
    for progress in fine_tuner.train(batches, steps or max_steps, math.inf if steps else time_left):
        step_count = progress.step
        on_progress("training", progress.fraction_done)

    on_progress("checking", 0.0)
    metadata = {
        **{key: value for key, value in base_recogniser.metadata.items() if key == "calibration"},
        "alphabet": alphabet,
        "temperature": _fit_temperature(fine_tuner, validation_lines, alphabet, base_recogniser.temperature),
        "numerals": "".join(sorted(set(base_recogniser.numerals) | find_numerals(texts))),
    }
    calibration_images = [line.pixels for line in rng.choices(replay_samples, k=_CALIBRATION_LINE_COUNT)]
    calibration_images += [line.sample.pixels for line in training_lines[:_CALIBRATION_LINE_COUNT]]
    onnx_model = fine_tuner.export(LINE_HEIGHT)
    payloads = {
        FLOAT_PAYLOAD: onnx_model,
        INT8_PAYLOAD: quantise_network(onnx_model, build_calibration_inputs(calibration_images)),
    }
    # The second recogniser is not fine-tuned, so it stays in the cascade only if it does no harm on the user's samples.
    second_weight = 0 if new_characters or not validation_lines else base_recogniser.metadata.get("second_weight", 0)
    variants = [
        Recogniser(ModelFile(str(output), "recogniser", metadata | {"second_weight": weight}, payloads))
        for weight in dict.fromkeys([second_weight, 0])
    ]
    after, tuned_recogniser = max(
        ((evaluate_recogniser(variant, validation_lines), variant) for variant in variants),
        key=lambda pair: pair[0].correct_count,
    )
    replay_after = evaluate_recogniser(tuned_recogniser, replay_validation)
    on_progress("checking", 1.0)
    report = FineTuningReport(
        model=str(output),
        training_sample_count=len(training_lines),
        before=before,
        after=after,
        replay_before=replay_before,
        replay_after=replay_after,
        skipped=labelled.skipped,
        test_row_count=labelled.test_row_count,
        new_characters=new_characters,
        has_words=any(c.isalpha() and c not in tuned_recogniser.numerals for text in texts for c in text),
        omits_separators=all(line.omits_separators for line in lines),
        step_count=step_count,
        seconds=job.elapsed_seconds,
    )
    if report.worse and Path(output).is_file():
        report = replace(report, model=str(_find_unused_path(Path(output))), preserved_model=str(output))
    write_model(report.model, "recogniser", tuned_recogniser.metadata, payloads, inputs=inputs)
    return report


def _find_unused_path(path: Path) -> Path:
    """Return the first of `name-2.model`, `name-3.model`, ... beside `path` that does not exist."""
    candidates = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(candidate for candidate in candidates if not candidate.exists(follow_symlinks=False))


def _collect_lines(
    source: str,
    labelled: LabelledInputs,
    alignment_results: Iterable[LabelledLine | Skipped],
    on_skip: Callable[[Skipped], None],
) -> list[LabelledLine]:
    """Return the labelled lines among `alignment_results`. Raises InputError if there are none.

    Each skipped item is passed to `on_skip` and appended to `labelled.skipped`.
    """
    lines = []
    for skipped in labelled.skipped:
        on_skip(skipped)
    for item in alignment_results:
        if isinstance(item, LabelledLine):
            lines.append(item)
        else:
            labelled.skipped.append(item)
            on_skip(item)
    if lines:
        return lines
    if labelled.skipped:
        cause = f"{len(labelled.skipped)} skipped, the first being {labelled.skipped[0]}"
    elif labelled.test_row_count:
        cause = "every row's split is 'test'; add --include-test to teach from them"
    else:
        cause = "give a directory with a truth.tsv, or images with a .gt.txt beside each"
    raise InputError(f"nothing to teach from: {cause}", source=source)


def _create_fine_tuner(start: StrPath, base_recogniser: Recogniser, new_characters: str) -> FineTuner:
    digit_classes = [index for character, index in base_recogniser.classes.items() if character.isdigit()]
    onnx_model = read_model(start, "recogniser").get_payload(FLOAT_PAYLOAD)
    try:
        return FineTuner(onnx_model, len(new_characters), digit_classes)
    except (RuntimeError, LookupError, ValueError) as error:
        raise ModelError("unsupported network architecture; start from the bundled model", source=start) from error


def _fit_temperature(
    fine_tuner: FineTuner, validation_lines: Sequence[LabelledLine], alphabet: str, base_temperature: float
) -> float:
    """Return the temperature that minimises the penalised log loss on `validation_lines`.

    It is never below `base_temperature`, so fine-tuning cannot raise confidence through calibration.
    """
    temperatures = [max(base_temperature, 1.0) * factor for factor in _TEMPERATURE_FACTORS]
    log_losses = _TEMPERATURE_PENALTY * np.log(_TEMPERATURE_FACTORS) ** 2
    for line in validation_lines:
        losses = fine_tuner.compute_losses(build_validation_batch(line, alphabet), temperatures)
        log_losses += np.multiply(losses, len(line.sample.text) + 1)
    return round(temperatures[log_losses.argmin()], 3)
