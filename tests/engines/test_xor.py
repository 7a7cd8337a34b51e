"""The hashing engine against listed solutions."""

import math
import os
import pickle
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from goodness import assert_follows
from numpy.random import SeedSequence
from support import ground, solutions

from xcd.backends.cms import CmsOracle
from xcd.backends.protocol import Cell
from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import evaluate, grid
from xcd.dsl.errors import NoSolution, OutOfBudget, Source, Unsupported
from xcd.engines.base import Settings
from xcd.engines.xor import space
from xcd.engines.xor.cells import random_parities
from xcd.engines.xor.embedding import Embedding
from xcd.engines.xor.engine import XorEngine
from xcd.engines.xor.proofs import Median, overflow_chance, room_for
from xcd.engines.xor.support import identifying_bits, independent_support
from xcd.formats.dimacs import parse_dimacs

pytest.importorskip("pycryptosat")

UNIFORM = "var s: bool var d: 0..99 constraint s -> d < 3"
WEIGHTED = "var x[1..5]: 1..5 constraint alldifferent(x) factor 0.3 * i * (x[i] < x[i + 1]) - 0.1 * x[1] for i in 1..4"
ROUNDING = "var s: bool var d: 0..39 factor 0.68 * s"


def engine(model, **options):
    return XorEngine(model, Settings(**{"backend": "cms", **options}))


def draw(model, count, seed=1, **options):
    batches = list(engine(model, **options).sample(model.start, count, SeedSequence(seed)))
    return np.concatenate([batch.rows for batch in batches]), batches[-1].report


def truth(model):
    rows = solutions(model)
    return rows, np.exp(model.score(rows, model.start))


@pytest.mark.parametrize("text", [UNIFORM, WEIGHTED, ROUNDING])
@pytest.mark.parametrize(("reuse", "count"), [(False, 250), (True, 3000)])
def test_samples_follow_the_model(text, reuse, count):
    model = ground(text)
    rows, report = draw(model, count, reuse_cells=reuse)
    assert len(rows) == count
    assert report.guarantee == "bounded" and report.details["xors"] > 0 and 1 < report.details["factor"] < 1.05
    assert_follows(rows, *truth(model))


@pytest.mark.parametrize("text", [WEIGHTED, "var x[1..9]: bool factor 0.9 * i * x[i] for i in 1..9"])
@pytest.mark.parametrize(("reuse", "count"), [(False, 100), (True, 3000)])
def test_weighted_cells_go_to_branch_and_bound_and_follow_the_model(text, reuse, count):
    model = ground(text)
    rows, report = draw(model, count, backend="auto", reuse_cells=reuse)
    assert (report.guarantee, report.details["backend"]) == ("bounded", "bnb") and report.details["factor"] < 1.05
    assert_follows(rows, *truth(model))


def test_a_solver_takes_over_where_branch_and_bound_fails_its_trial(monkeypatch):
    monkeypatch.setattr(space, "_MOST_TRIAL_SECONDS", -1.0)
    report = draw(ground(WEIGHTED), 2, backend="auto")[1]
    assert (report.guarantee, report.details["backend"]) == ("bounded", "cms")


def test_a_sampler_without_the_exact_weight_correction_is_caught(monkeypatch):
    monkeypatch.setattr(Embedding, "acceptance", lambda self, copies: np.ones(len(copies)))
    model = ground(WEIGHTED)
    with pytest.raises(AssertionError):
        assert_follows(draw(model, 6000, reuse_cells=True)[0], *truth(model))


def test_cbc_samples_by_itself(monkeypatch):
    monkeypatch.setitem(sys.modules, "pycryptosat", None)
    model = ground(ROUNDING)
    rows, report = draw(model, 120, backend="cbc", reuse_cells=True)
    assert report.details["xors"] > 0 and report.details["backend"] == "cbc"
    assert_follows(rows, *truth(model))


@pytest.mark.parametrize("backend", ["cms", "bnb"])
def test_a_seed_gives_the_same_rows_on_an_executor_that_pickles_and_reads_ahead(backend):
    class Eager:
        def map(self, work, tasks):
            work, tasks = pickle.loads(pickle.dumps(work)), iter(tasks)
            while ahead := [task for _, task in zip(range(4), tasks, strict=False)]:
                yield from [work(task) for task in ahead[::-1]][::-1]

    model = ground(WEIGHTED)
    (here, report), (there, other) = (
        draw(model, 10, backend=backend),
        draw(model, 10, backend=backend, executor=Eager()),
    )
    assert here.tolist() == there.tolist() and report == other
    assert here.tolist() != draw(model, 10, seed=2, backend=backend)[0].tolist()


