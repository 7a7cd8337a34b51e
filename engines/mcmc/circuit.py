"""Constraints and terms as flat arrays, in which a compiled loop can follow a change of a few variables."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.bounds import to_float
from xcd.compiler.build import TRUE, Builder
from xcd.compiler.domain import Domain
from xcd.compiler.globals.alldifferent import AllDifferent
from xcd.compiler.globals.base import Global
from xcd.compiler.globals.connected import Connected
from xcd.compiler.globals.contiguous import Contiguous
from xcd.compiler.model import Term
from xcd.compiler.nodes import Node, walk
from xcd.engines.mcmc.tables import Tables

# COUNT is an integer sum, which is kept by adding each change. RULE and HARD_RULE measure how far a constraint is from
# holding. CLASHES counts repeated values, and PIECES a graph's components beyond the first.
(LEAF, COUNT, TERM, RULE, HARD_RULE, WITHIN, LOGDET, LOOKUP, SUM, PRODUCT, MAX, SELECT) = range(12)
(FLOOR_DIV, MOD, BIT, CLASHES, PIECES, QUOTIENT, LESS, LOG, EXP, SQRT, FLOOR, CLAMP) = range(12, 24)

_PLAIN = {n.Product: PRODUCT, n.Max: MAX, n.FloorDiv: FLOOR_DIV, n.Mod: MOD, n.Quotient: QUOTIENT, n.Less: LESS}
_FUNCTIONS = {"log": LOG, "exp": EXP, "sqrt": SQRT, "floor": FLOOR}
_MOST_MARKS = 1 << 16


def record(integers: str, reals: str = "", unsigned: str = "") -> np.dtype[Any]:
    fields = [(integers, "i8"), (reals, "f8"), (unsigned, "u8")]
    return np.dtype([(name, kind) for names, kind in fields for name in names.split()], align=True)


# A gate's arguments are `wires[first:last]`, and the gates that read it `wires[readers:readers_end]`.
_GATE = record("kind level first last readers readers_end table size", "constant")
_WIRE = record("gate", "scale origin")
_CELL = record("next queued logged_gate", "value pending logged_value")
_TOTALS = record("logged waiting work stamp faults", "score soft hard kept_soft", "random")
_MINOR = record("gate size added removed entering leaving place updates stale", "residual")


class Circuit(NamedTuple):
    """Gate `i` is variable `i`, as far as the variables go. Every gate comes after its arguments."""

    gates: NDArray[Any]
    wires: NDArray[Any]
    numbers: NDArray[np.float64]
    weights: NDArray[np.float64]


class Minors(NamedTuple):
    """For each `logdet`: the change under way, the picked items, and their factor."""

    slots: NDArray[Any]
    members: NDArray[np.int64]
    factors: NDArray[np.float64]


class State(NamedTuple):
    """Each gate's value, the queue of gates to revisit by level, and the undo log."""

    cells: NDArray[Any]
    totals: NDArray[Any]
    queue: NDArray[np.int64]
    marks: NDArray[np.int64]
    # None where there is no `logdet`. Numba then leaves out their code, which takes a third of the time to compile.
    minors: Minors | None


class Wiring:
    """The circuit of some terms and constraints. A `hard` constraint is never relaxed.

    Each variable in `domains` has a soft constraint to stay in its own. A move may take one of the `widened` beyond its
    declared bounds, where nodes have no value: they then read the nearest bound.
    """

    def __init__(
        self,
        variables: Sequence[n.Var],
        tables: Tables,
        terms: Sequence[Term],
        soft: Sequence[Node],
        hard: Sequence[Node],
        domains: Mapping[int, Domain],
        widened: Collection[int],
    ) -> None:
        draft = _Draft(variables)
        for node in walk([*soft, *hard, *(node for term in terms for node in term.nodes)]):
            if isinstance(node, n.Var) and node.index in widened:
                draft.gate[node] = draft.emit(CLAMP, [(node.index, 1.0, 0.0)], 0, node.hi - node.lo, node.lo)
            draft.add(node)
        self.first_rule = len(draft)
        for kind, rules in (RULE, soft), (HARD_RULE, hard):
            for rule in rules:
                draft.add_rule(kind, rule)
        for index, domain in domains.items():
            draft.emit(RULE, [(index, 1.0, 0.0)], draft.store(domain.intervals), len(domain.intervals), 1.0)
        for term in terms:
            factor = [] if term.value is TRUE else [(draft.gate[term.value], 0.0, 0.0)]
            draft.emit(TERM, draft.indexing(term.keys) + factor, tables.offset[term], len(term.keys))
        self.gates, self.wires = draft.arrays()
        self._numbers = np.concatenate(draft.numbers)
        self._marks, self._minors, self._items = draft.marks, draft.minors, draft.items
        self._levels = int(self.gates["level"].max(initial=0)) + 1

    def circuit(self, weights: NDArray[np.float64]) -> Circuit:
        return Circuit(self.gates, self.wires, self._numbers, weights)

    def state(self) -> State:
        return State(
            np.zeros(len(self.gates), _CELL),
            np.zeros(1, _TOTALS),
            np.full(self._levels, -1),
            np.zeros(self._marks, dtype=np.int64),
            _empty_minors(self._minors, self._items) if self._minors else None,
        )


