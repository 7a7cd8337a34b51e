"""A chain that leaves the solutions and comes back.

Each broken rule costs a penalty in proportion to how far off it is, and the chain is Metropolis-Hastings under the
penalised weights. Watched only while nothing is broken, it is reversible for the model. A step of the move is one such
excursion. One that lasts too long is undone, which keeps the balance since its reverse is as long.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.engines.mcmc.chain_model import ChainModel, Move, Rows, Weights
from xcd.engines.mcmc.circuit import Circuit, State, record
from xcd.engines.mcmc.propagate import assign, keep, load, settle, undo, write
from xcd.engines.mcmc.rows import LinearRules, RowArrays
from xcd.engines.mcmc.sites import FEW_VALUES, Sites, any_scale, rank_of, sites_of, value_at
from xcd.engines.shared.jit import below, helper, inlined, kernel, uniform

# While a rule is broken, this share of single changes go to one that is.
FOCUS = 0.9
_FIRST_PENALTY = 3.0
_LEAST_PATIENCE, _PATIENCE_A_RULE = 2000, 40

# A rule: first the rows, and then those that only the circuit knows. `over` and `under` are its penalties for each unit
# by which it is off, and `place` is where it stands among the broken ones, or -1. An entry is high if toggling its atom
# would lower the row's `total`, and the `high` ones come first. The rest is a proposal's scratch, and tuning's tallies.
_RULE = record("total high place stamp new_total new_high visits time_over time_under", "over under back_down back_up")
# How many of an atom's tests fail; a value has one. `via` is the toggle that last changed a conjunction.
_TRUTH = record("missing stamp was_missing via")
# An atom that a proposal toggles, and the chances that a wish to toggle it makes that proposal, or the reverse.
_TOGGLE = record("atom", "there back")
_CHANGE = record("site rank")
_LOGGED = record("variable", "value")
_TALLY = record(
    "broken stamp toggles touched steps valid longest time_soft singles exchanges single_work exchange_work"
)


class Own(NamedTuple):
    sites: Sites
    linear: RowArrays
    exchange_rows: NDArray[np.int64]
    first_rule: int
    has_circuit: bool
    patience: int
    # The share of steps that exchange, and the penalty on what the circuit finds broken.
    settings: NDArray[np.float64]
    rules: NDArray[Any]
    truths: NDArray[Any]
    ranks: NDArray[np.int64]
    # The entries by row, high ones first; and where each entry stands there.
    arranged: NDArray[np.int64]
    places: NDArray[np.int64]
    broken: NDArray[np.int64]
    touched: NDArray[np.int64]
    toggles: NDArray[Any]
    changes: NDArray[Any]
    log: NDArray[Any]
    tally: NDArray[Any]
    # Tuning ends a walk at the first solution after so many steps, or so much work.
    limits: NDArray[np.int64]


@inlined
def _note(own: Own, number: int, is_broken: bool) -> None:
    rule, tally = own.rules[number], own.tally[0]
    if is_broken and rule.place < 0:
        own.broken[tally.broken], rule.place = number, tally.broken
        tally.broken += 1
        rule.visits += 1
    elif not is_broken and rule.place >= 0:
        tally.broken -= 1
        last = own.broken[tally.broken]
        own.broken[rule.place], own.rules[last].place = last, rule.place
        rule.place = -1


@helper
def _read(own: Own, state: State) -> None:
    """Take up the assignment that the circuit holds."""
    linear, truths = own.linear, own.truths
    for number in range(len(own.ranks)):
        site, first = own.sites.sites[number], linear.first_atoms[number]
        own.ranks[number] = rank_of(own.sites, site, state.cells[site.variable].value)
        for rank in range(site.size if first >= 0 else 0):
            truths[first + rank].missing = rank != own.ranks[number]
    for number in range(len(truths)):
        if linear.atoms[number].site < 0:
            truths[number].missing = 0
            for link in linear.links[linear.atoms[number].links : linear.atoms[number].links_end]:
                truths[number].missing += truths[link.atom].missing == link.holds
    own.tally[0].broken = 0
    for number in range(len(own.rules)):
        rule = own.rules[number]
        rule.total, rule.high, rule.place = 0, 0, -1
        if number >= len(linear.rows):
            _note(own, number, state.cells[own.first_rule + number - len(linear.rows)].value > 0)
            continue
        row = linear.rows[number]
        for at in range(row.first, row.last):
            entry = linear.entries[linear.members[at]]
            holds = truths[entry.atom].missing == 0
            rule.total += entry.coefficient * holds
            is_high = holds == (entry.coefficient > 0)
            place = row.first + rule.high if is_high else row.last - 1 - (at - row.first - rule.high)
            own.arranged[place], own.places[linear.members[at]] = linear.members[at], place
            rule.high += is_high
        _note(own, number, not row.lo <= rule.total <= row.hi)
    state.totals[0].work += (len(truths) + len(linear.entries)) // 4


@inlined
def _pick(own: Own, totals: Any, number: int, high: bool) -> int:
    """The atom of a random high or low entry of a row; -1 if there is none."""
    row, split = own.linear.rows[number], own.linear.rows[number].first + own.rules[number].high
    first, last = (row.first, split) if high else (split, row.last)
    return int(own.linear.entries[own.arranged[first + below(totals, last - first)]].atom) if first < last else -1


@inlined
def _propose_exchange(own: Own, totals: Any) -> int:
    """In a row that counts a value, one variable that has it swaps with one that has not. Returns how many change."""
    if not len(own.exchange_rows):
        return 0
    number = own.exchange_rows[below(totals, len(own.exchange_rows))]
    giver, taker = _pick(own, totals, number, True), _pick(own, totals, number, False)
    if giver < 0 or taker < 0:
        return 0
    if own.truths[giver].missing:
        giver, taker = taker, giver
    atoms, firsts = own.linear.atoms, own.linear.first_atoms
    a, b = atoms[giver].site, atoms[taker].site
    size, wanted = own.sites.sites[a].size, atoms[firsts[b] + own.ranks[b]].value
    rank = min(own.ranks[b], size - 1)
    while rank > 0 and atoms[firsts[a] + rank].value > wanted:
        rank -= 1
    while rank < size - 1 and atoms[firsts[a] + rank].value < wanted:
        rank += 1
    own.changes[0].site, own.changes[0].rank = a, rank
    own.changes[1].site, own.changes[1].rank = b, taker - firsts[b]
    return 2 if atoms[firsts[a] + rank].value == wanted else 0


@inlined
def _part_to_toggle(own: Own, totals: Any, conjunction: int) -> int:
    """Any part of a conjunction that holds, or the only one that fails; else -1."""
    atom, links = own.linear.atoms[conjunction], own.linear.links
    if own.truths[conjunction].missing > 1:
        return -1
    at = atom.links
    if own.truths[conjunction].missing == 0:
        at += below(totals, atom.links_end - atom.links)
    else:
        while own.truths[links[at].atom].missing != links[at].holds:
            at += 1
    return int(links[at].atom)


@inlined
def _propose_single(own: Own, totals: Any, focus: float) -> tuple[int, int]:
    """A change of one variable. Returns how many change, and the atom that this is meant to toggle, or -1."""
    tally, linear, sites = own.tally[0], own.linear, own.sites
    aim, atom, number = -1, -1, 0
    chased = own.broken[below(totals, tally.broken)] if tally.broken and uniform(totals) < focus else -1
    if chased < 0:
        number = below(totals, len(own.ranks))
    elif chased >= len(linear.rows):
        scope = chased - len(linear.rows)
        number = sites.links[sites.ends[scope] + below(totals, sites.ends[scope + 1] - sites.ends[scope])]
    else:
        over = own.rules[chased].total > linear.rows[chased].hi
        own.rules[chased].time_over += tally.broken * over
        own.rules[chased].time_under += tally.broken * (not over)
        aim = _pick(own, totals, chased, over)
        atom = _part_to_toggle(own, totals, aim) if aim >= 0 and linear.atoms[aim].site < 0 else aim
        if atom < 0:
            return 0, -1
        number = linear.atoms[atom].site
    size, rank = sites.sites[number].size, own.ranks[number]
    if atom >= 0 and own.truths[atom].missing:
        rank = atom - linear.first_atoms[number]
    elif size == 2:
        rank = 1 - rank
    elif size <= FEW_VALUES or linear.first_atoms[number] >= 0:
        rank = (rank + 1 + below(totals, size - 1)) % size
    else:
        rank = (rank + any_scale(totals, size - 1) * (2 * below(totals, 2) - 1)) % size
    own.changes[0].site, own.changes[0].rank = number, rank
    return 1, aim


@inlined
def _toggle_atoms(own: Own, count: int) -> int:
    """Make the changes among the atoms, and list each atom that may have toggled. Returns the work."""
    linear, truths, toggles, tally = own.linear, own.truths, own.toggles, own.tally[0]
    tally.stamp += 1
    listed, work = 0, 0
    for change in own.changes[:count]:
        first = linear.first_atoms[change.site]
        if first >= 0:
            guess = 1 / (own.sites.sites[change.site].size - 1)
            left, entered = toggles[listed], toggles[listed + 1]
            left.atom, left.there, left.back = first + own.ranks[change.site], guess, 1.0
            entered.atom, entered.there, entered.back = first + change.rank, 1.0, guess
            listed += 2
    values = listed
    for at in range(values):
        atom, truth = linear.atoms[toggles[at].atom], truths[toggles[at].atom]
        truth.was_missing, truth.missing, truth.stamp = truth.missing, 1 - truth.missing, tally.stamp
        work += atom.links_end - atom.links
        for link in linear.links[atom.links : atom.links_end]:
            whole = truths[link.atom]
            if whole.stamp != tally.stamp:
                whole.stamp, whole.was_missing, toggles[listed].atom = tally.stamp, whole.missing, link.atom
                listed += 1
            whole.missing += 1 if truth.missing == link.holds else -1
            whole.via = at
    for toggle in toggles[values:listed]:
        atom, truth = linear.atoms[toggle.atom], truths[toggle.atom]
        any_part = 1 / (atom.links_end - atom.links)
        toggle.there = toggles[truth.via].there * (1.0 if truth.was_missing else any_part)
        toggle.back = toggles[truth.via].back * (1.0 if truth.missing else any_part)
    tally.toggles = listed
    return work


@inlined
def _has_toggled(truth: Any) -> bool:
    return bool((truth.missing == 0) != (truth.was_missing == 0))


@inlined
def _penalty(rule: Any, row: Any, total: int) -> float:
    return float((max(total - row.hi, 0) * rule.over + max(row.lo - total, 0) * rule.under) * row.unit)


@inlined
def _weigh_rows(own: Own) -> tuple[float, int, float, float]:
    """What the toggles do to the penalty and to the number of broken rules; and, summed over the broken rows, the
    chance that chasing the row makes this change, and afterwards its reverse."""
    linear, tally = own.linear, own.tally[0]
    touched, worse, more, there, back = 0, 0.0, 0, 0.0, 0.0
    for toggle in own.toggles[: tally.toggles]:
        atom, truth = linear.atoms[toggle.atom], own.truths[toggle.atom]
        for at in range(atom.entries, atom.entries_end if _has_toggled(truth) else 0):
            entry = linear.entries[at]
            rule, row = own.rules[entry.row], linear.rows[entry.row]
            if rule.stamp != tally.stamp:
                rule.stamp, rule.new_total, rule.new_high = tally.stamp, rule.total, rule.high
                rule.back_down, rule.back_up, own.touched[touched] = 0.0, 0.0, entry.row
                touched += 1
            rise = -entry.coefficient if truth.missing else entry.coefficient
            rule.new_total += rise
            if rise > 0:
                rule.new_high += 1
                rule.back_down += toggle.back
                if rule.total < row.lo:
                    there += toggle.there / (row.last - row.first - rule.high)
            else:
                rule.new_high -= 1
                rule.back_up += toggle.back
                if rule.total > row.hi:
                    there += toggle.there / rule.high
    for number in own.touched[:touched]:
        rule, row = own.rules[number], linear.rows[number]
        worse += _penalty(rule, row, rule.new_total) - _penalty(rule, row, rule.total)
        more -= rule.place >= 0
        if rule.new_total > row.hi:
            more, back = more + 1, back + rule.back_down / max(rule.new_high, 1)
        elif rule.new_total < row.lo:
            more, back = more + 1, back + rule.back_up / max(row.last - row.first - rule.new_high, 1)
    tally.touched = touched
    return worse, more, there, back


@inlined
def _weigh_others(own: Own, state: State, site: Any) -> tuple[int, float, float]:
    """The same for a variable's rules in the settled circuit, but for the chance of its new value."""
    sites, more, there, back = own.sites, 0, 0.0, 0.0
    for scope in sites.links[site.scopes : site.scopes_end]:
        was, now = own.rules[len(own.linear.rows) + scope].place >= 0, state.cells[own.first_rule + scope].value > 0
        chance = 1 / (sites.ends[scope + 1] - sites.ends[scope])
        more, there, back = more + now - was, there + chance * was, back + chance * now
    return more, there, back


