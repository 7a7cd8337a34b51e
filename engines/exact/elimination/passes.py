"""The passes over a plan: up for the total, and down again for probabilities, samples or the best assignment."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.budget import Budget
from xcd.compiler.tables.axes import Shape, Table, collapse, combine
from xcd.engines.exact.elimination.choices import SLOTS, Choices
from xcd.engines.exact.elimination.plan import Batch, Operand, Schedule, Store
from xcd.engines.exact.elimination.semirings import Integers


class Sweep:
    """The upward pass. The total is the product of `roots`, times `exp(log_scale)`. Going down needs `keep`."""

    def __init__(self, plan: Schedule, semiring: Integers, tables: Table, keep: bool, budget: Budget) -> None:
        self._plan, self._semiring, self._budget = plan, semiring, budget
        self._store = Store(plan, tables)
        self._guided: dict[int, Choices] = {}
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

    def draw(self, picks: Table, random: np.random.Generator, in_all: int) -> None:
        """Fill each column of `picks`, which has a row for each variable, with the places of a sample's values.

        `in_all` is the number of samples that this call and the later ones will draw.
        """
        count = picks.shape[1]
        choices: Choices | None
        for at, batch in reversed(list(enumerate(self._plan.batches))):
            rows, length, contexts = len(batch.outputs), batch.clique[0], math.prod(batch.clique[1:])
            if contexts > count:
                choices = self._choices(self._given(batch, picks), guided=False)
                context = np.arange(rows * count).reshape(rows, count)
            else:
                choices = self._guided.get(at)
                if choices is None:
                    guided = contexts * (SLOTS + 8 * length) <= 4 * min(in_all, 4 * count)
                    choices = self._choices(self._product(batch)[0].reshape(rows, length, -1), guided)
                    if guided:
                        self._guided[at] = choices
                context = _place(batch, range(1, len(batch.clique)), picks)
                context += contexts * np.arange(rows)[:, None]
            picks[batch.variables[:, 0]] = choices.draw(context.ravel(), random).reshape(rows, count)

    def trace(self, picks: Table) -> None:
        """Fill the one column of `picks` with a best assignment, after a pass of maxima."""
        for batch in reversed(self._plan.batches):
            picks[batch.variables[:, 0]] = self._given(batch, picks).argmax(axis=1)

    def _choices(self, table: Table, guided: bool) -> Choices:
        """A distribution along axis 1 for each row and each cell of axis 2."""
        return Choices(self._semiring.weights(table).transpose(0, 2, 1).reshape(-1, table.shape[1]), guided)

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
