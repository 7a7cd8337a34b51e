"""The solutions at the top: the k best, and all those within a gap of the best."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.build import Builder
from xcd.compiler.determinants import AboveRank
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import Constraint, GroundModel, Origin, Term, Theta
from xcd.compiler.nodes import Node
from xcd.dsl.errors import NoSolution
from xcd.engines.base import Best

# Scores are tied when they differ by less than this, plus the second share of their addends' size.
_TIE, _RELATIVE_TIE = 1e-9, 1e-13
_DECIMAL_PLACES = 6

Weighted = tuple[Term, NDArray[np.float64]]


def k_best(model: GroundModel, theta: Theta, k: int, best_of: Callable[[GroundModel], Best]) -> Iterator[Best]:
    """Best first, and fewer than `k` if the model has no more. Each is the best once the earlier are forbidden."""
    builder = Builder()
    shown = model.variables if model.projection is None else [model.variables[at] for at in model.projection]
    proven = True
    for rank in range(k):
        try:
            best = best_of(model)
        except (NoSolution, AboveRank):
            if rank == 0:
                raise
            return
        proven &= best.optimal
        yield best if proven else replace(best, optimal=False, report=replace(best.report, guarantee="estimate"))
        same = builder.conjunction(builder.equals(variable, int(best.row[variable.index])) for variable in shown)
        model = _constrained(model, builder.negation(same), f"not solution {rank + 1}")


def within_gap(model: GroundModel, theta: Theta, best: Assignments, gap: float) -> GroundModel:
    """The model with one more constraint: that the score under `theta` is within `gap` of the row `best`'s."""
    builder = Builder()
    weighted = [(term, weights) for term in model.terms if (weights := term.weights(theta)).any()]
    if not weighted:
        return model
    tolerance = _TIE + _RELATIVE_TIE * float(model.score_size(best[None], theta)[0])
    floor = float(model.score(best[None], theta)[0]) - gap - tolerance
    if any(term.value.real for term, _ in weighted):
        score = builder.total(_addend(builder, term, np.asarray(weights)) for term, weights in weighted)
        return _constrained(model, builder.less(builder.const(floor), score), "within the gap")
    scale = _scale(weighted, tolerance / 2)
    score = builder.total(_addend(builder, term, _whole(weights, scale)) for term, weights in weighted)
    return _constrained(model, builder.at_least(score, math.ceil(Fraction(floor) * scale)), "within the gap")


def _constrained(model: GroundModel, node: Node, name: str) -> GroundModel:
    return replace(model, constraints=(*model.constraints, Constraint(node, Origin(name))))


def _addend(builder: Builder, term: Term, table: NDArray[np.generic]) -> Node:
    return builder.product(builder.lookup(table, term.keys, [key.lo for key in term.keys]), term.value)


def _scale(weighted: Sequence[Weighted], error: float) -> int:
    """A number of units to 1 at which rounding every weight moves no score by more than `error`.

    Weights written as short decimals get a small one, which every engine finds far easier.
    """
    reaches = [max(-term.value.lo, term.value.hi, 1) for term, _ in weighted]
    for places in range(_DECIMAL_PLACES + 1):
        slips = (Fraction(np.abs(weights - np.round(weights, places)).max()) for _, weights in weighted)
        if sum(slip * reach for slip, reach in zip(slips, reaches, strict=True)) <= error:
            return int(10**places)
    return 1 << math.ceil(sum(reaches) / Fraction(error)).bit_length()


def _whole(weights: NDArray[np.float64], scale: int) -> NDArray[np.object_]:
    distinct, where = np.unique(weights, return_inverse=True)
    rounded = np.array([round(Fraction(weight) * scale) for weight in distinct.tolist()], dtype=object)
    return rounded[where.ravel()].reshape(np.shape(weights))
