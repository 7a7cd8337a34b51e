"""Each lowering has one point for each solution, helpers included, so a helper that is left loose shows as a repeat.

Each is held at its real thresholds, and with those lowered so that the encodings for large sizes meet every model.
"""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from properties.checks import assert_scores, bits_of, in_cell, multiset, parities, rounding, truth, xors
from properties.effort import SECONDS, budget, examples, patched, unless_refused
from properties.models import models
from properties.shapes import formulas

from xcd.backends.cms_session import open_session
from xcd.backends.isolated import Isolated
from xcd.backends.registry import open_oracle
from xcd.backends.solver import Problem
from xcd.compiler.cnf import lower as cnf
from xcd.compiler.evaluate import evaluate
from xcd.compiler.factor_graph import factor_graph
from xcd.compiler.milp import lower as milp
from xcd.compiler.milp.parity import add_parities
from xcd.compiler.nodes import support
from xcd.formats.dimacs import read_dimacs
from xcd.formats.dimacs_export import write_dimacs
from xcd.formats.uai import read_uai, write_uai

LOWERED = {
    "compiler.cnf.lower._MOST_ONE_HOT": 2,
    "compiler.cnf.lower._SMALL_TABLE": 1,
    "compiler.cnf.formula._MOST_PAIRWISE": 2,
    "compiler.cnf.arithmetic._MOST_UNARY_VALUES": 0,
    "compiler.cnf.arithmetic._MOST_ONE_HOT_RESULTS": 1,
    "compiler.milp.program.WIDEST": 4,
    "compiler.milp.program.WIDEST_COLUMN": 8,
    "compiler.milp.program._RADIX": 4,
    "compiler.milp.gates.WIDEST": 4,
    "compiler.factor_graph._SMALL_TABLE": 4,
}
ORDINARY = ("1", "0.7", "-1.25")


@pytest.fixture(params=[{}, LOWERED], ids=["real thresholds", "lowered thresholds"])
def thresholds(request):
    with patched(request.param):
        yield


@examples(35)
@given(case=models(room=64, factors=0))
def test_cnf(thresholds, case):
    pytest.importorskip("pycryptosat")
    with unless_refused():
        lowered, found = cnf.lower(case.model), []
    with open_session(lowered.formula, replace(budget(), work=0.5)) as session:
        while len(found) <= len(case.solutions) and (outcome := session.solve())[0]:
            found.append(outcome[1][1 : lowered.spelled + 1])
            session.solver.add_clause([-at if truth else at for at, truth in enumerate(outcome[1]) if at])
    assume(outcome[0] is not None)
    rows = lowered.decode(np.array(found, dtype=bool).reshape(len(found), lowered.spelled))
    assert multiset(rows) == multiset(case.solutions)


@examples(20)
@given(case=models(room=32), patterns=xors())
def test_milp_with_parity_rows(thresholds, case, patterns):
    bits = bits_of(case.model) if patterns else []
    cell = parities(patterns, bits)
    with unless_refused():
        lowered = milp.lower(case.model, bits, budget())
    add_parities(lowered.program, lowered.bits, cell.matrix, cell.odd)
    outcome = Isolated("xcd.backends.cpsat")(Problem(lowered.program, None, SECONDS, wanted=5000, hashed=True))
    # One solution may have many flows, so points are told apart by the other columns.
    firm = [at for at, column in enumerate(lowered.program.columns) if column.name != "_flow"]
    points = list({tuple(point[firm]): point.astype(int).tolist() for point in outcome.points}.values())
    rows = np.array([lowered.decode(point) for point in points], dtype=case.model.dtype)
    found, expected = multiset(rows), multiset(in_cell(case.solutions, bits, cell))
    assert found == expected if outcome.status == "exhausted" else found <= expected
    objective = lowered.objective(case.theta)
    for point, row in zip(points, rows, strict=True):
        error = rounding(case, row[None])[0] + 1e-13 * abs(objective) @ np.abs(point)
        assert objective @ point == pytest.approx(case.model.score(row[None], case.theta)[0], abs=error)


@examples(20)
@given(case=models(room=64, wide=False, logdet=True))
def test_tables(thresholds, case):
    with unless_refused():
        graph = factor_graph(case.model, case.theta)
    variables = case.model.variables
    ranks = [[list(v.domain).index(value) for v, value in zip(variables, row, strict=True)] for row in case.rows]
    points, scores, entered = np.array(ranks), np.zeros(len(ranks)), len(variables)
    # Helpers are tried one at a time, in all their values, so that they do not multiply the work.
    for scope, table in sorted(graph.tables, key=lambda pair: max(pair[0], default=0)):
        while entered <= max(scope, default=0):
            size, entered = graph.sizes[entered], entered + 1
            points = np.column_stack([points.repeat(size, axis=0), np.tile(np.arange(size), len(points))])
            scores = scores.repeat(size)
        scores = scores + table[tuple(points[:, at] for at in scope)]
        points, scores = points[scores > -np.inf], scores[scores > -np.inf]
    assert entered == len(graph.sizes)
    rows = np.column_stack([variable.domain.values()[points[:, variable.index]] for variable in variables])
    assert rows.tolist() == case.solutions.tolist()
    assert_scores(case, rows, scores)


@examples(10)
@given(case=models(room=64, wide=False, weights=(*ORDINARY, "-800"), logdet=True))
def test_a_uai_file_keeps_each_solution_and_score(tmp_path_factory, case):
    path, variables = tmp_path_factory.getbasetemp() / "drawn.uai", case.model.variables
    with unless_refused():
        assume(sum(table.size for _, table in factor_graph(case.model, case.theta).tables) < 20_000)
        write_uai(path, case.model, case.theta)
    back = read_uai(path)
    ranks = [[list(v.domain).index(value) for v, value in zip(variables, row, strict=True)] for row in case.rows]
    points = np.pad(ranks, [(0, 0), (0, len(back.variables) - len(variables))])
    last_read = {rule.node: max((v.index for v in support([rule.node])), default=0) for rule in back.constraints}
    for helper in back.variables[len(variables) :]:
        points = points.repeat(helper.width, axis=0)
        points[:, helper.index] = np.arange(len(points)) % helper.width
        due = [node for node, last in last_read.items() if last == helper.index]
        points = points[np.all([np.ones(len(points)), *evaluate(due, points)], axis=0)]
    points = points[back.valid(points)]
    rows = np.column_stack([variable.domain.values()[points[:, variable.index]] for variable in variables])
    assert rows.tolist() == case.solutions.tolist()
    assert_scores(case, rows, back.score(points, back.start))


@examples(20)
@given(case=models(room=32, wide=False, weights=ORDINARY) | formulas())
def test_a_dimacs_file_keeps_each_score(tmp_path_factory, case):
    pytest.importorskip("pycryptosat")
    path, known = tmp_path_factory.getbasetemp() / "drawn.cnf", truth(case)
    assume(len(known.rows) <= 200)
    with unless_refused():
        write_dimacs(path, case.model, case.theta)
    back = read_dimacs(path)
    bits = back.declared["x"].nodes
    cell = open_oracle("cms", back, bits).list_cell(parities([], bits), len(known.rows), budget())
    assume(cell.status != "unknown")
    assert sorted(back.score(cell.rows, back.start)) == pytest.approx(sorted(known.scores), abs=1e-8)
