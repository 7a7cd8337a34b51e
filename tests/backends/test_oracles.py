"""One suite for every oracle."""

import os
import signal
import subprocess
import sys
import time
from fractions import Fraction
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import MODELS, ground, solutions

from xcd.backends.protocol import Parities
from xcd.backends.registry import open_oracle
from xcd.compiler.budget import Budget
from xcd.compiler.build import Builder
from xcd.compiler.evaluate import evaluate
from xcd.dsl.errors import Unsupported

BACKENDS = ["cbc", "cms", "highs", "cpsat", "bnb", "cvxpy:HIGHS", "pulp:PULP_CBC_CMD"]
ORDERS = """
var x[1..3]: 1..4
var free: bool
constraint alldifferent(x)
param w[1..4, 1..4]
factor w[x[i], x[i + 1]] for i in 1..2
factor 0.25 * free
"""
# Splitting a market: each row is hard to meet, and together they are beyond every solver here.
WEIGHTS = np.random.default_rng(0).integers(0, 100, (7, 60)).tolist()
HARD = f"""
data w[1..7, 1..60]: int = {WEIGHTS}
var x[1..60]: bool
constraint sum(w[r, i] * x[i] for i in 1..60) == sum(w[r, :]) // 2 for r in 1..7
factor sum(x)
"""


@pytest.fixture(params=BACKENDS)
def backend(request):
    if request.param == "cms":
        pytest.importorskip("pycryptosat")
    return request.param


@pytest.fixture
def solver(backend):
    """Branch and bound is left out: it refuses wide variables and huge weights."""
    if backend == "bnb":
        pytest.skip("refused")
    return backend


def bits_of(variables):
    builder = Builder()
    offsets = [builder.linear([(1, variable)], -variable.lo) for variable in variables]
    return [builder.bit(offset, at) for offset in offsets for at in range(offset.hi.bit_length())]


def no_parities(bits):
    return Parities(np.zeros((0, len(bits)), dtype=bool), np.zeros(0, dtype=bool))


def test_optimises_under_new_params(backend):
    model = ground(ORDERS)
    oracle = open_oracle(backend, model, purpose="optimise")
    for theta in np.random.default_rng(1).normal(size=(2, 16)).round(3):
        answer = oracle.optimise(theta, Budget())
        assert answer.verdict == "yes"
        assert model.score(answer.row[None], theta)[0] == pytest.approx(model.score(solutions(model), theta).max())
    assert oracle.calls >= 2


def test_a_load_just_over_the_limit_is_not_taken(backend):
    model = ground((MODELS / "knapsack.xcd").read_text())
    row = open_oracle(backend, model, purpose="optimise").optimise(model.start, Budget()).row
    assert model.score(row[None], model.start)[0] == pytest.approx(5.83)


def test_proves_that_there_is_no_solution(backend):
    model = ground((MODELS / "conflict.xcd").read_text())
    bits = bits_of(model.variables)
    oracle = open_oracle(backend, model, bits)
    cell = oracle.list_cell(no_parities(bits), 5, Budget())
    assert (oracle.solve(Budget()).verdict, cell.status, cell.rows.shape) == ("no", "complete", (0, 4))


def test_wide_integers_are_exact(solver):
    model = ground("var x: 0..2**60\nvar y: 0..7\nconstraint x + y == 123456789012345678 and y == 3")
    assert open_oracle(solver, model).solve(Budget()).row.tolist() == [123456789012345675, 3]


def test_lists_a_cell_and_knows_when_it_overflows(backend):
    model = ground(ORDERS)
    bits, rows, rng = bits_of(model.variables), solutions(model), np.random.default_rng(2)
    parities = Parities(rng.random((3, len(bits))) < 0.5, rng.random(3) < 0.5)
    wanted = rows[(np.transpose(parities.matrix @ np.array(evaluate(bits, rows))) % 2 == parities.odd).all(axis=1)]
    oracle = open_oracle(backend, model, bits, "cells")
    crowded, whole = (oracle.list_cell(parities, limit, Budget()) for limit in (len(wanted) - 1, len(wanted)))
    assert (crowded.status, len(crowded.rows), whole.status) == ("overflow", len(wanted), "complete")
    assert sorted(whole.rows.tolist()) == wanted.tolist()


def test_solutions_are_told_apart_by_the_bits_alone(backend):
    model = ground("var a: 0..2\nvar b: 0..50\nconstraint a + b > 1")
    bits = bits_of(model.variables[:1])
    cell = open_oracle(backend, model, bits, "cells").list_cell(no_parities(bits), 4, Budget())
    assert (cell.status, sorted(cell.rows[:, 0])) == ("complete", [0, 1, 2])


def test_a_time_out_is_unknown(backend):
    model = ground(HARD)
    bits = bits_of(model.variables)
    oracle = open_oracle(backend, model, bits)
    assert oracle.solve(Budget(time.time() - 1)).verdict == "unknown"
    assert oracle.optimise(model.start, Budget(time.time() + 0.15)).verdict == "unknown"
    assert oracle.list_cell(no_parities(bits), 3, Budget(time.time() + 0.15)).status == "unknown"


