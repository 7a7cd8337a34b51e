"""What each pass of presolve makes of a model."""

import math

import numpy as np
import pytest
from support import ground, solutions

import xcd
from xcd.compiler.budget import Budget
from xcd.compiler.domain import Domain
from xcd.compiler.pipeline import presolve
from xcd.compiler.presolve.classes import uniform_members
from xcd.compiler.presolve.penalties import huge_penalties
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import NoSolution

WORD = "0..2**32 - 1"


def presolved(text, merge=False):
    return presolve(ground(text), Budget(), merge)


def sizes(found):
    return [variable.domain.size for variable in found.model.variables]


def decoded(found):
    return sorted(found.decode(solutions(found.model), None).tolist())


@pytest.mark.parametrize(
    "rule", ["x % 4096 == 0", "bits(x, 11, 0) == 0", "bitand(x, 4095) == 0", "x // 4096 * 4096 == x"]
)
def test_an_aligned_address_is_a_narrower_variable(rule):
    found = presolved(f"var x: {WORD} constraint {rule}")
    assert (sizes(found), found.model.constraints) == ([2**20], ())
    assert found.decode(np.array([[3]]), None).tolist() == [[3 * 4096]]


def test_the_low_bits_of_a_shifted_value_are_a_stride():
    found = presolved("var x: -7..2**32 - 8 constraint bits(x + 7, 11, 0) == 5")
    assert (sizes(found), found.model.constraints) == ([2**20], ())
    assert found.decode(np.array([[found.model.variables[0].lo]]), None).tolist() == [[-2]]


def test_strides_combine():
    found = presolved("var x: -10**6..10**6 constraint x % 4000 == 1 and x % 6000 == 2001 and abs(x) < 20000")
    assert decoded(found) == [[-15999], [-3999], [8001]]
    with pytest.raises(NoSolution):
        presolved(f"var x: {WORD} constraint x % 4 == 1 and x % 6 == 2")


@pytest.mark.parametrize("rule", ["x // 512 == 1", "x // 512 != 0", "(x + 512) // 1024 == 1"])
def test_a_quotient_of_zero_or_one_is_no_stride(rule):
    assert decoded(presolved(f"var x: 1..1023 constraint {rule}")) == [[x] for x in range(512, 1024)]


def test_a_defined_variable_goes_and_its_domain_stays_as_a_rule():
    found = presolved("var x: 0..3 var y: 0..3 var area: 2..6 constraint area == x * y")
    assert len(found.model.variables) == 2
    assert decoded(found) == [[1, 2, 2], [1, 3, 3], [2, 1, 2], [2, 2, 4], [2, 3, 6], [3, 1, 3], [3, 2, 6]]


def test_a_checksum_is_computed_from_the_other_bytes():
    found = presolved("var byte[1..3]: 0..255 constraint sum(byte) % 256 == 0")
    assert (sizes(found), found.model.constraints) == ([256, 256], ())
    assert found.decode(np.array([[200, 100]]), None).tolist() == [[200, 100, 212]]


def test_bounds_pass_along_a_sum():
    found = presolved(f"var x: {WORD} var y: {WORD} constraint x + 2 * y <= 20 and y > 7")
    assert [variable.domain for variable in found.model.variables] == [Domain.between(0, 4), Domain.between(8, 10)]


def test_a_domain_is_the_union_of_what_the_branches_allow():
    model = ground("var near: bool var x: 0..2**48 constraint near and x < 10 or 20 <= x < 30 and x % 2 == near")
    assert presolve(model, Budget(), merge=False).model.variables[1].domain.intervals == ((0, 9), (20, 29))


def test_a_variable_with_one_value_left_loses_its_column():
    found = presolved("var x: 0..9 var y: 0..9 constraint x == 7 and y > x - 1")
    assert (sizes(found), decoded(found)) == ([3], [[7, 7], [7, 8], [7, 9]])


def test_values_that_nothing_tells_apart_are_one_class():
    found = presolved(f"var x: 0..255 var unread: {WORD} var b: bool constraint b -> x == 0", merge=True)
    assert (sizes(found), found.multiplicity) == ([2, 2], 2**32)
    assert [term.counts.tolist() for term in found.model.terms] == [[1, 255]]


