import json
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

pytest.importorskip("distributed")
pytestmark = pytest.mark.cluster


@pytest.fixture
def address(tmp_path):
    """A scheduler and a worker, each in a process of its own."""
    file = tmp_path / "cluster.json"
    common = ["--scheduler-file", file, "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    with ExitStack() as cluster:
        for program, *options in (["dask_scheduler", "--port", "0"], ["dask_worker", "--no-nanny", "--nthreads", "1"]):
            command = [sys.executable, "-m", f"distributed.cli.{program}", *common, *options]
            cluster.callback(cluster.enter_context(subprocess.Popen(command, cwd=tmp_path)).kill)
        deadline = time.monotonic() + 120
        while not (file.exists() and file.read_text().endswith("}")) and time.monotonic() < deadline:
            time.sleep(0.1)
        yield json.loads(file.read_text())["address"]


def parse_without_timings(output):
    return json.loads(output, object_hook=lambda fields: {k: v for k, v in fields.items() if "seconds" not in k})


def test_compare_on_cluster_matches_local_run(run_cli, address):
    arguments = ["compare", "digits", "-r", "tree,1nn,lda", "--set", "n_neighbors=5000", "--no-curves", "--json"]
    local, remote = run_cli(*arguments), run_cli(*arguments, "--scheduler", address)
    assert [result["name"] for result in parse_without_timings(remote[1])["results"]] == ["tree", "lda"]
    assert (remote[0], parse_without_timings(remote[1]), remote[2]) == (1, parse_without_timings(local[1]), local[2])
    status, _, stderr = run_cli("compare", "digits", "-r", "tree", "--set", "max_depth=-1", "--scheduler", address)
    assert (status, len(stderr.splitlines())) == (2, 1)
    assert "max_depth" in stderr