@inlined
def _accept(own: Own, state: State, count: int) -> None:
    linear, tally = own.linear, own.tally[0]
    for toggle in own.toggles[: tally.toggles]:
        atom, truth = linear.atoms[toggle.atom], own.truths[toggle.atom]
        for at in range(atom.entries, atom.entries_end if _has_toggled(truth) else 0):
            entry = linear.entries[at]
            rule, is_high = own.rules[entry.row], (truth.missing == 0) == (entry.coefficient > 0)
            border = linear.rows[entry.row].first + rule.high - (not is_high)
            rule.high += 1 if is_high else -1
            other, place = own.arranged[border], own.places[at]
            own.arranged[place], own.places[other] = other, place
            own.arranged[border], own.places[at] = at, border
    for number in own.touched[: tally.touched]:
        own.rules[number].total = own.rules[number].new_total
        _note(own, number, not linear.rows[number].lo <= own.rules[number].total <= linear.rows[number].hi)
    for change in own.changes[:count]:
        site, own.ranks[change.site] = own.sites.sites[change.site], change.rank
        state.cells[site.variable].value = value_at(own.sites, site, change.rank)
        for scope in own.sites.links[site.scopes : site.scopes_end]:
            _note(own, len(linear.rows) + scope, state.cells[own.first_rule + scope].value > 0)


