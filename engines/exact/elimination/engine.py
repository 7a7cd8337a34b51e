"""The elimination engine: exact answers for models of low treewidth."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.random import SeedSequence
from numpy.typing import NDArray

from xcd.compiler.budget import Budget
from xcd.compiler.collector import collector_paused
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node, Var
from xcd.compiler.tables.axes import Table
from xcd.compiler.tables.factors import FactorGraph
from xcd.compiler.tables.orders import OrderSearch
from xcd.dsl.errors import NoSolution, OutOfBudget, Unsupported
from xcd.engines.base import Best, Count, Distribution, Draws, Engine, Marginals, Moments, Report, Settings
from xcd.engines.exact.common import NO_SOLUTION, batch_sizes
from xcd.engines.exact.elimination.passes import Sweep
from xcd.engines.exact.elimination.plan import Schedule
from xcd.engines.exact.elimination.semirings import Integers, Logs, Maxima, Residues, Scaled
from xcd.engines.shared.tally import MOST_VALUES, distribution

MOST_CELLS = 4e9
# No one operation may run long, or a time limit could not be kept.
_LARGEST_TABLE = 1 << 27
_BYTES_A_FACTOR_CELL = 64
_FEW_CELLS_A_BATCH = 100
_MOST_CELLS_KEPT = 1e6
# Coprime, and small enough that a product of two residues fits 64 bits.
_MODULI = (2**64, *(2**32 - gap for gap in (5, 17, 65, 99, 107, 135, 153, 185, 209, 267, 299, 315, 359, 387)))


class TablesTooLarge(OutOfBudget):
    """There is time for the tables, but no room."""


def require_room(plan: Schedule, factor_cells: int, keep: bool, budget: Budget) -> None:
    if plan.largest > _LARGEST_TABLE:
        raise TablesTooLarge(f"elimination would need a table of {plan.largest:.1e} cells")
    needed = plan.memory(keep) + _BYTES_A_FACTOR_CELL * factor_cells
    if needed > budget.memory:
        raise TablesTooLarge(f"elimination would need {needed / 2**20:,.0f} MB, more than the memory limit")


class Layout:
    """A model's tables and first orders, from which the cost is known before any of it is spent."""

    def __init__(
        self,
        model: GroundModel,
        settings: Settings,
        most_cells: float = MOST_CELLS,
        queries: Sequence[Node] = (),
        hint: Sequence[int] = (),
    ) -> None:
        if model.projected:
            raise Unsupported("elimination cannot count a projection")
        with collector_paused():
            self.graph, self.most_cells = FactorGraph(model, settings.budget, queries), most_cells
            scopes, sizes = (self.graph.offsets, self.graph.sizes) if self.graph.feasible else ({}, [])
            self.search = OrderSearch(scopes, sizes, most_cells, settings.budget, hint)

    @property
    def cells(self) -> float:
        return self.search.best.cells


