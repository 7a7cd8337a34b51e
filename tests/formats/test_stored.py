"""Samples, examples and weights: the stored files keep opening, and are what is written today."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from support import ground

from xcd.dsl.errors import DataError
from xcd.formats.atomic import atomic_write
from xcd.formats.examples import observe, read_examples
from xcd.formats.samples import as_arrays, as_frame, as_records, write_samples
from xcd.formats.weights import read_weights, write_weights

STORED = Path(__file__).with_name("stored")
ROWS = np.array([[0, 1, 2, 0, 1, 0, 1, 2**64 - 1], [2, 2, 1, 0, 0, 0, 0, 7]], dtype=object)
THETA = np.arange(10) / 4


def stored(name):
    return (STORED / name).read_text(encoding="utf-8")


def roster(*nurses):
    return ground(stored("roster.xcd"), Nurse=list(nurses or ["Ana", "Zoë"]))


def observed(examples, model):
    rows, seen = observe(read_examples(examples), model)
    return np.where(seen, rows, None).tolist()


@pytest.mark.parametrize(("format", "name"), [("jsonl", "jsonl"), ("csv", "csv"), ("table", "txt")])
def test_samples_are_written_as_stored(format, name):
    stream = io.StringIO()
    write_samples(stream, roster(), ROWS, format)
    assert stream.getvalue() == stored(f"samples.{name}")


@pytest.mark.parametrize("name", ["samples.jsonl", "samples.csv"])
def test_stored_samples_read_as_examples(name):
    assert observed(STORED / name, roster()) == ROWS.tolist()


def test_records_frames_and_arrays():
    model = roster()
    assert observed(as_records(model, ROWS), model) == ROWS.tolist()
    assert observed(as_frame(model, ROWS), model) == ROWS.tolist()
    assert as_arrays(model, ROWS)["duty"][0].tolist() == [["day", "night, late"], ["=off", "day"]]


@pytest.mark.parametrize(
    "label", ["=1+1", "+x", "-", "@a", " padded ", "'quoted", "'=x", 'a"b', "a;b", "a\nb", "", "1"]
)
def test_any_label_survives_csv_and_is_no_formula(tmp_path, label):
    model = ground(f'var c: {{"plain", {json.dumps(label)}}}')
    with atomic_write(tmp_path / "s.csv") as stream:
        write_samples(stream, model, np.array([[1], [0], [1]]), "csv")
    assert (tmp_path / "s.csv").read_text().split("\n")[1].lstrip('"')[0] not in "=+-@"
    assert observed(tmp_path / "s.csv", model) == [[1], [0], [1]]


SMALL = "var x[1..2, 1..1]: 0..9 var late: bool output total = sum(x)"


@pytest.mark.parametrize(
    "content",
    [
        '"x[1,1]","x[2,1]",late\n1,2,true\n3,,false\n',
        "x[1,1],x[2,1],late\n1,2,true\n3,,false\n",
        "\ufeffSurvey of March\r\n\r\nid;LATE;X[2, 1];X[1, 1];total\r\n7;TRUE;2,0;1;99\r\n;;;;\r\n8;0;;3;99\r\n",
        "late\tx[1,1]\tx[2,1]\n 1 \t1\t2\nno\t3\t\n",
        '{"x": [[1], [2]], "late": true}\n\n{"x": {"1": [3]}, "late": false, "total": 0}',
        '[{"x": [[1], [2]], "late": true},\n {"x": [[3], [null]], "late": false}]',
    ],
    ids=range(6),
)
def test_examples_saved_in_many_ways(tmp_path, content):
    (tmp_path / "examples").write_bytes(content.encode())
    assert observed(tmp_path / "examples", ground(SMALL)) == [[1, 2, 1], [3, None, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"late": true}\n{"lat": true}', "examples:2: the model has nothing called `lat`; did you mean `late`"),
        ('{"x": [[1], [10]]}', r"examples:1: `x\[2,1\]`: `10` is not in \{0..9\}"),
        ('{"late": true}\n{"late": tru', "examples:2:10: not valid JSON"),
        ("x[1,1];x[3,1]\n1;2\n", r"`x\[3,1\]` is not one cell of `x`"),
        ("x[1,1];x[2,1];late\n1;2;true\n1;2\n", "examples:3: this row has 2 cells"),
        ("1,2,1\n3,4,0\n", "the first row must name the variables"),
        ("", "there are no examples"),
    ],
    ids=range(7),
)
def test_faulty_examples(tmp_path, content, message):
    (tmp_path / "examples").write_text(content)
    with pytest.raises(DataError, match=message):
        observed(tmp_path / "examples", ground(SMALL))


def test_cells_left_out_of_a_keyed_boolean_array_are_false():
    assert observed([{"p": {"2": True}}, {}], ground("var p[1..3]: bool")) == [[0, 1, 0], [None] * 3]


def test_weights_are_written_as_stored_and_read_back(tmp_path):
    write_weights(tmp_path / "w.json", roster(), THETA, {"engine": "exact"})
    assert (tmp_path / "w.json").read_text(encoding="utf-8") == stored("weights.json")
    theta, warnings = read_weights(STORED / "weights.json", roster())
    assert (theta.tolist(), warnings) == (THETA.tolist(), [])


def test_weights_meet_changed_data_by_label():
    theta, warnings = read_weights(STORED / "weights.json", roster("Bo", "Zoë", "Ana"))
    assert theta[:9].tolist() == [9, 9, 9, *THETA[3:6], *THETA[:3]]
    assert len(warnings) == 1
    assert "`taste[Bo,day]`" in warnings[0]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"format": 2, "params": {}}, "this xcd reads format 1"),
        ({"format": 1, "params": {"bais": 1}}, "no param `bais`; did you mean `bias`"),
        ({"format": 1, "params": {"taste": [[1, 2, 3]]}}, "must have 2 values, not 1"),
        ({"format": 1, "params": {"bias": "1,5"}}, "expected a number"),
    ],
)
def test_faulty_weights(weights, message):
    with pytest.raises(DataError, match=message):
        read_weights(weights, roster())


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "out") as stream:
        stream.write("new")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "old")]