@inlined
def _chance(own: Own, broken: int, guess: float, chasing: float) -> float:
    """That of proposing one change of one variable, whose new value is a `guess` unless a row asks for it."""
    blind = guess / len(own.ranks)
    return (1 - FOCUS) * blind + FOCUS * chasing / broken if broken else blind


@inlined
def _step(circuit: Circuit, state: State, own: Own, beta: float, repairing: bool) -> int:
    """One proposal. Returns how many variables changed."""
    totals, tally, aim = state.totals[0], own.tally[0], -1
    exchanging, began = uniform(totals) < own.settings[0], totals.work
    if exchanging:
        count = _propose_exchange(own, totals)
    else:
        count, aim = _propose_single(own, totals, 1.0 if repairing else FOCUS)
    totals.work += 1
    if not count:
        return 0
    links = _toggle_atoms(own, count)
    worse, more, there, back = _weigh_rows(own)
    totals.work += 2 + links // 3 + tally.touched // 2
    log_ratio, site = -worse, own.sites.sites[own.changes[0].site]
    guess = 1 / (site.size - 1)
    if own.has_circuit:
        for change in own.changes[:count]:
            changed = own.sites.sites[change.site]
            assign(circuit, state, changed.variable, value_at(own.sites, changed, change.rank))
        faults = totals.faults
        settle(circuit, state)
        # An infinite score is the model's fault only at a solution.
        totals.faults = faults if tally.broken + more else totals.faults
        log_ratio += beta * totals.score - own.settings[1] * (totals.soft - totals.kept_soft)
        others, other_there, other_back = _weigh_others(own, state, site)
        more, there, back = more + others, there + guess * other_there, back + guess * other_back
    there, back = _chance(own, tally.broken, guess, there), _chance(own, tally.broken + more, guess, back)
    if exchanging or repairing:
        there = back = 1.0
    missed = aim >= 0 and not _has_toggled(own.truths[aim])
    accepted = not missed and log_ratio > -40 and uniform(totals) * there < back * math.exp(log_ratio)
    if accepted:
        totals.work += 1 + tally.touched // 2
        if own.has_circuit:
            keep(circuit, state)
    else:
        for toggle in own.toggles[: tally.toggles]:
            own.truths[toggle.atom].missing = own.truths[toggle.atom].was_missing
        if own.has_circuit:
            undo(state)
    if exchanging:
        tally.exchanges, tally.exchange_work = tally.exchanges + accepted, tally.exchange_work + totals.work - began
    else:
        tally.singles, tally.single_work = tally.singles + accepted, tally.single_work + totals.work - began
    return count if accepted else 0


