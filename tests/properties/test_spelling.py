"""However a model is spelt, it gets the same answer by the same method.

The models are too large for a short listing, which would win every race.
"""

import re
from functools import cache
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st
from properties.checks import seed
from properties.effort import examples
from properties.shapes import Written

from xcd.engines.base import Settings
from xcd.engines.choose import choose


class Family(NamedTuple):
    """Integer arrays by their lengths and ends, any other declarations, and the spellings of each statement."""

    integers: dict[str, tuple[int, int, int]]
    declarations: list[str]
    statements: list[list[str]]


def equation(left, right, loop=""):
    spellings = [f"{left} == {right}", f"{left} <= {right} and {left} >= {right}", f"not ({left} != {right})"]
    both = f"constraint {left} >= {right} {loop}\nconstraint {right} >= {left} {loop}"
    return [*(f"constraint {rule} {loop}" for rule in spellings), both, f"constraint {left} - ({right}) == 0 {loop}"]


def rule(loop, *spellings):
    return [f"constraint {spelling} {loop}" for spelling in spellings]


FAMILIES = {
    "a permutation": Family(
        {"x": (10, 1, 10)},
        [],
        [
            [
                "constraint alldifferent([x[i] for i in 1..10])",
                "constraint x[i] != x[j] for i in 1..10, j in i + 1..10",
                "constraint not (x[i] == x[j]) for i in 1..10, j in 1..10 where i != j",
                "constraint x[i] < x[j] or x[i] > x[j] for i in 1..10, j in i + 1..10",
                "constraint sum(x[i] == v for i in 1..10) == 1 for v in 1..10",
                "constraint sum(x[i] == v for i in 1..10) <= 1 for v in 1..10",
            ],
            ["factor 0.5 * (x[i] == i) for i in 1..10", "factor sum(0.5 - 0.5 * (x[i] != i) for i in 1..10)"],
        ],
    ),
    "a budget": Family(
        {},
        ["var p[1..30]: bool"],
        [
            equation("sum((i % 7 + 1) * p[i] for i in 1..30)", "50"),
            [
                *rule("", "sum(p) <= 14", "sum(not p[i] for i in 1..30) >= 16", "sum(1 - p[i] for i in 1..30) > 15"),
                *rule("", "2 * sum(p) < 29"),
            ],
            ["factor 0.1 * i * (not p[i]) for i in 1..30", "factor 0.1 * i * (1 - p[i]) for i in 1..30"],
        ],
    ),
    "a grid of implications": Family(
        {},
        ["var p[1..9, 1..6]: bool"],
        [
            rule(
                "for i in 1..9, j in 1..5",
                "not (p[i, j] and p[i, j + 1])",
                "p[i, j] -> not p[i, j + 1]",
                "p[i, j] + p[i, j + 1] <= 1",
                "p[i, j] <= 1 - p[i, j + 1]",
                "p[i, j] * p[i, j + 1] == 0",
            ),
            rule(
                "for i in 1..8, j in 1..6",
                "p[i, j] -> p[i + 1, 7 - j]",
                "p[i, j] <= p[i + 1, 7 - j]",
                "not p[i, j] or p[i + 1, 7 - j]",
                "(1 - p[i, j]) + p[i + 1, 7 - j] >= 1",
                "if p[i, j] then p[i + 1, 7 - j] else true",
            ),
        ],
    ),
    "a table with margins": Family(
        {"x": (9, 0, 9), "y": (9, 0, 9)},
        [],
        [
            equation("x[i] + y[i]", "4 + i", "for i in 1..9"),
            equation("sum(x[i] for i in 1..9)", "37"),
            ["factor 0.2 * i * x[i] for i in 1..9", "factor sum(i * x[i] for i in 1..9) / 5"],
        ],
    ),
    "a slow walk": Family(
        {"x": (20, 0, 11)},
        [],
        [
            rule(
                "for i in 1..19",
                "abs(x[i] - x[i + 1]) <= 2",
                "-2 <= x[i + 1] - x[i] <= 2",
                "x[i] <= x[i + 1] + 2 and x[i + 1] < x[i] + 3",
                "x[i + 1] - x[i] in -2..2",
            ),
            equation("x[1]", "3"),
            ["factor 0.3 * (x[i] > 7) for i in 1..20", "factor 0.3 * (x[i] in 8..11) for i in 1..20"],
        ],
    ),
    "an aligned block": Family(
        {"x": (1, 0, 2**24 - 1), "y": (1, 1, 2**16)},
        [],
        [
            rule("", "x[1] % 64 == 0", "bits(x[1], 5, 0) == 0", "bitand(x[1], 63) == 0", "x[1] // 64 * 64 == x[1]"),
            rule("", "x[1] + y[1] <= 2**24", "2**24 - y[1] >= x[1]", "not (x[1] + y[1] > 2**24)"),
        ],
    ),
}


def written(family, statements, shift=0, reverse=False):
    lines = [f"var {x}[1..{size}]: {lo + shift}..{hi + shift}" for x, (size, lo, hi) in family.integers.items()]
    if shift:
        statements = [re.sub(r"\b[xy]\[[^]]*\]", rf"(\g<0> - ({shift}))", statement) for statement in statements]
    return Written([*lines[:: -1 if reverse else 1], *family.declarations, *statements])


@st.composite
def respelt(draw, family):
    statements = draw(st.permutations([draw(st.sampled_from(spellings)) for spellings in family.statements]))
    return written(family, statements, draw(st.sampled_from([0, 1, -7, 1000])), draw(st.booleans()))


def counted(case):
    return choose("auto", case.model, Settings(), "count", case.theta).count(case.theta, seed())


@cache
def plainly(name):
    return counted(written(FAMILIES[name], [spellings[0] for spellings in FAMILIES[name].statements]))


@pytest.mark.parametrize("name", FAMILIES)
@examples(6)
@given(data=st.data())
def test_a_respelling_changes_neither_the_answer_nor_the_method(name, data):
    found, plain = counted(data.draw(respelt(FAMILIES[name]))), plainly(name)
    assert (found.report.guarantee, found.report.details["method"]) == ("exact", plain.report.details["method"])
    assert plain.report.details["method"] != "listing"
    assert (found.log_z, found.count) == (pytest.approx(plain.log_z, abs=1e-8), plain.count)
