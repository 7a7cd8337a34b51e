"""The syntax tree of an .xcd file."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from fractions import Fraction
from functools import cached_property
from typing import Any

from xcd.dsl.errors import Span


@dataclass(frozen=True, eq=False, repr=False)
class Expr:
    span: Span

    @cached_property
    def names_read(self) -> frozenset[str]:
        """Every name in the expression, those of functions and of its own loops too."""
        if isinstance(self, Name):
            return frozenset([self.name])
        return frozenset().union(*(part.names_read for part in children(self)))


@dataclass(frozen=True, eq=False, repr=False)
class Literal(Expr):
    """A truth value, an integer, a decimal (kept exact) or a label."""

    value: bool | int | Fraction | str


@dataclass(frozen=True, eq=False, repr=False)
class Name(Expr):
    name: str


@dataclass(frozen=True, eq=False, repr=False)
class Unary(Expr):
    """`not`, `-` or `~`."""

    op: str
    operand: Expr


@dataclass(frozen=True, eq=False, repr=False)
class Binary(Expr):
    """`<->`, `->`, `..` or `**`."""

    op: str
    left: Expr
    right: Expr


@dataclass(frozen=True, eq=False, repr=False)
class Logic(Expr):
    """Two or more operands joined by one of `and`, `or` and `xor`."""

    op: str
    operands: tuple[Expr, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Arithmetic(Expr):
    """A run of `+ -`, or of `* / // %`, read left to right. It is flat, so a long sum is not a deep tree."""

    ops: tuple[str, ...]
    operands: tuple[Expr, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Bitwise(Expr):
    """A run of `|`, of `&`, or of `<< >>`, read left to right."""

    ops: tuple[str, ...]
    operands: tuple[Expr, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Expr):
    """A chain of `== < <= > >=`, or a single `!=`, `in` or `not in`."""

    ops: tuple[str, ...]
    operands: tuple[Expr, ...]


@dataclass(frozen=True, eq=False, repr=False)
class If(Expr):
    condition: Expr
    then: Expr
    otherwise: Expr


@dataclass(frozen=True, eq=False, repr=False)
class Index(Expr):
    """`array[i, :]`; None stands for `:`."""

    array: Expr
    indices: tuple[Expr | None, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Call(Expr):
    """`f(x, y)`. In `f(e for ...)` the one argument is a `ListOf` with a loop."""

    function: Name
    arguments: tuple[Expr, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Binder:
    """`i in S`, or `(a, b) in R`. `names` is empty for a bare set among a declaration's indices."""

    span: Span
    names: tuple[Name, ...]
    over: Expr


@dataclass(frozen=True, eq=False, repr=False)
class Loop:
    """What follows `for`, or stands in a declaration's brackets."""

    binders: tuple[Binder, ...]
    where: Expr | None

    @cached_property
    def expressions(self) -> tuple[Expr, ...]:
        return (*(binder.over for binder in self.binders), *([self.where] if self.where else []))

    @cached_property
    def names_read(self) -> frozenset[str]:
        return frozenset().union(*(part.names_read for part in self.expressions))

    @cached_property
    def names_bound(self) -> frozenset[str]:
        return frozenset(name.name for binder in self.binders for name in binder.names)


@dataclass(frozen=True, eq=False, repr=False)
class ListOf(Expr):
    """`[a, b]`, or `[e for ...]` with one item."""

    items: tuple[Expr, ...]
    loop: Loop | None


@dataclass(frozen=True, eq=False, repr=False)
class SetOf(Expr):
    """`{a, b}`, or `{e for ...}` with one item."""

    items: tuple[Expr, ...]
    loop: Loop | None


@dataclass(frozen=True, eq=False, repr=False)
class TupleOf(Expr):
    items: tuple[Expr, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Statement:
    span: Span


@dataclass(frozen=True, eq=False, repr=False)
class SetDeclaration(Statement):
    """`columns` are a relation's sets."""

    name: Name
    columns: tuple[Expr, ...] | None
    value: Expr | None


@dataclass(frozen=True, eq=False, repr=False)
class DataDeclaration(Statement):
    """The types `int`, `real` and `bool` arrive as plain names."""

    name: Name
    indices: Loop | None
    type: Expr
    default: Expr | None


@dataclass(frozen=True, eq=False, repr=False)
class VarDeclaration(Statement):
    name: Name
    indices: Loop | None
    domain: Expr


@dataclass(frozen=True, eq=False, repr=False)
class ParamDeclaration(Statement):
    name: Name
    indices: Loop | None
    start: Expr | None


@dataclass(frozen=True, eq=False, repr=False)
class Definition(Statement):
    name: Name
    parameters: tuple[Name, ...]
    body: Expr


@dataclass(frozen=True, eq=False, repr=False)
class ConstraintStatement(Statement):
    name: Name | None
    body: Expr
    loop: Loop | None


@dataclass(frozen=True, eq=False, repr=False)
class FactorStatement(Statement):
    name: Name | None
    body: Expr
    loop: Loop | None


@dataclass(frozen=True, eq=False, repr=False)
class SoftStatement(Statement):
    name: Name | None
    body: Expr
    loop: Loop | None


@dataclass(frozen=True, eq=False, repr=False)
class Bin:
    """`values: weight`, where `values` is one value or a set."""

    span: Span
    values: Expr
    weight: Expr


@dataclass(frozen=True, eq=False, repr=False)
class Bins:
    """`{a: 1, b..c: 2}`, or `{v: w for ...}` with one item."""

    span: Span
    items: tuple[Bin, ...]
    loop: Loop | None


@dataclass(frozen=True, eq=False, repr=False)
class DrawStatement(Statement):
    """The `body` is the subject. `shares` is what follows `by`: bins, or an array of weights."""

    name: Name | None
    body: Expr
    shares: Bins | Expr | None
    loop: Loop | None


Rule = ConstraintStatement | FactorStatement | SoftStatement | DrawStatement


@dataclass(frozen=True, eq=False, repr=False)
class OutputDeclaration(Statement):
    name: Name
    indices: Loop | None
    body: Expr


@dataclass(frozen=True, eq=False, repr=False)
class Import(Statement):
    path: str


@dataclass(frozen=True, eq=False, repr=False)
class Include(Statement):
    """`parse` puts the file's statements in its place."""

    path: str


def children(expr: Expr) -> Iterator[Expr]:
    """The expressions directly within one, those of its loop too."""
    for field in fields(expr):
        value = getattr(expr, field.name)
        if isinstance(value, Loop):
            value = value.expressions
        yield from (part for part in (value if isinstance(value, tuple) else [value]) if isinstance(part, Expr))


def with_children(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """An expression with `change` applied to each one directly within it. A loop stays as it is."""
    return type(expr)(*(_changed(getattr(expr, field.name), change) for field in fields(expr)))


def _changed(value: Any, change: Callable[[Expr], Expr]) -> Any:
    if isinstance(value, tuple):
        return tuple(_changed(item, change) for item in value)
    return change(value) if isinstance(value, Expr) else value


def tuple_items(expr: Expr) -> tuple[Expr, ...]:
    """The items of a tuple, or any other expression alone."""
    return expr.items if isinstance(expr, TupleOf) else (expr,)