@kernel
def _walk(circuit: Circuit, state: State, own: Own, beta: float, penalty: float, thin: int, out: Rows) -> None:
    """Under a finite `penalty` it only repairs: it takes at most `thin` greedy steps towards a solution."""
    totals, tally, repairing = state.totals[0], own.tally[0], penalty < math.inf
    _read(own, state)
    for draw in range(len(out)):
        left, away, logged = thin, 0, 0
        while left and not (repairing and not tally.broken and not totals.soft):
            count = _step(circuit, state, own, beta, repairing)
            if count:
                for change in own.changes[: 0 if repairing else count]:
                    site, entry = own.sites.sites[change.site], own.log[logged]
                    entry.variable, entry.value = site.variable, value_at(own.sites, site, own.ranks[change.site])
                    logged += 1
                _accept(own, state, count)
            away, tally.steps, tally.time_soft = away + 1, tally.steps + 1, tally.time_soft + (totals.soft > 0)
            if repairing or not (tally.broken or totals.soft):
                tally.valid, tally.longest = tally.valid + 1, max(tally.longest, away)
                left, away, logged = left - 1, 0, 0
            elif away == own.patience:
                write(state, out[draw])
                for at in range(logged - 1, -1, -1):
                    out[draw, own.log[at].variable] = own.log[at].value
                load(circuit, state, out[draw])
                _read(own, state)
                left, away, logged = left - 1, 0, 0
            if not away and (tally.steps >= own.limits[0] or totals.work >= own.limits[1]):
                break
        write(state, out[draw])


