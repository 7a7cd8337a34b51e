import time

import pytest
from support import MODELS, ground

from xcd.compiler.budget import Budget
from xcd.engines.base import Settings
from xcd.engines.queries.conflict import minimal_conflict

CONFLICT = (MODELS / "conflict.xcd").read_text()


@pytest.mark.parametrize("backend", ["auto", "cbc", "highs"])
def test_names_only_the_constraints_that_conflict(backend):
    conflict = minimal_conflict(ground(CONFLICT), Settings(backend=backend))
    assert conflict.minimal
    assert [origin.name for origin in conflict.origins] == ["spread", *["narrow"] * 4]


def test_names_only_the_loop_values_that_conflict():
    model = ground("var x[1..9]: 1..9\nconstraint rises: x[i] < x[i + 1] for i in 1..8\nconstraint x[3] >= x[5]")
    found = [(origin.span.line, origin.loop) for origin in minimal_conflict(model, Settings()).origins]
    assert found == [(2, (("i", 3),)), (2, (("i", 4),)), (3, ())]


def test_a_model_with_a_solution_has_no_conflict():
    assert minimal_conflict(ground("var x: 1..3\nconstraint x > 1"), Settings()).origins == ()


def test_out_of_time_the_set_is_not_called_minimal():
    conflict = minimal_conflict(ground(CONFLICT), Settings(budget=Budget(time.time() - 1)))
    assert (conflict.minimal, len(conflict.origins)) == (False, 6)
