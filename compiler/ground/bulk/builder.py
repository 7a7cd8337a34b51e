"""A builder that also makes many nodes of one kind at once."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

from xcd.compiler.build import Builder
from xcd.compiler.ground.bulk.records import records
from xcd.compiler.nodes import LogDet, Lookup, Node

# A table of millions of nodes would be nearly as large as the nodes. Forgetting them loses only some sharing.
_MOST_REMEMBERED = 100_000


class BulkBuilder(Builder):
    """Nodes made in bulk are shared with those made one by one."""

    def __init__(self) -> None:
        super().__init__()
        # The first node of each kind on some arguments. Its own `args` is the key, which halves a node's memory.
        self._first: dict[type[Node], dict[tuple[Node, ...], Node]] = defaultdict(dict)
        self._made_in_bulk = 0

    def __len__(self) -> int:
        return super().__len__() + self._made_in_bulk

    def _make(self, kind: type[Node], args: tuple[Node, ...], lo: Any, hi: Any, real: bool, *fields: Any) -> Node:
        first = self._first[kind].get(args)
        if first is not None and first.real == real and _fields(first) == fields:
            return first
        node = super()._make(kind, args, lo, hi, real, *fields)
        if first is None and type(node) is kind:
            self._first[kind][args] = node
        return node

    def make_many(self, kind: type[Node], args: Sequence[tuple[Node, ...]], *details: Iterable[Any]) -> list[Node]:
        """A node for each of `args`, with a column for `lo`, `hi`, `real` and each field. Nothing is folded."""
        table = self._first[kind]
        if len(table) > _MOST_REMEMBERED:
            table.clear()
        before = len(table)
        made = records(kind, len(args), args, *details)
        firsts = list(map(table.setdefault, args, made))
        self._made_in_bulk += len(table) - before
        if len(table) - before < len(made):
            traits = operator.attrgetter("real", *kind.__slots__)
            for at, (node, first) in enumerate(zip(made, firsts, strict=True)):
                if node is not first and traits(node) != traits(first):
                    firsts[at] = self._make(kind, node.args, node.lo, node.hi, node.real, *_fields(node))
        return firsts

    def copies(self, node: Node, args: Sequence[Iterable[Node]]) -> list[Node]:
        """`like`, for each row of the columns `args`."""
        rows = list(zip(*args, strict=False))
        details = map(repeat, (node.lo, node.hi, node.real, *_fields(node)))
        if isinstance(node, Lookup | LogDet):  # Tables cannot be compared, so these are never shared.
            return records(type(node), len(rows), rows, *details)
        return self.make_many(type(node), rows, *details)


def _fields(node: Any) -> tuple[Any, ...]:
    return tuple([getattr(node, name) for name in node.__slots__])
