"""`xcd backends --check` passes a sound plug-in, and says what is wrong with others."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import milp
from scipy.sparse import csr_array

from xcd.backends import MilpOracle, Outcome, check, registry


def sound(problem):
    m = problem.matrix
    rows = csr_array((m.values, m.indices, m.starts), shape=(len(m.row_lo), len(m.lo))), m.row_lo, m.row_hi
    costs = np.zeros(len(m.lo)) if problem.objective is None else -problem.objective
    found = milp(costs, integrality=m.integer, bounds=(m.lo, m.hi), constraints=rows, options={"mip_rel_gap": 0})
    return Outcome("exhausted") if found.x is None else Outcome("solved", [found.x])


def flipped(problem):
    return sound(problem if problem.objective is None else replace(problem, objective=-problem.objective))


def gives_up(problem):
    return Outcome("exhausted") if problem.hashed else sound(problem)


def crashes(problem):
    raise KeyError("seconds")


@pytest.mark.parametrize(
    ("solve", "status", "line"),
    [
        (sound, 0, "agrees with brute force in 6 of 6 checks"),
        (flipped, 1, "a knapsack, the best: it proves a score of 0 optimal, and the best is 40; that is the worst"),
        (gives_up, 1, "FAILED   a knapsack, cells: it says complete with 0 solutions"),
        (crashes, 1, "it raises KeyError: 'seconds'"),
        (lambda problem: Outcome("stopped"), 1, "skipped  a knapsack, the best: it answers unknown"),
    ],
)
def test_a_plug_in_is_held_against_brute_force(cli, monkeypatch, solve, status, line):
    monkeypatch.setattr(registry, "_plug_in", lambda name: lambda model, bits=(): MilpOracle(solve, model, bits))
    monkeypatch.setattr(check, "_MODELS", {name: check._MODELS[name] for name in ("a knapsack", "no solution")})
    done = cli("backends", "--check", "mine")
    assert done.status == status and line in done.out


def test_a_built_in_backend_passes_and_an_unknown_one_is_named(cli):
    pytest.importorskip("pycryptosat")
    assert "in 21 of 21 checks" in cli("backends", "--check", "cms").out
    assert "did you mean `cbc`" in cli("backends", "--check", "cbcc").err
