"""Small things that every exact method needs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import Assignments, Column, Evaluator
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, Var, support
from xcd.dsl.errors import Unsupported
from xcd.engines.base import Distribution
from xcd.engines.tally import distribution

NO_SOLUTION = "no assignment satisfies the constraints"
_TRUTH = Domain.between(1, 1)
_CELLS_A_BATCH = 1 << 22
_MOST_ROWS_A_BATCH = 1 << 16
_LEAST_ROWS_A_BATCH = 256


def conjuncts(nodes: Iterable[Node]) -> list[Node]:
    """The distinct truth values that must each hold for all of `nodes` to hold."""
    return list(dict.fromkeys(part for node in nodes for part in (node.args if type(node) is n.And else (node,))))


def unary_domains(variables: Sequence[Var], required: Iterable[Node]) -> tuple[list[Domain], list[Node]]:
    """The domains cut down by the truth values that compare one variable with constants, and the other ones."""
    domains, others = [variable.domain for variable in variables], []
    for node in required:
        negated = isinstance(node, n.Not)
        test = node.args[0] if negated else node
        subject, allowed = (test.args[0], test.allowed) if isinstance(test, n.Within) else (test, _TRUTH)
        if isinstance(subject, Var):
            domain = domains[subject.index]
            domains[subject.index] = domain - allowed if negated else domain & allowed
        else:
            others.append(node)
    return domains, others


def is_projected(model: GroundModel) -> bool:
    return model.projection is not None and len(set(model.projection)) < len(model.variables)


def batch_sizes(count: int, model: GroundModel) -> Iterator[int]:
    size = min(max(_CELLS_A_BATCH // max(1, len(model.variables)), _LEAST_ROWS_A_BATCH), _MOST_ROWS_A_BATCH)
    return (min(size, count - start) for start in range(0, count, size))


def require_projected(model: GroundModel, nodes: Sequence[Node]) -> None:
    if model.projection is not None and not {variable.index for variable in support(nodes)} <= set(model.projection):
        raise Unsupported("a variable outside the projection has no distribution")


def tally_parts(nodes: Sequence[Node], parts: Iterable[tuple[Assignments, NDArray[np.float64]]]) -> list[Distribution]:
    """Each node's distribution over rows that come in parts, with weights that sum to 1 over all the parts."""
    found: dict[Node, list[tuple[Column, Column]]] = {node: [] for node in nodes}
    evaluator = Evaluator(nodes)
    for rows, weights in parts:
        for node, column in evaluator.stream(rows):
            if node in found:
                values, which = np.unique(column, return_inverse=True)
                found[node].append((values, np.bincount(which, weights)))
    return [distribution(*map(np.concatenate, zip(*found[node], strict=True))) for node in nodes]