def _empty_minors(gates: Sequence[int], items: int) -> Minors:
    slots = np.zeros(len(gates), _MINOR)
    slots["gate"] = gates
    # The last factor is scratch. After the items' rows, each has three of padding and four that hold vectors.
    # A row spans an odd number of cache lines, so that rows do not evict each other.
    shape = len(gates) + 1, items + 7, (items + 7) // 8 * 8 | 8
    return Minors(slots, np.zeros(shape[::2], dtype=np.int64), _aligned_zeros(shape))


def _aligned_zeros(shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Starting on a cache line, since a vector load that spans two costs double."""
    spare = np.zeros(math.prod(shape) + 8)
    return spare[-spare.ctypes.data // 8 % 8 :][: math.prod(shape)].reshape(shape)


Wire = tuple[int, float, float]


class _Draft:
    def __init__(self, variables: Sequence[n.Var]) -> None:
        self.gate: dict[Node, int] = {}
        self.numbers: list[NDArray[np.float64]] = [np.zeros(0)]
        self.minors: list[int] = []
        self.marks = self.items = self._stored = 0
        self._gates: list[tuple[int, int, int, int, float]] = []
        self._args: list[list[Wire]] = []
        self._tests: dict[Node, tuple[int, Domain, float]] = {}
        for variable in variables:
            self.gate[variable] = self.emit(LEAF, [])

    def __len__(self) -> int:
        return len(self._gates)

    def emit(self, kind: int, args: list[Wire], table: int = 0, size: int = 0, constant: float = 0.0) -> int:
        level = 1 + max((self._gates[gate][1] for gate, _, _ in args), default=-1)
        self._gates.append((kind, level, table, size, constant))
        self._args.append(args)
        return len(self._gates) - 1

    def store(self, values: Any) -> int:
        self.numbers.append(np.asarray(values, dtype=np.float64).ravel())
        self._stored += len(self.numbers[-1])
        return self._stored - len(self.numbers[-1])

    def indexing(self, keys: Sequence[Node]) -> list[Wire]:
        strides = [math.prod(key.width for key in keys[at + 1 :]) for at in range(len(keys))]
        return [(self.gate[key], stride, key.lo) for key, stride in zip(keys, strides, strict=True)]

    def add(self, node: Node) -> None:
        if node not in self.gate:
            self.gate[node] = self._gate_for(node, [(self.gate[arg], 1.0, 0.0) for arg in node.args])

    def add_rule(self, kind: int, node: Node) -> None:
        gate, allowed, unit = self._tests.get(node, (self.gate[node], Domain.between(1, 1), 1.0))
        self.emit(kind, [(gate, 1.0, 0.0)], self.store(allowed.intervals), len(allowed.intervals), unit)

    def _test(self, node: Node, gate: int, allowed: Domain, unit: float = 1.0) -> int:
        self._tests[node] = gate, allowed, unit
        return self.emit(WITHIN, [(gate, 1.0, 0.0)], self.store(allowed.intervals), len(allowed.intervals))

    def _gate_for(self, node: Node, args: list[Wire]) -> int:
        match node:
            case n.Const():
                return self.emit(LEAF, [], constant=to_float(node.value))
            case n.Sum():
                pairs = list(zip(node.coefficients, node.args, strict=True))
                wires = [(self.gate[arg], to_float(c), 0.0) for c, arg in pairs]
                return self.emit(SUM if node.real else COUNT, wires, constant=to_float(node.constant))
            case n.Not():
                return self.emit(COUNT, [(args[0][0], -1.0, 0.0)], constant=1.0)
            case n.And():
                return self._test(node, self.emit(COUNT, args), Domain.between(len(args), len(args)))
            case n.Or():
                return self._test(node, self.emit(COUNT, args), Domain.between(1, len(args)))
            case n.Xor():
                return self.emit(BIT, [(self.emit(COUNT, args), 1.0, 0.0)])
            case n.Bit():
                return self.emit(BIT, args, size=min(node.position, 63))
            case n.Within():
                unit = max(map(abs, node.args[0].coefficients)) if isinstance(node.args[0], n.Sum) else 1
                return self._test(node, args[0][0], node.allowed, unit)
            case n.Select():
                return self.emit(SELECT, args, constant=node.args[0].lo)
            case n.Lookup():
                return self.emit(LOOKUP, self.indexing(node.args), self.store(node.table), len(args))
            case n.Apply():
                return self.emit(_FUNCTIONS[node.function], args)
            case AllDifferent():
                lo = min(arg.lo for arg in node.args)
                width = max(arg.hi for arg in node.args) - lo + 1
                size = width if width <= _MOST_MARKS else 0
                self.marks = max(self.marks, size)
                return self._test(node, self.emit(CLASHES, args, 0, size, lo), Domain.between(0, 0))
            case Connected():
                self.marks = max(self.marks, node.vertices)
                pieces = self.emit(PIECES, args, self.store(node.edges), node.vertices)
                return self._test(node, pieces, Domain.between(0, 0))
            case Contiguous():
                return self._region(node)
            case Global():
                plain = node.decomposed(Builder())
                for part in walk([plain], self.gate.__contains__):
                    self.add(part)
                if plain in self._tests:
                    self._tests[node] = self._tests[plain]
                return self.gate[plain]
            case n.LogDet():
                return self._determinant(node, args)
        return self.emit(_PLAIN[type(node)], args)

    def _region(self, node: Contiguous) -> int:
        """Each vertex that is no member is a piece of its own, so those are taken off."""
        members, count = [self.gate[arg] for arg in node.args], len(node.args)
        if not node.edges:
            return self._test(node, self.emit(COUNT, [(gate, 1.0, 0.0) for gate in members]), Domain.between(0, 1))
        inside = [self.emit(PRODUCT, [(members[a], 1.0, 0.0), (members[b], 1.0, 0.0)]) for a, b in node.edges]
        self.marks = max(self.marks, count)
        pieces = self.emit(PIECES, [(gate, 1.0, 0.0) for gate in inside], self.store(node.edges), count)
        beyond_one = self.emit(COUNT, [(gate, 1.0, 0.0) for gate in (pieces, *members)], constant=-count)
        return self._test(node, beyond_one, Domain.between(-1, 0))

    def _determinant(self, node: n.LogDet, args: list[Wire]) -> int:
        # With its diagonal taken out as logarithms, a kernel of any scale has entries within -1..1.
        diagonal = np.maximum(np.diagonal(node.kernel), 0)
        scale = np.sqrt(np.where(diagonal > 0, diagonal, 1))
        table = self.store(node.kernel / scale / scale[:, None])
        self.store(2 * np.log(scale))
        self.items = max(self.items, len(args))
        wires = [(gate, float(item), 0.0) for item, (gate, _, _) in enumerate(args)]
        self.minors.append(self.emit(LOGDET, wires, table, len(self.minors)))
        return self.minors[-1]

    def arrays(self) -> tuple[NDArray[Any], NDArray[Any]]:
        # A truth value that only its own rule needs is not worth following.
        read = {gate for args in self._args for gate, _, _ in args}
        for gate, (kind, *_) in enumerate(self._gates):
            if kind == WITHIN and gate not in read:
                self._gates[gate], self._args[gate] = (LEAF, 0, 0, 0, 0.0), []
        readers: list[list[Wire]] = [[] for _ in self._gates]
        for gate, args in enumerate(self._args):
            for arg, scale, _ in args:
                readers[arg].append((gate, scale, 0.0))
        gates = np.zeros(len(self._gates), _GATE)
        for name, column in zip(
            ("kind", "level", "table", "size", "constant"), zip(*self._gates, strict=True), strict=False
        ):
            gates[name] = column
        ends = np.cumsum([0, *map(len, self._args), *map(len, readers)])
        gates["first"], gates["readers"] = ends[:-1].reshape(2, -1)
        gates["last"], gates["readers_end"] = ends[1:].reshape(2, -1)
        return gates, np.array([wire for wires in self._args + readers for wire in wires], dtype=_WIRE)
