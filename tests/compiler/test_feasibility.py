"""A model is refused only for what can really happen, and always for that."""

import math

import numpy as np
import pytest
from support import ground

from xcd.dsl.errors import ModelError

WIDE = """var x: 0..2**32 - 1  var y: 0..2**32 - 1  var z: 0..2**32 - 1  var s: -10**9..10**9
var b[1..30]: bool  var c[1..30]: bool  var v[1..12]: 0..100  var k: 0..1000
data t[i in 0..9]: int = i * i
def load() = sum(0.1 * i * b[i] for i in 1..30)
def chance() = exp(-load())
"""
NEGATIVE, ZERO, OUTSIDE = "can be negative", "can be 0", "can fall outside"
# A safe factor, its unsafe neighbour, and what is wrong with that.
PAIRS = [
    ("log(1 - 0.99 * chance())", "log(1 - 1.01 * chance())", NEGATIVE),
    ("sqrt(1 - chance())", "sqrt(0.9 - chance())", NEGATIVE),
    ("1 / (1 + chance())", "1 / (1 - chance())", ZERO),
    ("log(1 - 1 / (1 + exp(load() - 9)))", "log(1 - 2 / (1 + exp(load() - 9)))", NEGATIVE),
    ("log(1 - chance() / (1 + chance()))", "log(1 - 3 * chance() / (1 + chance()))", NEGATIVE),
    ("log(log(x + 3))", "log(log(x + 0.5))", NEGATIVE),
    ("sqrt(1000 - sqrt(k) * sqrt(k))", "sqrt(999 - sqrt(k) * sqrt(k))", NEGATIVE),
    ("sqrt(x - sqrt(x))", "sqrt(x - 2 * sqrt(x))", NEGATIVE),
    ("chance() < 0.5 and log(1 - 2 * chance()) < -1", "chance() < 0.6 and log(1 - 2 * chance()) < -1", NEGATIVE),
    ("if chance() < 0.5 then 1 / (0.5 - chance()) else 0", "if chance() <= 1 then 1 / (1 - chance()) else 0", ZERO),
    ("if x > y then log(1 - exp(y - x)) else 0", "if x != y then log(1 - exp(y - x)) else 0", NEGATIVE),
    ("if x > 1 then 1 / log(x) else 0", "if x > 0 then 1 / log(x) else 0", ZERO),
    ("if any(b) then log(1 - 1.05 * chance() * 0.9) else 0", "if any(b) then log(1 - 2 * chance()) else 0", NEGATIVE),
    ("sqrt(x*x - 2*x + 1)", "sqrt(x*x - 2*x)", NEGATIVE),
    ("sqrt(s*s - s)", "sqrt(s*s - 3*s)", NEGATIVE),
    ("sqrt(x*x - 2*x*y + y*y)", "sqrt(x*x - 3*x*y + y*y)", NEGATIVE),
    ("1 / (s*s - 0.5*s + 0.1)", "1 / (s*s - 5*s + 6)", ZERO),
    ("sqrt(x**3 - 3*x + 2)", "sqrt(x**3 - 3*x + 1)", NEGATIVE),
    ("sqrt(variance(v))", "sqrt(variance(v) - 0.001)", NEGATIVE),
    ("log(1 + sqrt(variance(b)))", "sqrt(variance(b) - 0.001)", NEGATIVE),
    ("sqrt(sum((a - mean(v)) ** 2 for a in v))", "sqrt(sum((a - mean(v)) ** 3 for a in v))", NEGATIVE),
    ("sqrt(max(v) - min(v))", "sqrt(max(v) - min(v) - 1)", NEGATIVE),
    ("sqrt(max(x, y) - x)", "sqrt(min(x, y) - x)", NEGATIVE),
    ("sqrt(sum(b) - sum(b[i] and c[i] for i in 1..30))", "sqrt(sum(b) - sum(c))", NEGATIVE),
    ("if any(b) then 1 / sum(b) else 0", "if any(c) or b[1] then 1 / sum(b) else 0", ZERO),
    ("if sum(b) > 0 then 1 / load() else 0", "if sum(b) < 9 then 1 / load() else 0", ZERO),
    ("x < y and y < z -> 9 // (z - x) > 1", "x <= y and y <= z -> 9 // (z - x) > 1", ZERO),
    ("x == 0 or y == 0 or 9 // (x * y) > 1", "x == 0 or 9 // (x * y) > 1", ZERO),
    ("x > 0 or y > 0 -> 9 // (x + y) > 1", "x > 0 or z > 0 -> 9 // (x + y) > 1", ZERO),
    ("1 / (2 * s + 1)", "1 / (2 * s + 2)", ZERO),
    ("t[x - 10 * (x // 10)]", "t[x - 11 * (x // 11)]", OUTSIDE),
    ("x + y < 10 and t[x] > 3", "x + y < 11 and t[x] > 3", OUTSIDE),
    ("x < y and y <= 10 -> t[x] > 3", "x <= y and y <= 10 -> t[x] > 3", OUTSIDE),
    ("abs(s) < 5 -> t[s + 4] > 3", "abs(s) < 6 -> t[s + 4] > 3", OUTSIDE),
    ("x < 160 -> t[bits(x, 11, 4)] > 3", "x < 161 -> t[bits(x, 11, 4)] > 3", OUTSIDE),
    ("bits(x, 31, 3) == 0 -> t[x] > 3", "bits(x, 31, 4) == 0 -> t[x] > 3", OUTSIDE),
    ("if x < 32 then 2**x else 0", "if y < 32 then 2**x else 0", "values of an exponent"),
    ("0 <= x - y < 8 and 3 ** (x - y) > 9", "x - y < 8 and 3 ** (x - y) > 9", "values of an exponent"),
    ("k > 5 or 1000 ** k > 9", "k < 5 or 1000 ** k > 9", "bits in one integer"),
    ("if k < 9 then exp(k) else 0", "if k < 500 then exp(k) else 0", "can exceed"),
    ("if x < 9 then x**12 else 0", "if x > 9 then x**12 else 0", "can exceed"),
]


@pytest.mark.parametrize(("safe", "unsafe", "cause"), PAIRS)
def test_only_what_can_happen_is_refused(safe, unsafe, cause):
    assert ground(f"{WIDE} factor {safe}").terms
    with pytest.raises(ModelError, match=cause):
        ground(f"{WIDE} factor {unsafe}")


def test_a_guarded_exponent_keeps_its_values():
    model = ground("var q: 0..2**32 - 1 constraint (if q < 32 then 2**q else 0) > 4")
    rows = np.array([*range(40), 2**32 - 1])[:, None]
    assert rows[model.valid(rows), 0].tolist() == list(range(3, 32))


def test_a_guarded_huge_term_keeps_its_values():
    model = ground("var k: 0..1000 factor if k < 3 then exp(k) else 0 factor if k < 3 then k**40 else 0")
    assert model.score(np.array([[0], [1], [2], [3], [600]]), model.start) == pytest.approx(
        [1, math.e + 1, math.e**2 + 2**40, 0, 0], rel=1e-14
    )
