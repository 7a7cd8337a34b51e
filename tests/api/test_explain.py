import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from properties.models import models

import xcd
from xcd.formats.samples import as_records

DEPOTS = """
set Site = {"north", "south"}
data demand[1..3]: int = [4, 5, 6]
var open[Site]: bool
var at[1..3]: Site
constraint link: at[c] == f -> open[f] for c in 1..3, f in Site
constraint room: sum(demand[c] * (at[c] == f) for c in 1..3) <= 10.5 * open[f] for f in Site
factor opening: -100 * open[f] for f in Site
factor -demand[c] * (at[c] == "south") for c in 1..3
"""
GOOD = {"open": [True, True], "at": ["north", "north", "south"]}
BAD = {"open": [True, False], "at": ["north", "south", "north"]}


def test_a_broken_rule_has_its_line_loop_values_and_sides():
    found = xcd.parse(DEPOTS).explain(BAD)
    assert not found.valid
    assert [(rule.name, rule.line, rule.loop) for rule in found.broken] == [
        ("link", 6, {"c": 2, "f": "south"}),
        ("room", 7, {"f": "south"}),
    ]
    assert [str(reason) for reason in found.broken[0].reasons] == [
        '`at[c] == f` is true: "south" == "south"',
        "`open[f]` is false",
    ]
    assert found.broken[1].reasons[0].sides == (5, 0)
    assert [(share.line, share.score) for share in found.factors] == [(8, -100), (9, -5)]
    assert found.score == -105


@pytest.mark.parametrize(
    ("rule", "reasons"),
    [
        ("at_most(1, [x[i] == 1 for i in 1..3])", ["`sum(bs) <= k` is false: 2 <= 1"]),
        ("all(x[i] < x[i + 1] for i in 1..2)", ["`x[i] < x[i + 1]` is false for i = 2: 3 < 1"]),
        ("alldifferent(x)", ["`alldifferent(x)` is false: 1 comes 2 times"]),
        ("not (x[1] == 2 or x[2] == 3)", ["`x[2] == 3` is true: 3 == 3"]),
        (
            "if x[1] > 1 then true else x[2] in 1..2",
            ["`x[1] > 1` is false: 1 > 1", "`x[2] in 1..2` is false: 3 in 1..2"],
        ),
        ("x[2] < 3 and x[x[2] + 1] == 1", ["`x[2] < 3` is false: 3 < 3"]),
        ("v < 3 for v in x", ["`v < 3` is false: 3 < 3"]),
        ("0.1 <= x[1] / 4 <= 0.2", ["`0.1 <= x[1] / 4 <= 0.2` is false: 0.1 <= 0.25 <= 0.2"]),
        ("1 > 2", ["`1 > 2` is false: 1 > 2"]),
    ],
)
def test_the_reasons_are_the_conditions_that_settle_the_rule(rule, reasons):
    (broken,) = xcd.parse(f"var x[1..3]: 1..3\nconstraint {rule}").explain({"x": [1, 3, 1]}).broken
    assert list(map(str, broken.reasons)) == reasons


def test_evidence_and_a_factor_that_forbids_are_rules_too():
    model = xcd.parse("var x: 0..3\nfactor share: log(x)").given("x >= 2")
    assert [rule.name for rule in model.explain({"x": 0}).broken] == ["share", "x >= 2"]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(models(wide=False))
def test_verdicts_and_scores_equal_the_evaluators(case):
    model = xcd.parse(case.text)
    ground, theta = model._problem.ground, model._problem.theta
    rows = case.rows[:: len(case.rows) // 20 + 1]
    found = model.explain(as_records(ground, rows))
    assert [one.valid for one in found] == ground.valid(rows).tolist()
    assert [sum(share.score for share in one.factors) for one in found] == pytest.approx(ground.score(rows, theta))


def test_the_command_reads_what_map_and_people_write(cli):
    Path("m.xcd").write_text(DEPOTS)
    cli("map", "m.xcd", "-k", 2, "-o", "best.json")
    cli("map", "m.xcd", "-o", "best.csv")
    Path("typed.json").write_text(json.dumps(BAD, indent=2))
    Path("both.jsonl").write_text(f"{json.dumps(GOOD)}\n{json.dumps(BAD)}\n")
    for name, valid in ("best.json", [1, 1]), ("best.csv", [1]), ("typed.json", [0]), ("both.jsonl", [1, 0]):
        lines = cli("explain", "m.xcd", name, "--json").out.splitlines()
        assert [json.loads(line)["valid"] for line in lines] == valid
    done = cli("explain", "m.xcd", "both.jsonl")
    assert "both.jsonl:2: breaks 2 rules; score -105\n  `link` (m.xcd:6) for c = 2" in done.out


def test_each_assignment_may_bring_its_data():
    model = xcd.parse("data most: int\nvar x: 0..9\nconstraint x <= most")
    assert [one.valid for one in model.explain([{"most": 3, "x": 4}, {"most": 5, "x": 4}])] == [False, True]


def test_a_missing_value_is_named():
    with pytest.raises(xcd.DataError, match=r"no value for `at\[2\]`"):
        xcd.parse(DEPOTS).explain({**GOOD, "at": ["north", None, "south"]})
