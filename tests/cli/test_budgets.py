"""Limits of any size, and what cannot fit them."""

import pytest
from support import MODELS

import xcd
from xcd.api.options import Options
from xcd.api.run import open_run
from xcd.compiler import budget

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
