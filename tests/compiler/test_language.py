"""What each rule of the language means."""

import math

import numpy as np
import pytest
from support import ground, solutions

from xcd.compiler.evaluate import evaluate
from xcd.compiler.ground.grounder import Grounder
from xcd.dsl.errors import DataError, ModelError, Source
from xcd.dsl.parser import parse, parse_expression, read_source
from xcd.formats.data import Inputs


def count(text, **data):
    return len(solutions(ground(text, **data)))


def value(expression, before=""):
    model = ground(f"{before}\noutput result = {expression}")
    block = model.outputs["result"]
    values = [model.shown(block.kind, column[0]) for column in evaluate(block.nodes, solutions(model))]
    return values if block.shape.axes else values[0]


def weights(text, theta=None):
    model = ground(text)
    return np.exp(model.score(solutions(model), model.start if theta is None else np.array(theta))).tolist()


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("1 + 2 * 3 - 4", 3),
        ("10 - 3 - 2", 5),
        ("-2 ** 2", -4),
        ("2 ** 3 ** 2", 512),
        ("2 ** -1", 0.5),
        ("-7 // 2", -4),
        ("7 % -2", -1),
        ("7 / 2", 3.5),
        ("4 / 2", 2.0),
        ("0x3F + 0b11 + 1_000", 1066),
        ("true + true", 2),
        ("false -> false -> false", True),
        ("false -> true <-> false", False),
        ("true or true xor true", True),
        ("true xor true and false", True),
        ("not false and false", False),
        ("not 1 == 2", True),
        ("1 <= 2 < 2", False),
        ("3 in 1..1 + 2", True),
        ("3 not in {0..2, 7}", True),
        ("len(3..2)", 0),
        ("len({0..2, 7, 1})", 4),
        ("[v for v in {3, 1..2}]", [3, 1, 2]),
        ("if true then 1 else 1 / 0", 1),
        ("if false then 1 else 2 + 3", 5),
        ("0.1 + 0.2 <= 0.3", True),
        ('"caf\\u00e9\\n"', "café\n"),
        ("[5, 6, 7][1]", 5),
        ("[[1, 2], [3, 4]][2, 1]", 3),
        ("[10 * i + j for i in 1..3, j in i..3 where i != j]", [12, 13, 23]),
        ("[a + b for (a, b) in {(1, 2), (3, 4)}]", [3, 7]),
        ("[sum([]), all([]), any([])]", [0, 1, 0]),
        ("[min(3, 1), max([3, 1]), abs(-2)]", [1, 3, 2]),
        ("[bits(0b110100, 4, 2), bitand(12, 10), bitor(12, 10), bitxor(12, 10)]", [5, 8, 14, 6]),
        ("sqrt(9) + exp(0) + log(1)", 4.0),
        ("0 * log(0)", 0.0),
        ("logdet([[2, 1], [1, 2]], [true, true])", pytest.approx(math.log(3))),
        ("logdet([[2, 1], [1, 2]], [false, false])", 0.0),
    ],
)
def test_known_expressions(expression, expected):
    found = value(expression)
    assert found == expected
    assert not isinstance(expected, int | float) or type(found) is type(expected)