class Relaxed(Move):
    """Moves every free variable. `penalties[row]` are over and under, and `softness` is that of the other rules.

    An excursion is undone after `patience` steps.
    """

    walk = staticmethod(_walk)

    def __init__(self, problem: ChainModel, linear: LinearRules) -> None:
        wiring = problem.wiring(problem.free, built_in=linear.covered)
        super().__init__("excursions", problem.free, wiring, (), True)
        self.sites = sites_of(problem, problem.free, [rule for rule in problem.rules if rule not in linear.covered])
        self.linear, self._exchange_rows = linear.arrays, linear.exchange_rows()
        self.rule_count = len(self.linear.rows) + len(self.sites.ends) - 1 - len(problem.free)
        self.penalties = np.full((len(self.linear.rows), 2), _FIRST_PENALTY)
        self.softness, self.exchange_share = _FIRST_PENALTY, 0.5 if len(self._exchange_rows) else 0.05
        # Going back costs as much as reading the model does.
        defects = min(self.rule_count, len(problem.free))
        self.most_patience = max(_LEAST_PATIENCE, _PATIENCE_A_RULE * defects, len(self.linear.entries) // 4)
        self.patience = self.most_patience

    @property
    def sweep(self) -> int:
        """An excursion makes several changes."""
        return 1 + len(self.variables) // 4

    def own(self, weights: Weights) -> Own:
        def integers(count: int) -> NDArray[np.int64]:
            return np.zeros(count, dtype=np.int64)

        atoms, entries, rules = len(self.linear.atoms), len(self.linear.entries), np.zeros(self.rule_count, _RULE)
        rules["over"][: len(self.penalties)], rules["under"][: len(self.penalties)] = self.penalties.T
        return Own(
            self.sites,
            self.linear,
            self._exchange_rows,
            self.wiring.first_rule,
            bool(len(self.wiring.wires)),
            self.patience,
            np.array([self.exchange_share, self.softness]),
            rules,
            np.zeros(atoms, _TRUTH),
            integers(len(self.variables)),
            integers(entries),
            integers(entries),
            integers(len(rules)),
            integers(len(rules)),
            np.zeros(atoms, _TOGGLE),
            np.zeros(2, _CHANGE),
            np.zeros(2 * self.patience, _LOGGED),
            np.zeros(1, _TALLY),
            np.full(2, 1 << 62),
        )