class EliminationEngine(Engine):
    name = "exact"

    def __init__(
        self, model: GroundModel, settings: Settings, layout: Layout | None = None, total_only: bool = False
    ) -> None:
        """With `total_only`, memory need only suffice for a count."""
        super().__init__(model, settings)
        layout = layout or Layout(model, settings)
        graph, order = layout.graph, layout.search.improve()
        if order.cells > layout.most_cells:
            size = f"{order.cells:.1e} cells" if order.cells < math.inf else "too many cells"
            raise OutOfBudget(f"the tables of elimination would have {size}")
        self._graph, self._order, self._cells = graph, order.variables, order.cells
        with collector_paused():
            self._plan = Schedule(graph.offsets, graph.cells, graph.sizes, order.variables, settings.budget)
        self._require_memory(keep=not total_only)
        self._drawn_from: tuple[Theta, Sweep] | None = None
        details = {"method": "elimination", "cells": int(order.cells), "largest_table": self._plan.largest}
        method = f"variable elimination, largest table {self._plan.largest:,}"
        self.report = Report("exact", "exact", method, details)

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        sweep, random = self._sweep_to_draw_from(theta), np.random.default_rng(seed)
        for size in batch_sizes(count, self.model):
            picks = self._blank(size)
            sweep.draw(picks, random, count)
            yield Draws(self._graph.rows(picks), self.report)

    def log_z(self, theta: Theta) -> float:
        return self._weighted(theta, keep=False)[1]

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        log_z = self.log_z(theta)
        if log_z == -math.inf:
            return Count(log_z, 0, None, self.report)
        if not self.model.countable(theta):
            return Count(log_z, None, None, self.report)
        count = self._solutions(log_z / math.log(2) + 1)
        return Count(math.log(count), count, None, self.report)

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        others = [node for node in dict.fromkeys(nodes) if not isinstance(node, Var)]
        engine = self
        if others:
            layout = Layout(self.model, self.settings, max(8 * self._cells, 3e8), others, self._order)
            engine = EliminationEngine(self.model, self.settings, layout)
        return Marginals(engine._distributions(theta, nodes, others), self.report)

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        self._require_memory(keep=True)
        sweep = Sweep(self._plan, Maxima(), self._graph.log_tables(theta), True, self.settings.budget)
        if sweep.roots.min() == -np.inf:
            raise NoSolution(NO_SOLUTION)
        picks = self._blank(1)
        sweep.trace(picks)
        return Best(self._graph.rows(picks)[0], True, self.report)

    def moments(self, theta: Theta) -> Moments:
        sweep, log_z = self._live(theta)
        return Moments(log_z, self._graph.features(sweep.beliefs()), self.report)

    def _distributions(self, theta: Theta, nodes: Sequence[Node], queries: Sequence[Node]) -> list[Distribution]:
        graph = self._graph
        shares: dict[int, list[float]] = {}

        def record(variables: NDArray[np.intp], table: Table) -> None:
            shares.update(zip(variables.tolist(), table.tolist(), strict=True))

        beliefs = self._live(theta)[0].beliefs(record)
        found: dict[Node, Distribution] = {}
        for node, use in zip(queries, graph.queries, strict=True):
            values, start = graph.table(use)[0], graph.offsets[graph.scope(use)]
            found[node] = distribution(values, beliefs[start : start + len(values)])
        for node in nodes:
            if isinstance(node, Var):
                values, share = graph.values(node.index), shares.get(node.index, [1.0])
                if len(values) > MOST_VALUES:
                    found[node] = distribution(values, np.array(share))
                else:
                    found[node] = {value: p for value, p in zip(values.tolist(), share, strict=True) if p > 0}
        return [found[node] for node in nodes]

    def _require_memory(self, keep: bool) -> None:
        require_room(self._plan, self._graph.cells, keep, self.settings.budget)

    def _sweep_to_draw_from(self, theta: Theta) -> Sweep:
        """A small sweep is kept with its guide tables, since rejection asks for draws again and again."""
        if self._drawn_from and np.array_equal(self._drawn_from[0], theta):
            return self._drawn_from[1]
        sweep = self._live(theta)[0]
        if self._cells <= _MOST_CELLS_KEPT:
            self._drawn_from = theta.copy(), sweep
        return sweep

    def _live(self, theta: Theta) -> tuple[Sweep, float]:
        sweep, log_z = self._weighted(theta, keep=True)
        if log_z == -math.inf:
            raise NoSolution(NO_SOLUTION)
        return sweep, log_z

    def _weighted(self, theta: Theta, keep: bool) -> tuple[Sweep, float]:
        """The upward pass and log Z: in plain numbers, which is faster, unless one leaves their range."""
        self._require_memory(keep)
        tables, budget = self._graph.log_tables(theta), self.settings.budget
        tops = np.maximum.reduceat(tables, self._starts)
        tops[tops == -np.inf] = 0.0
        tables -= np.repeat(tops, np.diff(self._starts, append=len(tables)))
        try:
            with np.errstate(under="raise", over="raise", divide="ignore"):
                sweep = Sweep(self._plan, Scaled(), np.exp(tables), keep, budget)
                return sweep, float(np.log(sweep.roots).sum() + sweep.log_scale + tops.sum())
        except FloatingPointError:
            pass
        sweep = Sweep(self._plan, Logs(), tables, keep, budget)
        return sweep, float(sweep.roots.sum() + sweep.log_scale + tops.sum())

    def _solutions(self, bits: float) -> int:
        """The count, known to be under `2**bits`: from its residues where that is faster than big integers."""
        counts, budget = self._graph.counts(), self.settings.budget
        if self._cells < _FEW_CELLS_A_BATCH * len(self._plan.batches) or bits >= math.log2(math.prod(_MODULI)):
            if (5 + bits / 60) * (self._plan.most_alive + 2 * self._plan.largest) * 8 > budget.memory:
                raise OutOfBudget("the exact number of solutions would need more than the memory limit")
            return _product(Sweep(self._plan, Integers(), counts.astype(object, copy=False), False, budget).roots)
        count, known = 0, 1
        for modulus in _MODULI:
            if math.log2(known) > bits:
                break
            semiring = Integers() if modulus == 2**64 else Residues(modulus)
            tables = (counts % modulus).astype(np.uint64) if counts.dtype == object else counts
            residue = _product(Sweep(self._plan, semiring, tables, False, budget).roots)
            count += known * ((residue - count) * pow(known, -1, modulus) % modulus)
            known *= modulus
        return count

    @cached_property
    def _starts(self) -> NDArray[np.intp]:
        return np.array(list(self._graph.offsets.values()))

    def _blank(self, count: int) -> Table:
        sizes = self._graph.sizes
        return np.zeros((len(sizes), count), dtype=np.min_scalar_type(max(sizes, default=1)))


def _product(roots: Table) -> int:
    return math.prod([int(value**times) for value, times in Counter(roots.tolist()).items()])
