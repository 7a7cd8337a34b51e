"""Small things that every exact method needs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.evaluate import Assignments, Column, Evaluator
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, support
from xcd.dsl.errors import Unsupported
from xcd.engines.base import Distribution, Engine, Task
from xcd.engines.shared.race import Attempt
from xcd.engines.shared.tally import distribution

# How a method that reduces a model to others has those solved.
Solve = Callable[[Task], Attempt[Engine]]

NO_SOLUTION = "no assignment satisfies the constraints"
_CELLS_A_BATCH = 1 << 22
# More rows than this would not stay in the processor's cache.
_MOST_ROWS_A_BATCH = 1 << 14
_LEAST_ROWS_A_BATCH = 256


def batch_sizes(count: int, model: GroundModel, cells: int = 1) -> Iterator[int]:
    """`cells` is the room that one draw takes, if that is more than a cell for each variable."""
    size = min(max(_CELLS_A_BATCH // max(1, cells, len(model.variables)), _LEAST_ROWS_A_BATCH), _MOST_ROWS_A_BATCH)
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
