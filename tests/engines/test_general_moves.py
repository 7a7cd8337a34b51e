"""The general moves' transition matrices, written out plainly: each is stationary, and its kernel follows it."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from goodness import assert_follows
from support import assignments, ground
from transitions import assert_equal_flow_both_ways, assert_is_the_kernel, is_connected, target

from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import evaluate
from xcd.engines.mcmc.axes import all_axes
from xcd.engines.mcmc.cycles import Cycles
from xcd.engines.mcmc.partition import part_diagrams
from xcd.engines.mcmc.parts import Parts
from xcd.engines.mcmc.plan import MovePlan
from xcd.engines.mcmc.relaxed import FOCUS
from xcd.engines.mcmc.slices import Slices
from xcd.engines.mcmc.tempering import Ladder
from xcd.engines.mcmc.walker import Leg, Walker, measured
from xcd.engines.shared.tally import normalised

MARGINS = """var x[1..2, 1..3]: bool
    constraint 1 <= sum(x[i, :]) <= 2 for i in 1..2
    constraint sum(x[:, j]) == 1 for j in 1..3
    factor 0.7 * x[1, 1] - 0.4 * x[2, 2] * x[1, 3]"""
PAIRS = """var t[1..4]: 0..2
    constraint sum(t[i] == 0 and t[i + 1] != 1 for i in 1..3) == 1
    constraint 1 <= count(t, 2) <= 2
    constraint 3 * (t[1] == 1) + 2 * (t[2] == 0) - (t[4] > 0) >= 1"""
PARITY = """var x[1..4]: bool
    var y: 0..2
    constraint x[1] xor x[2] xor x[3] xor x[4] xor y == 1
    constraint sum(x) + y <= 3
    factor 0.5 * y"""
SQUARE = """var x[1..3, 1..3]: 1..3
    constraint latin(x)
    factor 0.6 * x[1, 1] - 0.3 * x[2, 3] * x[3, 3]"""
ROUNDS = """var opponent[1..4, 1..2]: 1..4
    constraint opponent[t, r] != t and opponent[opponent[t, r], r] == t for t in 1..4, r in 1..2
    constraint alldifferent(opponent[t, :]) for t in 1..4
    factor 0.4 * opponent[1, 1]"""
TRIPLES = """var x[1..3, 1..3]: bool
    constraint sum(x[b, :]) == 2 for b in 1..3
    constraint sum(x[b, p] and not x[b, q] for b in 1..3) <= 2 for p in 1..3, q in 1..3 where p != q
    constraint x[1, 1] xor x[2, 1] xor x[2, 2] xor x[3, 3] xor x[3, 2]"""
NURSES = """var on[1..2, 1..3]: bool
    constraint 1 <= sum(on[n, :]) <= 2 and (on[n, 1] -> on[n, 2]) for n in 1..2
    constraint on[1, 3] or on[2, 3] or on[1, 1] and on[2, 2]
    factor -0.8 * abs(sum(on[:, d]) - 1) for d in 1..3
    factor 0.9 * on[1, 2] * on[1, 3]"""


class Excursions:
    """The relaxed chain over all assignments. Its proposals are listed, and the Hastings ratio is read off the list."""

    def __init__(self, plan):
        self.move, self.model = plan.relaxed, plan.problem.model
        self.domains, self.linear = plan.problem.domains, plan.relaxed.linear
        self.free, rows = plan.problem.free, assignments(self.model)
        self.states = rows[
            [all(value in domain for value, domain in zip(row, self.domains, strict=True)) for row in rows]
        ]
        self.numbers = {state: at for at, state in enumerate(map(tuple, self.states.tolist()))}
        weights = plan.problem.tables.weights(self.model.start)
        self.scores, self.softs = measured(self.move.wiring, weights, self.states, Budget())
        self.others = [
            (rule, plan.problem.scope[rule]) for rule in plan.problem.rules if rule not in plan._linear.covered
        ]

    def parts(self, atom):
        first, last = self.linear.atoms[atom][["links", "links_end"]].item()
        return self.linear.links[first:last].tolist()

    def holds(self, state, atom):
        site, value = self.linear.atoms[atom][["site", "value"]].item()
        if site >= 0:
            return state[self.free[site]] == value
        return all(self.holds(state, part) == wanted for part, wanted in self.parts(atom))

    def entries(self, row):
        return self.linear.entries[self.linear.members[row["first"] : row["last"]]][["atom", "coefficient"]].tolist()

    def excess(self, state, row):
        total = sum(coefficient for atom, coefficient in self.entries(row) if self.holds(state, atom))
        return max(total - row["hi"], 0), max(row["lo"] - total, 0)

    def guesses(self, state, index):
        others = [value for value in self.domains[index] if value != state[index]]
        return [(changed(state, {index: value}), 1 / len(others)) for value in others]

    def toggles(self, state, atom):
        site, value = self.linear.atoms[atom][["site", "value"]].item()
        if site >= 0:
            index = self.free[site]
            return self.guesses(state, index) if state[index] == value else [(changed(state, {index: int(value)}), 1)]
        failing = [part for part, wanted in self.parts(atom) if self.holds(state, part) != wanted]
        chosen = [part for part, _ in self.parts(atom)] if not failing else failing if len(failing) == 1 else []
        found = [(after, chance / len(chosen)) for part in chosen for after, chance in self.toggles(state, part)]
        return [(after, chance) for after, chance in found if self.holds(after, atom) != self.holds(state, atom)]

    def singles(self, state):
        chases = []
        for row in self.linear.rows:
            over, under = self.excess(state, row)
            atoms = [a for a, c in self.entries(row) if (self.holds(state, a) == (c > 0)) == bool(over)]
            chases += [[self.toggles(state, atom) for atom in atoms]] * bool(over or under)
        for rule, scope in self.others:
            if not evaluate([rule], np.array([state]))[0][0]:
                chases.append([self.guesses(state, index) for index in scope])
        blind = [self.guesses(state, index) for index in self.free]
        for share, choices in [(1 - FOCUS * bool(chases), blind), *((FOCUS / len(chases), one) for one in chases)]:
            yield from ((after, share * chance / len(choices)) for choice in choices for after, chance in choice)

    def exchanges(self, state):
        tickets = self.move.own(np.zeros(0)).exchange_rows
        for number, times in Counter(tickets.tolist()).items():
            atoms = [atom for atom, _ in self.entries(self.linear.rows[number])]
            sides = [
                [self.free[self.linear.atoms[a]["site"]] for a in atoms if self.holds(state, a) == h] for h in (0, 1)
            ]
            for a, b in itertools.product(*sides):
                yield changed(state, {a: state[b], b: state[a]}), times / len(tickets) / math.prod(map(len, sides))

    def step(self, proposals):
        """One Metropolis-Hastings step under the penalised weights."""
        proposed, logs = np.zeros((len(self.states),) * 2), self.scores - self.move.softness * self.softs
        for state, at in self.numbers.items():
            for row, penalties in zip(self.linear.rows, self.move.penalties, strict=True):
                logs[at] -= row["unit"] * (penalties @ self.excess(state, row))
            for after, chance in proposals(state):
                if after in self.numbers:
                    proposed[at, self.numbers[after]] += chance
        flows = np.exp(logs)[:, None] * proposed
        return with_staying(np.minimum(flows, flows.T) / np.exp(logs)[:, None])

    def matrix(self):
        """From one solution to the next, if that comes within the move's patience."""
        share, valid = self.move.exchange_share, self.model.valid(self.states)
        step = share * self.step(self.exchanges) + (1 - share) * self.step(self.singles)
        returned, away = 0, np.eye(len(step))[valid]
        for _ in range(self.move.patience):
            away = away @ step
            returned, away = returned + away[:, valid], away * ~valid
        return with_staying(returned)


