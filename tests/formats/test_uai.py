"""UAI files: what they mean, and that a written model keeps its distribution."""

import math

import numpy as np
import pytest
from support import ground, solutions

from xcd.compiler.evaluate import evaluate
from xcd.compiler.nodes import support
from xcd.dsl.errors import DataError, Source, Unsupported
from xcd.formats.dimacs import parse_dimacs
from xcd.formats.uai import format_mar, format_pr, parse_uai, read_uai, write_uai

# The second scope is not sorted, and holds a variable of one value.
NETWORK = "MARKOV 3\n2 1 3\n3\n1 0\n3 2 1 0\n0\n2 0.25 0.75\n6 1 0 2 3 4 5\n1 2\n"


def weights(text, evidence=None):
    model = parse_uai(Source("m.uai", text), None if evidence is None else Source("m.evid", evidence))
    rows = solutions(model)
    return dict(zip(map(tuple, rows.tolist()), np.exp(model.score(rows, model.start)), strict=True))


def scores_by_extension(model, shown):
    """The score of each solution, found a variable at a time so that helpers do not multiply the work."""
    rows = np.zeros((1, len(model.variables)), dtype=np.int64)
    for variable in model.variables:
        rows = rows.repeat(variable.width, axis=0)
        rows[:, variable.index] = np.arange(len(rows)) % variable.width
        due = [
            c.node for c in model.constraints if max((v.index for v in support([c.node])), default=0) == variable.index
        ]
        rows = rows[np.all([np.ones(len(rows)), *evaluate(due, rows)], axis=0)]
    return [tuple(row) for row in rows[:, :shown].tolist()], model.score(rows, model.start)


def assert_round_trip(folder, model, theta):
    write_uai(folder / "m.uai", model, theta)
    rows = solutions(model)
    numbered = [tuple(list(v.domain).index(row[v.index]) for v in model.variables) for row in rows.tolist()]
    found, scores = scores_by_extension(read_uai(folder / "m.uai"), len(model.variables))
    assert found == numbered
    assert scores == pytest.approx(model.score(rows, theta), abs=1e-9)


def test_the_last_variable_of_a_scope_changes_fastest():
    expected = {(0, 0, 0): 0.5, (0, 0, 1): 1, (0, 0, 2): 2, (1, 0, 1): 4.5, (1, 0, 2): 7.5}
    assert weights(NETWORK) == pytest.approx(expected)


@pytest.mark.parametrize("evidence", ["1 2 1", "2\n2 1\n1 0\n", "1\n1 2 1"], ids=["line", "pairs", "older"])
def test_evidence(evidence):
    assert weights(NETWORK, evidence) == pytest.approx({(0, 0, 1): 1, (1, 0, 1): 4.5})


@pytest.mark.parametrize("evidence", ["0", "1 0"])
def test_no_evidence(evidence):
    assert weights(NETWORK, evidence) == weights(NETWORK)


@pytest.mark.parametrize(
    ("text", "evidence", "message"),
    [
        ("", None, "the file ends where MARKOV or BAYES"),
        (NETWORK[:-12], None, "m.uai:8: table 1 needs 6 entries, but the file ends after"),
        (NETWORK + "7", None, "m.uai:10: `7` follows the last"),
        (NETWORK.replace("0.75", "-0.75"), None, "m.uai:7: in table 0: the weight `-0.75` is negative"),
        (NETWORK.replace("0.75", "nan"), None, "expected a weight, found `nan`"),
        (NETWORK.replace("3 2 1 0", "3 2 0 0"), None, "lists variable 0 twice"),
        ("MARKOV 1 2 1 1 0 1000000000000 1", None, "the length of table 0 is 1,000,000,000,000, but must be 2"),
        ("MARKOV 2 1000000 1000000 1 2 0 1 1000000000000", None, "1,000,000,000,000 entries; the limit is"),
        (NETWORK, "", "m.evid:1: the file is empty"),
        (NETWORK, "1 2 3", "the value of variable 2 is 3, but must be in 0..2"),
        (NETWORK, "2 0 1", "a count of 2 needs 4 more numbers"),
        (NETWORK, "2 0 1 0 0", "observed as both 1 and 0"),
    ],
    ids=range(12),
)
def test_faults(text, evidence, message):
    with pytest.raises(DataError, match=message):
        weights(text, evidence)


def test_weights_beyond_a_double_are_split(tmp_path):
    model = ground("var x: 0..2 factor 26000 * x - 900")
    assert_round_trip(tmp_path, model, model.start)


def test_a_long_sum_becomes_a_chain_of_small_tables(tmp_path):
    model = ground("var x[1..60]: bool constraint sum(x) == 30")
    write_uai(tmp_path / "m.uai", model, model.start)
    assert max(constraint.node.table.size for constraint in read_uai(tmp_path / "m.uai").constraints) < 20_000


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: ground("var x: 0..2**40"), "a variable with more than"),
        (lambda: ground("var x: 0..2 factor 1e12 * x"), "too large"),
        (lambda: parse_dimacs(Source("f.cnf", "p cnf 2 0\nc ind 1 0")), "projection"),
    ],
)
def test_what_cannot_be_written_is_refused(tmp_path, model, message):
    with pytest.raises(Unsupported, match=message):
        write_uai(tmp_path / "m.uai", model(), np.zeros(0))
    assert not list(tmp_path.iterdir())


def test_the_competitions_results():
    assert format_pr(math.log(1000)) == "PR\n3\n"
    assert format_pr(None) == "PR\n-inf\n"
    model = parse_uai(Source("m.uai", NETWORK))
    assert format_mar(model, [{0: 0.25, 1: 0.75}, {0: 1.0}, {1: 1.0}]) == "MAR\n3 2 0.25 0.75 1 1 3 0 1 0\n"
