"""`map` beyond the exact methods: what engines hand on to each other, and what is claimed at the end."""

import json
import math
import time
from pathlib import Path

import numpy as np
import pytest
from exact_checks import SEED
from hypothesis import given
from properties import forms
from properties.checks import truth
from properties.effort import examples, patched
from properties.models import models
from support import ground

import xcd
from xcd.backends import registry
from xcd.compiler.budget import Budget
from xcd.dsl.errors import Interrupted, NoSolution, OutOfBudget, Unsupported
from xcd.engines import catalogue
from xcd.engines.auto import Auto
from xcd.engines.base import Best, Engine, Report, Settings, Task
from xcd.engines.choose import choose
from xcd.engines.shared.optimum import Optimiser
from xcd.engines.shared.race import Cost
from xcd.engines.turns import Turns

LADDER = "var x: 0..100\nfactor x"
RANKING = {"oracle": Cost(0.5, sure=True), "mcmc": Cost(3.0), "smc": Cost(4.0)}
# A heaviest independent set, which takes a solver some search, with a constant in its score.
PACKING = """
var pick[0..59]: bool
constraint not (pick[a] and pick[b]) for a in 0..59, b in 0..59 where a < b and (a * a * b + 31 * b**3 + a) % 101 < 22
factor 0.25 * (3 + a * a % 5) * pick[a] for a in 0..59
factor -7
"""


def played(monkeypatch, budget=None, must_prove=False, tables_seconds=0, **scripts):
    """The answer and the turns. Each engine raises or gives `(x, optimal, bound)` by a script, whose end repeats."""
    model, turns = ground(LADDER), []

    class Scripted(Engine):
        def best(self, theta, seed):
            starts, script = self.settings.starts, scripts[self.name]
            turns.append((self.name, None if starts is None else int(starts[0, 0]), self.settings.budget))
            if isinstance(line := script.pop(0) if len(script) > 1 else script[0], BaseException):
                raise line
            return Best(np.array([line[0]]), line[1], Report(self.name, "estimate", self.name), line[2])

    def open_scripted(name, task):
        return type(name, (Scripted,), {"name": name})(task.model, task.settings)

    monkeypatch.setattr(catalogue, "open_engine", open_scripted)
    monkeypatch.setattr("xcd.engines.turns._ELIMINATION_SECONDS", tables_seconds)
    task = Task(model, Settings(budget=budget or Budget()), "map", model.start, must_prove=must_prove)
    return Turns(task, {name: cost for name, cost in RANKING.items() if name in scripts}).best(SEED), turns


def test_each_turn_starts_from_the_best_so_far_and_the_tightest_bound_is_kept(monkeypatch):
    found, turns = played(
        monkeypatch, oracle=[(10, False, None), (30, False, 60.0)], mcmc=[(40, False, None), (35, False, 80.0)], smc=[]
    )
    assert [turn[:2] for turn in turns] == [("oracle", None), ("mcmc", 10), ("oracle", 40), ("mcmc", 40)]
    assert (found.row[0], found.optimal, found.bound, found.report.engine) == (40, False, 60.0, "mcmc")
    assert all(budget.work < math.inf == budget.deadline for *_, budget in turns)


def test_one_engines_solution_is_proven_by_anothers_bound(monkeypatch):
    found, turns = played(monkeypatch, oracle=[(10, False, 40.0)], mcmc=[(40, False, None)])
    assert (found.optimal, found.report.guarantee, len(turns)) == (True, "exact", 3)


@pytest.mark.parametrize("claim", [(20, True, None), (20, False, 30.0), NoSolution("none")])
def test_a_claim_that_a_solution_refutes_is_dropped(monkeypatch, claim):
    found, _ = played(monkeypatch, oracle=[OutOfBudget("not yet"), claim], mcmc=[(40, False, None)])
    assert (found.row[0], found.optimal, found.bound) == (40, False, None)


def test_it_goes_on_until_there_is_a_solution_and_a_local_search_then_gets_another_try(monkeypatch):
    found, turns = played(
        monkeypatch,
        oracle=[*[OutOfBudget("not yet")] * 3, (10, False, None)],
        mcmc=[Unsupported("no start"), (40, False, None)],
        smc=[OutOfBudget("died")],
    )
    assert [turn[0] for turn in turns] == ["oracle", "mcmc", "oracle", "smc", "oracle", "oracle", "mcmc"]
    assert found.row[0] == 40


def test_where_only_a_proof_will_do_it_goes_on_for_one(monkeypatch):
    found, _ = played(monkeypatch, must_prove=True, oracle=[*[(10, False, None)] * 4, (50, True, None)])
    assert (found.row[0], found.optimal) == (50, True)


def test_tables_get_a_second_try_after_the_first_round(monkeypatch):
    found, turns = played(monkeypatch, tables_seconds=20, oracle=[(10, False, None)])
    assert (found.row[0], found.optimal, found.report.engine, len(turns)) == (100, True, "exact", 1)


def test_a_time_limit_is_shared_and_running_out_is_no_proof(monkeypatch):
    budget = Budget(time.time() + 1000)
    found, turns = played(monkeypatch, budget, oracle=[OutOfBudget("late")], mcmc=[OutOfBudget("late")])
    assert found is None
    assert turns[0][2].deadline < budget.deadline == turns[-1][2].deadline


