"""Strategies for the models that presolve rewrites: integers as in hardware, choices as Booleans, and distinct values.

No evidence pins their variables down, so the passes have whole domains to work on.
"""

import itertools
import re

from hypothesis import strategies as st
from properties import forms
from properties.shapes import Written

# The values of `x`, `y` and `z`. Widths are traded against each other, so that every assignment can be tried.
_DOMAINS = [
    ("0..15", "0..7", "0..3"),
    ("-8..7", "-4..9", "1..4"),
    ("1..15", "{-9..-5, 0, 2..6}", "-2..1"),
    ("-20..27", "3..11", "{2, 5}"),
    ("{1..9, 30..47}", "-9..-1", "{-3, 1..2, 7}"),
    ("-1..300", "0..2", "1..2"),
    ("2**63 - 12..2**63 + 3", "2**63 - 6..2**63 + 1", "0..2"),
]
# `$X` and `$Y` are `x` and `y` in either order. Each other `$` and letter is drawn anew from its line here.
_PARTS = {
    "N": ["0", "1", "2", "3", "5", "7", "-1", "-4", "12"],
    "M": ["2", "3", "4", "8", "6", "16"],
    "C": ["1", "1", "2", "-1", "3", "-2"],
    "R": ["0", "1"],
    "O": ["<=", ">=", "!=", "<", "=="],
}
STRIDES = [
    "$X % $M == $R",
    "($C * $X + $N) % $M == $R",
    "($X + $N) // $M % 2 == $R",
    "bits($X, 1, 0) == $N % 4",
    "bits($X, 0, 0) == $R and bits($X, 1, 1) == $R",
    "bitand($X, $M - 1) == $R",
    "$X // $M * 4 == $X - $R",
    "$X // $M == $R",
    "$X % $M $O 1",
    "$X * $X % 5 $O 1",
]
EQUATIONS = [
    "$X == $C * $Y + $N",
    "$C * $X == $C * $Y + $C * z + $N",
    "$X == $Y * z + $N",
    "$X * z == $Y + $N",
    "($C * $X + $Y + z) % 17 == $N % 17",
    "($X + $Y) % $M == $R",
    "$X == (if a then $Y else z)",
    "$X == max($Y, z) - b",
    "$X == $Y // $M",
    "z == a + $C * b",
    "a <-> $X $O $Y",
    "a xor b xor $X $O $N",
]
BOUNDS = [
    "$X $O $N",
    "$X + $C * z $O $Y",
    "$C * $X + $C * $Y + a $O $N",
    "a -> $X $O $N",
    "if a then $X < $N else $X in 6..9",
    "$X in {$N, $N} or z $O $N",
    "($X $O $N) + ($Y $O $N) + (z $O $N) + a $O 2",
    "b or $X % $M == $R",
    "abs($X - $Y) $O $N",
    "$X $O $Y + $N or $X $O $Y + $N or a and b",
    "x - y $O $N or $C * (y - x) $O $N",
    "max($X, $Y) $O $N",
    "$X * z $O $Y + $N",
    "$X * $Y $O $N",
    "$X // (abs(z) + 1) $O $Y",
    "alldifferent($X, $Y, z)",
    "gain[a + 0, b + 0] $O 2",
]
_EVIDENCE = ["a", "not b", "z == $N", "z != 2", "$X in {$N, $N, $N}"]
_FACTORS = [
    "$W * a",
    "$W * ($X $O $N)",
    "$W * ($X % $M)",
    "$W * ($X - $Y)",
    "$W * ($X $O $Y + z)",
    "$W * z * b",
    "w * ($X $O $N)",
    "w * z",
    "m[$X % 3, z % 3]",
    "m[min(max($X, 0), 2), a + b]",
    "t[z]",
    "log(abs($X - $Y) + 1)",
    "log(abs(z - 1))",
]
_OUTPUTS = ["$X $O $N", "$X % $M", "$C * $X + $N", "$X - $Y", "$X * z", "sqrt(abs($X))", "a + b"]


def _filled(draw, form, weights):
    first, second = draw(st.sampled_from(["xy", "xy", "yx"]))
    parts = _PARTS | {"X": [first], "Y": [second], "W": weights}
    return re.sub(r"\$([A-Z])", lambda slot: draw(st.sampled_from(parts[slot[1]])), form)


def _some(draw, options, least, most, weights=()):
    chosen = draw(st.lists(st.sampled_from(options), min_size=least, max_size=most))
    return [_filled(draw, form, weights) for form in chosen]


