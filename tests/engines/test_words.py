"""Decision diagrams on bits, and boxes: against the evaluator at small widths, and closed forms at full width."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from exact_checks import SEED, assert_exact, shown_nodes
from goodness import assert_follows
from hypothesis import given, settings
from hypothesis import strategies as st
from support import MODELS, ground, solutions

from xcd.compiler.budget import Budget
from xcd.compiler.nodes import Node
from xcd.dsl.errors import NoSolution, OutOfBudget, Unsupported
from xcd.engines.base import Settings, Task
from xcd.engines.exact.bdd import attempt as bdd
from xcd.engines.exact.bdd import blast
from xcd.engines.exact.boxes import attempt as boxes
from xcd.engines.exact.boxes import rejection as within_boxes
from xcd.engines.exact.boxes.boxes import Boxes
from xcd.engines.exact.boxes.cover import Cover
from xcd.engines.exact.boxes.judge import Judge
from xcd.engines.shared.race import within

BOTH = pytest.mark.parametrize("method", [bdd, boxes], ids=["bdd", "boxes"])
WORD = "0..2**32 - 1"


def solved(method, model, question="count", theta=None, only_exact=True, budget=None):
    theta = model.start if theta is None else theta
    task = Task(model, Settings(budget=budget or Budget()), question, theta, only_exact=only_exact)
    return within(method.attempt(task), lambda cost: cost.seconds < 3)


def drawn(engine, count):
    return np.concatenate([batch.rows for batch in engine.sample(engine.model.start, count, SEED)])


def filled(forms, *parts):
    return st.builds(str.format, st.sampled_from(forms), *parts)


OPERATIONS = ["{0} + {1}", "{0} - 3 * {1}", "{0} * {1}", "{0} * {0}", "{0} // (abs({1}) + 1)", "{0} % (abs({1}) + 1)"]
OPERATIONS += ["{0} // 6", "{0} // -4", "{0} % 7", "{0} % 8", "{0} % 4099", "{0} * 2**s", "{0} // 2**s", "{0} % 2**s"]
OPERATIONS += ["bitand({0}, {1})", "bitxor({0}, {1})", "bits({0}, 3, 1)", "max({0}, {1})", "{0} * 2**70 // 3**43"]
OPERATIONS += ["if {0} < {1} then {0} else s", "[{0}, 5, {1}, -2][s + 1]"]
INTEGERS = st.recursive(
    st.sampled_from(["x", "y", "s", "3", "-5"]),
    lambda inner: filled([f"({form})" for form in OPERATIONS], inner, inner),
    max_leaves=3,
)
COMPARISONS = ["{0} <= {1}", "{0} != {1}", "{0} == {1}", "{0} in {{-4, 0, 1, 2, 9}}", "alldifferent([{0}, {1}, y])"]
TRUTHS = filled(COMPARISONS, INTEGERS, INTEGERS)
RULES = filled(["{0}", "not ({0})", "({0}) -> ({1})", "({0}) -> (({1}) and ({2}))"], TRUTHS, TRUTHS, TRUTHS)
FACTORS = ["0", "0.2 * x", "w[s]", "w[s] * y / 4", "w[0] * ({0})", "w[1] * max(min({1}, 5), -6)", "log(abs(x - y) + 1)"]
DOMAINS = st.sampled_from(["0..15", "-9..6", "-12..-3", "5..19", "{-7, 0, 1, 2, 13}", "16..19"])
WORD_MODELS = filled(
    ["var x: {0}\nvar y: {1}\nvar s: 0..3\nparam w[0..3]\nconstraint {2}\nfactor {3}\noutput seen = {4}\n"],
    *(DOMAINS, DOMAINS, RULES, filled(FACTORS, TRUTHS, INTEGERS), INTEGERS),
)


def theta_for(model):
    return np.array([0.4, -0.3, 0.9, 0.0])[: len(model.start)]


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


@BOTH
@seeded(80)
@given(text=WORD_MODELS)
def test_signed_words_with_weights(method, text):
    model = ground(text)
    with pytest.MonkeyPatch.context() as patch:
        # Every product and quotient is then built under its guards, as wide ones are.
        patch.setattr(blast, "WIDE", 2)
        engine = solved(method, model)
        engine.best = solved(method, model, "map", theta_for(model)).best
        assert_exact(engine, theta_for(model), shown_nodes(model), samples=500)


@pytest.mark.parametrize("shown", [(0,), (0, 2), ()])
def test_a_projection_counts_each_shown_value_once(shown):
    model = ground("var x: -9..20\nvar y: 0..30\nvar s: 0..3\nconstraint x * 2**s + 1 >= 3 * y and y % 5 == 2")
    assert_exact(solved(bdd, replace(model, projection=shown)), model.start)


@seeded(50)
@given(text=WORD_MODELS, rounds=st.integers(0, 4))
def test_rejection_within_any_cover_follows_the_model(text, rounds):
    model = ground(text)
    theta, rows = theta_for(model), solutions(model)
    scores, cover = model.score(rows, theta), Cover(Judge(model, Budget()), theta)
    for _ in range(rounds):
        cover.tighten()
    lo, hi = cover.held.boxes
    holds = ((lo <= rows[:, :, None]) & (rows[:, :, None] <= hi)).all(axis=1)
    assert (holds.sum(axis=1) == 1).all()
    if len(rows):
        assert (scores <= holds @ cover.held.ceiling + 1e-9).all()
        points, kept = cover.draw(3000, np.random.default_rng(1))
        assert_follows(points[kept], rows, np.exp(scores))
        best = solved(boxes, model, "map", theta).best(theta, SEED).row[None, :]
        assert model.valid(best).all() and model.score(best, theta)[0] == pytest.approx(scores.max())


def test_bounds_on_real_factors_hold_at_every_point():
    model = ground("var x: -2**20..2**20\nvar y: 1..2**20\nfactor -(x / 1e5 - 2)**2 + sqrt(y) / 300 - x / (y + 1e5)")
    random = np.random.default_rng(2)
    ends = np.sort([random.integers(variable.lo, variable.hi, (2, 500)) for variable in model.variables], axis=1)
    batch = Boxes(ends[:, 0], ends[:, 1])
    floor, ceiling = Judge(model, Budget()).scores(batch, model.start)
    for rows in batch.lo.T, batch.hi.T, batch.drawn(random):
        scores = model.score(rows, model.start)
        assert (floor - 1e-9 <= scores).all() and (scores <= ceiling + 1e-9).all()


@pytest.mark.parametrize(
    ("method", "domain", "rule", "count"),
    [
        (bdd, "0..2**64 - 1", "sum(bits(bitxor(x, y), i, i) for i in 0..63) == 3", 2**64 * math.comb(64, 3)),
        (bdd, "1..2**64 - 1", "bitand(x, x - 1) == 0 and y == x - 1", 63),
        (bdd, WORD, "x != y and bits(x, 31, 28) < 14", 14 * 2**28 * (2**32 - 1)),
        (bdd, WORD, "x + y <= 2**20", math.comb(2**20 + 2, 2)),
        (bdd, WORD, "y == x * 2**13 % 2**32 + x // 2**19", 2**32),
        (bdd, "0..2**64 - 1", "bits(x, 63, 32) == bits(x, 31, 0)", 2**96),
        (bdd, WORD, "x % 99 == 0 and y // 1000 == 7", (2**32 // 99 + 1) * 1000),
        (bdd, WORD, "y < 32 and x * 2**(y % 32) <= 2**32 - 1", 2**33 - 2),
        (bdd, WORD, "y in {4, 64} and x % max(y, 1) == 0", 2**30 + 2**26),
        (bdd, "-2**63..2**63 - 1", "abs(x - y) <= 1", 3 * 2**64 - 2),
        (boxes, "1..2**32 - 1", "x * y == 2**10 * 3**5 * 5**3", 11 * 6 * 4),
        (boxes, "-2**63..2**63 - 1", "x * y == -1000003", 4),
        (boxes, "2..2**32 - 1", "x * y == 1000003", 0),
        (boxes, "-2**31..2**31", "x * x + y * y <= 1000**2", 3141549),
    ],
)
def test_counts_at_full_width(method, domain, rule, count):
    engine = solved(method, ground(f"var x: {domain}\nvar y: {domain}\nconstraint {rule}"))
    assert engine.count(engine.model.start, SEED).count == count
    if count:
        assert engine.model.valid(drawn(engine, 200)).all()
    else:
        with pytest.raises(NoSolution):
            drawn(engine, 1)


@pytest.mark.parametrize(("name", "count"), [("burst", 256691404800), ("axi", 290718380758653319774208)])
def test_bus_transactions(name, count):
    engine = solved(bdd, ground((MODELS / f"{name}.xcd").read_text()))
    assert engine.count(engine.model.start, SEED).count == count
    assert engine.model.valid(drawn(engine, 2000)).all()


def test_samples_are_uniform_when_the_count_passes_every_double():
    model = ground("var x[1..20]: 0..2**64 - 1\nconstraint x[i] < 3 * 2**62 for i in 1..20")
    engine = solved(bdd, model)
    assert engine.count(model.start, SEED).count == (3 * 2**62) ** 20
    assert_follows(drawn(engine, 2000)[:, [0, 19]] >> 62, list(np.ndindex(3, 3)), np.ones(9))


def test_a_weight_on_a_difference_of_wide_words_loses_nothing():
    model = ground("var a: 0..2**64 - 1\nvar b: 0..2**64 - 1\nparam w\nconstraint a <= b\nfactor w * (b - a)")
    moments = solved(bdd, model).moments(np.array([-0.5]))
    assert moments.log_z == pytest.approx(64 * math.log(2) - math.log(-math.expm1(-0.5)), abs=1e-9)
    assert moments.features == pytest.approx([1 / math.expm1(0.5)])


@BOTH
def test_a_wide_marginal_comes_as_exact_ranges(method):
    model = ground("var x: -2**40..2**40\nvar y: 1..3\nconstraint -7 <= x * y <= 3 * 10**9")
    answer = solved(method, model).marginals(model.start, model.variables, SEED)
    spans = [(-(7 // y), 3 * 10**9 // y) for y in (1, 2, 3)]
    total = sum(hi - lo + 1 for lo, hi in spans)
    wide, narrow = answer.distributions
    assert answer.report.guarantee == "exact" and len(wide) == 180
    for (first, last), share in wide.items():
        assert share == pytest.approx(sum(max(min(last, hi) - max(first, lo) + 1, 0) for lo, hi in spans) / total)
    assert narrow == pytest.approx({y: (hi - lo + 1) / total for y, (lo, hi) in enumerate(spans, 1)})


def test_a_wide_variable_with_few_values_lists_them():
    model = ground("var x: 1..2**64 - 1\nconstraint bitand(x, x - 1) == 0")
    found = solved(bdd, model).marginals(model.start, model.variables, SEED).distributions[0]
    assert found == pytest.approx({1 << at: 1 / 64 for at in range(64)})


def test_rejection_bounds_a_count_that_cannot_be_settled():
    model = ground("var x: -2**63..2**63 - 1\nvar y: -2**63..2**63 - 1\nconstraint x * x + y * y <= 10**36")
    engine = within(within_boxes.attempt(Task(model, Settings(delta=0.001), "count", model.start)), lambda cost: True)
    count = engine.count(model.start, SEED)
    lo, hi = count.interval
    assert count.report.guarantee == "bounded" and lo < math.log(math.pi * 1e36) < hi < lo + 0.03
    rings = Counter((x * x + y * y) * 4 // 10**36 for x, y in drawn(engine, 2000))
    assert_follows([[ring] for ring in rings.elements()], [[0], [1], [2], [3]], np.ones(4))
    assert engine.marginals(model.start, model.variables[:1], SEED).report.guarantee == "estimate"


def test_a_diagram_gives_up_on_a_wide_product_and_on_what_it_does_not_know():
    model = ground(f"var x: {WORD}\nvar y: {WORD}\nconstraint x * y < 2**40")
    with pytest.raises(Unsupported, match="product of two wide"):
        solved(bdd, model)
    unknown = replace(model.constraints[0], node=Node(model.variables, 0, 1, False))
    with pytest.raises(Unsupported, match="kind Node"):
        solved(bdd, replace(model, constraints=(unknown,)))


@pytest.mark.parametrize(("method", "rule"), [(bdd, "x * 1234567 + y * 7654321 <= 2**52"), (boxes, "x * y <= 2**40")])
def test_the_memory_limit_is_a_refusal(method, rule):
    with pytest.raises(OutOfBudget, match="memory limit"):
        solved(method, ground(f"var x: {WORD}\nvar y: {WORD}\nconstraint {rule}"), budget=Budget(memory=1 << 21))
