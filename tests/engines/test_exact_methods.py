"""Each exact method against the evaluator, on random models."""

import random
from dataclasses import replace

import numpy as np
import pytest
from exact_checks import assert_exact, by_method, listing_of, shown_nodes, task_of
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from random_models import random_models
from support import ground, solutions

from xcd.compiler.budget import Budget
from xcd.compiler.passes import narrow
from xcd.compiler.pipeline import presolve
from xcd.dsl.errors import NoSolution, Source
from xcd.engines.base import Settings
from xcd.engines.exact import components, methods
from xcd.engines.exact.clauses.engine import CircuitEngine, ClauseEngine, events_of
from xcd.engines.exact.clauses.reduction import Reduction
from xcd.engines.exact.elimination import axes, plan
from xcd.engines.exact.elimination.engine import EliminationEngine
from xcd.engines.shared.race import within
from xcd.formats.dimacs import parse_dimacs

some = settings(max_examples=30, derandomize=True, deadline=None)
seeds = st.integers(0, 2**32)


def has_tables(model):
    return not any(term.value.real for term in model.terms)


@some
@given(random_models(logdet=True))
def test_listing(case):
    assert_exact(listing_of(case.model, Settings()), case.theta, shown_nodes(case.model))


@some
@given(random_models(), st.sampled_from([1, 1, 300]))
def test_elimination(case, scale):
    assume(has_tables(case.model))
    assert_exact(EliminationEngine(case.model, Settings()), scale * case.theta, shown_nodes(case.model))


@some
@given(random_models())
def test_elimination_with_every_expression_cut_and_every_table_taken_as_large(case):
    assume(has_tables(case.model))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(narrow, "_WHOLE", 2)
        patch.setattr(narrow, "_LINK", 2)
        patch.setattr(plan, "_LARGEST_POOLED", 4)
        patch.setattr(axes, "_SMALL", 1)
        patch.setattr(axes, "_PRODUCT_BLOCK", 3)
        patch.setattr(axes, "_SUM_BLOCK", 2)
        assert_exact(EliminationEngine(case.model, Settings()), case.theta, shown_nodes(case.model), samples=300)


@settings(some, max_examples=15)
@given(seeds)
def test_elimination_on_random_cliques(seed):
    rng = random.Random(seed)
    lines = ["var x[0..7]: 0..2", "param w[0..11, 0..2, 0..2, 0..2]"]
    for k in range(rng.randint(1, 12)):
        a, b, c = rng.sample(range(8), 3)
        lines.append(f"factor w[{k}, x[{a}], x[{b}], x[{c}]]")
        lines += [f"constraint x[{a}] + x[{c}] != {rng.randint(0, 4)}"] * (rng.random() < 0.4)
    lines += [f"constraint sum(x) <= {rng.randint(3, 12)}"] * (rng.random() < 0.5)
    model = ground("\n".join([*lines, "output total = sum(x)", "output top = max(x)"]))
    theta = np.random.default_rng(seed).normal(size=len(model.start)) * rng.choice([0, 1, 1000])
    assert_exact(EliminationEngine(model, Settings()), theta, shown_nodes(model), samples=rng.choice([5, 2000]))


def clause_engine(model, narrow_search):
    """With the search alone, in one of its two ways; or as the race has it."""
    if narrow_search is None:
        return by_method("compiling its clauses", model)
    task = task_of(model)
    events = events_of(model, task.asked)
    reduction = Reduction(model, task.settings.budget, [event for own in events.values() for event in own.values()])
    circuit = CircuitEngine(reduction, task.settings, range(reduction.size), narrow_search, 1e7)
    return ClauseEngine(task, events, reduction, circuit)


@some
@given(random_models(), st.booleans())
def test_a_circuit_of_any_model(case, narrow_search):
    assume(has_tables(case.model))
    assert_exact(clause_engine(case.model, narrow_search), case.theta)


def random_dimacs(seed):
    """Clauses, gates, equalities and XORs, often with weights and a projection."""
    rng = random.Random(seed)
    size = rng.randint(4, 12)

    def literals(count):
        return [number * rng.choice([1, -1]) for number in rng.sample(range(1, size + 1), count)]

    clauses = [literals(rng.choice([1, 2, 2, 3, 3, 3, 3, 3, 4, 4, 4])) for _ in range(rng.randint(0, 2 * size))]
    for _ in range(rng.randint(0, 4)):
        gate, *inputs = literals(rng.randint(2, 4))
        clauses += [[-gate, one] for one in inputs] + [[gate, *(-one for one in inputs)]]
    clauses += [["x", *literals(rng.randint(2, 4))] for _ in range(rng.choice([0, 0, 1, 2]))]
    lines = [f"p cnf {size} {len(clauses)}", *(" ".join(map(str, [*clause, 0])) for clause in clauses)]
    if rng.random() < 0.5:
        lines += [f"c p weight {literal} {rng.uniform(0.1, 2):.2f} 0" for literal in literals(rng.randint(1, size))]
    if rng.random() < 0.7:
        lines.append(" ".join(["c p show", *(str(abs(one)) for one in literals(rng.randint(1, size))), "0"]))
    return parse_dimacs(Source("random.cnf", "\n".join(lines)))


@settings(some, max_examples=100)
@given(seeds, st.sampled_from([None, True, False]))
def test_clauses_with_projections_and_weights(seed, narrow_search):
    model = random_dimacs(seed)
    assert_exact(clause_engine(model, narrow_search), model.start)


@some
@given(seeds)
def test_listing_with_projections(seed):
    model = random_dimacs(seed)
    assert_exact(listing_of(model, Settings()), model.start)


@pytest.mark.parametrize("projection", [None, (0, 1, 3, 4, 5)])
@pytest.mark.parametrize("evidence", ["hub == 1", "hub == 1 and hub + a[1] + a[2] > 6"])
def test_parts_that_evidence_separates(monkeypatch, projection, evidence):
    monkeypatch.setattr("xcd.engines.exact.components._TINY", 1)
    model = ground(
        f"""
        var hub: 0..2
        var a[1..3]: 0..3
        var b[1..3]: 0..3
        param w
        constraint {evidence}
        constraint sum(a) + hub <= 5
        constraint alldifferent(b) and b[1] != hub
        factor w * a[1] + w * b[2] + 0.5 * hub
        """
    )
    model = replace(model, projection=projection)
    try:
        presolved = presolve(model, Budget(), merge=False)
    except NoSolution:
        assert not len(solutions(model))
        return
    task = task_of(presolved.model)
    engine = within(components.attempt(task, methods.solve), lambda cost: True)
    assert_exact(engine, model.start if projection else np.array([0.4]))
