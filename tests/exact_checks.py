"""Every answer of an exact engine, held against the plain evaluator over all assignments."""

import math
from dataclasses import replace

import numpy as np
import pytest
from goodness import assert_follows
from support import solutions

from xcd.compiler.structure.recognise import normalised as normalised_model
from xcd.dsl.errors import NoSolution
from xcd.engines.base import Settings, Task
from xcd.engines.exact import methods
from xcd.engines.exact.engine import open_exact
from xcd.engines.shared.race import within
from xcd.engines.shared.tally import normalised, tally

SEED = np.random.SeedSequence(7)


def task_of(model, settings=None, patience=40.0):
    """A task whose engine may be asked any question."""
    asked = [*model.variables, *shown_nodes(model)]
    asked = asked if model.projection is None else [model.variables[index] for index in model.projection]
    return Task(normalised_model(model), settings or Settings(), "sample", model.start, 1, asked, True, patience)


def by_method(name, model, settings=None, seconds=40.0):
    """The engine of one exact method, on the model as it stands."""
    return within(methods.solve_whole(task_of(model, settings), [name]), lambda cost: cost.seconds <= seconds)


def listing_of(model, settings=None):
    return by_method(methods.LISTING, model, settings)


def diagram_of(model, settings=None, seconds=40.0):
    return by_method(methods.DIAGRAM, model, settings, seconds)


def exact_engine(model, settings=None, patience=40.0):
    """The winner of the race among the exact methods, with no presolve."""
    return open_exact(replace(task_of(model, settings, patience), question="count"))


def assert_same_distribution(got, want):
    got, want = ({round(value, 9): share for value, share in one.items()} for one in (got, want))
    assert all(want.get(value, 0) > 0 or share < 1e-200 for value, share in got.items())
    assert {value: got.get(value, 0) for value in want} == pytest.approx(want, abs=1e-9)


def assert_exact(engine, theta, nodes=None, samples=2000):
    model = engine.model
    shown = list(range(len(model.variables)) if model.projection is None else model.projection)
    rows = solutions(model)
    if model.projection is not None:
        rows = rows[np.unique(rows[:, shown], axis=0, return_index=True)[1]] if shown else rows[:1]
    scores = model.score(rows, theta)
    rows, scores = rows[scores > -np.inf], scores[scores > -np.inf]
    count = engine.count(theta, SEED)
    assert count.report.guarantee == "exact"
    if not len(rows):
        assert (count.log_z, count.count) == (-math.inf, 0)
        with pytest.raises(NoSolution):
            engine.best(theta, SEED)
        with pytest.raises(NoSolution):
            next(engine.sample(theta, 1, SEED))
        return
    assert count.log_z == pytest.approx(np.logaddexp.reduce(scores), abs=1e-9)
    assert count.count == (len(rows) if model.unweighted(theta) else None)
    weights = normalised(scores)
    nodes = [model.variables[index] for index in shown] if nodes is None else nodes
    marginals = engine.marginals(theta, nodes, SEED)
    assert marginals.report.guarantee == "exact"
    for got, want in zip(marginals.distributions, tally(nodes, rows, weights), strict=True):
        assert_same_distribution(got, want)
    best = engine.best(theta, SEED).row[None, :]
    assert model.valid(best).all()
    assert model.score(best, theta)[0] == pytest.approx(scores.max(), abs=1e-9)
    moments = engine.moments(theta)
    assert moments.log_z == pytest.approx(count.log_z, abs=1e-9)
    assert moments.features == pytest.approx(model.features(rows).T @ weights, abs=1e-8)
    drawn = np.concatenate([batch.rows for batch in engine.sample(theta, samples, SEED)])
    assert len(drawn) == samples
    assert model.valid(drawn).all()
    if shown:
        assert_follows(drawn[:, shown], rows[:, shown], weights)


def shown_nodes(model):
    return [node for block in model.blocks for node in block.nodes]


def assert_marginals(found, nodes, rows, chances, tolerance):
    for got, want in zip(found.distributions, tally(nodes, rows, chances), strict=True):
        values = [*got, *want]
        assert [got.get(v, 0) for v in values] == pytest.approx([want.get(v, 0) for v in values], abs=tolerance)
