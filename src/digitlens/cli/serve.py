"""`digitlens serve`."""

import signal
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from digitlens.cli.arguments import PasswordFile, read_password
from digitlens.cli.console import print_status
from digitlens.cli.tuning import tune_process_for_reading


def serve(
    directory: Annotated[
        Path, Argument(metavar="[DIRECTORY]", help="The work directory, or a run made with read --output-dir.")
    ] = Path("digitlens-work"),
    port: Annotated[int, Option("--port", "-p", min=0, max=65535, metavar="N", help="0 selects a free port.")] = 8642,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Beyond loopback, /api/read needs the token too.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None, Option(envvar="DIGITLENS_TOKEN", metavar="TEXT", help="The access token. Default: a random one.")
    ] = None,
    model: Annotated[Path | None, Option("--model", "-m", metavar="FILE", help="A model from teach or train.")] = None,
    password_file: PasswordFile = None,
) -> None:
    """Open a local web page to draw, drop, review and teach."""
    tune_process_for_reading()
    from digitlens.images import find_images
    from digitlens.review.workspace import Workspace
    from digitlens.web.security import AccessPolicy
    from digitlens.web.server import build_url, create_listener, create_server

    warnings.filterwarnings("ignore", module="PIL")
    policy, password = AccessPolicy.from_options(host, token), read_password(password_file)
    with create_listener(host, port) as listener, Workspace(directory, model, password) as workspace:
        if not workspace.store.compute_totals().pages and any(find_images(directory, lambda error: None)):
            print_status(f"{directory} holds images but no run. To review them all, first read them with --output-dir.")
        server = create_server(workspace, policy)

        def request_shutdown(*signal_arguments: object) -> None:
            server.should_exit = True

        _handle_termination_signals(request_shutdown)
        with suppress(KeyboardInterrupt):
            print_status(f"The work directory is {directory}. Open this address; Ctrl-C stops the server.")
            print(build_url(listener, policy.token), flush=True)
            server.run([listener])
        if workspace.has_unpublished_changes:
            _report_if_connected("Adding the corrections to the run's results ...")
            _report_if_connected(f"Results are in {workspace.publish_results()}")


def _handle_termination_signals(handler: Callable[..., None]) -> None:
    """Install `handler` for the signals that would end the process before it publishes, unless ignored (`nohup`)."""
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, handler)


def _report_if_connected(message: str) -> None:
    """Print `message` to stderr, which is no longer writable once the terminal has closed."""
    with suppress(OSError):
        print_status(message)
