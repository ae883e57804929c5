"""Messages and progress bars. Both go to stderr, so that stdout carries only results."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol


class Advance(Protocol):
    """Advances a progress bar by `steps`, or sets its `completed` amount, `total` or `description`."""

    def __call__(
        self,
        steps: float = 1,
        *,
        completed: float | None = None,
        total: float | None = None,
        description: str | None = None,
    ) -> None: ...


def print_status(message: str) -> None:
    """Print a status `message`."""
    print(message, file=sys.stderr, flush=True)


def print_error(message: str) -> None:
    """Print an error `message`, joined into one line."""
    print_status("digitlens: " + " ".join(part.strip() for part in message.splitlines()))


@contextmanager
def show_progress(description: str, total: float | None = None, *, show: bool = True) -> Iterator[Advance]:
    """Yield a function that advances a progress bar, which is shown only on a terminal and erased at the end."""
    if not (show and sys.stderr.isatty()):
        yield _create_advance_function(lambda **changes: None)
        return

    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
    )
    # Rich sends a redirected stdout to the bar's stream, which is right only if both are the terminal.
    with bars.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task(description, total=total)
        yield _create_advance_function(lambda **changes: bar.update(task, **changes))


def _create_advance_function(update: Callable[..., None]) -> Advance:
    def advance(
        steps: float = 1, *, completed: float | None = None, total: float | None = None, description: str | None = None
    ) -> None:
        update(advance=steps, completed=completed, total=total, description=description)

    return advance
