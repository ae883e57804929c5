"""Reading on a local Dask cluster, with the fake reader."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.batch_runs import (
    ARCHIVE_ARGUMENTS,
    TIMEOUT_SECONDS,
    pop_levels_read,
    read_log,
    run_read,
    start_read,
    wait_for_blocked_worker,
    wait_until,
    write_scan,
)
from support.fake_reader import BLOCKS


@pytest.mark.cluster
@pytest.mark.slow
def test_cluster_survives_lost_worker_but_reports_lost_scheduler():
    pytest.importorskip("distributed")
    write_scan("scans/book.tif", 1, BLOCKS, 2)
    for level in range(3, 30):
        write_scan(f"scans/{level}.png", level)

    with ExitStack() as cluster:

        def start_dask_program(program, *options):
            common = ["--scheduler-file", Path("cluster.json").absolute(), "--host", "127.0.0.1", "--no-dashboard"]
            command = [sys.executable, "-m", f"distributed.cli.{program}", *common, "--dashboard-address=127.0.0.1:0"]
            process = cluster.enter_context(subprocess.Popen([*command, *options], cwd="scans"))
            cluster.callback(process.kill)
            return process

        scheduler = start_dask_program("dask_scheduler", "--port", "0")
        for _ in range(2):
            start_dask_program("dask_worker", "--no-nanny", "--nthreads", "1")
        wait_until(lambda: Path("cluster.json").exists() and Path("cluster.json").read_text().endswith("}"))
        address = json.loads(Path("cluster.json").read_text())["address"]
        run = start_read(*ARCHIVE_ARGUMENTS, "--scheduler", address)
        os.kill(wait_for_blocked_worker(), signal.SIGKILL)
        Path("unblock").touch()
        run.communicate(timeout=TIMEOUT_SECONDS)
        assert run.returncode == 0
        loads = [process for event, process in read_log() if event == "load"]
        assert len(loads) == len(set(loads))
        assert pop_levels_read().count(BLOCKS) == 2

        Path("unblock").unlink()
        run = start_read("scans/book.tif", "--scheduler", address)
        wait_for_blocked_worker()
        scheduler.kill()
        (message,) = run.communicate(timeout=TIMEOUT_SECONDS)[1].splitlines()
        assert "the scheduler has gone" in message
    Path("unblock").touch()
    assert Path("out/results.jsonl").read_text() == run_read("scans", "-fjsonl")[1]
