"""The quantities on which chains must agree."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import Assignments, Evaluator
from xcd.compiler.model import Block
from xcd.engines.mcmc.chain_model import Rows
from xcd.engines.mcmc.diagnostics import Series, rough_delays
from xcd.engines.mcmc.plan import MovePlan

_MOST_CASES = 256
_SLOWEST = 32
_BLENDS = 4
# A quantity that leaves its usual value more seldom than this says too little about how the chains mix.
_RAREST = 0.03
_ROUNDING = 1e-12
_CELLS_AT_ONCE = 1 << 22

Indices = NDArray[np.intp]


class Monitor:
    """The score; blends of all variables; how often neighbours in an array agree, which relabelling leaves as it is;
    and the slowest of the variables, the outputs and the cases.

    The cases are the parts of the constraints' disjunctions: two islands can have the same marginals and differ only
    in which case they satisfy.
    """

    def __init__(self, plan: MovePlan) -> None:
        problem, self._model = plan.problem, plan.problem.model
        self._free = np.array(problem.free, dtype=np.intp)
        self.cases = [] if plan.connected else _cases([r for r in problem.rules if r not in problem.cardinalities])
        outputs = [node for block in self._model.outputs.values() for node in block.nodes]
        self._derived = [node for node in dict.fromkeys(outputs + self.cases) if node.args]
        self._arrays = {name: _indices(block) for name, block in self._model.declared.items()}
        self._neighbours = [(name, pairs) for name, cells in self._arrays.items() for pairs in _neighbours(cells)]
        self._watch(self._free[:_SLOWEST], self._derived[:_SLOWEST])

    def _watch(self, variables: Indices, derived: list[n.Node]) -> None:
        self._variables, self._evaluator = variables, Evaluator(derived)
        self._watched = [*(self._model.variables[index] for index in variables), *derived]

    def focus(self, draws: Assignments, budget: Budget) -> None:
        """Watch what is slowest in these draws. Later ones then judge it, free of the luck that singled it out."""
        rows = draws.reshape(draws.shape[0] * draws.shape[1], -1)

        def delays(columns: Assignments) -> NDArray[np.float64]:
            budget.check_time()
            others = np.minimum(
                *(np.count_nonzero(columns != end(axis=0), axis=0) for end in (columns.min, columns.max))
            )
            common, found = np.flatnonzero(others >= _RAREST * len(rows)), np.zeros(columns.shape[1])
            found[common] = rough_delays(_finite(columns[:, common].T).reshape(len(common), *draws.shape[:2]))
            return found

        def slowest(found: list[NDArray[np.float64]]) -> Indices:
            joined = np.concatenate([np.zeros(0), *found])
            return np.argsort(-joined, kind="stable")[: min(_SLOWEST, np.count_nonzero(joined))]

        size = max(1, _CELLS_AT_ONCE // len(rows))
        of_variables = [delays(rows[:, at : at + size]) for at in range(0, rows.shape[1], size)]
        of_derived = [delays(column[:, None]) for column in Evaluator(self._derived)(rows)]
        self._watch(slowest(of_variables), [self._derived[at] for at in slowest(of_derived)])

    def series(self, draws: Assignments, scores: Rows) -> Series:
        """From rows by chains and draws."""
        rows = draws.reshape(draws.shape[0] * draws.shape[1], -1)
        size = max(1, _CELLS_AT_ONCE // max(1, rows.shape[1]))
        overall = np.hstack([self._overall(rows[at : at + size]) for at in range(0, len(rows), size)])
        columns = [scores.ravel(), *overall, *rows[:, self._variables].T, *self._evaluator(rows)]
        series = np.array([_finite(column) for column in columns])
        # A sum that the rules fix still varies by rounding.
        series[np.ptp(series, axis=1) <= _ROUNDING * (1 + abs(series[:, 0]))] = 0
        return series.reshape(len(columns), *draws.shape[:2])

    def _overall(self, rows: Assignments) -> Rows:
        return np.vstack([np.einsum("bv,rv->br", self._blends, rows), self._agreements(rows)])

    @cached_property
    def _blends(self) -> Rows:
        """Random signs, each over its variable's range."""
        widths = np.array([variable.hi - variable.lo or 1 for variable in self._model.variables], dtype=np.float64)
        return np.asarray(np.random.default_rng(0).choice([-1.0, 1.0], (_BLENDS, len(widths))) / widths)

    def _agreements(self, rows: Assignments | Rows) -> Rows:
        counts = [np.count_nonzero(rows[:, left] == rows[:, right], axis=1) for _, (left, right) in self._neighbours]
        return np.array(counts, dtype=np.float64).reshape(len(counts), len(rows))

    def distances(self, before: Rows, after: Rows) -> NDArray[np.float64]:
        """How far rows have moved: in each array, in all, and in how often neighbours agree."""
        changed = (before != after).mean(axis=0)
        by_array = [changed[cells[cells >= 0]].sum() for cells in self._arrays.values()]
        agreements = ((self._agreements(before) - self._agreements(after)) ** 2).mean(axis=1)
        return np.array([*by_array, changed.sum(), *agreements])

    def name(self, quantity: int) -> str:
        overall = ["the score", *["a blend of all the variables"] * _BLENDS]
        overall += [f"how often neighbours in `{name}` agree" for name, _ in self._neighbours]
        if quantity < len(overall):
            return overall[quantity]
        return self.name_of(self._watched[quantity - len(overall)])

    def name_of(self, node: n.Node) -> str:
        for block in self._model.blocks:
            if node in block.nodes:
                return f"`{block.cell_names()[block.nodes.index(node)]}`"
        return "a variable" if isinstance(node, n.Var) else "a part of a constraint"


def _finite(values: Assignments | Rows) -> Rows:
    return np.asarray(np.nan_to_num(values.astype(np.float64), copy=False, posinf=1e100, neginf=-1e100))


def _indices(block: Block) -> Indices:
    """Each cell's variable, or -1 if it is none; in the array's shape, unless that is sparse."""
    indices = np.array([node.index if isinstance(node, n.Var) else -1 for node in block.nodes], dtype=np.intp)
    return indices.reshape(block.shape.lengths) if block.shape.sparse is None else indices


def _neighbours(cells: Indices) -> Iterator[tuple[Indices, Indices]]:
    """For each axis, the pairs of variables that follow each other along it."""
    for axis in range(cells.ndim):
        along = np.moveaxis(cells, axis, 0)
        both = (along[:-1] >= 0) & (along[1:] >= 0)
        if both.sum() > 1:
            yield along[:-1][both], along[1:][both]


def _cases(rules: list[n.Node]) -> list[n.Node]:
    """The largest truth values inside the constraints."""
    size: dict[n.Node, int] = {}
    for node in n.walk(rules):
        size[node] = 1 + sum(size[arg] for arg in node.args)
    whole = {rule.args[0] if isinstance(rule, n.Not) else rule for rule in rules}
    inner = [node for node in size if node.boolean and node.args and node not in whole and not isinstance(node, n.Not)]
    return sorted(inner, key=lambda node: -size[node])[:_MOST_CASES]
