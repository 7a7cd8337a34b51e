"""Solvers' solution files, in the forms that CBC 2.10, HiGHS 1, SCIP and Gurobi give them."""

import json
import runpy
import subprocess
from pathlib import Path

import pulp
import pytest

import xcd
from xcd.backends.cbc import executable

MODEL = """
data most: int = 6
var duty[1..2]: {"off", "day shift", "night"}
var load: -3..9
constraint apart: duty[1] != duty[2]
constraint light: duty[1] == "night" -> load <= most
factor load + 4 * (duty[1] == "night") + (duty[2] == "day shift") + 0.5
"""
BEST = {"duty": ["night", "day shift"], "load": 6}
FILES = {
    "cbc": "Optimal - objective value -11.5\n 0 ONE 1 0\n"
    " 3 duty(1).night 1 -4\n 5 duty(2).day_shift 1 0\n 7 load 6 -1\n",
    "cbc with rows": "Stopped on time - objective value 11.5\n 0 load 9 0\n 1 apart 1 0\n"
    " 0 ONE 1 0\n 3 duty(1).night 1 4\n 5 duty(2).day_shift 1 0\n** 7 load 6.0000001 1\n",
    "highs": "Model status\nOptimal\n\n# Primal solution values\nFeasible\nObjective 11.5\n# Columns 4\n"
    "duty(1).off -0\nduty(1).night 1\nduty(2).day_shift 0.9999999999\nload 6\n# Rows 1\nload 9\n",
    "highs sparse": "Model status\nOptimal\n\n# Primal solution values\nFeasible\n# Columns -3 sparse\n"
    "duty(1).night 1 3\nduty(2).day_shift 1 5\nload 6 7\n",
    "highs pretty": "Columns\n Index Status Lower Upper Primal Dual Type Name\n 3 0 1 1 Integer duty(1).night\n"
    " 5 0 1 1 Integer duty(2).day_shift\n 7 -3 9 6 Integer load\nRows\n\nModel status: Optimal\n",
    "scip": "solution status: optimal solution found\nobjective value:  11.5\n"
    "duty(1).night  1 \t(obj:4)\nduty(2).day_shift  1 \t(obj:1)\nload  6 \t(obj:1)\nONE  1 \t(obj:0.5)\n",
    "gurobi": "# Objective value = 1.15e+01\r\nONE 1\r\nduty(1).night 1\r\nduty(2).day_shift 1\r\nload 6.0e+00\r\n",
}


@pytest.fixture
def write(cli):
    Path("m.xcd").write_text(MODEL)
    sizes = cli("compile", "m.xcd", "-o", "m.lp").out
    assert sizes.startswith("m.lp: 6 rows, 8 columns, 14 nonzeros\n  ") and "`apart`: 3 rows, 6 nonzeros" in sizes
    unit = next(word for word in Path("m.lp").read_text().split() if word.startswith("_one"))
    return lambda text: Path("f.sol").write_bytes(text.replace("ONE", unit).encode())


@pytest.mark.parametrize("solver", FILES)
def test_each_solvers_file_is_read(cli, write, solver):
    write(FILES[solver])
    found = json.loads(cli("decode", "m.xcd", "f.sol", "--json").out)
    assert (found["assignment"], found["score"], found["optimal"]) == (BEST, 11.5, False)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("load 6.0e+00", "load 7", "f.sol: this assignment breaks 1 rule\n  `light` (m.xcd:6)"),
        ("load 6.0e+00", "load 5.5", "`load` is 5.5, which is not a whole number"),
        ("load 6.0e+00", "load -4", "`load` is -4, which is not among its declared values"),
        ("load 6.0e+00", "load 6,0", "f.sol:5: the value of `load` must be a number"),
        ("load 6.0e+00", "load 6\nload 6", "f.sol:6: the column `load` is given twice"),
        ("load", "laod", "another model, or of other data: this one has no column `laod`; did you mean `load`"),
        ("load", "duty(1).off 1\nload", "`duty[1]` must have one value, but `duty(1).off` is 1, `duty(1).night` is 1"),
        ("ONE", "_one.0.0", "another model, or of other data: the variables differ"),
        ("# Objective value = 1.15e+01", "solution status: infeasible", "holds no solution; the solver says"),
        ("# Objective value = 1.15e+01", "Infeasible - objective value 3", "the solver says `Infeasible`"),
        ("# Objective value = 1.15e+01", "Problem: m has 3 rows", "f.sol:1: expected a column's name and value"),
    ],
)
def test_a_bad_file_says_what_is_wrong(cli, write, old, new, message):
    write(FILES["gurobi"].replace(old, new))
    done = cli("decode", "m.xcd", "f.sol")
    assert done.status == 1 and message in done.err


def test_a_file_of_other_data_is_not_decoded_but_can_be_a_start_or_be_explained(cli, write):
    write(FILES["cbc"])
    assert "of other data, params or evidence" in cli("decode", "m.xcd", "f.sol", "-D", "most=7").err
    assert json.loads(cli("map", "m.xcd", "--start", "f.sol", "-D", "most=7", "--json").out)["score"] == 12.5
    assert "`load <= most` is false: 6 <= 5" in cli("explain", "m.xcd", "f.sol", "-D", "most=5").out
    assert "breaks 1 rule" in cli("map", "m.xcd", "--start", "f.sol", "--given", 'duty[1] == "off"').err


def test_mps_minimises_the_negated_score_and_parity_rows_need_no_flag(cli):
    Path("m.xcd").write_text("var x: 0..99  factor x + 0.5")
    for flags in [], ["--xors", 2, "--seed", 1]:
        cli("compile", "m.xcd", "-o", "m.mps", *flags)
        subprocess.run([executable(), "m.mps", "solve", "solution", "f.sol"], capture_output=True, check=True)
        score = json.loads(cli("decode", "m.xcd", "f.sol", "--json").out)["score"]
        assert float(Path("f.sol").read_text().split()[4]) == -score and score > (90 if flags else 99)
    assert Path("m.mps").read_text().startswith("* The objective is minimised, and is the negated score")


def test_a_file_with_no_rules_has_a_row_and_wide_numbers_are_warned_of(cli):
    Path("m.xcd").write_text("var x: 0..2**40  var y: 0..2**40")
    assert "warning: the rules have numbers of 41 bits" in cli("compile", "m.xcd", "-o", "m.lp").err
    Path("m.xcd").write_text("var b: bool")
    assert cli("compile", "m.xcd", "-o", "m.lp").out == "m.lp: 1 row, 2 columns, 1 nonzero\n"


def test_a_mapping_is_decoded():
    compiled = xcd.parse(MODEL).compile()
    problem = compiled.to_pulp()
    with pytest.raises(xcd.DataError, match="must be a number"):
        compiled.decode({column.name: column.value() for column in problem.variables()})
    problem.solve(pulp.HiGHS(msg=False))
    assert compiled.decode({column.name: column.value() for column in problem.variables()}).assignment == BEST


def test_the_depots_example_makes_its_round_trip(tmp_path, capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "depots" / "run.py"))["tour"](tmp_path, 4, 1)
    shown = capsys.readouterr().out
    best = xcd.load(tmp_path / "depots.xcd", tmp_path / "week.json").map(backend="cbc")
    assert f"score {best.score:.12g}," in shown and "`fits` (depots.xcd:11)" in shown and "reproduced" in shown
