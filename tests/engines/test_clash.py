"""Counting rules that clash are proven to, and named, before an engine spends long on them."""

import numpy as np
import pytest
from hypothesis import strategies as st
from properties.effort import hold_of_some
from support import ground, solutions

import xcd
from xcd.compiler.budget import Budget
from xcd.compiler.model import GroundModel
from xcd.compiler.structure.recognise import structure_of
from xcd.engines import auto, catalogue
from xcd.engines.base import Settings, Task
from xcd.engines.queries.conflict import minimal_conflict
from xcd.engines.shared import clash
from xcd.engines.shared.feasibility import FeasibilityChecks
from xcd.engines.shared.race import Cost

MATRIX = """
data n: int  data extra: int
var x[1..n, 1..n]: bool
constraint row: sum(x[i, :]) == n // 2 + extra * (i == 1) for i in 1..n
constraint col: sum(x[:, j]) == n // 2 for j in 1..n
"""
GRAPH = """
var edge[a in 1..31, b in 1..31 where a < b]: bool
constraint degrees: sum(edge[min(a, b), max(a, b)] for b in 1..31 where b != a) == 5 for a in 1..31
"""
PANEL = """
var pick[0..209]: bool
constraint seats: sum(pick) == 40
constraint age: 5 <= sum(pick[p] for p in 0..209 where p % 7 == g) <= 7 for g in 0..6
constraint town: 7 <= sum(pick[p] for p in 0..209 where p % 5 == g) <= 9 for g in 0..4
constraint most: sum(pick[p] for p in 0..209 where p % 3 == g) <= 20 for g in 0..2
constraint least: sum(pick[p] for p in 0..209 where p % 3 == g) >= 14 for g in 0..2
"""
ARMS = """
var arm[0..89]: 1..3
constraint size: count(arm, a) == 30 for a in 1..3
constraint site: sum(arm[p] == a for p in 0..89 where p % 4 == s) <= 8 - (a == 2) for s in 0..3, a in 1..3
"""


@pytest.fixture
def no_engine_but_exact(monkeypatch):
    monkeypatch.setattr(catalogue, "open_engine", lambda name, task: pytest.fail(f"{name} was opened"))


@st.composite
def sums(draw):
    """A few sums of bits, of numbers and of tests, of which about half clash."""
    addends = ["b[1]", "b[2]", "b[3]", "(not b[1])", "x", "y", "(x == 1)", "(x >= 1)", "(y != 2)", "(y in {0, 3})"]
    lines = ["var b[1..3]: bool", "var x: -1..2", "var y: {0, 2, 3}"]
    for _ in range(draw(st.integers(2, 5))):
        chosen = draw(st.lists(st.sampled_from(addends), min_size=1, max_size=4, unique=True))
        total = " + ".join(f"{draw(st.sampled_from([1, 1, 1, -1, 2, 3]))} * {addend}" for addend in chosen)
        lines.append(f"constraint {total} {draw(st.sampled_from(['==', '==', '<=', '>=']))} {draw(st.integers(1, 2))}")
    return "\n".join(lines)


def test_rules_that_are_said_to_clash_have_no_solution():
    def check(text):
        model = ground(text)
        structure = structure_of(model)
        if rules := clash.clashing_rules(structure, Budget()):
            assert not len(solutions(GroundModel(model.variables, (*rules, *structure.unary))))
            named = set(minimal_conflict(model, Settings()).origins)
            kept = tuple(rule for rule in model.constraints if rule.origin in named)
            assert not len(solutions(GroundModel(model.variables, kept)))
        return rules

    hold_of_some(sums(), check, 150)


def test_a_false_ray_is_no_proof(monkeypatch):
    structure, rng = structure_of(ground(MATRIX, n=6, extra=0)), np.random.default_rng(0)
    monkeypatch.setattr(clash, "_dual_ray", lambda system, budget: rng.choice([-1.0, 1.0], len(system.row_lo)))
    assert not any(clash.clashing_rules(structure, Budget()) for _ in range(50))


@pytest.mark.parametrize("question", ["sample", "marginals", "map"])
def test_clashing_quotas_are_named_whatever_is_asked(no_engine_but_exact, question):
    with pytest.raises(xcd.NoSolution, match="each is needed") as refusal:
        getattr(xcd.parse(PANEL), question)()
    assert [line.split("`")[1] for line in str(refusal.value).splitlines()[1:]] == ["seats", *["least"] * 3]


@pytest.mark.parametrize(("text", "data"), [(MATRIX, {"n": 20, "extra": 2}), (GRAPH, {}), (ARMS, {})])
def test_margins_degrees_and_arms_that_do_not_add_up_count_zero(no_engine_but_exact, text, data):
    found = xcd.parse(text, data).count()
    assert (found.count, found.guarantee) == (0, "exact")


def test_a_long_conflict_shows_each_of_its_statements(no_engine_but_exact):
    with pytest.raises(xcd.NoSolution, match=r"(?s)perhaps fewer.*`row`.*27 more.*`col`.*27 more"):
        xcd.parse(MATRIX, {"n": 30, "extra": 2}).sample()


def checked(model, cost):
    checks = FeasibilityChecks(Task(model, Settings(), "sample", model.start, 1))
    checks.before(cost)
    return checks


def test_the_search_sees_a_clash_that_no_sum_shows():
    model = ground(
        "var x[1..5]: bool\nconstraint x[i] + x[i % 5 + 1] <= 1 for i in 1..5\n"
        "var y[1..3]: bool\nconstraint 2 * sum(x) + y[1] >= 6\nconstraint sum(y) <= 1"
    )
    assert not clash.clashing_rules(structure_of(model), Budget())
    with pytest.raises(xcd.NoSolution):
        checked(model, Cost(100.0))


def test_cheap_work_is_not_held_up():
    model = ground(MATRIX, n=6, extra=0)
    assert checked(model, Cost(0.3)).found is None
    assert model.valid(checked(model, Cost(100.0)).found).all()


def test_a_solution_that_turns_up_is_handed_on(monkeypatch):
    model, handed = ground(MATRIX, n=12, extra=0), []
    monkeypatch.setattr(auto.Auto, "is_worth", lambda self, cost: False)
    monkeypatch.setattr(catalogue, "open_engine", lambda name, task: handed.append(task.settings.starts))
    auto.Auto(Task(model, Settings(), "sample", model.start, 1)).first()
    assert model.valid(handed[0]).tolist() == [True]
