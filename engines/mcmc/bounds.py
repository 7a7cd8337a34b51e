"""The mixing bounds of Li, Sra and Jegelka, for the models whose conditions can be read off their terms."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import Theta
from xcd.engines.mcmc.plan import Plan

_DISTANCE = 0.01


def mixing_bound(plan: Plan, theta: Theta, starts: Assignments) -> dict[str, Any] | None:
    """Steps after which the chain from any of `starts` is within a total variation of 0.01, as a power of ten."""
    problem, subset = plan.problem, plan.subset
    if subset is None or len(plan.moves) > 1 or not set(problem.rules) <= set(subset.keeps):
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
    burn = subset.log_size() + top - problem.model.score(starts, theta).min() - math.log(_DISTANCE)
    picked, items = sum(size for _, size in subset.parts), len(subset.variables)
    if powers == [1.0] and not curvature and not problem.rules:
        size = max(starts[:, subset.variables].sum(axis=1).tolist(), key=lambda size: math.comb(items, size))
        # Only every other step is this chain's, which at worst halves the spectral gap.
        chain, factor, burn = "strongly Rayleigh", 4 * items**2, burn + math.log(math.comb(items, size))
    elif powers or subset.open_items or not subset.parts:
        return None
    elif not subset.root.children:
        chain, factor = "uniform matroid", 4 * picked * (items - picked)
    elif all(size == 1 for _, size in subset.parts) and not any(child.children for child in subset.root.children):
        chain, factor = "partition matroid", 4 * picked**2 * (max(len(part) for part, _ in subset.parts) - 1)
    else:
        return None
    exponent = math.log10(factor * burn) + 2 * curvature / math.log(10)
    return {"for": chain, "distance": _DISTANCE, "log10_steps": round(float(exponent), 2)}


def _plain_picks(node: n.LogDet) -> bool:
    return len(set(node.args)) == len(node.args) and all(isinstance(arg, n.Var) for arg in node.args)
