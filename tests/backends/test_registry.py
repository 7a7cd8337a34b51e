import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import MODELS, ground

import xcd
from xcd.backends.milp import MilpOracle
from xcd.backends.registry import installed, open_oracle, resolve
from xcd.backends.solver import Outcome
from xcd.compiler.budget import Budget
from xcd.dsl.errors import Unsupported, UsageError

PAGE = Path(__file__).parents[2] / "docs" / "backends.md"
KNAPSACK = ground((MODELS / "knapsack.xcd").read_text())


def test_auto_picks_by_purpose():
    pytest.importorskip("pycryptosat")
    assert [resolve("auto", KNAPSACK, purpose) for purpose in ("cells", "optimise")] == ["cms", "cbc"]


def test_no_floating_point_proof_is_taken_on_wide_numbers():
    model = ground("var x: 0..2**40\nvar s: bool\nconstraint s -> x == 123456789012\nfactor s")
    assert open_oracle("cbc", model).optimise(model.start, Budget()).verdict == "unknown"
    assert open_oracle("auto", model, purpose="optimise").optimise(model.start, Budget()).verdict == "yes"
    impossible = ground("var x: 0..2**40\nvar y: 0..2**40\nconstraint x < y and y < x")
    with pytest.raises(Unsupported, match="41 bits"):
        open_oracle("cbc", impossible).solve(Budget())


def test_a_wrong_name_is_refused_with_the_choices():
    with pytest.raises(UsageError, match="did you mean `highs`"):
        resolve("hihgs", KNAPSACK, "solve")
    with pytest.raises(Unsupported, match="pulp:PULP_CBC_CMD"):
        resolve("pulp:nothing", KNAPSACK, "solve")


@pytest.mark.parametrize("name", ["cvxpy:scipy", "pulp:HiGHS"])
def test_other_solvers_of_cvxpy_and_pulp(name):
    answer = open_oracle(name, KNAPSACK, purpose="optimise").optimise(KNAPSACK.start, Budget())
    assert (answer.verdict, answer.row.tolist()) == ("yes", [8, 2])


def test_a_false_point_is_excluded_and_the_search_goes_on():
    from xcd.backends.cbc import Cbc

    def careless(problem):
        return Outcome("solved", [np.array([1.0, 5.0, 3.0])]) if oracle.calls == 1 else Cbc()(problem)

    oracle = MilpOracle(careless, KNAPSACK)
    assert (oracle.optimise(KNAPSACK.start, Budget()).row.tolist(), oracle.calls) == ([8, 2], 2)


def test_the_plug_in_of_the_manual_installs_and_answers(tmp_path, monkeypatch):
    code, project = re.findall(
        r"```\w+\n(.*?)```", PAGE.read_text().partition("## A backend of your own")[2], re.DOTALL
    )
    source, site = tmp_path / "source", tmp_path / "site"
    source.mkdir()
    (source / "xcd_scipy.py").write_text(code)
    (source / "pyproject.toml").write_text(project)
    install = ["-m", "pip", "install", "--quiet", "--no-index", "--no-build-isolation", "--target", site, source]
    subprocess.run([sys.executable, *install], check=True)
    monkeypatch.syspath_prepend(site)
    assert ("scipy", True, "a plug-in") in installed()
    assert open_oracle("scipy", KNAPSACK).optimise(KNAPSACK.start, Budget()).row.tolist() == [8, 2]


def test_a_plug_in_may_import_from_the_modules_of_the_first_release():
    import xcd.backends as surface
    from xcd.backends import isolated, protocol, solver
    from xcd.backends.cbc import Cbc
    from xcd.compiler.milp.matrix import as_matrix

    def solve(problem):
        assert isinstance(problem, solver.Problem)
        assert as_matrix(problem.program).values.tolist() == problem.matrix.values.tolist()
        return Cbc()(problem)

    assert MilpOracle(solve, KNAPSACK, ()).optimise(KNAPSACK.start, Budget()).row.tolist() == [8, 2]
    released = [protocol.Answer, protocol.Cell, isolated.Isolated, MilpOracle, solver.Problem, protocol.Oracle]
    assert [getattr(surface, name) for name in surface.__all__] == [*released, Outcome, protocol.Parities]


def test_a_backend_can_be_given_as_the_callable_itself():
    from xcd.backends.cbc import Cbc

    def mine(model, bits=()):
        return MilpOracle(Cbc(), model, bits)

    best = xcd.load(MODELS / "knapsack.xcd").map(backend=mine)
    assert (best.guarantee, best.report["backend"]) == ("exact", "mine")
    model = xcd.parse("var x: 0..127  constraint x % 5 != 1")
    here, there = (model.sample(8, backend=mine, reuse_cells=True, seed=1, jobs=jobs) for jobs in (1, 2))
    assert here.report["backend"] == "mine" and here.report["xors"] > 0
    assert here["x"].tolist() == there["x"].tolist()


@pytest.mark.parametrize(
    ("wrong", "cause"), [(lambda problem: None, "takes other arguments"), (lambda model, bits: 3, "returned a `int`")]
)
def test_a_callable_that_is_no_backend_is_refused(wrong, cause):
    with pytest.raises(UsageError, match=cause):
        xcd.load(MODELS / "knapsack.xcd").map(backend=wrong)
