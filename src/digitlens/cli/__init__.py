"""The `digitlens` command: the Typer application, and the conversion of errors to messages and exit statuses.

Each command has a module of its name here, holding a function of that name (or a `typer.Typer`, for a group).
Those modules import heavy libraries inside the function, so that `--help` stays instant.
"""

import atexit
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Annotated

import typer

from digitlens import __version__
from digitlens.cli.console import print_error
from digitlens.errors import DigitlensError, describe_os_error

if TYPE_CHECKING:
    from digitlens.batch.tasks import ReaderFactory

__all__ = ["main"]

# In the order that --help lists them.
COMMANDS: list[str] = [
    "read",
    "teach",
    "cut",
    "data",
    "train",
    "evaluate",
    "predict",
    "compare",
    "tune",
    "export",
    "serve",
]

# A shell reports 128 plus the signal number for a process that a signal ended.
_SIGNAL_STATUS_BASE = 128
_BROKEN_PIPE_STATUS = 141


class _Terminated(KeyboardInterrupt):
    """Raised on SIGTERM or SIGHUP, so that they run the same clean-up as Ctrl-C."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"digitlens {__version__}")
        raise typer.Exit


def _define_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Read numbers from scans, photos and drawings; train and compare digit classifiers."""


def create_app(names: Sequence[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        callback=_define_global_options,
        add_completion=False,
        rich_markup_mode=None,  # Rich's help takes longer to import than everything else together
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name in names:
        command = getattr(import_module(f"{__name__}.{name}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def _skip_final_garbage_collection() -> None:
    """Save a sixth of a short command's time, unless Triton is loaded: it would report its objects as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def main(arguments: Sequence[str] | None = None, *, reader_factory: ReaderFactory | None = None) -> int:
    """Run the command line `arguments` (by default, that of this process) and return its exit status.

    `reader_factory` replaces the reader of the `read` command.
    """
    atexit.register(_skip_final_garbage_collection)
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # A service or a scheduled job may start with the stream closed.
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: PTH123, SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        status = _run_command(list(sys.argv[1:] if arguments is None else arguments), reader_factory)
        sys.stdout.flush()
    except BrokenPipeError:
        _discard_stdout()
        status = _BROKEN_PIPE_STATUS
    except OSError as error:
        print_error(str(DigitlensError(describe_os_error(error), source=error.filename)))
        _discard_stdout()
        status = 1
    if arguments is None and status > _SIGNAL_STATUS_BASE:
        _exit_if_threads_are_busy(status)
    return status


def _run_command(arguments: list[str], reader_factory: ReaderFactory | None) -> int:
    # Only the requested command is loaded, so that no command slows the start-up of another.
    command = typer.main.get_command(create_app([name for name in arguments[:1] if name in COMMANDS] or COMMANDS))
    try:
        # Invoked directly: Typer's runner would turn a broken pipe into status 1 and an EOFError into "Aborted!".
        with (
            _raise_on_termination(),
            command.make_context("digitlens", arguments or ["--help"], obj=reader_factory) as context,
        ):
            command.invoke(context)
        return 0
    except typer.Exit as exit_request:
        return exit_request.exit_code
    except typer.TyperException as error:
        command_path = getattr(getattr(error, "ctx", None), "command_path", "digitlens")
        print_error(f"{error.format_message().rstrip('.')}; see '{command_path} --help'")
        return error.exit_code
    except DigitlensError as error:
        print_error(str(error))
        return error.exit_status
    except MemoryError:
        print_error("out of memory; use a smaller input or fewer jobs")
        return 1
    except _Terminated as termination:
        print_error("terminated")
        return _SIGNAL_STATUS_BASE + termination.signal_number
    except KeyboardInterrupt, typer.Abort:
        print_error("interrupted")
        return _SIGNAL_STATUS_BASE + signal.SIGINT
    except Exception as error:
        if isinstance(error, OSError) or sys.flags.dev_mode:
            raise
        print_error(f"an internal error ({error!r}); please report it, with the traceback that PYTHONDEVMODE=1 shows")
        return 1


@contextmanager
def _raise_on_termination() -> Iterator[None]:
    """Raise _Terminated on SIGTERM and SIGHUP, unless they are already handled or ignored (as by `nohup`)."""

    def raise_terminated(signal_number: int, frame: object) -> None:
        raise _Terminated(signal_number)

    numbers = [
        number
        for number in signal.Signals
        if number.name in ("SIGTERM", "SIGHUP")  # Windows has no SIGHUP.
        and signal.getsignal(number) == signal.SIG_DFL
        and threading.current_thread() is threading.main_thread()
    ]
    for number in numbers:
        signal.signal(number, raise_terminated)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _exit_if_threads_are_busy(status: int) -> None:
    """Exit with `status` immediately if Python would otherwise wait for a thread, such as one reading a long page."""
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.current_thread():
            # The manager thread of a process pool ends promptly, and must release the pool's semaphores.
            thread.join(0.05 if thread.name.startswith("ThreadPoolExecutor") else 2)
            if thread.is_alive():
                os._exit(status)


def _discard_stdout() -> None:
    """If stdout cannot be flushed, redirect it to the null device, so that Python reports no second error at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