@pytest.mark.parametrize("size", [0, 1, space.PIVOT - 1, space.PIVOT, space.PIVOT + 1])
def test_only_sets_beyond_the_pivot_are_hashed(size):
    model = ground(f"var x: 0..127 constraint x * x < {size**2}")
    count = engine(model).count(model.start, SeedSequence(1))
    if size > space.PIVOT:
        assert count.report.details["xors"] > 0 and count.interval[0] <= math.log(size) <= count.interval[1]
    else:
        assert (count.count, count.interval, count.report.guarantee) == (size, None, "exact")
    if size:
        assert draw(model, 5)[0].max() < size
    else:
        assert count.log_z == -math.inf
        with pytest.raises(NoSolution):
            draw(model, 1)


@pytest.mark.parametrize(("epsilon", "delta"), [(0.8, 0.05), (0.2, 0.2), (1.0, 1e-4)])
@pytest.mark.parametrize("text", [WEIGHTED, "var x[1..3]: 0..20 constraint sum(x) <= 25"])
def test_the_interval_holds_z_and_is_as_narrow_as_asked(text, epsilon, delta):
    model = ground(text)
    count = engine(model, epsilon=epsilon, delta=delta).count(model.start, SeedSequence(1))
    low, high = count.interval
    assert low <= math.log(truth(model)[1].sum()) <= high <= low + 2 * math.log1p(epsilon) + 1e-9


@pytest.mark.parametrize("backend", ["cms", "bnb"])
def test_a_sharp_peak_is_listed_without_its_tail(backend):
    model = ground("var x[1..30]: bool factor 900 * x[i] for i in 2..30")
    count = engine(model, backend=backend).count(model.start, SeedSequence(1))
    assert count.log_z == pytest.approx(29 * 900 + math.log(2)) and count.report.guarantee == "bounded"


def test_a_wide_integer_is_weighted_without_a_table():
    model = ground("var x: 0..2**40 constraint x % 8 == 0 factor -x / 200")
    low, high = engine(model).count(model.start, SeedSequence(1)).interval
    assert low <= -math.log1p(-math.exp(-8 / 200)) <= high


def test_marginals_and_weighted_samples_follow_changing_params():
    model = ground("var x[1..8]: bool param w[1..8] factor w[i] * x[i] for i in 1..8")
    hashing = engine(model)
    for theta in np.zeros(8), np.linspace(-2, 2, 8):
        found = hashing.marginals(theta, model.variables, SeedSequence(1)).distributions
        assert [shares[1] for shares in found] == pytest.approx(1 / (1 + np.exp(-theta)), abs=0.03)


def test_a_projection_is_honoured():
    # Variable 8 is free only where variable 1 holds, which must not favour that.
    model = parse_dimacs(Source("f.cnf", "p cnf 8 1\nc p show 1 2 3 4 5 6 7 0\n1 8 0\n"))
    rows = draw(model, 2000, reuse_cells=True)[0]
    assert model.valid(rows).all()
    assert_follows(rows[:, :7], np.stack(grid([np.arange(2)] * 7), axis=1), np.ones(128))


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "var c[1..3, 1..3]: 1..3 constraint alldifferent(c[i, :]) and alldifferent(c[:, i]) for i in 1..3",
        "var x[i in 1..4]: i..i + 3 constraint alldifferent([x[1], x[2], 4, x[3], x[4]]) and x[1] + x[4] == 8",
        "var x[1..3, 1..3]: bool constraint sum(x[i, :]) == 1 and sum(x[:, i]) == 1 for i in 1..3",
        "var x[1..3]: 0..4 constraint x[1] + x[2] == 4 and 2 * x[1] + 2 * x[2] + 0 * x[3] == 8 and x[2] == 4 - x[1]",
    ],
)
def test_fewer_bits_still_tell_solutions_apart(text, compact):
    model = ground(text)
    rows, bits = solutions(model), identifying_bits(model, compact)
    assert len(bits) < sum((variable.domain.size - 1).bit_length() for variable in model.variables)
    for chosen in bits, independent_support(model, bits, Budget()):
        assert len(set(zip(*evaluate(chosen, rows), strict=True))) == len(rows)


