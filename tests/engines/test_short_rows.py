"""Elimination reads the short rows of a large model in groups. Rows that differ in one thing must not share a table."""

import pytest
from exact_checks import assert_exact, by_method
from support import ground

from xcd.compiler.tables import factors
from xcd.engines.exact import methods


@pytest.mark.parametrize(
    "rules",
    [
        "a[1] or a[2], a[2] or not a[3], not a[3] or a[4], a[4] or a[5], not a[5] or not a[6]",
        "a[1] + a[2] + a[3] == 1, a[2] + a[3] + a[4] == 2, a[4] + a[5] + a[6] == 1",
        "(a[1] + a[2] + a[3]) % 2 == 1, (a[2] + a[3] + a[4]) % 2 == 0, (a[4] + a[5] + a[6]) % 2 == 1",
        "x[1] + 2 * x[2] <= 4, 2 * x[2] + x[3] <= 4, x[1] + 2 * x[3] <= 4, x[3] + 2 * y <= 4",
        "x[1] != x[2], x[3] != x[2], x[3] != y, x[1] == 1 or a[1], x[2] == 2 or a[2]",
    ],
    ids=["signs", "counts", "parities", "coefficients and domains", "values"],
)
def test_rows_in_groups_keep_their_own_tables(rules, monkeypatch):
    monkeypatch.setattr(factors, "MANY_CONSTRAINTS", 0)
    constraints = "".join(f"constraint {rule}\n" for rule in rules.split(", "))
    model = ground(f"var a[1..6]: bool\nvar x[1..3]: 0..2\nvar y: -1..2\n{constraints}")
    assert_exact(by_method(methods.ELIMINATION, model), model.start)
