import numpy as np
import pytest

from xcd.compiler import clauses
from xcd.compiler.build import Builder
from xcd.compiler.domain import BOOLEAN
from xcd.compiler.evaluate import evaluate
from xcd.compiler.nodes import variable


@pytest.mark.parametrize("count", [0, 1, 7, 8, 9, 300])
def test_clauses_checked_together_agree_with_the_evaluator(count, monkeypatch):
    monkeypatch.setattr(clauses, "_BYTES_AT_ONCE", 100)
    rng, builder = np.random.default_rng(count), Builder()
    bits = [variable(index, BOOLEAN) for index in range(12)]
    required = [
        builder.disjunction(
            bits[at] if rng.random() < 0.5 else builder.negation(bits[at])
            for at in rng.choice(np.arange(2, 12), size, replace=False)
        )
        for size in (2, 3, 3, 4, 4, 5, 9)
    ]
    nested = builder.disjunction([bits[0], builder.conjunction(bits[1:3])])
    check, rows = clauses.ClauseCheck([*required, nested, bits[0]]), rng.integers(2, size=(count, 12))
    assert check.others == [nested, bits[0]]
    assert check(rows).tolist() == np.all(evaluate(required, rows), axis=0).tolist()
