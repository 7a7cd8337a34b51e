"""The mixing bounds of Li, Sra and Jegelka, for the models whose conditions can be read off their terms."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import Theta
from xcd.engines.mcmc.plan import MovePlan
from xcd.engines.mcmc.subsets import Subset

_DISTANCE = 0.01


def mixing_bound(plan: MovePlan, theta: Theta, starts: Assignments) -> dict[str, Any] | None:
    """Steps after which the chain from any of `starts` is within a total variation of 0.01, as a power of ten."""
    problem, subset = plan.problem, plan.subset
    if subset is None or len(plan.moves) > 1 or not plan.connected:
        return None
    top, curvature, powers = 0.0, 0.0, list[float]()
    for term in problem.model.terms:
        weights = term.weights(theta)
        if isinstance(term.value, n.LogDet) and not term.keys and _plain_picks(term.value):
            top, powers = top + term.value.hi, [*powers, float(weights)]
        elif term.value.real:
            return None
        else:
            ends = np.outer([weights.min(), weights.max()], [float(term.value.lo), float(term.value.hi)])
            top += ends.max()
            # A term of one item is modular; any other adds at most twice its range to beta times zeta.
            curvature += 2 * np.ptp(ends) if len(problem.scope[term]) > 1 else 0
    # Z is at most the number of sets times the greatest weight, which bounds 1 / p(start).
    scores = problem.model.score(starts, theta)
    burn = subset.log_size() + top - scores.min() - math.log(_DISTANCE)
    quotas_alone, log_excess = set(problem.rules) <= set(subset.keeps), 0.0
    picked, items = sum(size for _, size in subset.parts), len(subset.variables)
    if powers == [1.0] and not curvature and not problem.rules:
        size = max(starts[:, subset.variables].sum(axis=1).tolist(), key=lambda size: math.comb(items, size))
        # Only every other step is this chain's, which at worst halves the spectral gap.
        chain, factor, burn = "strongly Rayleigh", 4 * items**2, burn + math.log(math.comb(items, size))
    elif powers or subset.open_items or not subset.parts:
        return None
    elif quotas_alone and not subset.root.children:
        chain, factor = "uniform matroid", 4 * picked * (items - picked)
    elif quotas_alone and _one_of_each(subset):
        chain, factor = "partition matroid", 4 * picked**2 * (max(len(part) for part, _ in subset.parts) - 1)
    else:
        # The excess is k! Z / Z_legal, where Z is over all sets of k items, and Z_legal is at least a start's weight.
        chain, factor = "any matroid", 4 * picked * (items - picked)
        log_excess = math.log(math.perm(items, picked)) + top - scores.max()
    exponent = math.log10(factor * burn) + (2 * curvature + log_excess) / math.log(10)
    return {"for": chain, "distance": _DISTANCE, "log10_steps": round(float(exponent), 2)}


def _one_of_each(subset: Subset) -> bool:
    return all(size == 1 for _, size in subset.parts) and not any(child.children for child in subset.root.children)


def _plain_picks(node: n.LogDet) -> bool:
    return len(set(node.args)) == len(node.args) and all(isinstance(arg, n.Var) for arg in node.args)
