"""Recognises `alignment_places`, and lays it out as the alignment grid."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.budget import Budget
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import Column, tabulate
from xcd.compiler.model import GroundModel, Term
from xcd.compiler.nodes import Node, walk
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines.exact.path_scores import Entries, ScoredPaths
from xcd.engines.exact.paths import Network

# A step goes from one residue's place to the next one's. Its kind is (the first place's parity, the second's, whether
# it skips residues of the second sequence), and a `Kinds` table has a number for each of the eight.
Kinds = NDArray[np.float64]
# Whether events are indexed by the place that a step leaves (0) or enters (1), and their `Kinds` table, flat.
Channel = tuple[int, tuple[float, ...]]

_EVERY_KIND = np.ones((2, 2, 2))
_MOST_PLACES = 1 << 15
_PAIRS_AT_ONCE = 1 << 16
_BYTES_A_PLACE = 400
_BYTES_AN_ENTRY = 48
_NO_PLACES = "the variables are not the places of an alignment"


def place_paths(model: GroundModel, budget: Budget) -> ScoredPaths:
    """Constraints and terms may each read one place in any way, and the kind of the step before or after it."""
    variables = model.variables
    width = variables[0].hi if len(variables) > 1 else 0
    if width % 2 == 0 or width > _MOST_PLACES or any(v.domain != Domain.between(1, width) for v in variables):
        raise Unsupported(_NO_PLACES)
    tables = _Tables(model, budget)
    rules = model.required
    ordering = {rule: tables.reads(rule)[0] for rule in rules if tables.is_order(rule)}
    if len(set(ordering.values())) < len(variables) - 1:
        raise Unsupported(_NO_PLACES)
    needed = width * (len(variables) * _BYTES_A_PLACE + len(model.terms) * _BYTES_AN_ENTRY)
    if needed > budget.memory or width * len(variables) >= 1 << 26:
        raise OutOfBudget(f"the alignment grid needs about {needed / 2**30:.1f} GB, which is over the limit")
    channels: dict[Channel, int] = {}

    def block(step: int, side: int, kinds: Kinds) -> tuple[int, int]:
        return step, channels.setdefault((side, tuple(kinds.ravel().tolist())), len(channels))

    block(0, 1, _EVERY_KIND)
    broken = []
    for rule in rules:
        budget.check_time()
        if rule not in ordering:
            step, side, kinds, places = tables.breaking(rule)
            broken.append((block(step, side, kinds), places != 0))
    factored = []
    for term in model.terms:
        budget.check_time()
        step, side, kinds, values = tables.factored(term)
        factored.append((block(step, side, kinds), values))

    def events(step: int, channel: int) -> NDArray[np.intp]:
        return (step * len(channels) + channel) * width + np.arange(width)

    entries = Entries(len(model.start))
    for term, (where, values) in zip(model.terms, factored, strict=True):
        budget.check_time()
        entries.add(events(*where), term, [tables.by_place(key) for key in term.keys], values)
    closed = np.concatenate([np.zeros(0, np.intp), *(events(*where)[places] for where, places in broken)])
    network, layer = _grid(len(variables), width, list(channels))
    return ScoredPaths(network, entries.matrix((len(variables) + 1) * len(channels) * width), closed, layer)


class _Tables:
    """Nodes as tables. Nodes that differ only in which residue they read share one, so each is worked out once."""

    def __init__(self, model: GroundModel, budget: Budget) -> None:
        self._variables, self._budget = model.variables, budget
        self._places = model.variables[0].domain.values()
        self._forms: dict[Node, tuple[list[int], int]] = {}
        self._numbers: dict[Any, int] = {}
        self._by_place: dict[int, Column] = {}
        self._by_kind: dict[tuple[int, int], Kinds | None] = {}
        self._orders: dict[int, bool] = {}

    def reads(self, node: Node) -> list[int]:
        return self._form(node)[0]

    def _form(self, node: Node) -> tuple[list[int], int]:
        """The one or two neighbouring variables that a node reads, and a number that its shifted copies share."""
        if node not in self._forms:
            parts = {part: at for at, part in enumerate(walk([node]))}
            read = sorted(part.index for part in parts if isinstance(part, n.Var))
            if read and read[-1] - read[0] > 1:
                raise Unsupported("a constraint or factor reads the places of residues that are not neighbours")
            form = tuple(
                part.index - read[0]
                if isinstance(part, n.Var)
                else (type(part), part.real, tuple([parts[arg] for arg in part.args]), _fields(part))
                for part in parts
            )
            self._forms[node] = read, self._numbers.setdefault(form, len(self._numbers))
        return self._forms[node]

    def by_place(self, node: Node) -> Column:
        """A node that reads at most one variable, at each place."""
        read, form = self._form(node)
        if form not in self._by_place:
            (self._by_place[form],) = tabulate([node], [self._variables[(read or [0])[0]]], [self._places])
        return self._by_place[form]

    def is_order(self, node: Node) -> bool:
        read, form = self._form(node)
        if form not in self._orders:
            blocks = self._steps(node, read[0]) if len(read) == 2 else None
            self._orders[form] = blocks is not None and all((v == (skipped >= 0)).all() for v, skipped, _ in blocks)
        return self._orders[form]

    def _kinds(self, node: Node, first: int) -> Kinds | None:
        """A node by the kind of the step from variable `first`, or None if the kind does not settle it."""
        read, form = self._form(node)
        key = form, read[0] - first
        if key not in self._by_kind:
            self._by_kind[key] = None
            table, seen = np.zeros(8), np.zeros(8, dtype=bool)
            for values, skipped, parities in self._steps(node, first):
                kinds, values = (parities + (skipped > 0))[skipped >= 0], values[skipped >= 0].astype(np.float64)
                earlier = table.copy()
                table[kinds] = values
                if (table[kinds] != values).any() or (table != earlier)[seen].any():
                    return None
                seen[kinds] = True
            self._by_kind[key] = table.reshape(2, 2, 2)
        return self._by_kind[key]

    def _steps(self, node: Node, first: int) -> Any:
        """For blocks of pairs of places: the node's values, the residues skipped, and the kind if none were."""
        after, size = self._places, max(1, _PAIRS_AT_ONCE // len(self._places))
        for start in range(0, len(after), size):
            self._budget.check_time()
            before = after[start : start + size]
            (values,) = tabulate([node], self._variables[first : first + 2], [before, after])
            yield values, (after - 1) // 2 - before[:, None] // 2, before[:, None] % 2 * 4 + after % 2 * 2

    def breaking(self, rule: Node) -> tuple[int, int, Kinds, Column]:
        """As `factored`, for whether a rule is broken."""
        read = self.reads(rule) or [0]
        if len(read) == 1:
            return read[0], 1, _EVERY_KIND, 1 - self.by_place(rule)
        if isinstance(rule, n.Not | n.Or):
            # "Not all of these" and "one of these" are broken by a product.
            parts = _multiplied(rule.args[0]) if isinstance(rule, n.Not) else map(_negated, rule.args)
            return self._split(list(parts), [], "a constraint")
        return self._split([_negated(rule)], [], "a constraint")

    def factored(self, term: Term) -> tuple[int, int, Kinds, Column]:
        """A term's step, the side of it that its keys read, and its value as a `Kinds` table times one by place."""
        if term.value.real:
            raise Unsupported(f"the factor {term.origin} is not a table")
        return self._split(_multiplied(term.value), term.keys, term.origin)

    def _split(self, parts: list[Node], keys: Sequence[Node], what: object) -> tuple[int, int, Kinds, Column]:
        keyed = {index for key in keys for index in self.reads(key)}
        read = sorted(keyed.union(*map(self.reads, parts))) or [0]
        for own in reversed(read) if read[-1] - read[0] <= 1 else ():
            if keyed - {own}:
                continue
            values, kinds = np.ones(len(self._places)), _EVERY_KIND
            for part in parts:
                if self.reads(part) in ([], [own]):
                    column = self.by_place(part)
                    values = column if len(parts) == 1 and column.dtype != object else values * column.astype(float)
                elif (table := self._kinds(part, read[0])) is not None:
                    kinds = kinds * table
                else:
                    break
            else:
                return read[-1], int(own == read[-1]), kinds, values
        raise Unsupported(f"{what} reads more than one place and the kind of step next to it")


def _fields(node: Node) -> tuple[Any, ...]:
    """What a node holds beside its arguments. A table counts by identity."""
    names: tuple[str, ...] = type(node).__match_args__
    fields = (getattr(node, name) for name in names[len(Node.__match_args__) :])
    return tuple([id(field) if isinstance(field, np.ndarray) else field for field in fields])


def _multiplied(node: Node) -> list[Node]:
    return [node] if not isinstance(node, n.And | n.Product) else [p for arg in node.args for p in _multiplied(arg)]


def _negated(node: Node) -> Node:
    return node.args[0] if isinstance(node, n.Not) else n.Not((node,), 0, 1, False)


def _grid(residues: int, width: int, channels: list[Channel]) -> tuple[Network, Any]:
    """The network, and the matrix from one step's events to its arcs.

    A step has a node for each place it can enter, after tracks of nodes along which it skips residues one by one. A
    track remembers a parity only if some channel needs it. Two more residues, at the first and last place, end it.
    """
    from scipy.sparse import csr_array

    tables = [(side, np.reshape(kinds, (2, 2, 2))) for side, kinds in channels]
    by_first = any(side == 1 and (kinds[0, :, 1] != kinds[1, :, 1]).any() for side, kinds in tables)
    by_second = any(side == 0 and (kinds[:, 0, 1] != kinds[:, 1, 1]).any() for side, kinds in tables)
    tracks = list(itertools.product(*([(0,), (1,)] if split else [(0, 1)] for split in (by_first, by_second))))
    columns = width // 2
    # Nodes are counted from the first place of the step before. An arc is (head, tail, place left, place entered,
    # the two parities, skips), with place 0 on a side that it does not touch.
    arcs: list[tuple[int, ...]] = []
    entered = width + len(tracks) * columns
    for track, (firsts, seconds) in enumerate(tracks):
        for j in range(1, columns + 1):
            node = width + track * columns + j - 1
            arcs += [(node, p - 1, p, 0, p % 2, seconds[0], 1) for p in (2 * j - 2, 2 * j - 1) if p and p % 2 in firsts]
            arcs += [(node, node - 1, 0, 0, 0, 0, 1)] * (j > 1)
            onto = [q for q in (2 * j + 1, 2 * j + 2) if q <= width and q % 2 in seconds]
            arcs += [(entered + q - 1, node, 0, q, firsts[0], q % 2, 1) for q in onto]
    for q in range(1, width + 1):
        last = (q - 1) | 1
        arcs += [(entered + q - 1, p - 1, p, q, p % 2, q % 2, 0) for p in (last - 1, last) if p]
    heads, tails, *rest = np.array(sorted(arcs)).T
    places, kind = rest[:2], tuple(rest[2:])
    amounts = np.stack([kinds[kind] * (places[side] > 0) for side, kinds in tables])
    channel, arc = np.nonzero(amounts)
    event = channel * width + np.stack([places[side] for side, _ in tables])[channel, arc] - 1
    layer = csr_array((amounts[channel, arc], (arc, event)), shape=(len(arcs), len(tables) * width))

    steps = np.arange(residues + 1)[:, None]
    value = np.concatenate([np.zeros(entered - width, dtype=int), np.arange(1, width + 1)])
    degrees = np.tile(np.bincount(heads - width, minlength=entered), residues + 1)
    start = np.zeros(width, dtype=int)
    first = np.cumsum(np.concatenate([[0], start, degrees]))
    variable = np.append(start - 1, np.where((value > 0) & (steps < residues), steps, -1))
    arrays = first, (tails + steps * entered).ravel(), variable, np.append(start, np.tile(value, residues + 1))
    return Network(*(array.astype(np.int32) for array in arrays)), layer
