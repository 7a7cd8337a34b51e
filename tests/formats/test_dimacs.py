"""Each dialect of DIMACS, against counts worked out by hand."""

import numpy as np
import pytest
from support import solutions

from xcd.dsl.errors import DataError, Source
from xcd.formats.dimacs import parse_dimacs, read_dimacs


def parsed(text):
    return parse_dimacs(Source("f.cnf", text.replace("|", "\n")))


def weighted_count(model):
    rows = solutions(model)
    if model.projection is not None:
        rows = np.array(list({tuple(row[list(model.projection)]): row for row in rows}.values()))
    return np.exp(model.score(rows, model.start)).sum()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("p cnf 0 0", 1),
        ("p cnf 3 1|1 -2 0", 6),
        ("c t mc|c 1 NAME|p cnf 2 2|p cnf 2 2|  1 1 2 0|1 -1 0", 3),
        ("p cnf 3 2|1|2 0 -3|0", 3),
        ("p cnf 2 1|1 2 0|%|0", 3),
        ("p cnf 2 1|1 2 0|-1 0", 1),
        ("p cnf 1 1|0", 0),
        ("p cnf 3 1|x 1 -2 3 0", 4),
        ("p cnf 2 2|x1 -2 0|x-1 0", 1),
        ("p cnf 2 1|x 1 1 0", 0),
        ("c ind 1 0|c ind 2|p cnf 4 1|1 2 3 0", 4),
        ("p cnf 3 1|1 2 0|c p show 1 2", 3),
        ("p cnf 2 1|c p show 0|1 2 0", 1),
        ("c ind is not given|p cnf 2 0", 4),
        ("p cnf 2 1|c p weight 1 0.5 0|c p weight -1 3|1 2 0", 4),
        ("p cnf 1 0|c p weight 1 1/4 0", 1.25),
        ("p cnf 2 0|c p weight -1 0 0", 2),
        ("p cnf 2 1|w 1 0.25|w 2 -1|1 2 0", 1.25),
        ("p cnf 1 0|w 1 1", 1),
        ("p cnf 1 0|w 1 2 0|w -1 3 0", 5),
        ("p cnf 2 1|c p weight 1 2 0|c p weight 2 0 0|2 0|c p show 1 0", 3),
    ],
)
def test_dialects(text, expected):
    assert weighted_count(parsed(text)) == pytest.approx(expected)


def test_only_the_projection_is_shown(tmp_path):
    (tmp_path / "f.cnf").write_bytes(b"\xef\xbb\xbfp cnf 4 1\r\nc p show 4 2 0\r\n1 -2 0\r\n")
    model = read_dimacs(tmp_path / "f.cnf")
    assert (model.projection, model.declared["x"].cell_names()) == ((1, 3), ["x[2]", "x[4]"])
    assert str(model.constraints[0].origin).startswith("`1 -2 0`")


def test_a_weight_below_every_double_is_not_zero():
    model = parsed("p cnf 1 0|c p weight 1 2.5e-400 0")
    assert model.score(solutions(model), model.start) == pytest.approx([0, np.log(2.5) - 400 * np.log(10)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the header .* is missing"),
        ("1 2 0", "f.cnf:1: expected the header"),
        ("p wcnf 2 1 9", "the header must read"),
        ("p cnf 2 0|p cnf 3 0", "f.cnf:2: this header differs"),
        ("p cnf 1000000000000 0", "the limit is"),
        ("p cnf 2 1|1 3 0", "f.cnf:2: variable 3 is beyond"),
        ("c ind 3 0|p cnf 2 0", "f.cnf:1: variable 3 is beyond"),
        ("p cnf 2 2|1 0", "promises 2 clauses, but there are 1"),
        ("p cnf 2 1|1 2", "f.cnf:2: the last clause has no final 0"),
        ("p cnf 2 1|1 2 0|0", "f.cnf:3: this 0 ends no clause"),
        ("p cnf 2 1|1 b 0", "expected a literal, found `b`"),
        ("p cnf 1 0|c p weight 1 -0.5 0", "is negative"),
        ("p cnf 1 0|c p weight 1 0,5 0", "the decimal mark is a point"),
        ("p cnf 1 0|c p weight 1 1 0|c p weight 1 2 0", "another weight on line 2"),
        ("p cnf 1 0|w 1 1.5", "cannot be above 1"),
    ],
)
def test_faults(text, message):
    with pytest.raises(DataError, match=message):
        parsed(text)