INTERRUPTED = """
import sys
from support import ground
from xcd.backends.registry import open_oracle
from xcd.compiler.budget import Budget
open_oracle(sys.argv[1], ground("var x: 1..3")).solve(Budget())
oracle = open_oracle(sys.argv[1], ground(sys.argv[2]))
try:
    print("solving", flush=True)
    oracle.solve(Budget())
except KeyboardInterrupt:
    print("interrupted", flush=True)
    sys.stdin.read()
"""


def test_ctrl_c_gets_through_and_leaves_nothing(backend, tmp_path):
    scratch = tmp_path / "with a space"
    scratch.mkdir()
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "TMPDIR": str(scratch)}
    command = [sys.executable, "-c", INTERRUPTED, backend, HARD]
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout.readline() == "solving\n"
        time.sleep(0.4)
        solvers = psutil.Process(child.pid).children(recursive=True)
        child.send_signal(signal.SIGINT)
        assert child.stdout.readline() == "interrupted\n"
        running = psutil.wait_procs(solvers, timeout=0.2)[1]
        assert [solver for solver in running if solver.status() != psutil.STATUS_ZOMBIE] == []
        assert [path for path in scratch.iterdir() if path.name.startswith("xcd-")] == []


def test_a_logdet_is_refused_with_the_reason(backend):
    model = ground("data L[1..2, 1..2]: real = [[2, 1], [1, 2]]\nvar s[1..2]: bool\nfactor logdet(L, s)")
    with pytest.raises(Unsupported, match="logdet"):
        open_oracle(backend, model, purpose="optimise").optimise(model.start, Budget())


WIDE_SCORES = [
    ("var b: bool\nvar c: 0..1\nfactor (if b then 2**55 + c else 1) % 5", [1, 1]),
    ("var b: bool\nvar c: 0..3\nconstraint b\nfactor if b then 2**55 + c else 1", [1, 3]),
    ("var y[1..2]: 0..5\nconstraint sum(y) <= 8\nfactor 0.3 * y[1] + 0.2 * y[2]\nfactor -1e20 * (5 - y[2])", [3, 5]),
    ("var a: bool\nvar b: bool\nconstraint a != b\nfactor 1e20 * a\nfactor 1e20 * b\nfactor 0.5 * a", [1, 0]),
    ("var a: bool\nvar b: bool\nconstraint a != b\nfactor 1e20 * a\nfactor 1e20 * b\nfactor 0.5 * b", [0, 1]),
    ("var x: 0..2\ndata w[0..2]: real = [-1e40, 0.25, 0.5]\nfactor w[x]", [2]),
    ("var x: 0..2\ndata w[0..2]: real = [-1e40, 0.5, 0.25]\nfactor w[x]", [1]),
]


@pytest.mark.parametrize(("text", "best"), WIDE_SCORES)
def test_large_numbers_do_not_hide_small_ones_in_the_score(solver, text, best):
    model = ground(text)
    answer = open_oracle(solver, model, purpose="optimise").optimise(model.start, Budget())
    # Rows of 55 bits are beyond the proofs of a solver in floating point.
    if solver in ("cms", "cpsat") or "%" not in text:
        assert (answer.verdict, answer.row.tolist()) == ("yes", best)
    else:
        assert answer.verdict == "unknown"


@pytest.mark.parametrize("seed", range(4))
def test_the_best_under_weights_of_every_size(solver, seed):
    random = np.random.default_rng(seed)
    model = ground(
        "var x[1..5]: 0..2\nconstraint sum(x) == 4\nconstraint x[1] != x[2]\n"
        "param w[1..2, 1..5]\nfactor w[k, i] * x[i] for k in 1..2, i in 1..5"
    )
    large = random.choice([-1, 0, 1, 1], 5) * 10.0 ** random.choice(random.integers(5, 25, 2), 5)
    theta = np.concatenate([large, random.normal(size=5).round(2)])

    def score(row):
        return sum(Fraction(weight) * value for weight, value in zip(theta, 2 * row.tolist(), strict=True))

    answer = open_oracle(solver, model, purpose="optimise").optimise(theta, Budget())
    assert answer.verdict == "yes"
    assert max(map(score, solutions(model))) - score(answer.row) < 1e-6


@pytest.mark.parametrize(
    ("text", "cause"), [("var x: 0..2**40  factor x", "65,536 values"), ("var x: 0..2  factor 1e20 * x", "rounding")]
)
def test_branch_and_bound_refuses_what_its_tables_cannot_hold(text, cause):
    model = ground(text)
    with pytest.raises(Unsupported, match=cause):
        open_oracle("bnb", model, purpose="optimise").optimise(model.start, Budget())


def test_known_solutions_spare_a_milp_solver_its_calls_and_change_no_cell():
    model = ground("var x[1..3]: 0..3  constraint x[1] + 2 * x[2] + 3 * x[3] <= 11")
    rows, bits, rng = solutions(model), bits_of(model.variables), np.random.default_rng(1)
    oracle, calls = open_oracle("cbc", model, bits, "cells"), []
    for _ in range(12):
        cell = Parities(rng.random((2, 6)) < 0.5, rng.random(2) < 0.5)
        inside = rows[(cell.matrix @ np.array(evaluate(bits, rows)) % 2 == cell.odd[:, None]).all(axis=0)]
        listed = oracle.list_cell(cell, 64, Budget())
        assert (listed.status, sorted(listed.rows.tolist())) == ("complete", sorted(inside.tolist()))
        calls.append(oracle.calls)
    assert calls[-1] == calls[-4] < len(rows)
