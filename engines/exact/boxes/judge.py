"""What interval arithmetic says of a model over boxes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import Column, as_floats, guarded_product, positions
from xcd.compiler.model import GroundModel, Term, Theta
from xcd.compiler.nodes import Node, Var, support, walk
from xcd.dsl.errors import Unsupported
from xcd.engines.exact.boxes.backward import demands
from xcd.engines.exact.boxes.boxes import Boxes, Indices
from xcd.engines.exact.boxes.forward import bounds
from xcd.engines.exact.boxes.intervals import Interval, compact, hull
from xcd.engines.shared.race import Cost

# Nominal seconds for a node's bounds: a call's, and each box's in int64 or in Python's integers.
_A_CALL, _A_BOX, _A_WIDE_BOX = 6e-5, 4e-8, 4e-7
_SECONDS_TO_START = 0.01
# Each further variable multiplies the boxes that an edge cuts through.
_MOST_VARIABLES = 24
# Work on boxes is the less likely to pay for each variable, and for each node whose bounds say little till the end.
_LEAST_RISK, _ADDED_RISK = 1.0, 0.5


class Verdict(NamedTuple):
    """The `boxes` that may hold a solution, shrunk, with the `source` of each among those judged.

    `undecided` has a row for each rule. A box for which no rule is undecided holds only solutions.
    """

    boxes: Boxes
    source: Indices
    undecided: NDArray[np.bool_]


class Judge:
    """`reads` has a row for each rule and a column for each variable. `spent` is its work, in nominal seconds."""

    def __init__(self, model: GroundModel, budget: Budget) -> None:
        if len(model.variables) > _MOST_VARIABLES:
            raise Unsupported(f"boxes take at most {_MOST_VARIABLES} variables")
        if model.projected:
            raise Unsupported("boxes cannot count a projection")
        self.model, self.budget, self.spent = model, budget, _SECONDS_TO_START
        gaps = [n.Within((v,), 0, 1, False, v.domain) for v in model.variables if len(v.domain.intervals) > 1]
        self._rules: list[Node] = [*model.required, *gaps]
        self._order = walk(self._rules)
        if any(node.real for node in self._order):
            raise Unsupported("boxes cannot decide a comparison in floating point")
        scored = [node for term in model.terms for node in term.nodes]
        self._score_order = walk(scored)
        if any(isinstance(node, n.LogDet) for node in self._score_order):
            raise Unsupported("boxes cannot bound a determinant")
        periodic = sum(isinstance(node, n.Bit | n.Mod) for node in self._order)
        self._risk = _LEAST_RISK + _ADDED_RISK * (len(model.variables) + periodic)
        self.reads = np.array([self._read_by([rule]) for rule in self._rules], dtype=bool)
        self.reads = self.reads.reshape(len(self._rules), len(model.variables))
        self.scored = self._read_by(scored)

    @property
    def cost(self) -> Cost:
        return Cost(self.spent, risk=self._risk)

    def _read_by(self, nodes: Sequence[Node]) -> NDArray[np.bool_]:
        return np.isin(np.arange(len(self.model.variables)), [variable.index for variable in support(nodes)])

    def verdict(self, boxes: Boxes) -> Verdict:
        boxes, alive = self._shrunk(boxes)
        boxes, source = boxes.at(alive), np.flatnonzero(alive)
        found = self._bounds(self._order, boxes)
        shape = len(self._rules), boxes.size
        may, must = (np.array([found[rule][end] for rule in self._rules], dtype=bool).reshape(shape) for end in (1, 0))
        alive = np.asarray(may.all(axis=0))
        return Verdict(boxes.at(alive), source[alive], ~must[:, alive])

    def scores(self, boxes: Boxes, theta: Theta) -> Interval:
        found = self._bounds(self._score_order, boxes)
        lo, hi = np.zeros(boxes.size), np.zeros(boxes.size)
        for term in self.model.terms:
            weights = _weights(term, [found[key] for key in term.keys], theta)
            addend = hull([guarded_product(weight, as_floats(end)) for weight in weights for end in found[term.value]])
            with np.errstate(invalid="ignore"):
                lo, hi = lo + addend.lo, hi + addend.hi
        return Interval(np.where(np.isnan(lo), -np.inf, lo), np.where(np.isnan(hi), np.inf, hi))

    def _bounds(self, order: Sequence[Node], boxes: Boxes) -> dict[Node, Interval]:
        self.budget.check_time()
        found: dict[Node, Interval] = {}
        for node in order:
            if isinstance(node, Var):
                found[node] = Interval(compact(boxes.lo[node.index]), compact(boxes.hi[node.index]))
            else:
                found[node] = bounds(node, [found[arg] for arg in node.args], boxes.size)
            self._charge(found[node])
        return found

    def _charge(self, interval: Interval) -> None:
        wide = interval.lo.dtype == object or interval.hi.dtype == object
        self.spent += _A_CALL + len(interval.lo) * (_A_WIDE_BOX if wide else _A_BOX)

    def _shrunk(self, boxes: Boxes) -> tuple[Boxes, NDArray[np.bool_]]:
        """Bounds go up from the variables, and the demand that every rule holds comes back down."""
        found = self._bounds(self._order, boxes)
        alive = np.ones(boxes.size, dtype=bool)
        narrowed = set()

        def demand(node: Node, wanted: Interval) -> None:
            old = found[node]
            lo, hi = np.maximum(old.lo, wanted.lo), np.minimum(old.hi, wanted.hi)
            possible: Column = lo <= hi
            if not possible.all():
                np.logical_and(alive, possible, out=alive)
                # An empty box keeps its bounds, so that no divisor comes to be 0.
                lo, hi = np.where(possible, lo, old.lo), np.where(possible, hi, old.hi)
            found[node] = Interval(compact(lo), compact(hi))
            narrowed.add(node)
            self._charge(old)

        for rule in self._rules:
            demand(rule, Interval(np.ones(1, dtype=np.int64), np.ones(1, dtype=np.int64)))
        shrunk = Boxes(boxes.lo.copy(), boxes.hi.copy())
        for node in reversed(self._order):
            if isinstance(node, Var):
                shrunk.lo[node.index], shrunk.hi[node.index] = found[node]
            elif node in narrowed:
                for arg, wanted in demands(node, found[node], [found[arg] for arg in node.args]):
                    demand(arg, wanted)
        return shrunk, alive


def _weights(term: Term, keys: Sequence[Interval], theta: Theta) -> Interval:
    """A term's weight where its keys are known, and elsewhere the least and the most in its table."""
    table = term.weights(theta)
    known = np.all([key.lo == key.hi for key in keys], axis=0)
    weight = table[positions(term.keys, [key.lo for key in keys])]
    return Interval(np.where(known, weight, table.min()), np.where(known, weight, table.max()))
