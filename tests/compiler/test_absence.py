"""Loops that read variables, and cells that can be absent: their meaning, their formats and their faults."""

import io
import json

import numpy as np
import pytest

import xcd

PACKET = """
var n: 0..3
var byte[1..n]: 0..4
set Port = {"a", "b"}
var enabled[Port]: bool
var extra[p in Port where enabled[p]]: {"lo", "hi"}
output twice[i in 1..n] = 2 * byte[i]
output on = [p for p in Port where enabled[p]]
"""
ONE = ("n == 2", "n > 1 and byte[1] == 0 and byte[2] == 3", 'not enabled["a"] and enabled["b"] and extra["b"] == "hi"')
RECORD = {"n": 2, "byte": [0, 3], "enabled": [False, True], "extra": [None, "hi"], "twice": [0, 6], "on": ["b"]}


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("var n: 0..3  var x[1..n]: 5..6", 1 + 2 + 4 + 8),
        ("var n: 0..3  var x[1..n]: 1..3  constraint alldifferent(x)", 1 + 3 + 6 + 6),
        ("var n: 0..3  var x[1..n]: 1..3  constraint increasing(x)", 8),
        ("var n: 0..3  var x[1..n]: 1..3  constraint sum(x) == 3", 4),
        ("var n: 1..3  var x[1..n]: 0..2  constraint x[n] == 1 and max(x) == 1", 1 + 2 + 4),
        ("var n: 0..3  var x[1..n]: 0..2  constraint n > 0 -> mean(x) == 2", 4),
        ("var n: 0..3  var x[1..n]: bool  constraint i != n -> x[i + 1] != x[i] for i in 1..n", 1 + 2 + 2 + 2),
        ("var n: 0..3  var x[1..n]: bool  var k: 1..3  constraint k <= n and x[k]", 1 + 2 * 2 + 3 * 4),
        ("var n: 0..2  var m[1..n]: 0..1  var x[i in 1..n, j in 1..m[i]]: bool", 1 + 3 + 9),
        ("var n: 1..2  var x[1..n, 1..2]: 1..2  constraint alldifferent(x[:, j]) for j in 1..2", 4 + 4),
        ("var b[1..4]: bool  def on() = {i for i in 1..4 where b[i]}  constraint len(on()) == 2 and 1 in on()", 3),
        ("var b[1..4]: bool  def f(xs) = len(xs) > 1 and xs[2] == 3  constraint f([i for i in 1..4 where b[i]])", 4),
        ("var b[1..40]: bool  constraint i % 2 == 0 for i in 1..40 where b[i]", 2**20),
        ("var b[1..40]: bool  constraint sum(j for j in 1..2 where b[i]) == 3 * (i > 1) for i in 1..40", 1),
        ("var n: 0..2  var at[1..n]: 0..2  var size[1..n]: 1..2  constraint no_overlap(at, size)", 1 + 6 + 16),
        ("var n: 0..2  var x[1..n]: bool  constraint len(indices(x, 1)) == 2", 4),
    ],
)
def test_counts(text, count):
    assert xcd.parse(text).count().count == count


def test_an_absent_step_of_a_factor_adds_nothing():
    model = xcd.parse("var n: 0..2  var x[1..n]: 0..1  param w = 1  factor w + log(x[i]) for i in 1..n")
    assert model.count().log_z == pytest.approx(np.log(1 + np.e + np.e**2))


def test_every_format_shows_absence_and_reads_back(tmp_path):
    model = xcd.parse(PACKET)
    samples = model.sample(given=ONE)
    assert list(samples) == [RECORD]
    assert samples["byte"].tolist() == [[0, 3, None]]
    assert samples.to_pandas().iloc[0].isna().sum() == 4
    assert "byte[3]" in str(samples)
    for name in "one.jsonl", "one.csv":
        samples.save(tmp_path / name)
    assert json.loads((tmp_path / "one.jsonl").read_text()) == RECORD
    assert (tmp_path / "one.csv").read_text().splitlines()[1] == "2,0,3,,false,true,,hi,0,6,,b,"
    for examples in tmp_path / "one.jsonl", tmp_path / "one.csv", samples.to_pandas(), samples:
        assert model.score(examples).mean_log_likelihood == pytest.approx(-np.log(156 * 9))
        assert model.explain(examples)[0].valid


def test_nested_arrays_are_written_at_their_true_lengths():
    model = xcd.parse("var n: 0..3  var m[1..n]: 0..2  var x[i in 1..n, j in 1..m[i]]: 7..7")
    record = model.map(given="n == 2 and m[1] == 0 and m[2] == 1").assignment
    assert record == {"n": 2, "m": [0, 1], "x": [[], [7]]}
    assert model.explain(record).valid


def test_marginals_give_absence_its_own_share(cli):
    with open("model.xcd", "w") as file:
        file.write("var n: 0..1  var x[1..n]: 0..2")
    shares = json.load(io.StringIO(cli("marginals", "model.xcd", "--json").out))["marginals"]
    assert shares["x[1]"] == pytest.approx({"0": 0.25, "1": 0.25, "2": 0.25, "null": 0.25})


@pytest.mark.parametrize(
    ("example", "solutions"),
    [
        ({"n": 2, "x": [None, 1]}, 2),
        ({"n": 1, "x": [1, None]}, 1),
        ({"x": [0]}, 3),
        ({"x": [None, 0]}, 2),
        ({"n": 0}, 1),
    ],
)
def test_null_is_unobserved_and_a_value_shows_that_its_cell_is_there(example, solutions):
    model = xcd.parse("var n: 0..2  var x[1..n]: 0..1")
    assert model.score([example]).mean_log_likelihood == pytest.approx(np.log(solutions / 7))
    assert next(model.each([example])).count().count == solutions


@pytest.mark.parametrize(
    ("example", "message"),
    [
        ({"n": 1, "x": [1, 0]}, r"example 1: `x\[2\]` has a value, but the other variables make this cell absent"),
        ({"n": 2, "x": [1]}, r"example 1: `x\[2\]` is there, but the list ends before it"),
        ({"n": 2, "x": [1, 1, 1]}, "must have at most 2 values, not 3"),
    ],
)
def test_examples_that_contradict_their_lengths(example, message):
    with pytest.raises(xcd.DataError, match=message):
        xcd.parse("var n: 0..2  var x[1..n]: 0..1").score([example])


def test_an_explanation_blames_no_absent_member():
    model = xcd.parse("var n: 0..3  var x[1..n]: 0..2  constraint all(v > 1 for v in x) and alldifferent(x)")
    (rule,) = model.explain({"n": 1, "x": [1]}).broken
    assert [reason.found for reason in rule.reasons] == ["1 > 1"]
