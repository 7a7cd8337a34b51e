"""Each chain's transition matrix, written out plainly: it is stationary and connected, and the kernel follows it."""

import itertools

import numpy as np
import pytest
from support import ground
from transitions import assert_equal_flow_both_ways, assert_is_the_kernel, is_connected, target, walked

from xcd.engines.mcmc.blocks import Blocks
from xcd.engines.mcmc.bounds import mixing_bound
from xcd.engines.mcmc.plan import MovePlan, described
from xcd.engines.mcmc.propagate import load
from xcd.engines.mcmc.subsets import subset

RNG = np.random.default_rng(5)
FEATURES = RNG.normal(size=(5, 7))
KERNEL = FEATURES @ FEATURES.T / 5
SETS = "data L[1..5, 1..5]: real\nvar x[1..5]: bool\nfactor logdet(L, x)\nfactor 0.7 * (x[1] xor x[4])\n"


def matrix_of(model, proposals):
    """`proposals(state)` yields a state, its chance, and what accepts it given the ratio of probabilities."""
    states, p = target(model)
    number = {tuple(state): at for at, state in enumerate(states.tolist())}
    matrix = np.zeros((len(p), len(p)))
    for state, at in number.items():
        for other, chance, accept in proposals(state):
            if other in number:
                matrix[at, number[other]] += chance * accept(p[number[other]] / p[at])
    return matrix + np.diag(1 - matrix.sum(axis=1))


def check(plan, move, proposals):
    matrix = matrix_of(plan.problem.model, proposals)
    assert_is_the_kernel(matrix, plan, move)
    assert is_connected(matrix)


def gibbs(ratio):
    return ratio / (1 + ratio)


def metropolis(hastings=1.0):
    return lambda ratio: min(1, ratio * hastings)


def flipped(state, *items):
    return tuple(1 - bit if at in items else bit for at, bit in enumerate(state))


def exchange(parts):
    def proposals(state):
        for part in parts:
            outside = [item for item in part if not state[item]]
            for pair in itertools.product(set(part) - set(outside), outside):
                yield flipped(state, *pair), 0.5 / sum(state) / len(outside), gibbs

    return proposals


def add_delete(state):
    return [(flipped(state, item), 0.5 / len(state), gibbs) for item in range(len(state))]


def add_exchange_delete(state, printed=False):
    n, k = len(state), sum(state)
    for item in range(n):
        if state[item]:
            yield flipped(state, item), k / (2 * n * n), metropolis(((n - k + 1) / k) ** (-1 if printed else 1))
            yield from ((flipped(state, item, o), 1 / (2 * n * n), metropolis()) for o in range(n) if not state[o])
        else:
            yield flipped(state, item), (n - k) / (2 * n * n), metropolis((k + 1) / (n - k))


@pytest.mark.parametrize(
    ("rule", "chain", "proposals"),
    [
        ("uniform_base(x, 2)", "exchange", exchange([range(5)])),
        ("x[1] + x[2] == 1 and x[3] + x[4] + x[5] == 2", "exchange", exchange([range(2), range(2, 5)])),
        ("spanning_tree(1..4, {(1, 2), (2, 3), (3, 4), (1, 4), (1, 3)}, x)", "exchange", exchange([range(5)])),
        ("sum(x) <= 3", "add-delete", add_delete),
        ("true", "add-exchange-delete", add_exchange_delete),
    ],
)
def test_subset_chains(rule, chain, proposals):
    plan = MovePlan(ground(f"{SETS}constraint {rule}", L=KERNEL))
    assert plan.connected and chain in described(plan.moves)
    check(plan, subset(plan.problem, set(), (chain,)), proposals)


@pytest.mark.parametrize(
    ("text", "proposals"),
    [
        ("constraint sum(x) == 2", exchange([range(5)])),
        ("constraint x[1] + x[2] == 1 and x[3] + x[4] + x[5] == 1", exchange([range(2), range(2, 5)])),
        ("constraint x[1] + x[2] == 1 and x[3] + x[4] + x[5] == 2", exchange([range(2), range(2, 5)])),
        ("constraint spanning_tree(1..4, {(1, 2), (2, 3), (3, 4), (1, 4), (1, 3)}, x)", exchange([range(5)])),
        ("factor logdet(L, x)", add_exchange_delete),
    ],
)
def test_a_chain_has_mixed_after_the_steps_of_its_bound(text, proposals):
    coupling = "" if "logdet" in text else "factor 0.7 * (x[1] xor x[4])"
    model = ground(f"data L[1..5, 1..5]: real\nvar x[1..5]: bool\nfactor 2 * x[2]\n{coupling}\n{text}", L=KERNEL)
    (states, p), matrix = target(model), matrix_of(model, proposals)
    for at in range(len(states)):
        bound = mixing_bound(MovePlan(model), model.start, states[at : at + 1])
        reached = np.linalg.matrix_power(matrix, int(10 ** bound["log10_steps"]))[at]
        assert np.abs(reached - p).sum() / 2 <= bound["distance"]


def test_the_delete_factor_as_the_paper_prints_it_is_not_stationary():
    model = ground(SETS, L=KERNEL)
    p = target(model)[1]
    assert np.abs(p @ matrix_of(model, lambda state: add_exchange_delete(state, printed=True)) - p).max() > 1e-3


