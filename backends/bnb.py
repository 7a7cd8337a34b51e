"""Branch and bound under mini-buckets: the oracle for weighted cells, where a solver chokes on the score."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from xcd.backends.bnb_tree import Tree
from xcd.backends.protocol import Answer, Cell, Parities
from xcd.compiler.budget import Budget
from xcd.compiler.cnf.codes import Rank
from xcd.compiler.evaluate import Assignments, Evaluator
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node
from xcd.dsl.errors import OutOfBudget

_LEAST_BATCH = 64


class BranchAndBound:
    """The tree only proposes: the evaluator decides what is a solution, what it scores and whether it is in a cell."""

    def __init__(self, model: GroundModel, bits: Sequence[Node] = (), ranks: Sequence[Rank] = ()) -> None:
        """Bits that spell `ranks` have no small tables, so the tree must be told of those."""
        self.calls = 0
        self._model, self._bits, self._evaluate_bits = model, bits, Evaluator(bits)
        self._ranks = ranks
        self._trees: dict[bool, Tree] = {}

    def solve(self, budget: Budget) -> Answer:
        cell = self.list_cell(Parities(np.zeros((0, len(self._bits)), dtype=bool), np.zeros(0, dtype=bool)), 0, budget)
        return (
            Answer("yes", cell.rows[0]) if len(cell.rows) else Answer("no" if cell.status == "complete" else "unknown")
        )

    def optimise(self, theta: Theta, budget: Budget) -> Answer:
        self.calls += 1
        tree, row, best = None, None, [-math.inf]
        try:
            # Which of several equal solutions comes first depends on the tables.
            tree = self._tree(theta, budget, afresh=True)
            for rows in tree.improvements(best, budget):
                rows = rows[self._model.valid(rows)]
                scores = self._model.score(rows, theta)
                if scores.max(initial=-math.inf) > best[0]:
                    row, best[0] = rows[scores.argmax()], float(scores.max())
        except OutOfBudget:
            return Answer("unknown", row, None if tree is None else tree.bound)
        return Answer("no" if row is None else "yes", row)

    def list_cell(self, parities: Parities, limit: int, budget: Budget) -> Cell:
        return self._listed(None, parities, np.full(len(parities.odd), np.inf), limit, budget)

    def list_weighted_cell(
        self, theta: Theta, parities: Parities, ceilings: NDArray[np.float64], limit: int, budget: Budget
    ) -> Cell:
        """As `list_cell`, but a row binds only solutions that score at most its ceiling. The ceilings never rise.

        The rows come in an order that depends on the model and the bits alone.
        """
        return self._listed(theta, parities, ceilings, limit, budget)

    def _listed(
        self, theta: Theta | None, parities: Parities, ceilings: NDArray[np.float64], limit: int, budget: Budget
    ) -> Cell:
        self.calls += 1
        found: dict[bytes, Assignments] = {}
        complete = False
        try:
            tree = self._tree(theta, budget)
            for rows in tree.members(parities, ceilings, max(limit + 1, 1 if tree.whole else _LEAST_BATCH), budget):
                rows = rows[self._model.valid(rows)]
                bits = np.array(self._evaluate_bits(rows), dtype=np.float32).reshape(len(self._bits), len(rows)).T
                broken = bits @ parities.matrix.T.astype(np.float32) % 2 != parities.odd
                scores = np.zeros(len(rows)) if theta is None else self._model.score(rows, theta)
                inside = scores > np.where(broken, ceilings, -np.inf).max(axis=1, initial=-np.inf)
                for code, row in zip(np.packbits(bits[inside] != 0, axis=1), rows[inside], strict=True):
                    found.setdefault(code.tobytes(), row)
                if len(found) > limit:
                    break
            else:
                complete = True
        except OutOfBudget:
            pass
        rows = np.array(list(found.values()), dtype=self._model.dtype).reshape(len(found), len(self._model.variables))
        if len(rows) > limit:
            return Cell(rows[: limit + 1], "overflow")
        return Cell(rows, "complete" if complete else "unknown")

    def _tree(self, theta: Theta | None, budget: Budget, afresh: bool = False) -> Tree:
        """With no params, the tree of the constraints alone."""
        weighted = theta is not None
        if weighted not in self._trees:
            self._trees[weighted] = Tree(
                self._model if weighted else replace(self._model, terms=()), self._bits, self._ranks, budget
            )
        self._trees[weighted].weigh(self._model.start if theta is None else theta, budget, afresh)
        return self._trees[weighted]
