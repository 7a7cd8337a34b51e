"""Ganak as an entrant: its counts, its process, and the race without it."""

import itertools
import time

import numpy as np
import psutil
import pytest
from numpy.random import SeedSequence

from xcd.compiler.budget import Budget
from xcd.dsl.errors import OutOfBudget, Source, Unsupported
from xcd.engines.base import Settings, Task
from xcd.engines.exact import methods
from xcd.engines.exact.ganak import attempt as ganak
from xcd.engines.shared.race import TooMuchWork, within
from xcd.formats.dimacs import parse_dimacs

pytest.importorskip("pyganak")


def task(variables, clauses, comment="", **budget):
    lines = [f"p cnf {variables} {len(clauses)}", comment, *(f"{' '.join(map(str, clause))} 0" for clause in clauses)]
    model = parse_dimacs(Source("f.cnf", "\n".join(lines)))
    return Task(model, Settings(budget=Budget(**budget)), "count", model.start)


def hard(**budget):
    rng = np.random.default_rng(0)
    clauses = [(rng.choice(300, 3, replace=False) + 1) * rng.choice([-1, 1], 3) for _ in range(700)]
    return task(300, clauses, **budget)


def ganaks():
    return [child for child in psutil.Process().children() if "worker.py" in " ".join(child.cmdline())]


@pytest.mark.parametrize(
    ("clauses", "comment", "count"),
    [
        ([[1, 2, 3], [-1, -2, -3]], "", 6 << 197),
        ([[1, 2, 3], [-1, -2, -3], [-3, 4]], "c p show 1 2 9 0", 8),
        ([[a, b, c] for a, b, c in itertools.product([1, -1], [2, -2], [3, -3])] + [[4, 5, 6, 7]], "", 0),
    ],
)
def test_the_count_is_exact(clauses, comment, count):
    asked = task(200, clauses, comment)
    found = within(ganak.attempt(asked), lambda cost: True).count(asked.theta, SeedSequence(0))
    assert (found.count, found.report.guarantee) == (count, "exact")


def test_the_process_ends_with_the_time_limit():
    with pytest.raises(OutOfBudget, match="time limit"):
        within(ganak.attempt(hard(deadline=time.time() + 0.4)), lambda cost: True)
    assert not ganaks()


def test_the_process_ends_when_it_leaves_the_race():
    running = []

    def affordable(cost):
        running.extend(ganaks())
        return not running

    with pytest.raises(TooMuchWork) as kept:
        within(methods.solve(hard(), ["Ganak"]), affordable)
    assert running and not ganaks() and "Ganak" in str(kept.value)


def test_without_the_extra_it_does_not_enter(monkeypatch):
    monkeypatch.setattr(ganak, "find_spec", lambda name: None)
    with pytest.raises(Unsupported):
        next(ganak.attempt(hard()))
