"""What an expression stands for while a model is grounded."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.build import FALSE, TRUE
from xcd.compiler.domain import Domain
from xcd.compiler.ground import limits
from xcd.compiler.ground.faults import Fault
from xcd.compiler.ground.rationals import exact
from xcd.compiler.nodes import Node
from xcd.compiler.shapes import Kind, Shape

if TYPE_CHECKING:
    # A DIMACS or UAI file has no syntax tree, and starts sooner without it.
    from xcd.dsl import tree

# The language is dynamically typed here: bool, int, Fraction or float (a real), str (a label), tuple, list, or one of
# the classes below.
Value = Any
Scope = dict[str, Value]


@dataclass(frozen=True, slots=True)
class Sym:
    """A value that depends on variables. A label knows which labels it can be."""

    node: Node
    kind: Kind
    labels: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True, eq=False)
class VariableCells:
    """The cells of a large array of variables with one domain. Each becomes a `Sym` only when it is read."""

    variables: tuple[Node, ...]
    kind: Kind
    labels: frozenset[str]

    def __len__(self) -> int:
        return len(self.variables)

    def __getitem__(self, position: int) -> Sym:
        return Sym(self.variables[position], self.kind, self.labels)


@dataclass(frozen=True, slots=True, eq=False)
class Weight:
    """`theta[slot[keys]] * scale`."""

    keys: tuple[Node, ...]
    slot: NDArray[np.intp]
    scale: Node


@dataclass(frozen=True, slots=True, eq=False)
class Weighted:
    """A real that is linear in the params."""

    weights: tuple[Weight, ...]
    fixed: Node


@dataclass(frozen=True, eq=False)
class FiniteSet:
    """Known members in order. `runs` are ranges and tuples, so that a wide range is never spelt out."""

    runs: tuple[Sequence[Any], ...]
    columns: tuple[Sequence[Any], ...] | None = None
    # What has been worked out about this set, such as indexes, for its many uses to share.
    memo: dict[Any, Any] = field(default_factory=dict)

    @cached_property
    def domain(self) -> Domain:
        """The integer members."""
        wide = [(run.start, run.stop - 1) for run in self.runs if isinstance(run, range)]
        return Domain.union([*wide, *((member, member) for member in self.written if type(member) is int)])

    @property
    def written(self) -> Iterator[Any]:
        """The members that are not part of a range, in order and with any repeats."""
        return chain.from_iterable(run for run in self.runs if not isinstance(run, range))

    @cached_property
    def listed(self) -> frozenset[Any]:
        """The members that are not part of a range."""
        return frozenset(self.written)

    @cached_property
    def size(self) -> int:
        if not any(isinstance(run, range) for run in self.runs):
            return len(self._in_order)
        return self.domain.size + sum(type(member) is not int for member in self.listed)

    @cached_property
    def members(self) -> Sequence[Any]:
        limits.check(self.size, limits.CELLS, "members of a set to go through")
        if len(self.runs) == 1 and isinstance(self.runs[0], range):
            return self.runs[0]
        return self._in_order

    @cached_property
    def _in_order(self) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(chain.from_iterable(self.runs)))

    @cached_property
    def kind(self) -> str | None:
        """What the members are: "real" for any mixture of numbers, and None if there is none."""
        if type(next(self.written, None)) is tuple:
            return "tuple"
        kinds = {kind_of(member) for member in self.listed} | ({"int"} if self.domain else set())
        return "real" if len(kinds) > 1 else next(iter(kinds), None)


@dataclass(frozen=True, slots=True)
class OpenRange:
    """`lo..hi` with an end that depends on variables."""

    lo: Value
    hi: Value


@dataclass(frozen=True, slots=True)
class OpenSet:
    """Braces holding something that depends on variables. It has the members of all its `parts`."""

    parts: tuple[Value, ...]


@dataclass(eq=False)
class Array:
    """Cells in the order of `shape`: values, or a flat NumPy array of data, or (in a param) positions in theta."""

    name: str
    shape: Shape
    cells: Any
    is_param: bool = False
    # What has been worked out about this array, such as tables of positions, for its many uses to share.
    memo: dict[Any, Any] = field(default_factory=dict)

    def values(self) -> list[Value]:
        return [self.at(position) for position in range(self.shape.size)]

    def at(self, position: int) -> Value:
        cell = self.cells[position]
        if self.is_param:
            return param_value((), np.array(cell, dtype=np.intp))
        if isinstance(cell, np.generic):
            return exact(float(cell)) if isinstance(cell, float) else cell.item()
        return cell


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    """A member of a collection, which is there only where the truth value `present` holds."""

    value: Value
    present: Node


@dataclass(frozen=True, eq=False)
class Varying:
    """`cells` that are each there only where its truth value in `present` holds. A list `closes_up` over the gaps."""

    cells: Array
    present: Sequence[Node]
    closes_up: bool
    memo: dict[Any, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Function:
    """A `def`, with the names in force where it was written. `calls` bounds how many calls one call unfolds to."""

    definition: tree.Definition
    scope: dict[str, Value]
    calls: int


@dataclass(frozen=True, slots=True)
class Builtin:
    name: str
    function: Callable[..., Value]
    least: int
    most: float


@dataclass(frozen=True, slots=True)
class TypeName:
    kind: Kind


_KINDS: dict[type, Kind] = {bool: "bool", int: "int", Fraction: "real", float: "real", str: "label"}
_NOUNS = {"bool": "a truth value", "int": "an integer", "real": "a real number", "label": "a label"}
_CLASS_NOUNS: dict[type, str] = {
    tuple: "a tuple",
    list: "a list",
    Weighted: "an expression of params",
    FiniteSet: "a set",
    OpenRange: "a range that depends on variables",
    OpenSet: "a set that depends on variables",
    Array: "an array",
    Varying: "a list or an array whose members can be absent",
    Function: "a function",
    Builtin: "a function",
    TypeName: "a type",
}


def param_value(keys: tuple[Node, ...], slot: NDArray[np.intp]) -> Weighted:
    return Weighted((Weight(keys, slot, TRUE),), FALSE)


def kind_of(value: Value) -> Kind | None:
    """A scalar's kind; None for anything else."""
    return value.kind if type(value) is Sym else _KINDS.get(type(value))