def test_a_local_search_gets_all_of_a_limit_that_is_too_short_for_the_oracle(monkeypatch):
    monkeypatch.setitem(RANKING, "oracle", Cost(500.0, sure=True))
    budget = Budget(time.time() + 1000)
    _, turns = played(monkeypatch, budget, oracle=[], mcmc=[(40, False, None)])
    assert [(name, own.deadline) for name, _, own in turns] == [("mcmc", budget.deadline)]


def test_ctrl_c_keeps_the_best_so_far(monkeypatch):
    with pytest.raises(Interrupted) as stop:
        played(monkeypatch, oracle=[(10, False, 60.0)], mcmc=[KeyboardInterrupt()])
    assert (stop.value.partial.row[0], stop.value.partial.bound) == (10, 60.0)


@pytest.mark.parametrize("backend", ["highs", "cpsat"])
def test_a_solver_that_is_cut_short_gives_a_true_bound_and_keeps_its_start(backend):
    model = ground(PACKING)
    best = Optimiser(model, "cbc").best(model.start, Settings())
    top, empty = model.score(best.row[None], model.start)[0], np.zeros((1, 60), dtype=np.int64)
    optimiser, bounds = Optimiser(model, backend), []
    for work in 0.001, 0.01, 0.1:
        found = optimiser.best(model.start, Settings(budget=Budget(work=work), starts=empty))
        assert model.valid(found.row[None]).all()
        bounds += [] if found.bound is None else [found.bound]
    assert best.optimal
    assert top <= min(bounds) < 2 * top + 7


def test_cpsat_is_taken_for_logic_where_it_is_installed(monkeypatch):
    tables = ground("var x[1..4]: 1..3\nparam w[1..3, 1..3]\nfactor w[x[i], x[i + 1]] for i in 1..3")
    assert (registry.for_long_search(ground(PACKING)), registry.for_long_search(tables)) == ("cpsat", "highs")
    monkeypatch.setattr(registry, "find_spec", lambda package: None)
    assert registry.for_long_search(ground(PACKING)) == "highs"


@examples(15)
@given(case=models(wide=False, weights=forms.WEIGHTS))
def test_without_the_exact_methods_the_claims_still_hold(case):
    known = truth(case)
    with patched({"engines.auto.Auto.is_worth": lambda self, cost: False}):
        try:
            found = choose("auto", case.model, Settings(), "map", case.theta).best(case.theta, SEED)
        except NoSolution:
            assert not len(known.rows)
            return
    assert case.model.valid(found.row[None]).all()
    score = case.model.score(found.row[None], case.theta)[0]
    claimed = score if found.optimal else math.inf if found.bound is None else found.bound
    assert claimed >= known.scores.max() - 1e-6


@pytest.fixture
def little_work(monkeypatch):
    """Only HiGHS, and too briefly for a proof."""
    monkeypatch.setattr(Auto, "is_worth", lambda self, cost: False)
    monkeypatch.setattr(Auto, "ranking", {"oracle": RANKING["oracle"]})
    monkeypatch.setattr("xcd.engines.turns._ELIMINATION_SECONDS", 0)
    monkeypatch.setattr("xcd.engines.turns._FIRST_SECONDS", 0.003)
    monkeypatch.setattr("xcd.engines.oracle.engine._PLAIN_WORK", 1e-6)
    monkeypatch.setattr("xcd.engines.oracle.engine.for_long_search", lambda model: "highs")


def test_with_no_time_limit_it_ends_unproven_with_its_bound_and_the_same_bytes(cli, little_work):
    Path("m.xcd").write_text(PACKING)
    done, again = (cli("map", "m.xcd", "--json", "--seed", 1) for _ in range(2))
    got = json.loads(done.out)
    assert (done.status, done.out, got["optimal"], got["guarantee"]) == (0, again.out, False, "estimate")
    assert got["gap"] == pytest.approx(got["bound"] - got["score"])
    assert f"not proven optimal; bound {got['bound']:.12g}, gap" in cli("map", "m.xcd", "--seed", 1).out


def test_a_proven_solution_is_its_own_bound():
    found = xcd.parse(LADDER).map()
    assert (found.bound, found.gap) == (100, 0)


def test_out_of_time_the_start_is_the_answer():
    model = xcd.parse(PACKING)
    model.explain({"pick": [False] * 60})
    with pytest.raises(OutOfBudget) as stop:
        model.map(start=[{"pick": [at == 1 for at in range(60)]}, {"pick": [False] * 60}], time_limit=1e-6)
    assert (stop.value.partial.score, stop.value.partial.optimal, stop.value.partial.gap) == (-6, False, None)


def test_under_huge_penalties_the_least_penalised_solution_outlives_the_time_limit(monkeypatch):
    model, opened = ground("var x[1..4]: bool\nconstraint sum(x) >= 2\nfactor -1e9 * sum(x)\nfactor 0.5 * x[1]"), []

    def late_the_second_time(task):
        if opened:
            raise OutOfBudget("the time limit was reached")
        opened.append(task)
        return Auto(task)

    monkeypatch.setattr("xcd.engines.choose.Auto", late_the_second_time)
    with pytest.raises(OutOfBudget) as stop:
        choose("auto", model, Settings(), "map", model.start).best(model.start, SEED)
    assert (stop.value.partial.row.sum(), stop.value.partial.optimal) == (2, False)
