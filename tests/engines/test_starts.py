import numpy as np
import pytest
from support import ground, solutions

from xcd.compiler.budget import Budget
from xcd.compiler.pipeline import presolve
from xcd.engines.base import Settings
from xcd.engines.shared.starts import known_solutions


@pytest.mark.parametrize(
    "text",
    [
        "var x[1..3, 1..3]: bool\nconstraint sum(x[i, :]) == 1 for i in 1..3\nconstraint sum(x[:, 1]) <= 1",
        "var a: 3..90\nvar b: 0..5\nconstraint a % 8 == 3\nconstraint a + b < 70",
        "var a: 0..9\nvar b: 0..9\nvar c: 0..12\nconstraint c == a + b\nconstraint a in {2, 7}",
        "var a: 0..40\nvar b: 0..3\nvar c: 0..1\nconstraint a == 0 -> b > c\nconstraint c == 1",
    ],
)
def test_every_solution_is_carried_through_presolve(text):
    model = ground(text)
    presolved, rows = presolve(model, Budget()), solutions(model)
    inner = presolved.encode(rows)
    assert presolved.steps
    assert presolved.model.valid(inner).all()
    assert np.array_equal(presolved.encode(presolved.decode(inner, np.random.default_rng(0))), inner)
    whole = presolve(model, Budget(), merge=False)
    assert np.array_equal(whole.decode(whole.encode(rows), None), rows)


def test_only_starts_that_solve_the_model_are_known():
    model = ground("var x[1..2]: 0..3\nconstraint x[1] < x[2]")
    assert known_solutions(model, Settings(starts=np.array([[0, 1], [1, 1], [2, 9]]))).tolist() == [[0, 1]]
    assert known_solutions(model, Settings(starts=np.array([[0, 1, 2]]))).shape == (0, 2)
