import asyncio
import operator
import os
import sys
from contextlib import closing

import pytest

import digitlens
from digitlens.errors import DigitlensError
from digitlens.parallel.executors import WorkerCrashError
from digitlens.parallel.processes import ProcessExecutor


def test_process_executor_crash_fails_only_its_own_job():
    with closing(ProcessExecutor(1)) as executor:
        crashing, queued = executor.submit(os._exit, 1), executor.submit(pow, 2, 5)
        with pytest.raises(WorkerCrashError):
            crashing.get_result()
        assert asyncio.run(queued.await_result()) == 32
        with pytest.raises(ZeroDivisionError):
            executor.submit(divmod, 1, 0).get_result()


def test_process_executor_on_windows_has_at_most_61_workers(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert [ProcessExecutor(count).worker_count for count in (8, 128)] == [8, 61]


@pytest.fixture(scope="module")
def cluster_executor():
    distributed = pytest.importorskip("distributed")
    from digitlens.parallel.cluster import ClusterExecutor

    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, processes=False, worker_dashboard_address="127.0.0.1:0", **options) as c,
        closing(ClusterExecutor(c.scheduler_address)) as executor,
    ):
        yield executor


@pytest.mark.cluster
def test_cluster_executor_shared_value_is_last_argument(cluster_executor):
    shared = cluster_executor.share_value(3)
    assert cluster_executor.submit(operator.sub, 10, shared=shared).get_result() == 7


@pytest.mark.cluster
def test_cluster_executor_worker_of_another_version_is_refused(cluster_executor, monkeypatch, tmp_path):
    monkeypatch.setattr(digitlens, "__version__", "0.0.1")  # The worker is a thread of this process.
    with pytest.raises(DigitlensError, match=r"it has version 0\.0\.1"):
        cluster_executor.submit(os.mkdir, tmp_path / "result").get_result()
    assert not (tmp_path / "result").exists()
