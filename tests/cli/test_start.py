"""`--start` and `start=`: the user's own solutions."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import MODELS

import xcd
from xcd.api import run

ROSTER = (MODELS / "roster.xcd", "--data", MODELS / "roster.json")
RISING = "var x[1..3]: 1..5\nconstraint rises: x[i] < x[i + 1] for i in 1..2\nfactor x[2]\n"
QUESTIONS = ["sample", "count", "marginals", "map"]


@pytest.fixture
def handed(monkeypatch):
    """The starts that each question's engine is chosen with."""
    seen, choose = [], run.choose

    def watched(name, model, settings, *rest):
        seen.append(settings.starts)
        return choose(name, model, settings, *rest)

    monkeypatch.setattr(run, "choose", watched)
    return seen


@pytest.mark.parametrize(
    ("words", "file", "count"),
    [
        (["sample", "-n", 3], "start.csv", 3),
        (["sample", "-n", 3], "start.jsonl", 3),
        (["map"], "start.json", 1),
        (["map", "-k", 2], "start.json", 2),
        (["map"], "start.csv", 1),
    ],
)
def test_what_is_written_can_be_a_start(cli, handed, words, file, count):
    assert cli(words[0], *ROSTER, *words[1:], "-o", file).status == 0
    assert cli("count", *ROSTER, "--start", file).status == 0
    assert handed[0] is None
    assert len(handed[-1]) == count


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_start_reaches_the_engines_and_leaves_an_exact_answer_alone(cli, handed, question):
    Path("m.xcd").write_text(RISING)
    Path("start.json").write_text(json.dumps({"x": [1, 2, 4]}))
    started = cli(question, "m.xcd", "--seed", 1, "--start", "start.json")
    assert handed[0].tolist() == [[1, 2, 4]]
    assert started == cli(question, "m.xcd", "--seed", 1)


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_start_that_breaks_a_rule_is_named_with_the_rule(cli, question):
    Path("m.xcd").write_text(RISING)
    Path("start.csv").write_text("x[1],x[2],x[3]\n1,2,3\n1,4,3\n")
    done = cli(question, "m.xcd", "--start", "start.csv")
    assert (done.status, done.out) == (1, "")
    assert all(part in done.err for part in ("start.csv:3", "rises", "i = 2"))


def test_a_start_is_neither_overwritten_nor_shared_among_examples(cli):
    Path("m.xcd").write_text(RISING)
    Path("start.json").write_text(json.dumps({"x": [1, 2, 4]}))
    assert "would be overwritten" in cli("map", "m.xcd", "--start", "start.json", "-o", "start.json").err
    assert cli("map", "m.xcd", "--start", "start.json", "--each", "start.json").status == 2


def test_the_api_takes_results_and_dicts(handed):
    model = xcd.parse(RISING)
    drawn = model.sample(4, seed=1)
    for start, count in (model.map(), 1), (model.map(2), 2), (drawn, 4), (drawn.to_pandas(), 4), ({"x": [1, 2, 3]}, 1):
        assert model.count(start=start).log_z == pytest.approx(model.count().log_z)
        assert len(handed[-2]) == count


def test_a_start_must_be_whole_obey_the_evidence_and_have_weight():
    model = xcd.parse(RISING)
    with pytest.raises(xcd.DataError, match=r"no value for `x\[2\]`"):
        model.map(start={"x": [1, None, 3]})
    with pytest.raises(xcd.DataError, match=r"x\[1\] == 2"):
        model.map(start={"x": [1, 2, 3]}, given="x[1] == 2")
    twins = xcd.parse("data L[1..2, 1..2]: real  var s[1..2]: bool  factor logdet(L, s)", data={"L": np.ones((2, 2))})
    with pytest.raises(xcd.DataError, match="weight of zero"):
        twins.sample(start={"s": [True, True]})