def changed(state, values):
    return tuple(values.get(index, value) for index, value in enumerate(state))


def with_staying(matrix):
    return matrix + np.diag(np.maximum(1 - matrix.sum(axis=1), 0))


def roughly_tuned(text):
    plan = MovePlan(ground(text))
    plan.relaxed.penalties = np.random.default_rng(1).uniform(-0.2, 1.5, plan.relaxed.penalties.shape)
    plan.relaxed.softness, plan.relaxed.exchange_share, plan.relaxed.patience = 0.8, 0.3, 9
    return plan


@pytest.mark.parametrize("text", [MARGINS, PAIRS, PARITY])
def test_excursions(text):
    plan = roughly_tuned(text)
    matrix = Excursions(plan).matrix()
    assert_is_the_kernel(matrix, plan, plan.relaxed, 150_000)
    assert is_connected(matrix)


def slices_matrix(plan, axis, width):
    (states, p), count = target(plan.problem.model), len(axis.members)
    matrix = np.zeros((len(p), len(p)))
    for picks in itertools.permutations(range(count), width):
        in_a_row = all(later == (earlier + 1) % count for earlier, later in itertools.pairwise(picks))
        chance = 0.7 / math.perm(count, width) + 0.3 * in_a_row / count
        # What stays: each value, but for those in the slices and for which of the picked values it is.
        kept = np.where(np.isin(states, [axis.values[pick] for pick in picks] if axis.values else []), -1, states)
        kept[:, [index for pick in picks for index in axis.members[pick]]] = -1
        alike = (kept[:, None] == kept).all(axis=2) * p
        matrix += chance * alike / alike.sum(axis=1, keepdims=True)
    return matrix


