import json

import cvxpy
import highspy
import numpy as np
import pulp
import pytest
from support import MODELS, ground

from xcd.compiler.milp.export import exported
from xcd.dsl.errors import UsageError
from xcd.formats.milp_export import write_milp

SHIFTS = """
var duty[1..2]: {"off", "day", "night"}
var load: 3..9
constraint duty[1] != duty[2]
factor load + 2 * (duty[1] == "night") + 0.5
"""


def read_by_highs(path):
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("mip_rel_gap", 0)
    assert highs.readModel(str(path)) == highspy.HighsStatus.kOk
    highs.run()
    return highs


@pytest.mark.parametrize("suffix", ["lp", "mps"])
def test_labels_stay_text_and_names_distinct(tmp_path, suffix):
    labels = ["a b", "a_b", "a+b", "x >= 1\nEnd", "Zoë", "Zoe", "夜", "", "z" * 300, "z" * 301]
    names = ["end", "info", "e1", "st", "RHS", "BOUNDS", "nan"]
    text = f"set L = {{{json.dumps(labels)[1:-1]}}}\nvar on[L]: bool\nfactor sum(on)\n"
    model = ground(
        text + "".join(f"var {name}: 0..3\nconstraint {name}: {name} < 3\nfactor {name}\n" for name in names)
    )
    write_milp(tmp_path / f"model.{suffix}", exported(model, model.start))
    highs = read_by_highs(tmp_path / f"model.{suffix}")
    assert highs.getObjectiveValue() == (len(labels) + 2 * len(names)) * (1 if suffix == "lp" else -1)
    assert {"on(a_b)", "on(a_b)#2", "on(Zoe)"} <= set(highs.getLp().col_names_)


def test_parity_rows_follow_the_seed(tmp_path):
    model = ground((MODELS / "latin.xcd").read_text(), n=4)
    texts = []
    for seed in 1, 1, 2:
        write_milp(tmp_path / "model.lp", exported(model, model.start, xors=3, seed=seed))
        texts.append((tmp_path / "model.lp").read_text())
    assert texts[0] == texts[1] != texts[2]
    assert texts[0].count("- 2 _k") == 3


def test_a_pulp_problem_can_be_extended():
    problem = exported(ground(SHIFTS), np.zeros(0)).to_pulp()
    problem += problem.variable("load") + 4 * problem.variable("duty[1]", "night") <= 8
    problem.solve(pulp.HiGHS(msg=False))
    assert (problem.objective.value(), problem.variable("load").value()) == (8.5, 8)
    with pytest.raises(UsageError, match="did you mean `load`"):
        problem.variable("lod")
    with pytest.raises(UsageError, match="off, day, night"):
        problem.variable("duty[1]")


def test_a_cvxpy_problem_can_be_extended():
    problem = exported(ground(SHIFTS), np.zeros(0)).to_cvxpy()
    extended = cvxpy.Problem(problem.objective, [*problem.constraints, problem.variable("duty[2]", "night") == 1])
    assert extended.solve(solver="HIGHS") == pytest.approx(9.5)
    assert problem.variable("load").value == pytest.approx(9)
