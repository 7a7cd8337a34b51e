"""What is asserted of a drawn case, by brute force with the evaluator."""

import itertools
import math
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest
from goodness import assert_follows
from hypothesis import assume
from hypothesis import strategies as st
from properties.effort import budget

from xcd.backends.protocol import Parities
from xcd.compiler.build import Builder
from xcd.compiler.cnf.codes import code_bits
from xcd.compiler.determinants import AboveRank
from xcd.compiler.evaluate import evaluate
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import NoSolution, OutOfBudget, Unsupported
from xcd.engines.base import Settings, Task
from xcd.engines.shared.tally import normalised, tally

QUESTIONS = ("count", "marginals", "map", "learn", "sample")
_SAMPLES = 400
# An exploring run makes many thousands of these tests.
_SIGNIFICANCE = 1e-8
# Past this error in a score, doubles no longer tell how likely solutions compare.
_BLURRED = 1e-3
# How far an estimated probability may be off.
_ROUGHLY = 0.15


def seed():
    """A new one each time, since spawning changes a seed."""
    return np.random.SeedSequence(7)


def listed(model, most=1 << 16):
    """The solutions of a model that was made from a drawn one."""
    domains = structure_of(model).domains
    assume(math.prod(domain.size for domain in domains) <= most)
    rows = list(itertools.product(*domains))
    rows = np.array(rows, dtype=model.dtype).reshape(len(rows), len(domains))
    return rows[model.valid(rows)]


def multiset(rows):
    return Counter(map(tuple, np.asarray(rows).tolist()))


def rounding(case, rows):
    """How far the order of its additions may move the score of each row."""
    return 1e-9 + 1e-13 * case.model.score_size(rows, case.theta)


def assert_scores(case, rows, scores):
    expected = case.model.score(rows, case.theta)
    assert (np.isclose(scores, expected, rtol=0, atol=rounding(case, rows))).all(), (scores, expected)


def bits_of(model):
    """Truth values that tell solutions apart."""
    shown = model.variables if model.projection is None else [model.variables[at] for at in model.projection]
    builder = Builder()
    return [bit for variable in shown for bit in code_bits(builder, variable)]


def xors():
    """Rows as digits: a right-hand side, and then coefficients that repeat along the bits."""
    return st.lists(st.lists(st.sampled_from("01"), min_size=2, max_size=24).map("".join), max_size=4)


def parities(patterns, bits):
    rows = [[digit == "1" for digit in pattern] for pattern in patterns]
    matrix = np.array([np.resize(row[1:], len(bits)) for row in rows], dtype=bool).reshape(len(rows), len(bits))
    return Parities(matrix, np.array([row[0] for row in rows], dtype=bool))


def in_cell(rows, bits, cell):
    truths = np.array(evaluate(bits, rows), dtype=np.int64).reshape(len(bits), len(rows))
    return rows[(cell.odd == (cell.matrix @ truths).T % 2).all(axis=1)]


class Truth(NamedTuple):
    """The solutions of positive weight, one for each value of the `shown` variables. `error` bounds likely scores'."""

    shown: list[int]
    rows: np.ndarray
    scores: np.ndarray
    error: float


def truth(case):
    model, rows = case.model, case.solutions
    shown = list(range(len(model.variables)) if model.projection is None else model.projection)
    if model.projection is not None:
        rows = rows[np.unique(rows[:, shown], axis=0, return_index=True)[1]]
    scores = model.score(rows, case.theta)
    rows, scores = rows[scores > -np.inf], scores[scores > -np.inf]
    errors = rounding(case, rows)
    likely = scores + errors >= (scores - errors).max(initial=-np.inf) - 40
    return Truth(shown, rows, scores, errors[likely].max(initial=0))


def task_for(case, question):
    model, asked = case.model, ()
    if question == "marginals" and model.projection is None:
        asked = [node for block in model.blocks for node in block.nodes]
    elif question == "marginals":
        asked = [model.variables[at] for at in model.projection]
    # An engine that is opened to learn must answer under other params than those it was opened with.
    theta = model.start if question == "learn" else case.theta
    settings = Settings(delta=_SIGNIFICANCE, budget=budget())
    return Task(model, settings, question, theta, _SAMPLES if question == "sample" else 0, asked)


