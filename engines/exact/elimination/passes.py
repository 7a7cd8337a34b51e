"""The passes over a plan: up for the total, and down again for probabilities, samples or the best assignment."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.budget import Budget
from xcd.engines.exact.elimination.axes import Shape, Table, collapse, combine
from xcd.engines.exact.elimination.plan import Batch, Operand, Plan, Store
from xcd.engines.exact.elimination.semirings import Integers


class Sweep:
    """The upward pass. The total is the product of `roots`, times `exp(log_scale)`. Going down needs `keep`."""

    def __init__(self, plan: Plan, semiring: Integers, tables: Table, keep: bool, budget: Budget) -> None:
        self._plan, self._semiring, self._budget = plan, semiring, budget
        self._store = Store(plan, tables)
        scales = []
        for batch in plan.batches:
            product = self._product(batch)[0].reshape(len(batch.outputs), batch.clique[0], -1)
            if not keep:
                self._store.free(batch.inputs)
            messages = semiring.total(product)
            scales.append(semiring.rescale(messages))
            self._store.write(batch.outputs, messages)
        self.log_scale = math.fsum(scales)
        self.roots: Table = self._store.pool[plan.roots]

    def beliefs(self, on_variables: Callable[[NDArray[np.intp], Table], None] | None = None) -> NDArray[np.float64]:
        """The probability of each cell of the tables. `on_variables` is told those of the variables' values.

        A clique's belief is its conditional times the belief of its message: plain numbers whatever the semiring.
        """
        beliefs = Store(self._plan, np.zeros(0))
        beliefs.pool[self._plan.roots] = 1.0
        for batch in reversed(self._plan.batches):
            product, shapes = self._product(batch)
            rows = len(batch.outputs)
            weights = self._semiring.weights(product.reshape(rows, batch.clique[0], -1))
            totals = Integers().total(weights)
            totals[totals == 0] = 1.0
            belief = weights / totals[:, None]
            del product, weights
            belief *= beliefs.read(batch.outputs, belief.shape[2])[:, None]
            beliefs.free(batch.outputs)
            if on_variables:
                on_variables(batch.variables[:, 0], belief.sum(axis=2))
            belief = belief.reshape(rows, *batch.clique)
            for operand, shape in zip(reversed(batch.operands), reversed(shapes), strict=True):
                self._budget.check_time()
                belief = collapse(belief, shape)
                share = operand.flattened(collapse(belief, (rows, *operand.spread)))
                for column in operand.columns:
                    beliefs.write(batch.inputs[:, column], share)
        return beliefs.pool

    def draw(self, picks: Table, random: np.random.Generator) -> None:
        """Fill each column of `picks`, which has a row for each variable, with the places of a sample's values."""
        count = picks.shape[1]
        for batch in reversed(self._plan.batches):
            rows, length, contexts = len(batch.outputs), batch.clique[0], math.prod(batch.clique[1:])
            if contexts <= count:
                table = self._product(batch)[0].reshape(rows, length, -1)
                context = _place(batch, range(1, len(batch.clique)), picks)
            else:
                table, context = self._given(batch, picks), np.arange(count)
            cumulative = np.cumsum(self._semiring.weights(table), axis=1).transpose(0, 2, 1).ravel()
            first = (np.arange(rows)[:, None] * table.shape[2] + context) * length
            # The target lies in (0, total], so the first cell to reach it never has weight zero.
            target = (1 - random.random((rows, count))) * cumulative[first + (length - 1)]
            place = np.zeros((rows, count), dtype=np.intp)
            for power in reversed(range((length - 1).bit_length())):
                probe = np.minimum(place + ((1 << power) - 1), length - 1)
                place += (cumulative[first + probe] < target) << power
            picks[batch.variables[:, 0]] = place

    def trace(self, picks: Table) -> None:
        """Fill the one column of `picks` with a best assignment, after a pass of maxima."""
        for batch in reversed(self._plan.batches):
            picks[batch.variables[:, 0]] = self._given(batch, picks).argmax(axis=1)

    def _product(self, batch: Batch) -> tuple[Table, list[Shape]]:
        """The cliques' tables, and the shape of the running product after each operand."""
        product = batch.operands[0].aligned(self._joined(batch, batch.operands[0]))
        shapes = [product.shape]
        for operand in batch.operands[1:]:
            product = combine(self._semiring.times, product, operand.aligned(self._joined(batch, operand)))
            shapes.append(product.shape)
        return product, shapes

    def _joined(self, batch: Batch, operand: Operand) -> Table:
        self._budget.check_time()
        table = self._store.read(batch.inputs[:, operand.columns[0]], operand.size)
        for column in operand.columns[1:]:
            self._budget.check_time()
            table = self._semiring.times(table, self._store.read(batch.inputs[:, column], operand.size))
        return table

    def _given(self, batch: Batch, picks: Table) -> Table:
        """The cliques' tables at the values already picked: for each row, the first variable against the samples."""
        tables = []
        for operand in batch.operands:
            stride = math.prod(operand.own[operand.axes.index(0) + 1 :])
            place = _place(batch, operand.axes, picks)[:, None, :] + stride * np.arange(batch.clique[0])[:, None]
            place += operand.size * np.arange(len(place))[:, None, None]
            tables.append(np.asarray(self._joined(batch, operand).ravel()[place]))
        return functools.reduce(self._semiring.times, tables)


def _place(batch: Batch, axes: range | tuple[int, ...], picks: Table) -> NDArray[np.intp]:
    """Each sample's cell in a table over `axes`, with the variable yet to be picked at its first value."""
    place = np.zeros((len(batch.outputs), picks.shape[1]), dtype=np.intp)
    for axis in axes:
        place *= batch.clique[axis]
        if axis:
            place += picks[batch.variables[:, axis]]
    return place
