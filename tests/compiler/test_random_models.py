"""The grounder and the evaluator against plain Python."""

import pytest
from hypothesis import given, settings
from random_models import random_models
from support import solutions

from xcd.compiler.evaluate import evaluate


def shown(model, blocks, rows):
    kinds = [block.kind for block in blocks.values() for _ in block.nodes]
    columns = evaluate([node for block in blocks.values() for node in block.nodes], rows)
    return [tuple(model.shown(k, c[at]) for k, c in zip(kinds, columns, strict=True)) for at in range(len(rows))]


def check(case):
    model = case.model
    rows = solutions(model)
    found = shown(model, model.declared, rows)
    assert sorted(found) == sorted(case.meaning)
    assert model.score(rows, case.theta) == pytest.approx([case.meaning[row][0] for row in found], abs=1e-9)
    for row, outputs in zip(found, shown(model, model.outputs, rows), strict=True):
        expected = [value if isinstance(value, str | int) else float(value) for value in case.meaning[row][1]]
        assert list(outputs) == pytest.approx(expected)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(random_models(logdet=True))
def test_solutions_scores_and_outputs_are_those_of_plain_python(case):
    check(case)