def test_arrays_keep_their_sets_and_are_walked_last_index_fastest():
    table = 'data d[r in {"p", "q"}, c in 5..7]: int = c + 10 * (r == "q")'
    assert value("[v for v in d]", table) == [5, 6, 7, 15, 16, 17]
    assert value('d["q", :][7]', table) == 17
    assert value("[k for k in indices(d[:, 5], 1)]", table) == ["p", "q"]
    assert value("len(d)", table) == 6


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", 1),
        ("var a: bool var unused: 1..3 constraint a", 3),
        ("var größe: 1..3 # a comment\nconstraint\ngröße\n> 1", 2),
        ("var r[a in 1..3, b in 1..3 where a < b]: 1..3", 27),
        ("set R: (1..2, 1..2) = {(1, 2), (2, 2)} var at[(t, c) in R]: 1..3", 9),
        ("var x[i in 1..3]: 1..i", 6),
        ("var x[1..0]: bool", 1),
        ("var x[1..3]: 1..3 constraint not alldifferent(x)", 21),
        ("var x[1..3]: bool constraint v for v in x", 1),
        ("var x: 0..3 var y: 0..3 constraint x * y == 6", 2),
        ("var x: 0..3 constraint 0.1 * x <= 0.3", 4),
        ("var x[1..3]: bool var i: 0..3 constraint i > 0 -> x[i]", 20),
        ("var x[1..3]: bool var i: 0..3 constraint i > 0 and x[i]", 12),
        ("var x[1..3]: bool var i: 0..3 constraint i == 0 or x[i]", 20),
        ("var x: -2..2 constraint (if x != 0 then 4 // x else 0) == 2", 1),
        ("var x: 0..9 constraint x / 2 in {1..10**12, 0.5}", 5),
        ("var x: {-1, 1} constraint 1 / x < 0", 1),
        ("var x: 1..3 output twice = 2 * x constraint twice > 2", 2),
        ("var x: 1..3 output above[i in 1..3] = x > i constraint above[2]", 1),
        ("var x: 0..2 factor log(x)", 2),
        ("var x: 0..2 var a: bool factor a * log(x)", 5),
        ("var x: 0..2 factor 0 * log(x)", 3),
        ("var k: 4..4 var a: bool factor sqrt(k)", 2),
        ("def total(xs) = sum(xs) var sum: 0..3 constraint total([sum, 1]) == 2", 1),
        ("var count: bool var x[1..2]: 1..2 constraint balanced(x, 1..2)", 4),
        ("data i: int = 2 def f(v) = v == i var x: 1..3 constraint f(x) for i in 1..3", 1),
    ],
)
def test_counts(text, expected):
    assert count(text) == expected


def test_decimals_from_the_data_are_exact():
    text = "data d[1..2]: real var i: 1..2 constraint d[i] + 0.2 <= 0.3"
    assert count(text, d=np.array([0.1, 0.1])) == 2
    assert count(text, d=np.array([0.1, 0.10000000000000002])) == 1


def test_a_range_may_be_64_bits_wide():
    model = ground("var x: 0..2**64 - 1 constraint bits(x, 63, 62) == 3 and x % 2 == 1")
    rows = np.array([[2**64 - 1], [2**64 - 2], [2**63 + 1]], dtype=object)
    assert model.valid(rows).tolist() == [True, False, False]


def test_guards_narrow_wide_differences_either_way_round():
    wide = "var x: 0..2**60 var y: 0..2**60 constraint "
    for guard in ("x > y", "y < x", "y != x", "x + 1 <= y"):
        assert ground(wide + guard + " -> 5 // (x - y) > 0").constraints
    for guard in ("x >= y", "y <= x", "y < x + 1", "x + 1 != y"):
        with pytest.raises(ModelError, match="can be 0"):
            ground(wide + guard + " -> 5 // (x - y) > 0")


def test_data_defaults_fill_what_is_not_given():
    model = ground("set S data d[S]: int = 7 output o = d", S=["a", "b"], d={"b": 1})
    assert [node.lo for node in model.outputs["o"].nodes] == [7, 1]
    with pytest.raises(DataError, match="no data called `m`"):
        ground("data n: int = 1", m=2)


def test_params_start_at_zero_or_their_start_value():
    text = "var x: 1..2 param u param w[i in 1..2] = log(i) factor w[x] + u * x"
    assert weights(text) == pytest.approx([1, 2])
    assert weights(text, [math.log(3), 0, 0]) == pytest.approx([3, 9])


def test_evidence_reads_outputs():
    grounder = Grounder(parse(Source("m", "var x: 1..4 output even = x % 2 == 0")), Inputs())
    narrowed = grounder.given(grounder.model, parse_expression(Source("--given", "even")))
    assert solutions(narrowed).tolist() == [[2], [4]]


def test_imports_are_relative_and_bring_only_functions(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "a.xcd").write_text('import "b.xcd" var ignored: bool def big(x) = double(x) > 4')
    (tmp_path / "lib" / "b.xcd").write_text("def double(x) = 2 * x")
    (tmp_path / "m.xcd").write_text('import "lib/a.xcd" var x: 1..4 constraint big(x)')
    assert solutions(Grounder(parse(read_source(tmp_path / "m.xcd")), Inputs()).model).tolist() == [[3], [4]]
    (tmp_path / "lib" / "b.xcd").write_text('import "a.xcd"')
    with pytest.raises(ModelError, match="imports itself"):
        Grounder(parse(read_source(tmp_path / "m.xcd")), Inputs())
