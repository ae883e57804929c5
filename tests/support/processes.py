"""Runs `digitlens serve` as a user does, in a process of its own."""

import subprocess
import sys
from contextlib import contextmanager

import httpx

TIMEOUT_SECONDS = 240
TOKEN = "token-for-the-tests"


@contextmanager
def run_serve_command(work_directory, **popen_options):
    """Yield an authorised client of a server on a free loopback port, and the server's process."""
    command = [sys.executable, "-m", "digitlens", "serve", work_directory, "--port", "0", "--token", TOKEN]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **popen_options) as process:
        try:
            address = process.stdout.readline().strip().partition("#")[0]
            assert address.startswith("http://127.0.0.1:")
            headers = {"Authorization": f"Bearer {TOKEN}"}
            with httpx.Client(base_url=address, headers=headers, timeout=TIMEOUT_SECONDS, trust_env=False) as client:
                yield client, process
        finally:
            process.terminate()
