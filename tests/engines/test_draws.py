"""Draws and soft rules at sizes and in corners that the properties do not reach."""

import json
import math
from collections import Counter
from unittest import mock

import numpy as np
import pytest
from goodness import assert_follows

import xcd
from xcd.engines.queries.possible import Prover

MIX = """var op: {"read", "write", "atomic"}  var length: 1..256
    constraint op == "atomic" -> length == 1  constraint op == "write" -> length <= 16
    draw op by {"read": 50, "write": 30, "atomic": 20}"""


def assert_shares(values, shares):
    assert_follows([[str(value)] for value in values], [[str(value)] for value in shares], list(shares.values()))


@pytest.mark.parametrize("engine", ["auto", "exact", "smc", "mcmc"])
def test_shares_hold_under_evidence_with_any_engine(engine):
    samples = xcd.parse(MIX).sample(600, given="length >= 2", engine=engine, seed=1)
    assert_shares(samples["op"], {"read": 50, "write": 30})
    assert samples.engine == ("exact" if engine == "auto" else engine)


def test_a_value_in_no_bin_is_forbidden_for_every_question(tmp_path):
    model = xcd.parse("var x: 0..9  factor x  draw x by {0..2: 1, 5: 0, 7: 3}")
    assert model.count().log_z == pytest.approx(np.logaddexp.reduce([0, 1, 2, 7]))
    assert model.map()["x"] == 7
    model.compile().write(tmp_path / "model.uai")
    assert xcd.load(tmp_path / "model.uai").count().log_z == pytest.approx(model.count().log_z)


def test_a_long_stream_of_draws_looks_ahead():
    """The last step must be 2, so the one before it cannot be, whatever its weight."""
    text = """var op[1..60]: 0..2  var reg[1..60]: 0..3
        constraint not (op[i] == 2 and op[i + 1] == 2) for i in 1..59  constraint op[60] == 2
        constraint op[i] == 0 -> reg[i] == 0 for i in 1..60
        draw op[i] by {0: 1, 1: 1, 2: 6} for i in 1..60  draw reg[i] by {0: 1, 1..3: 1} for i in 1..60"""
    samples = xcd.parse(text).sample(2000, seed=1)
    assert (samples.guarantee, samples.report["method"][:26]) == ("exact", "draws on a layered diagram")
    assert_shares(samples["op"][:, 1], {0: 6 / 16 + 2 / 64, 1: 6 / 16 + 2 / 64, 2: 12 / 64})
    assert_shares(samples["op"][:, 58], {0: 1, 1: 1})
    assert_shares(samples["reg"][:, 59], {0: 3, 1: 1, 2: 1, 3: 1})


def test_lengths_whose_weights_differ_beyond_a_double_are_alike():
    model = xcd.parse("var n: 0..40  var word[1..n]: unsigned(64)  constraint n != 7  draw n")
    assert_shares(model.sample(1500, seed=1)["n"], dict.fromkeys({*range(41)} - {7}, 1))