def assert_answers(open_engine, case, questions=QUESTIONS):
    """Holds the answers of `open_engine(task)` to what they promise. Gives the guarantee of each that came."""
    known, guarantees = truth(case), {}
    for question in questions:
        task = task_for(case, question)
        try:
            report = _CHECKS[question](open_engine(task), task, case, known)
        except (NoSolution, AboveRank):
            assert not len(known.rows), f"{question}: a solution is denied"
        except (Unsupported, OutOfBudget):
            continue
        else:
            guarantees[question] = report.guarantee
    return guarantees


def is_sharp(case):
    """Whether doubles tell the likely solutions apart, so that there is no excuse for an answer that is not exact."""
    return truth(case).error < _BLURRED


def assert_distributions(found, nodes, rows, scores, tolerance):
    for got, want in zip(found.distributions, tally(nodes, rows, normalised(scores)), strict=True):
        shares = Counter()
        for sign, distribution in (1, got), (-1, want):
            for value, share in distribution.items():
                shares[float(f"{value:.9g}") if isinstance(value, float) else value] += sign * share
        assert max(map(abs, shares.values())) <= tolerance, (got, want)


def _count(engine, task, case, known):
    found, log_z = engine.count(case.theta, seed()), np.logaddexp.reduce(known.scores, initial=-np.inf)
    assert found.log_z > -math.inf or not len(known.rows)
    if found.report.guarantee == "exact":
        assert found.log_z == pytest.approx(log_z, rel=1e-12, abs=known.error)
        # Factors that are 0 at every solution may be seen for what they are, or not.
        assert found.count in ((None,) if abs(known.scores).max(initial=0) > known.error else (len(known.rows), None))
        assert found.count is not None or not task.model.unweighted(case.theta) or "classes" in found.report.method
    elif found.report.guarantee == "bounded":
        slack = known.error + 1e-12 * abs(log_z)
        assert found.interval[0] - slack <= log_z <= found.interval[1] + slack
    return found.report


def _marginals(engine, task, case, known):
    found = engine.marginals(case.theta, task.asked, seed())
    assert len(known.rows)
    if known.error < _BLURRED:
        tolerance = 10 * known.error if found.report.guarantee == "exact" else _ROUGHLY
        assert_distributions(found, task.asked, known.rows, known.scores, tolerance)
    return found.report


def _best(engine, task, case, known):
    found = engine.best(case.theta, seed())
    rows = found.row[None, :]
    assert len(known.rows)
    assert case.model.valid(rows).all()
    if found.optimal:
        assert case.model.score(rows, case.theta)[0] >= known.scores.max() - 1e-6 - 2 * known.error
    return found.report


def _moments(engine, task, case, known):
    found = engine.moments(case.theta)
    if found is None:
        return _sample(engine, task, case, known)
    assert len(known.rows)
    if found.report.guarantee == "exact" and known.error < _BLURRED:
        features = case.model.features(known.rows).toarray()
        assert found.log_z == pytest.approx(np.logaddexp.reduce(known.scores), rel=1e-12, abs=known.error)
        error = 10 * known.error * abs(features).max(initial=1)
        assert found.features == pytest.approx(normalised(known.scores) @ features, abs=error)
    return found.report


def _sample(engine, task, case, known):
    batches = list(engine.sample(case.theta, _SAMPLES, seed()))
    drawn = np.concatenate([batch.rows for batch in batches])
    assert len(known.rows)
    assert len(drawn) == _SAMPLES
    assert case.model.valid(drawn).all()
    if batches[-1].report.guarantee == "exact" and known.error < _BLURRED:
        assert_follows(drawn[:, known.shown], known.rows[:, known.shown], normalised(known.scores), _SIGNIFICANCE)
    return batches[-1].report


_CHECKS = {"count": _count, "marginals": _marginals, "map": _best, "learn": _moments, "sample": _sample}