def test_the_size_under_an_identity_kernel_has_variance_three():
    plan = MovePlan(ground("data L[1..12, 1..12]: real\nvar x[1..12]: bool\nfactor logdet(L, x)", L=np.eye(12)))
    move = subset(plan.problem, set(), ("add-exchange-delete",))
    sizes = walked(plan, move, np.zeros((1, 12)), 50, 20_000)[0].sum(axis=1)
    assert sizes.mean() == pytest.approx(6, abs=0.06)
    assert sizes.var() == pytest.approx(3, abs=0.12)


@pytest.mark.parametrize("rule", ["true", "sum(x) == 9", "sum(x) == 12"])
@pytest.mark.parametrize("smallest", [1e-1, 1e-9])
def test_the_updated_determinant_stays_that_of_the_picks(rule, smallest):
    axes = np.linalg.qr(np.random.default_rng(1).normal(size=(20, 20)))[0]
    kernel = axes * np.geomspace(100, smallest, 20) @ axes.T / 4
    plan = MovePlan(
        ground(f"data L[1..20, 1..20]: real\nvar x[1..20]: bool\nfactor logdet(L, x)\nconstraint {rule}", L=kernel)
    )
    move, weights = plan.subset, plan.problem.tables.weights(np.zeros(0))
    circuit, state, rows = move.wiring.circuit(weights), move.wiring.state(), np.zeros((1, 20))
    move.scatter(rows, np.random.default_rng(1))
    load(circuit, state, rows[0])
    for _ in range(300):
        move.walk(circuit, state, move.own(weights), 1.0, np.inf, 40, rows)
        picks = np.flatnonzero(rows[0])
        tracked = state.cells["value"][state.minors.slots["gate"][0]]
        assert tracked == pytest.approx(np.linalg.slogdet(kernel[np.ix_(picks, picks)])[1], abs=1e-5)


def route_proposals(follows):
    """On four stops; `follows[a, b]` is the chance that a guided move puts b after a, and stop 4 is either end."""

    def reverse(s, i, k):
        return s[:i] + s[i : k + 1][::-1] + s[k + 1 :]

    def rotate(s, i, j, k):
        return s[:i] + s[j : k + 1] + s[i:j] + s[k + 1 :]

    def proposals(s):
        at = (*s, 4)
        for i, k in itertools.combinations(range(4), 2):
            span = 0.5 * 2 / 16 + 0.5 / 16
            yield tuple({s[i]: s[k], s[k]: s[i]}.get(stop, stop) for stop in s), 0.2 * 0.5 * 2 / 16, metropolis()
            yield reverse(s, i, k), 0.2 * 0.25 * span, metropolis()
            there = follows[at[i - 1], s[k]]
            yield reverse(s, i, k), 0.8 / 4 * 0.4 * there, metropolis(follows[at[i - 1], s[i]] / there)
            for j in range(i + 1, k + 1):
                yield rotate(s, i, j, k), 0.2 * 0.25 * span / (k - i), metropolis()
                there = follows[at[i - 1], s[j]] * follows[s[j - 1], at[k + 1]]
                back = follows[at[i - 1], s[i]] * follows[s[k], at[k + 1]]
                yield rotate(s, i, j, k), 0.8 / 4 * 0.6 * there, metropolis(back / there)

    return proposals


def test_route_moves_with_asymmetric_legs():
    text = """data d[0..3, 0..3]: real
        var stop[1..4]: 0..3
        constraint alldifferent(stop)
        factor d[stop[t], stop[t + 1]] for t in 1..3
        factor 0.5 * d[stop[t + 1], stop[t]] for t in 1..3
        factor d[stop[4], stop[1]] + 0.3 * stop[2]"""
    plan = MovePlan(ground(text, d=RNG.normal(size=(4, 4)) / 2))
    counts = np.exp(plan.moves[0].own(plan.problem.tables.weights(np.zeros(0))).log_chance)
    check(plan, plan.moves[0], route_proposals(counts / counts.sum(axis=1, keepdims=True)))


WIDE = "var a: 0..20\nvar b: {0..9, 11..21}\nvar c: bool\nconstraint a + b + 3 * c == 20\nfactor a / 10 - c"
LINKED = """var x[1..5]: 0..2
    constraint x[i] != x[i + 1] for i in 1..4
    constraint sum(x) == 5 or x[1] + x[2] == 3
    factor 0.4 * x[1] * x[3]"""
SPARE = "var x[1..3]: {1, 2, 5, 9}\nconstraint alldifferent(x) and x[2] != 5\nfactor x[1] / 6 - x[3] / 9"


@pytest.mark.parametrize(("text", "name"), [(WIDE, "block Gibbs"), (LINKED, "block Gibbs"), (SPARE, "swaps")])
def test_other_moves_carry_equal_flow_both_ways(text, name):
    plan = MovePlan(ground(text))
    move = plan.moves[0] if name == "swaps" else Blocks(plan.problem, plan.problem.free)
    assert_equal_flow_both_ways(plan, move, 200_000 if name == "swaps" else 40_000)