@pytest.mark.parametrize("text", [MARGINS, PAIRS, SQUARE, ROUNDS, TRIPLES])
def test_slices(text):
    plan, together = MovePlan(ground(text)), 0
    for axis, width in itertools.product(all_axes(plan.problem), (2, 3)):
        if width <= len(axis.members):
            matrix = slices_matrix(plan, axis, width)
            assert_is_the_kernel(matrix, plan, Slices(plan.relaxed, axis, width), 15_000)
            together += matrix
    assert is_connected(together)


def test_excursions_join_what_slices_leave_apart():
    plan = roughly_tuned("var x[1..4]: bool\nconstraint sum(x) <= 1 or all(x)\nconstraint x[1] + x[2] >= 2 * x[3]")
    slices = slices_matrix(plan, next(all_axes(plan.problem)), 2)
    assert not is_connected(slices) and is_connected(slices + Excursions(plan).matrix())


def test_a_list_of_completions_that_runs_too_long_changes_nothing():
    text = "var x[1..2, 1..40]: bool\nconstraint sum(x[i, :]) == 20 for i in 1..2"
    plan = MovePlan(ground(text + "\nconstraint sum(x[:, j]) == 1 for j in 1..40"))
    row = np.array([[1, 0] * 20 + [0, 1] * 20], dtype=float)
    walker = Walker([Slices(plan.relaxed, next(all_axes(plan.problem)), 2)], np.zeros(0), Budget())
    assert (walker(Leg(row, 1, [3])).ends == row).all()


def test_parts():
    plan = MovePlan(ground(NURSES))
    model, parts = plan.problem.model, part_diagrams(plan.problem, Budget())
    (states, p), move = target(model), Parts(plan.problem, parts)
    numbers = {state: at for at, state in enumerate(map(tuple, states.tolist()))}
    matrix, weights = np.zeros((len(p), len(p))), plan.problem.tables.weights(model.start)
    assert [sorted(part.order) for part in parts] == [[0, 1, 2], [3, 4, 5]]
    for (state, at), part in itertools.product(numbers.items(), parts):
        # Each day's weight is what it adds to a part with no day on.
        empty = changed(state, dict.fromkeys(part.order, 0))
        probes = np.array([empty, *(changed(empty, {index: 1}) for index in part.order)])
        scores, distances = measured(move.wiring, weights, probes, Budget())
        gains = (scores - 12 * distances)[1:] - (scores - 12 * distances)[0]
        rows = np.array([changed(state, dict(zip(part.order, days, strict=True))) for days in np.ndindex(2, 2, 2)])
        rows = rows[np.all(evaluate(part.rules, rows), axis=0)]
        chances = dict(zip(map(tuple, rows.tolist()), normalised(rows[:, part.order] @ gains), strict=True))
        for after, to in numbers.items():
            if after in chances:
                matrix[at, to] += min(chances[after], chances[state] * p[to] / p[at]) / len(parts)
    assert_is_the_kernel(with_staying(matrix), plan, move)
    assert is_connected(matrix)


