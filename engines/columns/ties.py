"""The sums that tie the parts together, each with the score of every value that it can take."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from xcd.compiler import nodes as n
from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import Column, compute, positions
from xcd.compiler.model import Term, Theta
from xcd.compiler.nodes import Node, walk
from xcd.compiler.structure.rows import Structure
from xcd.dsl.errors import NoSolution
from xcd.engines.columns.cells import Cells, Indices, Reals
from xcd.engines.columns.split import Split, addends_of, sums_of
from xcd.engines.diagram.rules import Addends, Local


@dataclass(eq=False)
class _Tie:
    """A sum that counts from 0. `scores` is minus infinity at a value that a rule forbids."""

    cells: Indices
    amounts: Indices
    scores: Reals


class Ties:
    """`matrix` has a row for each cell: what it adds to each sum.

    The `corners` of a sum are the values at which the least concave function above its scores bends or ends.
    """

    def __init__(self, cut: Split, structure: Structure, cells: Cells, theta: Theta, budget: Budget) -> None:
        self._local, self._cells = Local(structure.domains, budget), cells
        self._ties: dict[bytes, _Tie] = {}
        for row in cut.rows:
            tie, totals = self._tie(
                list(zip(row.coefficients, map(structure.literals.node, row.literals), strict=True))
            )
            tie.scores[~row.allowed.mask(totals)] = -math.inf
        for term in cut.terms:
            self._add_term(term, sums_of(term, structure.literals), theta)
        ties = list(self._ties.values())
        self.scores = [tie.scores for tie in ties]
        if any(scores.max() == -math.inf for scores in self.scores):
            raise NoSolution("no assignment satisfies the constraints")
        self.corners = [_corners(scores) for scores in self.scores]
        which = np.repeat(np.arange(len(ties)), [len(tie.cells) for tie in ties])
        places, amounts = _joined([tie.cells for tie in ties]), _joined([tie.amounts for tie in ties])
        self.matrix = csr_array((amounts.astype(np.float64), (places, which)), shape=(cells.count, len(ties)))
        self._starts = np.cumsum([0, *map(len, self.scores)])[:-1]
        self._all_scores = np.concatenate([np.zeros(0), *self.scores])
        self._corner_starts = np.cumsum([0, *map(len, self.corners)])[:-1]
        self._corner_tie = np.repeat(np.arange(len(ties)), [len(own) for own in self.corners])
        self._corner_values = _joined(self.corners)
        self._corner_scores = self._all_scores[self._starts[self._corner_tie] + self._corner_values]

    def __len__(self) -> int:
        return len(self.scores)

    def score(self, taken: Indices) -> float:
        """Of the assignment that takes these cells."""
        sums = np.bincount(taken.ravel(), minlength=self._cells.count) @ self.matrix
        return float(self._all_scores[self._starts + sums.astype(np.intp)].sum())

    def best_at(self, prices: Reals) -> float:
        """The most that the sums can score if each takes whatever value it likes, and pays its price for each unit."""
        gains = self._corner_scores - prices[self._corner_tie] * self._corner_values
        return float(np.maximum.reduceat(gains, self._corner_starts).sum()) if len(self) else 0.0

    def _add_term(self, term: Term, sums: Sequence[Node], theta: Theta) -> None:
        columns: dict[Node, Column] = {}
        for node in sums:
            tie, totals = self._tie(addends_of(node))
            if isinstance(node, n.Sum):
                columns[node] = totals + node.constant
            else:
                columns[node] = (totals >= (len(node.args) if isinstance(node, n.And) else 1)).astype(np.int64)
        for node in walk(term.nodes, set(sums).__contains__):
            if node not in columns:
                columns[node] = compute(node, [columns[arg] for arg in node.args], len(totals))
        weights = term.weights(theta)[positions(term.keys, [columns[key] for key in term.keys])]
        tie.scores += weights * columns[term.value].astype(np.float64)

    def _tie(self, addends: Addends) -> tuple[_Tie, Column]:
        """The tie that a sum shares with all its multiples, and the sum's own value at each of that tie's."""
        self._local.add(node for _, node in addends)
        tables = dict(sorted(self._local.split(addends)[0].items()))
        # The first amount that is not zero settles the sign.
        steps = _joined([table - table[0] for table in tables.values()])
        unit = int(np.gcd.reduce(steps)) * int(np.sign(steps[steps.nonzero()[0][:1]].sum())) or 1
        ends = [table.min() if unit > 0 else table.max() for table in tables.values()]
        own = [(table - end) // unit for table, end in zip(tables.values(), ends, strict=True)]
        amounts = _joined(own)
        places = _joined([self._cells.starts[index] + np.arange(len(table)) for index, table in tables.items()])
        places, amounts = places[amounts != 0], amounts[amounts != 0]
        width = 1 + sum(int(table.max()) for table in own)
        tie = self._ties.setdefault(places.tobytes() + amounts.tobytes(), _Tie(places, amounts, np.zeros(width)))
        return tie, sum(map(int, ends)) + unit * np.arange(width)


def _joined(arrays: Sequence[Column]) -> Indices:
    return np.concatenate([np.zeros(0, dtype=np.intp), *arrays]).astype(np.intp)


def _corners(scores: Reals) -> Indices:
    heights, hull = scores.tolist(), list[int]()
    for value in np.flatnonzero(scores > -math.inf).tolist():
        while len(hull) > 1:
            first, middle = hull[-2:]
            if (heights[middle] - heights[first]) * (value - first) > (heights[value] - heights[first]) * (
                middle - first
            ):
                break
            hull.pop()
        hull.append(value)
    return np.array(hull, dtype=np.intp)
