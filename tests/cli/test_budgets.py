"""Limits of any size, and what cannot fit them."""

import signal
import subprocess
import sys

import numpy as np
import pytest
from support import MODELS

import xcd
from xcd.api.options import Options
from xcd.api.run import open_run
from xcd.compiler import budget
from xcd.engines.base import Draws, Engine, Report
from xcd.engines.shared.race import TooMuchWork

KNAPSACK = MODELS / "knapsack.xcd"


@pytest.mark.parametrize("flags", [("--time-limit", "1e10"), ("--time-limit", "1e300"), ("--memory-limit", "9" * 400)])
def test_a_huge_limit_is_no_limit(cli, flags):
    words = "map", KNAPSACK, "--engine", "xor", "--backend", "cbc", "--seed", 1
    done = cli(*words, *flags)
    assert (done.status, done.out) == (0, cli(*words).out)


def test_parity_rows_that_cannot_fit_are_refused(cli):
    done = cli("compile", KNAPSACK, "-o", "rows.lp", "--xors", 10**12)
    assert done.status == 4 and "do not fit in the memory limit of" in done.err


def test_the_default_memory_is_half_of_a_containers_limit(tmp_path, monkeypatch):
    (tmp_path / "none").write_text("max\n")
    (tmp_path / "some").write_text(f"{1 << 28}\n")
    monkeypatch.setattr(budget, "_CONTAINER_LIMITS", [tmp_path / name for name in ("missing", "none", "some")])
    assert budget._half_of_memory.__wrapped__() == 1 << 27


def test_jobs_share_the_default_memory():
    with open_run(Options(jobs=4)) as run:
        assert budget.Budget().memory // 8 <= run.settings.budget.memory <= budget.Budget().memory // 4


def test_examples_get_a_jobs_share_of_the_default_memory_and_not_a_share_of_that():
    (limit,) = xcd.parse("var on: bool").ask_each(lambda _, memory_limit, **__: memory_limit, [{"on": True}], jobs=2)
    with open_run(Options(jobs=2)) as run:
        assert limit == run.settings.budget.memory


def test_a_long_table_has_one_header_and_numbers_every_sample(cli, tmp_path):
    (tmp_path / "coin.xcd").write_text("var heads: bool")
    header, *lines = cli("sample", "coin.xcd", "-n", 2500, "--format", "table").out.splitlines()
    assert header.split() == ["heads"] and [int(line.split()[0]) for line in lines] == list(range(1, 2501))


def test_every_kind_of_spent_budget_is_status_4(cli, monkeypatch):
    def choose(*_):
        raise TooMuchWork("the tables are too large")

    monkeypatch.setattr("xcd.api.run.choose", choose)
    assert cli("count", KNAPSACK).status == 4


@pytest.mark.parametrize(
    "words",
    [("count", "free.cnf"), ("check", "chain.xcd"), ("compile", "wide.xcd", "-o", "wide.lp")],
    ids=["reading", "grounding", "lowering"],
)
def test_the_memory_limit_holds_outside_the_engines(tmp_path, words):
    (tmp_path / "free.cnf").write_text("p cnf 1000000 0\n")
    (tmp_path / "chain.xcd").write_text("var x[0..150000]: bool  constraint x[i] or x[i - 1] for i in 1..150000")
    (tmp_path / "wide.xcd").write_text("var x[1..1500]: 1..9999  constraint alldifferent(x)")
    command = [sys.executable, "-m", "xcd", *words, "--memory-limit", "64MB"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 4 and "memory limit" in done.stderr
    assert not (tmp_path / "wide.lp").exists()


def test_samples_are_kept_when_the_process_outgrows_the_limit(monkeypatch):
    class Hungry(Engine):
        def sample(self, theta, count, seed):
            yield Draws(np.array([[1]]), Report("exact", "exact", "scripted"))
            hoard = []
            while len(hoard) < 1000:
                hoard.append(np.ones(1 << 18).cumsum())

    monkeypatch.setattr("xcd.api.run.choose", lambda name, model, settings, *_: Hungry(model, settings))
    with pytest.raises(xcd.OutOfBudget, match="the memory limit of 70 MB was reached") as stop:
        xcd.parse("var on: bool").sample(5, memory_limit="70MB")
    assert (list(stop.value.partial), stop.value.partial.stopped) == ([{"on": True}], "budget")
    assert signal.getsignal(signal.SIGVTALRM) == signal.SIG_DFL


def test_an_alldifferent_too_long_for_a_milp_is_refused_with_the_limit(cli, tmp_path):
    (tmp_path / "long.xcd").write_text("var x[1..3000]: 1..3000  constraint alldifferent(x)")
    assert "the limit is 2,000,000 pairs" in cli("compile", "long.xcd", "-o", "long.lp").err


def test_more_values_than_places_need_no_rows():
    assert xcd.parse("var x[1..3000]: 1..200  constraint alldifferent(x)").count().count == 0