def shrinking(inside, start, least, most):
    """Where slice sampling ends on a line, of which the points `inside` lie above its level."""
    ends = np.zeros(len(inside))
    for tried in range(least, most + 1):
        if inside[tried]:
            ends[tried] += 1
        else:
            ends += shrinking(inside, start, *((least, tried - 1) if tried > start else (tried + 1, most)))
    return ends / (most - least + 1)


@pytest.mark.parametrize(
    "text",
    [
        "var x[1..2, 1..2]: 0..6\nconstraint sum(x[i, :]) == 6 and sum(x[:, i]) == 6 for i in 1..2\n"
        "factor -0.3 * abs(x[1, 1] - 2) + 0.8 * (x[1, 2] == 1)",
        "var a: 0..18\nvar b: 0..12\nconstraint 2 * a + 3 * b == 36\nfactor 0.2 * (a % 4) - b / 9",
    ],
)
def test_a_slide_along_the_one_cycle_that_there_is(text):
    plan = MovePlan(ground(text))
    p = target(plan.problem.model)[1]
    matrix = np.zeros((len(p), len(p)))
    for start, (low, high) in itertools.product(range(len(p)), itertools.pairwise([0, *np.unique(p)])):
        if high <= p[start]:
            matrix[start] += (high - low) / p[start] * shrinking(p >= high, start, 0, len(p) - 1)
    (move,) = (move for move in plan.moves if isinstance(move, Cycles))
    assert_is_the_kernel(matrix, plan, move)
    assert is_connected(matrix)


@pytest.mark.parametrize(
    "text",
    [
        "var x[1..3, 1..3]: 0..3\nconstraint sum(x[i, :]) == 3 and sum(x[:, i]) == 3 and x[i, i] <= 1 for i in 1..3\n"
        "factor 0.4 * x[1, 2]",
        "var x[i in 1..3, j in 1..3 where i != j]: 0..4\n"
        "constraint sum(x[i, j] for j in 1..3 where j != i) == 4 and sum(x[j, i] for j in 1..3 where j != i) == 4"
        " for i in 1..3",
        "var a: 0..20\nvar b: {0..9, 11..21}\nvar c: bool\nconstraint 19 <= a + b + 3 * c <= 20\nfactor a / 10 - c",
    ],
)
def test_slides_along_many_cycles(text):
    plan = MovePlan(ground(text))
    (move,) = (move for move in plan.moves if isinstance(move, Cycles))
    assert_equal_flow_both_ways(plan, move, 150_000)


def test_excursions_of_wide_numbers():
    text = "var a: 0..20\nvar b: {0..9, 11..21}\nvar c: bool\nconstraint a * b % 7 + 3 * c == 5 and a + b == 20"
    plan = roughly_tuned(text + "\nfactor a / 10 - c")
    assert_equal_flow_both_ways(plan, plan.relaxed, 150_000)


def test_tempering():
    plan, betas = MovePlan(ground("var x: 0..2\nfactor 1.5 * (x == 0) - x")), np.array([1.0, 0.3])
    model, move = plan.problem.model, plan.moves[0]
    scores, states = model.score(np.arange(3)[:, None], model.start), list(np.ndindex(3, 3))
    # A single site moves by 1, 2 or 3 places either way, round its domain.
    chance = math.log(3) / math.log(4) / 2
    alone = [
        with_staying(chance * (1 - np.eye(3)) * np.minimum(1, np.exp(b * (scores - scores[:, None])))) for b in betas
    ]
    swap = np.zeros((9, 9))
    for at, (cold, hot) in enumerate(states):
        swap[at, states.index((hot, cold))] = min(1, math.exp((betas[0] - betas[1]) * (scores[hot] - scores[cold])))
    # With two replicas, a swap is offered at every other turn.
    matrix = np.kron(*alone) @ (with_staying(swap) + np.eye(9)) / 2
    p = np.kron(*(normalised(beta * scores) for beta in betas))
    np.testing.assert_allclose(p @ matrix, p, atol=1e-13)
    assert is_connected(matrix)
    ladder = Ladder(Walker([move], plan.problem.tables.weights(model.start), Budget()), plan.terms, betas)
    for state, chances in zip(states, matrix, strict=True):
        ends = [ladder(Leg(np.array(state, dtype=float)[:, None], seed, [1])).ends[:, 0] for seed in range(600)]
        assert_follows(ends, states, chances)
