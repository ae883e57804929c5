"""Running tasks on an executor, with a bounded number in flight and results in input order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from digitlens import images
from digitlens.batch.sources import Step
from digitlens.batch.tasks import Task, TaskResult, collect_result, configure_worker, run_task
from digitlens.parallel.executors import Executor, Job
from digitlens.parallel.threads import count_usable_cores
from digitlens.storage import write_bytes

# Enough tasks in flight to keep the other workers busy behind one slow page, and few enough for constant memory.
TASKS_PER_WORKER = 8
# A cluster is assumed to have at least this many workers, because more may join during a run.
_MIN_CLUSTER_WORKERS = 16

# Called with the number of pages done and the number known so far.
type ProgressCallback = Callable[[int, int], None]


@dataclass(frozen=True, slots=True)
class TaskRunner:
    """Runs tasks on `executor`, each on `threads_per_task` threads."""

    executor: Executor
    threads_per_task: int = 1
    min_worker_count: int = 1

    def close(self) -> None:
        self.executor.close()

    def run_steps(
        self, steps: Iterable[Step], step_count: int, on_progress: ProgressCallback | None
    ) -> Iterator[tuple[Task, TaskResult]]:
        """Yield the result of every page of `steps` in order, after saving its annotated image.

        The pages of a multi-page file are distributed over the workers, as files are.
        """
        total = step_count
        page_steps = _split_into_pages(self._run_in_order(steps))
        for done, (task, task_result) in enumerate(self._run_in_order(page_steps), 1):
            if task.page == 1:
                total += task_result.page_count - 1
            _save_annotation(task, task_result)
            if on_progress:
                on_progress(done, max(done, total))
            yield task, task_result

    def _run_in_order(self, steps: Iterable[Step]) -> Iterator[tuple[Task, TaskResult]]:
        max_in_flight = TASKS_PER_WORKER * max(self.executor.worker_count, self.min_worker_count)
        in_flight: deque[tuple[Task, Job[TaskResult]]] = deque()

        def collect_oldest() -> tuple[Task, TaskResult]:
            task, job = in_flight.popleft()
            return task, collect_result(task, job)

        for task, result in steps:
            job = _CompletedJob(result) if result else self.executor.submit(run_task, task, self.threads_per_task)
            in_flight.append((task, job))
            while in_flight and (len(in_flight) >= max_in_flight or in_flight[0][1].is_done()):
                yield collect_oldest()
        while in_flight:
            yield collect_oldest()


def create_isolated_runner(jobs: int | None, scheduler: str | None) -> TaskRunner:
    """Return a runner that survives a worker's crash: on the Dask `scheduler`, or else in `jobs` local processes."""
    if scheduler:
        from digitlens.parallel.cluster import ClusterExecutor

        return TaskRunner(ClusterExecutor(scheduler), min_worker_count=_MIN_CLUSTER_WORKERS)

    from digitlens.parallel.processes import ProcessExecutor

    return TaskRunner(ProcessExecutor(jobs or count_usable_cores(), configure_worker))


class _CompletedJob:
    def __init__(self, result: TaskResult) -> None:
        self._result = result

    def is_done(self) -> bool:
        return True

    def get_result(self) -> TaskResult:
        return self._result


def _split_into_pages(completed: Iterable[tuple[Task, TaskResult]]) -> Iterator[Step]:
    """Replace each task that only counted pages with one task per page."""
    for task, task_result in completed:
        if task_result.result is None:
            yield from ((replace(task, page=page), None) for page in range(1, task_result.page_count + 1))
        else:
            yield task, task_result


def _save_annotation(task: Task, task_result: TaskResult) -> None:
    if task.options.annotate and task_result.annotated_png:
        page_suffix = f".{task.page}" if task_result.page_count > 1 else ""
        name = task.annotation_stem + page_suffix + images.ANNOTATED_SUFFIX
        write_bytes(task.options.annotate / name, task_result.annotated_png)
