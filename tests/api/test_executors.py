"""The same seed gives the same bytes in one process, in several, and on a real Dask cluster."""

import itertools
import math
import os
import signal
import subprocess
import sys
from importlib import metadata

import dask
import pytest
from distributed import Client, LocalCluster
from support import MODELS

import xcd
from xcd.engines.shared.executor import open_executor

ROUTE = xcd.load(MODELS / "route.xcd", data={"n": 5}, params=MODELS / "route5.params.json")
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
ENGINES = ["xor", "smc", "mcmc"]


def impatient():
    """Dask would try for half a minute to reach what a test has killed."""
    return dask.config.set({"distributed.comm.timeouts.connect": "2s"})


@pytest.fixture(scope="module")
def cluster():
    with impatient(), LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as started:
        yield started


def drawn(engine, **options):
    return list(ROUTE.sample(30, engine=engine, seed=7, **options))


@pytest.mark.parametrize("engine", ENGINES)
def test_processes_and_a_cluster_draw_what_one_process_does(engine, cluster):
    alone = drawn(engine)
    assert drawn(engine, jobs=2) == alone
    assert drawn(engine, scheduler=cluster.scheduler_address) == alone


def test_a_worker_killed_part_way_changes_nothing(cluster):
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2)
        doomed = [min(client.run(os.getpid).values())]

    def kill_once(done):
        if doomed and done < 30:
            os.kill(doomed.pop(), signal.SIGKILL)

    assert drawn("xor", scheduler=cluster.scheduler_address, progress=kill_once) == drawn("xor")
    assert not doomed


def test_examples_spread_over_processes_give_the_same_bytes(cli, tmp_path):
    (tmp_path / "cases.jsonl").write_text('{"n": 3}\n{"n": 4}\n{"n": 5}\n')
    words = ("sample", MODELS / "ranking.xcd", "--each", "cases.jsonl", "-n", 4, "--seed", 3)
    alone = cli(*words).out
    assert (cli(*words, "--jobs", 2).out, alone.count("\n")) == (alone, 12)


def test_tasks_may_be_endless_and_errors_come_back():
    with open_executor(2, None) as executor:
        assert list(itertools.islice(executor.map(math.factorial, itertools.count()), 5)) == [1, 1, 2, 6, 24]
        with pytest.raises(ValueError, match="negative"):
            list(executor.map(math.factorial, [1, -1]))


def test_a_dead_local_worker_is_a_message():
    with pytest.raises(xcd.OutOfBudget, match="worker process was killed"), open_executor(2, None) as executor:
        list(executor.map(os._exit, [1]))


def test_jobs_need_no_program_on_the_path():
    words = "sample", MODELS / "knapsack.xcd", "--engine", "xor", "--backend", "cms", "--jobs", "2", "-n", "3"
    done = subprocess.run([sys.executable, "-m", "xcd", *words], env={**os.environ, "PATH": ""}, capture_output=True)
    assert (done.returncode, done.stdout.count(b"\n")) == (0, 3)


def test_a_worker_of_another_version_is_named(cluster, monkeypatch):
    installed = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: "9.9" if name == "xcd-lang" else installed(name))
    with pytest.raises(
        xcd.UsageError, match=r"worker tcp://127.0.0.1:\d+ has xcd 0\.\S+, and this machine has xcd 9.9"
    ):
        drawn("xor", scheduler=cluster.scheduler_address)


@pytest.mark.parametrize(("lost", "message"), [("workers", "lost all its workers"), ("scheduler", "connection to")])
def test_a_lost_cluster_is_an_error_that_keeps_the_samples(lost, message, monkeypatch):
    monkeypatch.setattr("xcd.engines.shared.cluster._RESTART_SECONDS", 0.1)
    monkeypatch.setattr("xcd.engines.shared.cluster._CONNECT_SECONDS", 1)
    with impatient(), LocalCluster(1, 1, processes=False, protocol="tcp", **LOOPBACK) as doomed:

        def lose(done):
            doomed.sync((doomed.workers[0] if lost == "workers" else doomed.scheduler).close)

        with pytest.raises(xcd.OutOfBudget, match=message) as stop:
            ROUTE.sample(5000, engine="xor", seed=7, scheduler=doomed.scheduler_address, progress=lose)
    assert 0 < len(stop.value.partial) < 5000 and stop.value.partial.stopped == "budget"
