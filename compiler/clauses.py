"""Constraints that are plain clauses. A DIMACS file has thousands, so they are checked together."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.evaluate import Assignments
from xcd.compiler.nodes import Node, Not, Or, Var

# Each variable of a clause, and the truth by which it satisfies the clause.
Clause = dict[Var, bool]

_BYTES_AT_ONCE = 1 << 22


def _as_clause(node: Node) -> Clause:
    """Empty unless the node is a disjunction of variables and their negations."""
    if type(node) is not Or:
        return {}
    clause: Clause = {}
    for arg in node.args:
        variable = arg.args[0] if type(arg) is Not else arg
        if type(variable) is not Var or variable in clause:
            return {}
        clause[variable] = variable is arg
    return clause


class ClauseCheck:
    """The clauses among some truth values; the rest are left in `others`."""

    def __init__(self, required: Iterable[Node]) -> None:
        self.others: list[Node] = []
        self._starts: list[int] = []
        indices: list[int] = []
        truths: list[bool] = []
        for node in required:
            if clause := _as_clause(node):
                self._starts.append(len(indices))
                indices += [variable.index for variable in clause]
                truths += clause.values()
            else:
                self.others.append(node)
        self._read, self._columns = np.unique(np.array(indices, dtype=np.intp), return_inverse=True)
        self._flips = np.where(truths, 0, 255).astype(np.uint8)[:, None]

    def __call__(self, rows: Assignments) -> NDArray[np.bool_]:
        """Which rows satisfy every clause. A byte holds a literal's truth in eight of them."""
        if not self._starts:
            return np.ones(len(rows), dtype=bool)
        packed = np.packbits((rows != 0).T[self._read], axis=1)
        holds, step = np.empty(packed.shape[1], dtype=np.uint8), max(1, _BYTES_AT_ONCE // len(self._columns))
        for start in range(0, len(holds), step):
            literals = packed[self._columns, start : start + step] ^ self._flips
            holds[start : start + step] = np.bitwise_and.reduce(np.bitwise_or.reduceat(literals, self._starts))
        return np.unpackbits(holds, count=len(rows)).astype(bool)