def known(value: Value) -> bool:
    """Whether a scalar or tuple is settled by the data."""
    return all(map(known, value)) if type(value) is tuple else type(value) in _KINDS


def noun(value: Value) -> str:
    kind = kind_of(value)
    return _NOUNS[kind] if kind else _CLASS_NOUNS[type(value)]


def spelt(value: Value) -> str:
    """A value as a model would write it, or what it is if it is not known."""
    if isinstance(value, bool | str):
        return json.dumps(value, ensure_ascii=False)
    if type(value) is tuple and known(value):
        return f"({', '.join(map(spelt, value))})"
    if isinstance(value, int):
        return str(value) if value.bit_length() < 200 else f"about 10**{round(math.log10(abs(value)))}"
    return f"{float(value):g}" if known(value) and abs(value) < 1e300 else noun(value)


def spelt_set(members: Sequence[Any]) -> str:
    if isinstance(members, range):
        return f"{members.start}..{members.stop - 1}"
    return "{" + ", ".join([*map(spelt, members[:6]), *["..."] * (len(members) > 6)]) + "}"


def items_of(value: Value) -> Sequence[Value]:
    """The members of a collection, which must all be there."""
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, FiniteSet):
        return value.members
    if isinstance(value, Array):
        return value.values()
    if isinstance(value, OpenRange | OpenSet | Varying):
        hint = "`sum`, `all`, `any`, `len`, `min`, `max`, `alldifferent`, `in` and loops skip absent members"
        raise Fault("members of this can be absent, as variables decide, and here they cannot be skipped", hint)
    raise Fault(f"expected a set, a list or an array, but this is {noun(value)}")


def bounded(values: Sequence[Value], limit: int) -> Value:
    """A list or a tuple, unless it is too large once flattened: one list may stand in another many times over."""
    measured: dict[int, tuple[int, int]] = {}

    def measure(value: Value) -> tuple[int, int]:
        if type(value) is Varying:
            value = value.cells.cells if value.closes_up else value.cells
        if type(value) not in (list, tuple):
            return value.shape.size if type(value) is Array else 1, 0
        if id(value) not in measured:
            sizes, depths = zip((0, 0), *map(measure, value), strict=True)
            measured[id(value)] = max(1, sum(sizes)), 1 + max(depths)
        return measured[id(value)]

    if not {list, tuple, Array, Varying}.isdisjoint(map(type, values)):
        size, depth = measure(values)
        limits.check(depth, limits.INDICES, "levels of lists in lists")
        limits.check(size, limit, f"values in one {type(values).__name__}")
    return values


def flattened(values: Sequence[Value]) -> Iterator[Value]:
    for value in values:
        if isinstance(value, list | Array | Varying):
            yield from flattened(items_of(value))
        else:
            yield value