@st.composite
def words(draw, first=(*STRIDES, *EQUATIONS, *BOUNDS), weights=forms.WEIGHTS):
    """Three integers and two Booleans, with one rule of the forms `first` and a few of any form."""
    lines = [f"var {name}: {values}" for name, values in zip("xyz", draw(st.sampled_from(_DOMAINS)), strict=True)]
    lines += ["var a: bool", "var b: bool", *(forms.PRELUDE[name] for name in ("gain", "w", "m"))]
    lines.append(f"param t[-3..7] = {[step * 7 % 11 / 10 for step in range(11)]}")
    rules = _some(draw, first, 1, 1) + _some(draw, BOUNDS + EQUATIONS + STRIDES + _EVIDENCE, 0, 2)
    lines += [f"constraint {rule}" for rule in rules]
    lines += [f"factor {factor}" for factor in _some(draw, _FACTORS, 0, 3, weights)]
    return Written(lines + [f"output out{at} = {out}" for at, out in enumerate(_some(draw, _OUTPUTS, 0, 2))])


def sums():
    """Integers that lie in order, or whose sum is bounded."""
    return words(first=["$X + $N <= $Y", "x <= y and y + 1 <= z", "$X + 2 * z $O $Y + $N", "x + y + $C * z $O $N"])


@st.composite
def choices(draw, weights=forms.WEIGHTS):
    """Rows of Booleans, most with exactly one that holds."""
    size = draw(st.sampled_from([3, 4]))
    every = f"for j in 1..{size}"
    lines = [f"var p[1..3, 1..{size}]: bool", forms.PRELUDE["w"], forms.PRELUDE["m"]]
    for row in 1, 2, 3:
        pairs = f"not (p[{row}, j] and p[{row}, k]) for j in 1..{size}, k in 1..{size} where j < k"
        spellings = [[f"sum(p[{row}, :]) == 1"], [f"any(p[{row}, :])", pairs], [f"sum(p[{row}, :]) <= 1"]]
        lines += [f"constraint {rule}" for rule in draw(st.sampled_from(spellings))]
    extras = [
        f"constraint sum(p[:, j]) $O 1 {every}",
        f"constraint p[1, j] -> not p[2, j] {every}",
        f"constraint sum(j * p[1, j] {every}) $O sum(j * p[3, j] {every})",
        "constraint p[2, 1] or p[2, 3] or p[3, 2]",
        "constraint not p[1, 2]",
        f"factor $W * j * p[i, j] for i in 1..3, j in 1..{size}",
        f"factor m[j % 3, k % 3] * p[1, j] * p[2, k] {every}, k in 1..{size}",
        f"factor w * (p[2, j] and p[2, k]) {every}, k in 1..{size}",
        f"factor w * p[1, j] {every}",
        f"factor m[0, j % 3] * p[1, j] {every}",
        "factor m[p[1, 1] + p[2, 2], p[3, 1] + 1]",
    ]
    return Written([*lines, *_some(draw, extras, 0, 4, weights), "output diagonal = p[1, 1] + p[2, 2]"])


@st.composite
def distinct(draw):
    """Variables of which many pairs differ, perhaps by an offset, or whose values are counted."""
    size, values = draw(st.sampled_from([3, 4, 5])), draw(st.sampled_from(["1..4", "1..3", "-2..2", "{0, 2..3, 7}"]))
    lines = [f"var v[1..{size}]: {values}", forms.PRELUDE["w"], "factor w * v[1] * (v[2] > 1)"]
    pairs = f"for i in 1..{size}, j in 1..{size} where i < j"
    rules = [
        f"v[i] != v[j] {pairs}",
        f"v[i] != v[j] {pairs} and i + j != $N",
        f"v[i] + $C * i != v[j] + $C * j {pairs}",
        f"abs(v[i] - v[j]) != j - i {pairs}",
        f"abs(v[i] - v[j]) > 1 {pairs} and j <= 3",
        f"count(v, k) $O 1 for k in {values}",
        f"count(v, k) <= 1 for k in {values} where k != $N",
        f"any(v[i] == k for i in 1..{size}) for k in {values}",
        f"alldifferent([$C * v[i] + $N for i in 1..{size}])",
        *(f"alldifferent(v[{i}], v[{j}] + $R)" for i, j in itertools.combinations((1, 2, 3), 2)),
        "v[1] $O $N",
    ]
    return Written(lines + [f"constraint {rule}" for rule in _some(draw, rules, 1, 3)])


# With these, narrow variables are treated as wide ones are.
EVERY_VARIABLE_WIDE = {
    "compiler.structure.literals._MOST_TABULATED": 2,
    "compiler.presolve.definitions._NARROW": 2,
    "compiler.presolve.domains._WIDE": 2,
    "compiler.presolve.classes._FEWEST_VALUES": 3,
    "compiler.presolve.classes._LEAST_GAIN": 1,
    "compiler.presolve.choices._FEWEST_TERMS": 2,
}
