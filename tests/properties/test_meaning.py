"""The grounder and the evaluator against plain Python. Every other property then leans on the evaluator."""

import math

import pytest
from hypothesis import given
from properties import forms
from properties.effort import examples, patched
from properties.models import models

from xcd.compiler.build import Builder
from xcd.compiler.evaluate import evaluate
from xcd.compiler.ground.feasibility import decide
from xcd.compiler.nodes import walk


@examples(80)
@given(models(room=48, weights=forms.ALL_WEIGHTS, logdet=True))
def test_solutions_scores_and_outputs_are_those_of_plain_python(case):
    model, rows = case.model, case.rows
    meanings = [case.meaning(row) for row in rows]
    valid = model.valid(rows)
    assert valid.tolist() == [holds and -math.inf not in factors for holds, factors, _ in meanings]

    rows, meanings = rows[valid], [meaning for meaning, kept in zip(meanings, valid, strict=True) if kept]
    scores, sizes = model.score(rows, case.theta), model.score_size(rows, case.theta)
    for score, size, (_, factors, _) in zip(scores, sizes, meanings, strict=True):
        assert score == pytest.approx(math.fsum(factors), rel=1e-12, abs=1e-9 + 1e-13 * size)
    for at, block in enumerate(model.outputs.values()):
        shown = [model.shown(block.kind, value) for value in evaluate(block.nodes, rows)[0]]
        expected = [outputs[at] for _, _, outputs in meanings]
        assert shown == (pytest.approx(expected) if block.kind == "real" else expected)


@examples(16)
@given(models(wide=False))
def test_no_proof_denies_what_happens(case):
    """The grounder accepts a divisor, a log or an index on such a proof."""
    model, builder = case.model, Builder()
    roots = [c.node for c in model.constraints[: len(case.rules)]] + [n for term in model.terms for n in term.nodes]
    nodes = walk(roots + [node for block in model.outputs.values() for node in block.nodes])
    truths = [node for node in nodes if node.boolean and node.args][-4:]
    truths += [builder.less(node, builder.const(0.7)) for node in nodes if node.real and node.args][-2:]
    truths += [builder.negation(node) for node in truths]
    columns = evaluate(truths, case.rows)
    decider = "compiler.ground.feasibility.decide"
    with patched({f"{decider}._MOST_ASSIGNMENTS": 0, f"{decider}._MOST_ASSIGNMENTS_IN_A_BOX": 1}):
        for at, (event, holds) in enumerate(zip(truths, columns, strict=True)):
            if (holds & columns[at - 1]).any():
                assert decide.can_hold(event, [truths[at - 1]])