def test_classes_count_as_their_members_but_add_nothing_to_a_score():
    model = xcd.parse(f"var x: {WORD} var b: bool constraint b -> x == 0")
    assert model.count().count == 2**32 + 1
    assert xcd.parse(f"var x: {WORD} factor 0.1 * (x == 5)").map()["x"] == 5


@pytest.mark.parametrize("top", [2**10, 2**64, 2**200])
def test_members_of_a_class_are_drawn_evenly_across_its_gaps(top):
    members = Domain.union([(-top // 4, -1), (top // 4, top - 1)])
    drawn = uniform_members(members, 4000, np.random.default_rng(0)).tolist()
    assert all(value in members for value in drawn)
    assert np.mean([value < 0 for value in drawn]) == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize(
    "rule", ["sum(p) == 1", "any(p) and all(not (p[i] and p[j]) for i in 1..3, j in 1..3 where i < j)"]
)
def test_booleans_of_which_one_holds_are_one_choice(rule):
    found = presolved(f"var p[1..3]: bool constraint {rule}")
    assert (sizes(found), found.model.constraints) == ([3], ())
    assert decoded(found) == [[0, 0, 1], [0, 1, 0], [1, 0, 0]]


@pytest.mark.parametrize(
    "rule",
    [
        "x[i] != x[j] for i in 1..5, j in 1..5 where i < j",
        "x[i] < x[j] or x[j] < x[i] for i in 1..5, j in 1..5 where i < j",
        "count(x, v) <= 1 for v in 1..5",
        "any(x[i] == v for i in 1..5) for v in 1..5",
        "alldifferent([2 * x[i] + 1 for i in 1..5])",
    ],
)
def test_alldifferent_is_found_however_it_is_spelt(rule):
    model = presolved(f"var x[1..5]: 1..5 constraint {rule}").model
    (found,) = model.constraints
    assert (structure_of(model).all_different, found.node.args) == ([found], model.variables)


def test_queens_are_three_alldifferents():
    pairs = "for i in 1..6, j in i + 1..6"
    found = presolved(f"var q[1..6]: 1..6 constraint q[i] != q[j] and abs(q[i] - q[j]) != j - i {pairs}")
    assert len(structure_of(found.model).all_different) == len(found.model.constraints) == 3
    assert len(solutions(found.model)) == 4


def test_huge_weights_are_counted_in_a_common_unit():
    model = ground("var a: bool var b: bool factor -2e20 * a - 3e20 * b + 0.5 * a")
    found = huge_penalties(model, model.start)
    assert (found.unit, found.total.lo, found.total.hi, found.graded) == (10**20, -5, 0, True)


@pytest.mark.parametrize("huge", ["1e12", "1e20", "3e60"])
@pytest.mark.parametrize(
    "score",
    [
        "-H * a - H * b factor 0.7 * a",
        "-H * a - H * b + 0.7 * a",
        "log(exp(0.7)) * a - H * (a + b)",
        "(if a then 0.7 * (not b) - H else 0) - H * b",
    ],
)
def test_a_penalty_that_must_be_paid_leaves_the_small_weights_whole(huge, score):
    model = xcd.parse(f"var a: bool var b: bool constraint a or b factor {score.replace('H', huge)}")
    assert model.marginals()["a"][True] == pytest.approx(1 / (1 + math.exp(-0.7)))


@pytest.mark.parametrize("kernel", ["[[1, 1, 0], [1, 1, 0], [0, 0, 2]]", "[[2, 0, 0], [0, 0, 0], [0, 0, 1]]"])
@pytest.mark.parametrize("reward", ["1e7 * sum(s)", "1e7 * (s[1] and s[2])"])
def test_a_huge_reward_that_a_determinant_forbids_is_not_had(kernel, reward):
    text = f"data L[1..3, 1..3]: real = {kernel} var s[1..3]: bool factor logdet(L, s) factor {reward}"
    model = ground(text)
    expected = np.logaddexp.reduce(model.score(solutions(model), model.start))
    assert xcd.parse(text).count().log_z == pytest.approx(expected, abs=1e-6)
