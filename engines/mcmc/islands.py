"""Looking for what an estimate has missed: short chains, or probes, from solutions unlike those that it drew."""

from __future__ import annotations

import copy

import numpy as np

from xcd.compiler.evaluate import Assignments, evaluate
from xcd.engines.mcmc import penalties
from xcd.engines.mcmc.chain_model import Rows
from xcd.engines.mcmc.chains import Chains
from xcd.engines.mcmc.cooling import Cooling
from xcd.engines.mcmc.walker import measured
from xcd.engines.shared.unseen import unseen_solutions

_COOLED = 4
_LEAST_WORK = 2e6
_MOST_DRAWS = 64
# In standard deviations.
_ODD = 3.0
_CELLS = 1 << 22


def heavy_solutions(chains: Chains, drawn: Assignments, work: float) -> Rows:
    """The best that cooling finds, and one as unlike the `drawn` rows as can be. None if there are no weights."""
    if not chains.weights.any() or not chains.plan.problem.free:
        return chains.rows[:0]
    cooled = copy.copy(chains)
    cooled.replicas = chains.replicas[:_COOLED, :1].copy()
    cooling = Cooling(cooled)
    cooling.run(cooling.full_range(), work, len(cooled), tuned=False)
    return np.concatenate([cooling.best, _opposite(chains, drawn, work)])


def _opposite(chains: Chains, drawn: Assignments, work: float) -> Rows:
    """A solution near the row in which each variable is at the end of its domain that is further from its mean."""
    plan, budget = chains.plan, chains.settings.budget
    lows, highs = np.array([(domain.lo, domain.hi) for domain in plan.problem.domains], dtype=np.float64).T
    rows = np.where(2 * drawn.mean(axis=0) > lows + highs, lows, highs)[None, :]
    if not plan.connected:
        penalties.repair(plan.repairing, chains.weights, rows[0], work / 4, chains.rng, budget)
    return np.asarray(rows[measured(plan.whole, chains.weights, rows, budget)[1] == 0])


def of_some_weight(chains: Chains, rows: Assignments) -> Rows:
    solutions = rows.astype(np.float64)
    return np.asarray(solutions[measured(chains.plan.terms, chains.weights, solutions, chains.settings.budget)[1] == 0])


def island_warning(chains: Chains, draws: Assignments) -> str | None:
    """Whether a probe stays apart from these draws of the mixed chains. It takes random numbers of its own."""
    chains, model = copy.copy(chains), chains.plan.problem.model
    chains.rng = chains.rng.spawn(1)[0]
    drawn, cases = draws.reshape(draws.shape[0] * draws.shape[1], -1), chains.monitor.cases
    starts = heavy_solutions(chains, drawn, max(chains.work / 16, _LEAST_WORK))
    if not chains.plan.connected:
        unseen, exhaustive = unseen_solutions(model, chains.settings, drawn, cases)
        starts = np.concatenate([of_some_weight(chains, unseen), starts])
        if not exhaustive and not len(unseen) and (drawn == drawn[0]).all():
            return "the chains never left one solution, and there may be others; bring some with `--start`"
    if not len(starts):
        return None

    def quantities(rows: Assignments | Rows) -> Rows:
        rows = rows.astype(chains.dtype)
        return np.column_stack([rows, *evaluate(cases, rows), chains.scores(rows)])

    usual = quantities(drawn[:: max(1, drawn.size // _CELLS)])
    mean, spread = usual.mean(axis=0), usual.std(axis=0)
    for start in starts:
        # A probe has joined the rest once all that was odd about its start has been usual.
        replicas = np.repeat(start[None, None, :], len(chains.betas), axis=1)
        odd = np.ones(len(mean), dtype=bool)
        for _ in range(_MOST_DRAWS):
            odd &= abs(quantities(replicas[:, 0])[0] - mean) > _ODD * spread + 1e-9 * (1 + abs(mean))
            if not odd.any():
                break
            replicas = chains.run(replicas, 1)[1]
        else:
            name = chains.monitor.name_of([*model.variables, *cases][odd.argmax()]) if odd[:-1].any() else "the score"
            return (
                f"the moves do not connect the solutions: a chain from a start that differs in {name} never joined the"
                " rest, so the answer leaves such solutions out; ask about each kind apart, with `--given`"
            )
    return None
