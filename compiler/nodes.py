"""The expression graph of a ground model.

Nodes are immutable, shared, and equal only to themselves; make them with a `Builder`. Each is total: it has a value
within `lo..hi` for every assignment from the variables' domains, valid or not. A truth value is any integer node
whose bounds lie in 0..1. Constraints read integer nodes only, and those are exact at any width.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.domain import Domain

Number = int | Fraction | float


@dataclass(eq=False, slots=True, repr=False)
class Node:
    args: tuple[Node, ...]
    # Python integers on an integer node; floats, perhaps infinite, on a real one.
    lo: Any
    hi: Any
    real: bool

    @property
    def boolean(self) -> bool:
        return not self.real and self.lo >= 0 and self.hi <= 1

    @property
    def width(self) -> int:
        """How many integers lie within the bounds: the length of a table's axis that this node indexes."""
        return int(self.hi - self.lo + 1)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} in {self.lo}..{self.hi} of {len(self.args)} arguments>"


@dataclass(eq=False, slots=True, repr=False)
class Const(Node):
    value: Number


@dataclass(eq=False, slots=True, repr=False)
class Var(Node):
    """Column `index` of an assignment. Booleans are 0 and 1, and labels are their codes."""

    index: int
    domain: Domain


@dataclass(eq=False, slots=True, repr=False)
class Sum(Node):
    """`constant + coefficients . args`. No argument is a constant, a `Sum` or a `Not`, and none repeats."""

    coefficients: tuple[Any, ...]
    constant: Any


@dataclass(eq=False, slots=True, repr=False)
class Product(Node):
    """Of two arguments, not both truth values. Zero times an infinity is zero."""


@dataclass(eq=False, slots=True, repr=False)
class FloorDiv(Node):
    """`args[0] // args[1]` on integers; the divisor is at least 1."""


@dataclass(eq=False, slots=True, repr=False)
class Mod(Node):
    """`args[0] % args[1]` on integers; the divisor is at least 1."""


@dataclass(eq=False, slots=True, repr=False)
class Bit(Node):
    """`(args[0] >> position) & 1`, in two's complement."""

    position: int


@dataclass(eq=False, slots=True, repr=False)
class Max(Node):
    """The largest argument."""


@dataclass(eq=False, slots=True, repr=False)
class Select(Node):
    """`args[1 + key - key.lo]`, where the key is `args[0]`. With a truth value as key, it is if-then-else."""


@dataclass(eq=False, slots=True, repr=False)
class Lookup(Node):
    """`table[a - a.lo, b - b.lo, ...]` over the arguments; each axis is as long as its argument's `width`."""

    table: NDArray[Any]


@dataclass(eq=False, slots=True, repr=False)
class Within(Node):
    """Whether the integer `args[0]` is in `allowed`: every exact comparison takes this form."""

    allowed: Domain


@dataclass(eq=False, slots=True, repr=False)
class Not(Node):
    """Of one truth value."""


@dataclass(eq=False, slots=True, repr=False)
class And(Node):
    """Of two or more truth values."""


@dataclass(eq=False, slots=True, repr=False)
class Or(Node):
    """Of two or more truth values."""


@dataclass(eq=False, slots=True, repr=False)
class Xor(Node):
    """Whether an odd number of its two or more truth values hold."""


@dataclass(eq=False, slots=True, repr=False)
class Quotient(Node):
    """The real `args[0] / args[1]`; a zero divisor counts as 1."""


@dataclass(eq=False, slots=True, repr=False)
class Apply(Node):
    """A real function of one argument. `log` and `sqrt` take a negative argument as 0."""

    function: Literal["log", "exp", "sqrt", "floor"]


@dataclass(eq=False, slots=True, repr=False)
class Less(Node):
    """`args[0] < args[1]` in floating point, for reals that are not rational."""


@dataclass(eq=False, slots=True, repr=False)
class LogDet(Node):
    """The log determinant of `kernel` on the rows and columns whose arguments hold; minus infinity if singular."""

    kernel: NDArray[np.float64]


def walk(roots: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> list[Node]:
    """Each node under `roots` once, arguments first. A node that `stop` accepts is listed but not entered."""
    order: list[Node] = []
    seen: set[Node] = set()
    for root in roots:
        stack = [(root, False)]
        while stack:
            node, entered = stack.pop()
            if entered:
                order.append(node)
            elif node not in seen:
                seen.add(node)
                if node.args and not (stop and stop(node)):
                    stack.append((node, True))
                    stack.extend([(arg, False) for arg in reversed(node.args)])
                else:
                    order.append(node)
    return order


def support(roots: Iterable[Node]) -> list[Var]:
    """The variables that `roots` read, by index."""
    return sorted((node for node in walk(roots) if isinstance(node, Var)), key=lambda variable: variable.index)


def conjuncts(nodes: Iterable[Node]) -> list[Node]:
    """The distinct truth values that must each hold for all of `nodes` to hold."""
    return list(dict.fromkeys(part for node in nodes for part in (node.args if type(node) is And else (node,))))


def domain_of(node: Node) -> Domain:
    """A set that holds every value of an integer node."""
    return node.domain if isinstance(node, Var) else Domain.between(node.lo, node.hi)


def as_test(truth: Node) -> tuple[Node, Domain]:
    """A truth value as an integer node, and the values of that for which it holds."""
    test = truth.args[0] if isinstance(truth, Not) else truth
    subject, allowed = (test.args[0], test.allowed) if isinstance(test, Within) else (test, Domain.between(1, 1))
    return subject, allowed if test is truth else domain_of(subject) - allowed


def filler_of(cell: Node) -> int:
    """The value that a variable or an output has where it is absent, so that it does not multiply the count."""
    return 0 if 0 in domain_of(cell) else int(cell.lo)


def variable(index: int, domain: Domain) -> Var:
    return Var((), domain.lo, domain.hi, False, index, domain)


def __getattr__(name: str) -> Any:
    """Plug-in backends may look for these two global constraints here."""
    if name not in ("AllDifferent", "Connected"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"xcd.compiler.globals.{name.lower()}"), name)
