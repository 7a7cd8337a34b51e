import pulp
from support import ground

from xcd.backends import via_pulp
from xcd.backends.solver import MilpProblem
from xcd.compiler.milp.lower import lower


def test_glpk_gets_whole_seconds_and_a_search_that_used_them_proves_nothing(monkeypatch):
    limits, clock = [], iter([0.0, 2.0])

    class Glpk:
        def __init__(self, msg, timeLimit):
            limits.append(timeLimit)

    monkeypatch.setattr(pulp, "GLPK_CMD", Glpk)
    monkeypatch.setattr(pulp.LpProblem, "solve", lambda posed, _: posed.assignStatus(pulp.LpStatusInfeasible))
    monkeypatch.setattr(via_pulp, "time", type("Clock", (), {"monotonic": clock.__next__}))
    problem = MilpProblem(lower(ground("var x: 0..3")).program, None, 2.5)
    assert (via_pulp.solve(problem, "GLPK_CMD").status, limits) == ("stopped", [2])
