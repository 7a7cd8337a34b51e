"""Independent parts, solved apart."""

from dataclasses import replace

import numpy as np
import pytest
from exact_checks import assert_exact, task_of
from support import ground, solutions

from xcd.compiler.budget import Budget
from xcd.compiler.pipeline import presolve
from xcd.dsl.errors import NoSolution
from xcd.engines.exact import methods
from xcd.engines.shared.race import within


@pytest.mark.parametrize("projection", [None, (0, 1, 3, 4, 5)])
@pytest.mark.parametrize("evidence", ["hub == 1", "hub == 1 and hub + a[1] + a[2] > 6"])
def test_parts_that_evidence_separates(monkeypatch, projection, evidence):
    monkeypatch.setattr("xcd.engines.exact.components._TINY", 1)
    model = ground(
        f"""
        var hub: 0..2
        var a[1..3]: 0..3
        var b[1..3]: 0..3
        param w
        constraint {evidence}
        constraint sum(a) + hub <= 5
        constraint alldifferent(b) and b[1] != hub
        factor w * a[1] + w * b[2] + 0.5 * hub
        """
    )
    model = replace(model, projection=projection)
    try:
        presolved = presolve(model, Budget(), merge=False)
    except NoSolution:
        assert not len(solutions(model))
        return
    task = task_of(presolved.model)
    engine = within(methods.solve(task), lambda cost: True)
    assert_exact(engine, model.start if projection else np.array([0.4]))
