"""The same seed gives the same bytes in one process, in several, and on a real Dask cluster."""

import itertools
import math
import os
import signal

import pytest
from distributed import Client, LocalCluster
from support import MODELS

import xcd
from xcd.engines.shared.executor import open_executor

ROUTE = xcd.load(MODELS / "route.xcd", data={"n": 5}, params=MODELS / "route5.params.json")
ENGINES = ["xor", "smc", "mcmc"]


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as started:
        yield started


def drawn(engine, **options):
    return list(ROUTE.sample(60, engine=engine, seed=7, **options))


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
        if doomed and done < 60:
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
