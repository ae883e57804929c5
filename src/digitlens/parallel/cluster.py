"""Running calls on the workers of a Dask cluster, which must have this version of digitlens."""

import logging
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

from digitlens import __version__
from digitlens.errors import DigitlensError, MissingExtraError, UsageError
from digitlens.parallel.executors import WorkerCrashError

try:
    from distributed import Client, Future, KilledWorker
    from distributed.protocol.pickle import dumps
except ImportError as error:
    raise MissingExtraError("--scheduler", "cluster") from error

CONNECT_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 60


class ClusterJob[Result]:
    """A call on a Dask worker. `submit` schedules it, and may be called again."""

    def __init__(self, submit: Callable[[], Future], address: str) -> None:
        self._submit, self._address = submit, address
        self._future = submit()

    def is_done(self) -> bool:
        return self._future.done()

    def get_result(self) -> Result:
        try:
            # Dask reschedules a dead worker's tasks, and fails one that was present at several deaths.
            # That task may only have shared its workers with the cause, so it is retried once.
            if isinstance(self._future.exception(), KilledWorker):
                self._future = self._submit()
            return self._future.result()
        except KilledWorker as error:
            raise WorkerCrashError from error
        except DigitlensError:
            raise
        except ImportError as error:
            cause = f"a worker cannot run digitlens {__version__} ({error}); install that version on every worker"
            raise DigitlensError(cause, source=self._address) from error
        except (CancelledError, OSError) as error:
            if self._future.status == "error":
                raise  # Raised by the call itself, for example on a full disk.
            raise _build_disconnection_error(self._address) from error


class ClusterExecutor:
    """A client of the scheduler at `address`. `worker_count` is the number of worker threads at connection time."""

    def __init__(self, address: str) -> None:
        self._address, self._client = address, _connect_client(address)
        self.worker_count: int = sum(self._client.nthreads().values())
        # On losing its scheduler the client logs a traceback, which would duplicate the error raised here.
        self._logger = logging.getLogger("distributed.client")
        self._previous_log_level = self._logger.level
        self._logger.setLevel(logging.CRITICAL + 1)

    def submit[Result](
        self, function: Callable[..., Result], /, *arguments: Any, shared: Future | None = None
    ) -> ClusterJob[Result]:
        """Schedule `function(*arguments)`. `shared`, from `share_value`, supplies one more, final argument."""
        dependencies = [] if shared is None else [shared]
        return ClusterJob(partial(self._submit_call, partial(function, *arguments), *dependencies), self._address)

    def share_value(self, value: object) -> Future:
        """Send `value` to the cluster once, for use in many calls, and return a handle for `submit(shared=...)`."""
        with warnings.catch_warnings():
            # Scattered data is lost with its worker. The scheduler retains a task, and can send it again.
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._submit_call(partial(_return_value, value))

    def close(self) -> None:
        self._client.close()
        self._logger.setLevel(self._previous_log_level)

    def _submit_call(self, call: Callable[..., Any], *dependencies: Future) -> Future:
        if self._client.status != "running":
            raise _build_disconnection_error(self._address)
        return self._client.submit(_add_version_check(dumps(call), __version__), *dependencies, pure=False)


def _add_version_check(pickled_call: bytes, expected_version: str) -> Callable[..., Any]:
    """Return a function that runs `pickled_call`, or raises ImportError unless digitlens is at `expected_version`.

    Every call is checked, because workers may join at any time. The function is a closure without globals, so it is
    pickled by value and runs on a worker with any version of digitlens, or none.
    """

    def run_call(*arguments: Any) -> Any:
        import pickle

        import digitlens

        if digitlens.__version__ != expected_version:
            raise ImportError(f"it has version {digitlens.__version__}")
        return pickle.loads(pickled_call)(*arguments)

    return run_call


def _return_value[Value](value: Value) -> Value:
    return value


def _connect_client(address: str) -> Client:
    """Return a client of the scheduler at `address`, once that has at least one worker."""
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise UsageError("not a scheduler's address; write it as tcp://HOST:PORT", source=address) from error
    except OSError as error:
        raise DigitlensError("no scheduler answers; start one with 'dask scheduler'", source=address) from error
    try:
        client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
    except TimeoutError as error:
        client.close()
        raise DigitlensError("the scheduler has no workers; start some with 'dask worker'", source=address) from error
    return client


def _build_disconnection_error(address: str) -> DigitlensError:
    return DigitlensError("the scheduler has gone; start it and run the command again", source=address)
