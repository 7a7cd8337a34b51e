"""Small things that every exact method needs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from xcd.compiler import nodes as n
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, support
from xcd.dsl.errors import Unsupported

NO_SOLUTION = "no assignment satisfies the constraints"
_CELLS_A_BATCH = 1 << 22
_MOST_ROWS_A_BATCH = 1 << 16
_LEAST_ROWS_A_BATCH = 256


def conjuncts(nodes: Iterable[Node]) -> list[Node]:
    """The distinct truth values that must each hold for all of `nodes` to hold."""
    return list(dict.fromkeys(part for node in nodes for part in (node.args if type(node) is n.And else (node,))))


def batch_sizes(count: int, model: GroundModel) -> Iterator[int]:
    size = min(max(_CELLS_A_BATCH // max(1, len(model.variables)), _LEAST_ROWS_A_BATCH), _MOST_ROWS_A_BATCH)
    return (min(size, count - start) for start in range(0, count, size))


def require_projected(model: GroundModel, nodes: Sequence[Node]) -> None:
    if model.projection is not None and not {variable.index for variable in support(nodes)} <= set(model.projection):
        raise Unsupported("a variable outside the projection has no distribution")
