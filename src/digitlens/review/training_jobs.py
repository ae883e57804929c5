"""Fine-tuning the recogniser on the reviewed values. A worker process does it, so the server never imports PyTorch."""

import importlib.util
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field, replace
from itertools import count
from multiprocessing.shared_memory import ShareableList
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from digitlens.batch.tasks import configure_worker
from digitlens.corrections.store import MetadataKey
from digitlens.errors import DigitlensError, InputError, MissingExtraError
from digitlens.parallel.executors import WorkerCrashError
from digitlens.parallel.processes import ProcessExecutor
from digitlens.review.labelled_set import iterate_labelled_files
from digitlens.review.workspace import Workspace

_POLL_INTERVAL_SECONDS = 0.1
_MIN_GAIN_TO_ADOPT = 2  # in validation samples: a tie or a gain of one is no evidence


class _Stage(NamedTuple):
    """A stage's label, and the fractions of the whole job at which it starts and ends."""

    label: str
    start: float
    end: float


# Except for the first, the keys are the stage names that `teach` reports.
_STAGES = {
    "loading": _Stage("Loading the training tools", 0.0, 0.0),
    "aligning": _Stage("Aligning each text with its image", 0.0, 0.1),
    "training": _Stage("Training", 0.1, 0.95),
    "checking": _Stage("Evaluating on the validation samples", 0.95, 1.0),
}
_NOT_STARTED = -1


@dataclass(frozen=True, slots=True)
class TrainingJobResult:
    """`before` and `after` are accuracies on `held_back` validation samples; `taught` counts the training samples.

    The field names are stored.
    """

    taught: int
    held_back: int
    before: float
    after: float
    adopted: bool
    model: str
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class TrainingJobState:
    """`progress` is a fraction. `outcome` is the result of the last job that completed."""

    running: bool = False
    stage: str = ""
    progress: float = 0.0
    error: str | None = None
    outcome: TrainingJobResult | None = None


class TrainingJobRunner:
    """Runs one training job at a time, and adopts its model in `workspace`."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock = workspace, threading.Lock()
        self._thread: threading.Thread | None = None
        self._cancelled = threading.Event()
        self.state = self._load_idle_state()

    def start_job(self, seconds: float, steps: int | None = None) -> None:
        """Start a job with a time budget of `seconds`, unless `steps` sets its length instead."""
        if not importlib.util.find_spec("torch"):
            raise MissingExtraError("Teaching", "train")
        if not self._workspace.store.compute_totals().reviewed:
            raise InputError("there is nothing to teach yet; accept or correct some values first")
        with self._lock:
            if self.state.running:
                raise InputError("teaching is already running; wait for it, or stop it")
            self.state = TrainingJobState(running=True, stage="Cropping the reviewed values")
            self._cancelled.clear()
            self._thread = threading.Thread(
                target=self._run_job, args=(seconds, steps), name="training-job", daemon=True
            )
            self._thread.start()

    def cancel_job(self) -> None:
        """Stop the running job, if any. The current model stays in use."""
        with self._lock:
            self._cancelled.set()
            if self._thread:
                self._thread.join()

    def _load_idle_state(self) -> TrainingJobState:
        stored_result = self._workspace.store.get_metadata(MetadataKey.TRAINING_RESULT)
        return TrainingJobState(outcome=stored_result and TrainingJobResult(**stored_result))

    def _run_job(self, seconds: float, steps: int | None) -> None:
        final_state = TrainingJobState(error="teaching failed; see the server's output for the cause")
        try:
            if result := self._train_model(seconds, steps):
                self._workspace.store.set_metadata(MetadataKey.TRAINING_RESULT, asdict(result))
                if result.adopted:
                    self._workspace.adopt_model(Path(result.model))
            final_state = self._load_idle_state()
        except (DigitlensError, OSError) as error:
            final_state = TrainingJobState(error=str(error))
        finally:
            self.state = final_state

    def _train_model(self, seconds: float, steps: int | None) -> TrainingJobResult | None:
        """Export the labelled set and fine-tune on it. Return None if the job is cancelled."""
        workspace = self._workspace
        output_path = next(path for n in count(1) if not (path := workspace.directory / f"taught-{n}.model").exists())
        with (
            TemporaryDirectory(prefix="digitlens-") as data_directory,
            _create_shared_progress() as progress,
            closing(ProcessExecutor(1, configure_worker)) as executor,
        ):
            for name, content in iterate_labelled_files(workspace.store):
                if self._cancelled.is_set():
                    return None
                Path(data_directory, name).write_bytes(content)
            # Never from an earlier job's model, which may have been trained on this job's validation samples.
            base_model = workspace.base_model
            job = executor.submit(_fine_tune, Path(data_directory), base_model, output_path, seconds, steps, progress)
            while not job.wait_until_done(_POLL_INTERVAL_SECONDS):
                if self._cancelled.is_set():
                    return None
                stage_index, fraction = progress[0], progress[1]
                self.state = replace(
                    self.state, stage=[*_STAGES.values()][max(stage_index, 0)].label, progress=fraction
                )
            return job.get_result()


def should_adopt(sample_count: int, accuracy_before: float, accuracy_after: float) -> bool:
    """Return whether the accuracies on `sample_count` validation samples are evidence that a model is better."""
    return round(sample_count * (accuracy_after - accuracy_before)) >= _MIN_GAIN_TO_ADOPT


@contextmanager
def _create_shared_progress() -> Iterator[ShareableList[Any]]:
    """Yield shared memory for the index of the current stage and the completed fraction of the job."""
    progress = ShareableList([_NOT_STARTED, 0.0])
    try:
        yield progress
    finally:
        progress.shm.close()
        progress.shm.unlink()


def _fine_tune(
    data_directory: Path,
    base_model: Path | None,
    output_path: Path,
    seconds: float,
    steps: int | None,
    progress: ShareableList[Any],
) -> TrainingJobResult:
    """Run `teach` in this worker process, writing its stage index and completed fraction to `progress`."""
    if progress[0] != _NOT_STARTED:  # The executor is retrying after a crash, and a retry could not be cancelled.
        raise WorkerCrashError

    def report_progress(stage_name: str, stage_fraction: float) -> None:
        stage = _STAGES[stage_name]
        progress[0] = list(_STAGES).index(stage_name)
        progress[1] = float(stage.start + stage_fraction * (stage.end - stage.start))

    report_progress("loading", 0.0)
    from digitlens.teaching.teach import teach

    try:
        report = teach(
            [data_directory],
            output_path,
            seconds=seconds,
            steps=steps,
            base_model=base_model,
            exact=True,
            on_progress=report_progress,
        )
    except InputError as error:
        if error.source and Path(error.source).is_relative_to(data_directory):
            raise InputError(error.cause, source="the reviewed values") from None
        raise
    notes = list(report.warnings)
    if report.skipped:
        notes.append(f"Samples skipped because their text did not match their image: {len(report.skipped)}.")
    return TrainingJobResult(
        taught=report.training_sample_count,
        held_back=report.before.sample_count,
        before=report.before.share_right,
        after=report.after.share_right,
        adopted=not report.worse
        and should_adopt(report.before.sample_count, report.before.share_right, report.after.share_right),
        model=str(output_path),
        notes=notes,
    )
