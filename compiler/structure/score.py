"""The score, flat: a term for each addend, and which variables each reads."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.bounds import LARGE, times, to_float
from xcd.compiler.build import TRUE, Builder
from xcd.compiler.model import GroundModel, Term, Theta
from xcd.compiler.nodes import Var, support


def flattened(model: GroundModel) -> GroundModel:
    """The model with each small sum in the score taken apart."""
    builder = Builder()
    small = {term for term in model.terms if isinstance(term.value, n.Sum) and _reach(term) <= LARGE}
    if not small:
        return model
    terms = (part for term in model.terms for part in (addends(builder, term) if term in small else [term]))
    return replace(model, terms=tuple(terms))


def without_idle_terms(model: GroundModel, theta: Theta) -> GroundModel:
    """A factor whose weights are all zero would tie variables together for nothing."""
    active = tuple(term for term in model.terms if term.value.real or term.weights(theta).any())
    return model if len(active) == len(model.terms) else replace(model, terms=active)


def term_scope(term: Term) -> list[int]:
    """The variables that a term reads, ascending."""
    varying = [node for node in term.nodes if not isinstance(node, n.Const)]
    plain = [node for node in varying if isinstance(node, Var)]
    return sorted({variable.index for variable in (plain if len(plain) == len(varying) else support(varying))})


def score_range(model: GroundModel, theta: Theta) -> float:
    """A bound on the difference between two assignments' scores."""
    total = 0.0
    for term in model.terms:
        weights, value = term.weights(theta), term.value
        if weights.any():
            extremes = (float(weights.min()), float(weights.max())) if weights.ndim else (float(weights),)
            ends = [times(weight, to_float(end)) for weight in extremes for end in (value.lo, value.hi)]
            total += max(ends) - min(ends)
    return total


def _reach(term: Term) -> float:
    """How large the addends of a term's sum can be together."""
    value = term.value
    assert isinstance(value, n.Sum)
    if value.real:
        return np.inf
    parts = sum(abs(scale) * max(-arg.lo, arg.hi) for scale, arg in zip(value.coefficients, value.args, strict=True))
    return float(np.abs(term.coefficient).max()) * to_float(parts)


def addends(builder: Builder, term: Term, most_cancelled: float = 0.0) -> Iterator[Term]:
    """A term for each addend of an integer sum, so that no method has to carry the sum.

    Large addends are measured from the sum's end that is nearer zero. They then share a sign, and cannot cancel.
    A sum that reaches further than `most_cancelled` on both sides of zero stays whole, for its middle's sake.
    """
    value = term.value
    if not isinstance(value, n.Sum) or value.real or max(-value.lo, value.hi) >= 2**1000:
        yield term
        return
    parts, constant = list(zip(value.coefficients, value.args, strict=True)), value.constant
    weight = float(np.abs(term.coefficient).max())
    if _reach(term) > LARGE:
        if weight * min(-value.lo, value.hi) > most_cancelled:
            yield term
            return
        rising = -value.lo <= value.hi
        for at, (scale, arg) in enumerate(parts):
            end = arg.lo if (scale > 0) == rising else arg.hi
            sign = 1 if end == arg.lo else -1
            parts[at], constant = (sign * scale, builder.linear([(sign, arg)], -sign * end)), constant + scale * end
    for scale, arg in (*parts, (constant, TRUE)):
        if scale:
            yield replace(term, coefficient=np.asarray(term.coefficient * float(scale)), value=arg)