@pytest.mark.parametrize("samples", [3, 400])
def test_a_wide_draw_is_even_over_the_values_that_are_left(samples):
    model = xcd.parse("var a: unsigned(32)  var b: 0..99  constraint a % 2**30 < 2 and (a < 2**31 -> b == 0)  draw a")
    drawn = np.concatenate([model.sample(samples, seed=seed)["a"] for seed in range(1 + 30 // samples)])
    assert_shares(drawn >> 30, dict.fromkeys(range(4), 1))
    assert model.score([{"a": 1, "b": 0}]).mean_log_likelihood == pytest.approx(-math.log(8))


def test_independent_transactions_are_drawn_apart():
    text = """var size[1..6]: 0..3  var addr[1..6]: unsigned(32)  var free: 1..3
        constraint addr[i] * (size[i] + 1) < 2**20 for i in 1..6  draw size[i] by {0: 1, 1..3: 3} for i in 1..6"""
    samples = xcd.parse(text).sample(500, seed=1, engine="exact")
    assert_shares(samples["size"].ravel(), {0: 1, 1: 3 * 6 / 13, 2: 3 * 4 / 13, 3: 3 * 3 / 13})


def test_marginals_of_many_bins_are_exact_or_say_that_they_are_not():
    found = xcd.parse("var n: 0..99  var x: 0..99  constraint x <= n  draw n").marginals()
    assert found.guarantee == "exact"
    assert found["x"][0] == pytest.approx(sum(1 / (n + 1) for n in range(100)) / 100)
    found = xcd.parse("var b[1..30]: bool  draw b[i] by {true: 1, false: 3} for i in 1..30").marginals(seed=1)
    assert found.guarantee == "estimate"
    assert found["b[30]"][True] == pytest.approx(0.25, abs=5 * found.errors["b[30]"][True])


def test_a_singular_determinant_is_no_solution():
    text = """data k[1..2, 1..2]: real = [[1, 1], [1, 1]]  var b[1..2]: bool  factor logdet(k, b)"""
    assert_shares(xcd.parse(f"{text}  draw sum(b)").sample(300, seed=1)["b"].sum(axis=1), {0: 1, 1: 1})
    assert xcd.parse(f"{text}  soft b[1]  soft b[2]").count().report["soft_rules_dropped"] == [
        "`soft b[1]` (<model>:1)"
    ]


@pytest.mark.parametrize("text", ["var x: 0..2  draw x", "var x: 0..2  soft x == 2"])
def test_what_cannot_be_settled_is_an_estimate_that_says_so(text):
    real = Prover.is_possible

    def unsure(self, conditions):
        return None if any(2 in getattr(node, "allowed", ()) for node in conditions) else real(self, conditions)

    with mock.patch.object(Prover, "is_possible", unsure), pytest.warns(xcd.XcdWarning, match="could not be settled"):
        assert xcd.parse(text).sample(50, seed=1).guarantee == "estimate"


def test_dropped_soft_rules_are_counted_and_named_but_are_no_warning(cli):
    with open("model.xcd", "w") as file:
        file.write("var x[1..30]: bool  constraint sum(x) <= 28  soft on: x[i] for i in 1..30")
    done = cli("count", "model.xcd", "--json")
    assert done.err.endswith("; 2 soft rules dropped\n")
    assert json.loads(done.out)["report"]["soft_rules_dropped"] == [f"`on` (model.xcd:1) for i = {i}" for i in (1, 2)]


LEARNT = "var k: 0..1  var x: 0..2  param w[0..1]  constraint x <= 1 + k  factor w[k] * x  draw k by {0: 1, 1: 3}"


def chances(w):
    weights = [np.exp(w[0] * np.arange(2)), np.exp(w[1] * np.arange(3))]
    return {(k, x): (0.25, 0.75)[k] * weights[k][x] / weights[k].sum() for k in (0, 1) for x in range(2 + k)}


def test_learning_is_given_the_bins_and_sums_over_open_ones():
    from scipy.optimize import minimize

    seen = Counter({(0, 0): 5, (0, 1): 2, (1, 0): 1, (1, 2): 4, (None, 0): 3, (None, 1): 6, (1, None): 2})

    def loss(w):
        p = chances(w)
        each = (sum(p[way] for way in p if k in (None, way[0]) and x in (None, way[1])) for k, x in seen)
        return -np.log(list(each)) @ list(seen.values()) / seen.total()

    examples, best = [{"k": k, "x": x} for k, x in seen.elements()], minimize(loss, [0, 0], tol=1e-10)
    fit = xcd.parse(LEARNT).learn(examples, l2=0)
    assert fit.params["w"] == pytest.approx(best.x, abs=1e-3)
    assert fit.model.score(examples).mean_log_likelihood == pytest.approx(-best.fun)
    with pytest.raises(xcd.Unsupported, match="needs the exact fit"):
        xcd.parse(LEARNT).learn(examples, rule="paper")


def test_targets_are_met_under_the_draws():
    p = chances([0.4, -0.6])
    wanted = {x: sum(p[way] for way in p if way[1] == x) for x in range(3)}
    fit = xcd.parse(LEARNT).learn(targets={"x": wanted})
    assert fit.model.marginals()["x"] == pytest.approx(wanted, abs=1e-3)


def test_an_example_that_no_draw_allows_names_the_rule():
    with pytest.raises(xcd.DataError, match="example 1: this example breaks the constraint `draw x"):
        xcd.parse("var x: 0..3  draw x by {0..2: 1}").score([{"x": 3}])
