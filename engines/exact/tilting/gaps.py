"""Gaps: under `start + size <= next`, draw how far `next` lies beyond `start + size`, and the rule always holds."""

from __future__ import annotations

import graphlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.domain import integer_dtype
from xcd.compiler.evaluate import Assignments, Column
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, Var
from xcd.compiler.structure.recognise import structure_of

_LARGEST_COEFFICIENT = 1 << 40


class Bound(NamedTuple):
    """`sign * node` is at least `least`. The node is a variable or a sum of some."""

    node: Node
    sign: int
    least: int


class Gap(NamedTuple):
    """A variable is the sum of `rest` and of a gap from `lo` to `hi`."""

    rest: dict[int, int]
    lo: int
    hi: int
    dtype: type


def addends(node: Node) -> dict[int, int] | None:
    """Each variable's coefficient, if the node is a variable or an integer sum of some."""
    if isinstance(node, Var):
        return {node.index: 1}
    if not isinstance(node, n.Sum) or node.real or max(map(abs, node.coefficients)) > _LARGEST_COEFFICIENT:
        return None
    found = {arg.index: int(c) for c, arg in zip(node.coefficients, node.args, strict=True) if isinstance(arg, Var)}
    return found if len(found) == len(node.args) else None


class Coordinates:
    """Each variable or its gap, counted from its least value. No two points give the same assignment.

    The points below `widths` give every solution, and each solution keeps the `bounds`.
    """

    def __init__(self, model: GroundModel) -> None:
        self._model = model
        self._gaps: dict[int, Gap] = {}
        self.bounds: list[Bound] = []
        for total, lo, hi in _linear_rules(model):
            if not (self._add_gap(total, 1, lo, hi) or self._add_gap(total, -1, -hi, -lo)):
                self.bounds += [Bound(total, 1, lo)] * (lo > total.lo) + [Bound(total, -1, -hi)] * (hi < total.hi)
        for variable in (model.variables[index] for index in self._gaps):
            self.bounds += [Bound(variable, 1, variable.lo), Bound(variable, -1, -variable.hi)]
        order = graphlib.TopologicalSorter({index: gap.rest for index, gap in self._gaps.items()}).static_order()
        self._order = [index for index in order if index in self._gaps]
        spans = [self._gaps.get(variable.index) or variable for variable in model.variables]
        self.widths = [int(span.hi - span.lo + 1) for span in spans]
        # The assignment at the origin, and what a step along each coordinate adds to each variable.
        self._origin, self._steps = [int(span.lo) for span in spans], np.eye(len(spans))
        for index in self._order:
            for source, scale in self._gaps[index].rest.items():
                self._origin[index] += scale * self._origin[source]
                self._steps[index] += scale * self._steps[source]

    def affine(self, node: Node) -> tuple[int, NDArray[np.float64]]:
        """A sum's value at the origin, and its slope along each coordinate."""
        scales = addends(node) or {}
        value = sum(scale * self._origin[index] for index, scale in scales.items())
        slopes = np.array(list(scales.values()), dtype=float) @ self._steps[list(scales)]
        return value + (int(node.constant) if isinstance(node, n.Sum) else 0), slopes

    def assignments(self, points: Sequence[Column], count: int) -> tuple[Assignments, NDArray[np.bool_]]:
        """The assignments at some points, and which of them have every variable within its bounds."""
        variables = self._model.variables
        rows: Assignments = np.empty((count, len(variables)), dtype=self._model.dtype, order="F")
        inside = np.ones(count, dtype=bool)
        for index in [*(index for index in range(len(variables)) if index not in self._gaps), *self._order]:
            variable, gap = variables[index], self._gaps.get(index)
            values = points[index].astype(gap.dtype if gap else rows.dtype) + (gap or variable).lo
            for source, scale in gap.rest.items() if gap else ():
                values = values + scale * rows[:, source].astype(values.dtype)
            inside &= (variable.lo <= values) & (values <= variable.hi)
            inside &= (points[index] >= 0) & (points[index] < self.widths[index])
            rows[:, index] = np.where(inside, values, variable.lo)
        return rows, inside

    def _add_gap(self, total: n.Sum, sign: int, lo: int, hi: int) -> bool:
        """Whether `lo <= sign * total <= hi` keeps one variable above some others, and has become its gap."""
        scales = {index: sign * scale for index, scale in (addends(total) or {}).items()}
        above = [index for index, scale in scales.items() if scale > 0]
        if len(above) != 1 or scales[above[0]] != 1 or lo <= min(sign * total.lo, sign * total.hi):
            return False
        variable = self._model.variables[above[0]]
        rest = {index: -scale for index, scale in scales.items() if scale < 0}
        if variable.index in self._gaps or hi - lo > 2 * variable.width or self._reads(rest, variable.index):
            return False
        lo, hi = lo - sign * int(total.constant), hi - sign * int(total.constant)
        reach = sum(abs(scales[arg.index]) * max(-arg.lo, arg.hi) for arg in total.args if isinstance(arg, Var))
        self._gaps[variable.index] = Gap(rest, lo, hi, integer_dtype(0, 2 * reach))
        return True

    def _reads(self, rest: Mapping[int, int], index: int) -> bool:
        """Whether a sum depends on a variable, through the gaps so far."""
        seen, waiting = set(rest), list(rest)
        while waiting:
            if gap := self._gaps.get(waiting.pop()):
                waiting += gap.rest.keys() - seen
                seen.update(gap.rest)
        return index in seen


def _linear_rules(model: GroundModel) -> Iterator[tuple[n.Sum, int, int]]:
    """Each sum of variables that a rule bounds, with the bounds; the tightest first."""
    rules = [rule.node for rule in structure_of(model).linear.constraints if isinstance(rule.node, n.Within)]
    for rule in sorted(rules, key=lambda rule: rule.allowed.hi - rule.allowed.lo):
        if isinstance(total := rule.args[0], n.Sum) and addends(total):
            yield total, max(rule.allowed.lo, total.lo), min(rule.allowed.hi, total.hi)
