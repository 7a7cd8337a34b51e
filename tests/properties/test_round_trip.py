"""A drawn model goes to a file, through a solver to its solution file, and back by `decode`."""

import json
import subprocess
import warnings

import highspy
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from properties.effort import SECONDS, examples, unless_refused
from properties.models import models

import xcd
from xcd.backends.cbc import executable

AWKWARD = ["a b", "a_b", "x >= 1\nEnd", "Zoë", "Zoe", "夜", "", "1e5", "#", "(obj:1)", "z" * 200, "z" * 201, "-", "'"]
# Every model gets these too, so that each has such labels, as keys and as values, and a wide integer.
MORE = """
set Odd = {%s}
var end[Odd]: Odd
var e9: -2**%d..2**%d
constraint inf: alldifferent(end) and e9 == %d + (end[%s] == %s)
factor 0.5 * (end[k] == k) for k in Odd
"""


def by_cbc(path):
    command = [executable(), path.name, "-ratioGap", "0", "-solve", "-solution", "found.sol"]
    subprocess.run(command, cwd=path.parent, capture_output=True, timeout=SECONDS)


def by_highs(path):
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("mip_rel_gap", 0)
    assert highs.readModel(str(path)) == highspy.HighsStatus.kOk
    highs.setOptionValue("time_limit", 1.0)
    highs.run()
    assume(highs.getModelStatus() != highspy.HighsModelStatus.kTimeLimit)
    highs.writeSolution(str(path.with_name("found.sol")), 0)


@pytest.mark.parametrize("suffix", ["lp", "mps"])
@pytest.mark.parametrize("solve", [by_cbc, by_highs])
@examples(7)
@given(
    case=models(weights=("1", "0.7", "-1.25")),
    labels=st.lists(st.sampled_from(AWKWARD), min_size=2, max_size=3, unique=True),
    bits=st.sampled_from([2, 21, 24, 40, 62]),
)
def test_the_best_score_comes_back(tmp_path_factory, solve, suffix, case, labels, bits):
    path, quoted = tmp_path_factory.mktemp("trip") / f"drawn.{suffix}", [json.dumps(label) for label in labels]
    bits = min(bits, 24) if solve is by_cbc else bits
    more = MORE % (", ".join(quoted), bits, bits, 2**bits - 3, quoted[0], quoted[0])
    compiled = xcd.parse(case.text + more).compile()
    with unless_refused(), warnings.catch_warnings(record=True, action="always") as doubts:
        compiled.write(path)
    # CBC does give false proofs on the files that are warned of.
    assume(not doubts or solve is by_highs)
    solve(path)
    if not len(case.solutions):
        with pytest.raises(xcd.DataError, match=r"holds no solution|cannot be read"):
            compiled.decode(path.with_name("found.sol"))
        return
    found = compiled.decode(path.with_name("found.sol"))
    best = case.model.score(case.solutions, case.theta).max() + 0.5 * len(labels)
    assert found.score == pytest.approx(best, rel=1e-6, abs=1e-4)
    assert found.assignment["end"] == labels
    assert found.assignment["e9"] == 2**bits - 2
