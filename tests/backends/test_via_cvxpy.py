import numpy as np
import pytest
from support import ground

from xcd.backends import via_cvxpy
from xcd.backends.solver import MilpProblem
from xcd.compiler.milp.lower import lower


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("solver", ["HIGHS", "SCIPY"])
def test_the_best_point_so_far_is_kept_at_the_time_limit(solver):
    """Any small subset is a solution, and proving the best takes hours."""
    loads = np.random.default_rng(0).integers(100, 1000, (6, 60))
    sums = [" + ".join(f"{load} * x[{at}]" for at, load in enumerate(row)) for row in loads]
    rules = [f"constraint {total} <= {row.sum() // 2}  factor {total}" for total, row in zip(sums, loads, strict=True)]
    milp = lower(ground("\n".join(["var x[0..59]: bool", *rules])))
    objective = milp.objective(np.zeros(0))
    outcome = via_cvxpy.solve(MilpProblem(milp.program, objective, 0.8), solver)
    assert outcome.status == "stopped" and objective @ outcome.points[-1] > 0.8 * loads.sum() / 2