@pytest.mark.parametrize("seed", range(20))
def test_gates_among_clauses_are_not_hashed(seed):
    rng, lines = np.random.default_rng(seed), []
    for gate in range(5, 11):
        a, b = rng.choice(np.arange(1, gate), 2, replace=False) * rng.choice([-1, 1], 2)
        both, one = [[-gate, a], [-gate, b], [gate, -a, -b]], [[-gate, a, b], [-gate, -a, -b], [gate, -a, b]]
        # The last form is an XOR gate that lacks a clause, and so defines nothing.
        lines += both if gate % 3 == 0 else [*one, [gate, a, -b]] if gate % 3 == 1 else one
    text = f"p cnf 10 {len(lines)}\n" + "".join(f"{' '.join(map(str, line))} 0\n" for line in lines)
    model = parse_dimacs(Source("f.cnf", text))
    rows, bits = solutions(model), identifying_bits(model, compact=False)
    assert len(bits) == 6 and len(set(zip(*evaluate(bits, rows), strict=True))) == len(rows)


def test_row_reduction_keeps_the_cell():
    points = np.stack(grid([np.arange(2)] * 5), axis=1)
    for seed in range(60):
        raw = np.random.default_rng(seed).random((4, 6)) < 0.5
        inside = (points @ raw[:, :-1].T % 2 == raw[:, -1]).all(axis=1)
        reduced = random_parities(np.random.default_rng(seed), 4, 5)
        kept = reduced is not None and (points @ reduced.matrix.T % 2 == reduced.odd).all(axis=1)
        assert (inside == kept).all()


def test_the_bounds_match_worked_cases():
    assert overflow_chance(32, 64) == pytest.approx(32 / (32 + 32**2))
    assert overflow_chance(10, room_for(10, 0.03)) == pytest.approx(0.03)
    rule = Median.cheapest(1e-6)
    assert rule.groups > 1 and rule.ratio(rule.weight_needed(1.8)) == pytest.approx(1.8)
    assert Median.cheapest(0.05).weight_needed(1.8) == pytest.approx(56.25)


def unanswered_after(calls, every, monkeypatch):
    list_cell, seen = CmsOracle.list_cell, []

    def failing(self, parities, limit, budget):
        seen.append(cell := list_cell(self, parities, limit, budget))
        return Cell(cell.rows[:1], "unknown") if len(seen) > calls and len(seen) % every == 0 else cell

    monkeypatch.setattr(CmsOracle, "list_cell", failing)


def test_unanswered_cells_take_the_guarantee_away(monkeypatch):
    unanswered_after(15, 5, monkeypatch)
    report = draw(ground(UNIFORM), 40)[1]
    assert report.guarantee == "estimate" and report.details["unknown_cells"] > 0 and "factor" not in report.details


def test_a_count_that_runs_out_of_time_gives_its_bounds(monkeypatch):
    unanswered_after(2, 1, monkeypatch)
    model = ground("var x[1..40]: bool constraint x[1] or x[2]")
    with pytest.raises(OutOfBudget) as caught:
        engine(model, budget=Budget(time.time() + 600)).count(model.start, SeedSequence(1))
    low, high = caught.value.partial.interval
    assert math.log(space.PIVOT) < low <= math.log(3 * 2**38) <= high


def test_a_spent_budget_is_not_an_empty_set():
    with pytest.raises(OutOfBudget):
        draw(ground(UNIFORM), 1, budget=replace(Budget(), deadline=0))


def test_a_logdet_is_refused():
    model = ground("data L[i in 1..8, j in 1..8]: real = 2 * (i == j) var p[1..8]: bool factor logdet(L, p)")
    with pytest.raises(Unsupported, match="logdet"):
        draw(model, 1)


def test_ctrl_c_still_works_after_two_threads_have_searched_at_once():
    model = ground("var x[1..400]: bool constraint x[i] or x[i + 1] for i in 1..399")
    none = random_parities(np.random.default_rng(0), 0, 400)
    with ThreadPoolExecutor(2) as pool:
        cells = pool.map(lambda _: CmsOracle(model, model.variables).list_cell(none, 500, Budget()), range(4))
        assert [cell.status for cell in cells] == ["overflow"] * 4
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


def test_ctrl_c_is_never_lost_among_short_solves_and_leaves_standard_output_clean(capfd):
    model = ground("var x[1..400]: bool constraint x[i] or x[i + 1] for i in 1..399")
    oracle, none = CmsOracle(model, model.variables), random_parities(np.random.default_rng(0), 0, 400)
    oracle.solve(Budget())
    for _ in range(8):
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            oracle.list_cell(none, 20_000, Budget())
    assert not capfd.readouterr().out
