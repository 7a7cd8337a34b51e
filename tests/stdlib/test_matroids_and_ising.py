import itertools

import numpy as np
import pytest
from support import assignments, ground, solutions

import xcd

GRAPH = "set E: (1..4, 1..4) = {(a, b) for a in 1..4, b in 1..4 where a < b}\n"
ITEMS = """data part[1..6]: 1..2 = [1, 2, 1, 2, 2, 2]
    data least[1..2]: int = [0, 2]
    data most[1..2]: int = [1, 3]
    var x[1..6]: bool
    constraint """


@pytest.mark.parametrize(
    ("rule", "count"),
    [("uniform_base(x, 2)", 15), ("partition_base(x, part, 1..2)", 8), ("within_quotas(x, part, least, most)", 30)],
)
def test_numbers_of_bases(rule, count):
    assert len(solutions(ground(ITEMS + rule))) == count


@pytest.mark.parametrize("options", [{"engine": "exact"}, {"engine": "xor"}, {"engine": "xor", "backend": "cbc"}])
def test_cayley_on_other_engines(options):
    model = xcd.parse(GRAPH + "var x[(a, b) in E]: bool\nconstraint spanning_tree(1..4, E, x)")
    assert model.count(seed=1, **options).count == 4**2


def test_ising_energies():
    rng = np.random.default_rng(0)
    w, h = rng.normal(size=(4, 4)), rng.normal(size=4)
    text = "data w[1..4, 1..4]: real\ndata h[1..4]: real\nvar s[1..4]: bool\n"
    energy = "factor coupling(w, E, s) + external_field(h, s) + 3 * cut_weight(w, E, s) + 5 * magnetisation(s)"
    model = ground(GRAPH + text + energy, w=w, h=h)
    rows = assignments(model)
    s = 2 * rows - 1
    pairs = sum(
        w[a, b] * (s[:, a] * s[:, b] + 3 * (s[:, a] != s[:, b])) for a, b in itertools.combinations(range(4), 2)
    )
    np.testing.assert_allclose(model.score(rows, model.start), pairs + s @ h + 5 * s.sum(axis=1))
