"""Tuning the relaxed chain, which is done in burn-in only.

Each side of each row is to be passed equally often, for the entries that can push it there. That centres the rows, so
that sparse ones do not drift to one side, and softens those that seldom bind. Together they leave about a
sixth of the steps valid.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.budget import Budget
from xcd.engines.mcmc.chain_model import Rows, Weights
from xcd.engines.mcmc.propagate import load
from xcd.engines.mcmc.relaxed import Own, Relaxed
from xcd.engines.mcmc.walker import new_seed

# Penalties aim at this share of valid steps, with each side of each row passed about equally often.
_VALID_SHARE = 0.15
_ROUNDS = 24
_LEAST_STEPS, _STEPS_A_RULE, _MOST_WORK = 2000, 100, 700_000
# A row is judged by its own tally, and not by its statement's, once rows like it are broken this often.
_TRUSTED_VISITS = 8
_LEAST, _MOST = 0.5, 30.0
_RAREST_KIND = 0.03
# An excursion may last so many times the longest that came back.
_PATIENCE, _LEAST_PATIENCE = 4, 100

_REPAIR_PENALTIES = (1.5, 2.5, 3.5, 5.0, 8.0)


def tune(
    move: Relaxed, weights: Weights, rows: Rows, beta: float, rng: np.random.Generator, budget: Budget, done: int = 0
) -> int:
    """Adjusts the move while it walks these solutions on, in place. Returns the work.

    Rounds that are `done` already are left out, so that a tuned move is only touched up.
    """
    circuit, state = move.wiring.circuit(weights), move.wiring.state()
    totals, steps = state.totals[0], max(_LEAST_STEPS, _STEPS_A_RULE * move.rule_count)
    totals["random"] = new_seed(rng)
    work = max(_MOST_WORK, 8 * len(move.linear.entries))
    for number in range(done, _ROUNDS):
        budget.check_time()
        own, row = move.own(weights), rows[number % len(rows)]
        own.limits[:] = steps, totals["work"] + work
        load(circuit, state, row)
        move.walk(circuit, state, own, beta, math.inf, steps, row[None, :])
        _adjust(move, own, min(1.0, 8 / (1 + number)))
        # Where no long excursion comes back, waiting for one is wasted.
        useful = max(_PATIENCE * int(own.tally[0]["longest"]), len(move.linear.entries) // 8, move.patience * 3 // 4)
        move.patience = int(np.clip(useful, _LEAST_PATIENCE, move.most_patience))
    return int(totals["work"])


def _adjust(move: Relaxed, own: Own, gain: float) -> None:
    tally, rows = own.tally[0], move.linear.rows
    valid = (tally["valid"] + 0.5) / (tally["steps"] + 1)
    # Defects come about independently, so their mean number is minus the logarithm of the valid share.
    shift = 0.5 * gain * np.clip(math.log(math.log(valid) / math.log(_VALID_SHARE)), -2, 2)
    if len(rows):
        is_open = np.stack([rows["over_open"], rows["under_open"]], axis=1) > 0
        rules = own.rules[: len(rows)]
        times = np.stack([rules["time_over"], rules["time_under"]], axis=1)
        logs = np.log(_times_an_entry(times, rules, rows) + 1)
        # Against the level of a typical defect, which rows that never bind do not drag down.
        unevenness = logs - np.average(logs[is_open], weights=times[is_open] + 1e-9)
        penalties = np.minimum(move.penalties + shift + 0.3 * gain * np.clip(unevenness, -2, 2), _MOST)
        # One side may draw the chain on, but only as much as the other holds it back.
        two_sided = is_open.all(axis=1, keepdims=True)
        raised = penalties + np.maximum(0, _LEAST - penalties.mean(axis=1, keepdims=True))
        move.penalties = np.where(two_sided, raised, np.maximum(penalties, _LEAST))
    blame = (tally["time_soft"] + 1) / (tally["steps"] - tally["valid"] + 1)
    move.softness = float(np.clip(move.softness + shift + 0.3 * gain * max(math.log(2 * blame), -2), _LEAST, _MOST))
    if len(own.exchange_rows):
        exchanges, singles = ((tally[f"{kind}s"] + 1) / (tally[f"{kind}_work"] + 1) for kind in ("exchange", "single"))
        wanted = np.clip(exchanges**2 / (exchanges**2 + singles**2), _RAREST_KIND, 1 - _RAREST_KIND)
        move.exchange_share += 0.5 * gain * (wanted - move.exchange_share)


def _times_an_entry(times: NDArray[np.int64], rules: NDArray[Any], rows: NDArray[Any]) -> NDArray[np.float64]:
    """How long each row was over and under, scaled to as many entries that could push it there as its like have.

    Where visits are few, the mean of its statement's rows stands in.
    """
    statements = rows["statement"]

    def by_statement(values: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray((np.bincount(statements, values) / np.maximum(np.bincount(statements), 1))[statements])

    visits, scaled = by_statement(rules["visits"]), []
    for side, pushers in zip(times.T, (rows["last"] - rows["first"] - rules["high"], rules["high"]), strict=True):
        share = (pushers + 1) / by_statement(pushers + 1)
        trust = share * visits / (share * visits + _TRUSTED_VISITS)
        scaled.append(trust * side / share + (1 - trust) * by_statement(side))
    return np.stack(scaled, axis=1)


def repair(move: Relaxed, weights: Weights, row: Rows, work: float, rng: np.random.Generator, budget: Budget) -> bool:
    """Lead a row to a solution, in place, by ever slower annealing. A row that stays broken comes to cost more."""
    circuit, state, own = move.wiring.circuit(weights), move.wiring.state(), move.own(weights)
    totals, rules, steps = state.totals[0], own.rules, max(_LEAST_STEPS, len(move.variables)) // 4
    totals["random"], own.settings[0] = new_seed(rng), min(move.exchange_share, 0.5)
    emphasis = np.ones(len(rules))
    while totals["work"] < work:
        for penalty in _REPAIR_PENALTIES:
            budget.check_time()
            rules["over"] = rules["under"] = penalty * emphasis
            own.settings[1] = penalty
            load(circuit, state, row)
            move.walk(circuit, state, own, 0.0, penalty, steps, row[None, :])
            if not own.tally[0]["broken"] and not totals["soft"]:
                return True
        emphasis = 1 + 0.9 * (emphasis - 1) + 0.2 * (rules["place"] >= 0)
        steps = min(steps + steps // 4, 1 << 18)
    return False
