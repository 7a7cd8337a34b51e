"""The ground model: finite-domain variables, constraints, and a score that is linear in the params."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.bounds import LARGE
from xcd.compiler.build import TRUE
from xcd.compiler.clauses import ClauseCheck
from xcd.compiler.domain import integer_dtype
from xcd.compiler.draws import Draw
from xcd.compiler.evaluate import Assignments, Column, Evaluator, guarded_product, positions
from xcd.compiler.nodes import Node, Var, conjuncts, walk
from xcd.compiler.shapes import Key, Kind, Shape, cell_name
from xcd.dsl.errors import DataError, Span

# Every param's cells, end to end.
Theta = NDArray[np.float64]

_ROWS_AT_ONCE = 1 << 14


# The names that a loop binds, with their values at one step.
LoopValues = tuple[tuple[str, object], ...]


class Origin:
    """The statement, and the values of its loop, that a constraint or a term came from.

    Few origins are ever shown, so the steps of a long loop share one function that gives the values at a `step`.
    """

    __slots__ = ("_loop", "_step", "name", "span")

    def __init__(
        self,
        name: str | None = None,
        span: Span | None = None,
        loop: LoopValues | Callable[[int], LoopValues] = (),
        step: int = 0,
    ) -> None:
        self.name, self.span, self._loop, self._step = name, span, loop, step

    @property
    def loop(self) -> LoopValues:
        return self._loop(self._step) if callable(self._loop) else self._loop

    def __reduce__(self) -> tuple[type[Origin], tuple[str | None, Span | None, LoopValues]]:
        return Origin, (self.name, self.span, self.loop)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Origin) and (self.name, self.span, self.loop) == (other.name, other.span, other.loop)

    def __hash__(self) -> int:
        return hash((self.name, self.span, self.loop))

    def __repr__(self) -> str:
        return f"<Origin {self}>"

    def __str__(self) -> str:
        text = " ".join(self.span.text.split()) if self.span else "?"
        title = f"`{self.name or (text if len(text) <= 60 else text[:57] + '...')}`"
        place = f" ({self.span.source.name}:{self.span.line})" if self.span else ""
        values = ", ".join(f"{name} = {value}" for name, value in self.loop)
        return f"{title}{place} for {values}" if values else f"{title}{place}"


_NOWHERE = Origin()


@dataclass(frozen=True, slots=True, eq=False)
class Constraint:
    """A truth value that must hold."""

    node: Node
    origin: Origin = _NOWHERE


@dataclass(frozen=True, slots=True, eq=False)
class Term:
    """One addend of the score: `coefficient[keys] * theta[slot[keys]] * value`.

    Both tables have an axis for each integer key, as a `Lookup` has, and may be read-only views. With no `slot` the
    term is fixed. `coefficient` is finite: what a factor forbids stands among the constraints. `value` is an integer
    node (`TRUE` for a plain table) unless it is too wide to tabulate or a `LogDet`; only then can it be infinite.

    A fixed table that only says how many solutions each cell stands for keeps those whole numbers in `counts`, and
    their logarithms in `coefficient`, so that a count can stay an exact integer.
    """

    keys: tuple[Node, ...]
    coefficient: NDArray[np.float64]
    slot: NDArray[np.intp] | None
    value: Node
    origin: Origin = _NOWHERE
    counts: NDArray[np.object_] | None = None

    @property
    def nodes(self) -> tuple[Node, ...]:
        return (*self.keys, self.value)

    def weights(self, theta: Theta) -> NDArray[np.float64]:
        """The table that multiplies `value` under these params."""
        return self.coefficient if self.slot is None else np.asarray(self.coefficient * theta[self.slot])


class Cell(NamedTuple):
    """One scalar of a variable or an output, and when it is there."""

    node: Node
    kind: Kind
    present: Node


@dataclass(frozen=True, eq=False)
class Block:
    """A declared variable or output: one node for each cell of its shape.

    If cells can be absent, `present` has a truth value for each. Where an axis ends at a variable, `ends` has its last
    index under each choice of the indices before it.
    """

    name: str
    shape: Shape
    kind: Kind
    nodes: tuple[Node, ...]
    present: tuple[Node, ...] = ()
    ends: Mapping[tuple[Key, ...], Node] = field(default_factory=dict)

    def cell_names(self) -> list[str]:
        return [cell_name(self.name, cell) for cell in self.shape.cells()]

    def cells(self) -> dict[str, Cell]:
        triples = zip(self.cell_names(), self.nodes, self.present or [TRUE] * len(self.nodes), strict=True)
        return {name: Cell(node, self.kind, present) for name, node, present in triples}


@dataclass(frozen=True, eq=False)
class Param:
    """A declared param: its cells are `theta[offset : offset + shape.size]`."""

    name: str
    shape: Shape
    offset: int


@dataclass(frozen=True, eq=False)
class GroundModel:
    """`variables[i].index` is `i`. `declared` and `outputs` say how a user sees an assignment.

    With a `projection`, a solution is an assignment of those variables that extends to a valid one, and terms read
    only those. An engine honours that or refuses.

    `multiplier` scales Z and nothing else. Engines leave it out, and whoever reports or exports Z puts it in.

    Engines see no `soft` rules, since each is first made a constraint or dropped. Nor do they heed the `draws`, which
    `engines/draws/` turns into constraints, bin by bin.
    """

    variables: tuple[Var, ...]
    constraints: tuple[Constraint, ...] = ()
    terms: tuple[Term, ...] = ()
    declared: Mapping[str, Block] = field(default_factory=dict)
    outputs: Mapping[str, Block] = field(default_factory=dict)
    params: Mapping[str, Param] = field(default_factory=dict)
    start: Theta = field(default_factory=lambda: np.zeros(0))
    labels: Sequence[str] = ()
    projection: tuple[int, ...] | None = None
    multiplier: Fraction = Fraction(1)
    soft: tuple[Constraint, ...] = ()
    draws: tuple[Draw, ...] = ()

    def __getstate__(self) -> tuple[list[Node], dict[str, Any]]:
        """The nodes go first, arguments before their users, so that pickle never recurses down the graph."""
        roots = [constraint.node for constraint in self.constraints] + [n for term in self.terms for n in term.nodes]
        roots += [node for block in self.outputs.values() for node in block.nodes]
        roots += [node for block in self.blocks for node in (*block.present, *block.ends.values())]
        roots += [rule.node for rule in self.soft] + [node for draw in self.draws for node in draw.nodes]
        return walk(roots), {part.name: getattr(self, part.name) for part in fields(self)}

    def __setstate__(self, state: tuple[list[Node], dict[str, Any]]) -> None:
        self.__dict__.update(state[1])

    @cached_property
    def dtype(self) -> type:
        """The type of an array that can hold any assignment."""
        lo, hi = min((v.lo for v in self.variables), default=0), max((v.hi for v in self.variables), default=0)
        return integer_dtype(lo, hi)

    @cached_property
    def largest_coefficient(self) -> float:
        tables = {id(term.coefficient): term.coefficient for term in self.terms}
        sizes = (abs(table).max() if table.ndim else abs(float(table)) for table in tables.values())
        return float(max(sizes, default=0.0))

    @property
    def projected(self) -> bool:
        """Whether the projection leaves some variable out."""
        return self.projection is not None and len(set(self.projection)) < len(self.variables)

    @property
    def log_multiplier(self) -> float:
        return math.log(self.multiplier.numerator) - math.log(self.multiplier.denominator)

    @property
    def blocks(self) -> list[Block]:
        """What a user sees of an assignment: the variables, then the outputs."""
        return [*self.declared.values(), *self.outputs.values()]

    @property
    def required(self) -> list[Node]:
        """The distinct truth values that the constraints each require."""
        return conjuncts(constraint.node for constraint in self.constraints)

    def requiring(self, nodes: Iterable[Node], name: str) -> GroundModel:
        """This model with more constraints, which messages call by `name`."""
        origin = Origin(name)
        return replace(self, constraints=(*self.constraints, *(Constraint(node, origin) for node in nodes)))

    def without(self, names: Collection[str]) -> GroundModel:
        """This model less the statements with these names."""
        if not names:
            return self
        return replace(
            self,
            constraints=tuple(rule for rule in self.constraints if rule.origin.name not in names),
            terms=tuple(term for term in self.terms if term.origin.name not in names),
            soft=tuple(rule for rule in self.soft if rule.origin.name not in names),
            draws=tuple(draw for draw in self.draws if draw.name not in names),
        )

    def shown(self, kind: Kind, value: Any) -> Key | bool | float:
        """A node's value as the user wrote it."""
        if kind == "label":
            return self.labels[int(value)]
        return bool(value) if kind == "bool" else float(value) if kind == "real" else int(value)

    def unweighted(self, theta: Theta) -> bool:
        """Whether every solution has weight 1."""
        return not any(term.weights(theta).any() for term in self.terms)

    def countable(self, theta: Theta) -> bool:
        """Whether Z is a whole number: every weight is 1, but for the terms that hold `counts`."""
        return not any(term.counts is None and term.weights(theta).any() for term in self.terms)

    def valid(self, rows: Assignments) -> NDArray[np.bool_]:
        """Which rows lie in the domains and satisfy every constraint."""
        result = np.ones(len(rows), dtype=bool)
        clauses, others = self._checks
        required = set(clauses.others)
        for part in _parts(len(rows)):
            inside = np.flatnonzero(self._in_domains(rows[part]))
            candidates = np.asfortranarray(rows[part][inside])
            holds = clauses(candidates)
            for node, column in others.stream(candidates):
                if node in required:
                    holds &= column != 0
            result[part] = False
            result[part][inside] = holds
        return result

    def broken(self, row: Assignments) -> list[Constraint]:
        """The constraints that one assignment from the domains breaks."""
        columns = self._constraint_evaluator(row[None, :])
        return [constraint for constraint, column in zip(self.constraints, columns, strict=True) if not column[0]]

    def score(self, rows: Assignments, theta: Theta) -> NDArray[np.float64]:
        """The log weight of each row, valid or not."""
        # Large addends are summed apart, so that where they cancel the small ones are left whole.
        result, large = np.zeros(len(rows)), np.zeros(len(rows))
        careful = self.largest_coefficient * float(abs(theta).max(initial=1)) > LARGE
        for part, term, slots, amounts in self._contributions(rows):
            if slots is not None:
                amounts = guarded_product(amounts, theta[slots]) if term.value.real else amounts * theta[slots]
            if term.value.real and not (amounts < np.inf).all():
                raise DataError(f"the factor {term.origin} gives a score of plus infinity")
            if careful:
                is_large = abs(amounts) > LARGE
                large[part] += np.where(is_large, amounts, 0.0)
                amounts = np.where(is_large, 0.0, amounts)
            result[part] += amounts
        return result + large

    def score_size(self, rows: Assignments, theta: Theta) -> NDArray[np.float64]:
        """Each row's score with no addend cancelling another, which is what its rounding error grows with."""
        result = np.zeros(len(rows))
        for part, _, slots, amounts in self._contributions(rows):
            result[part] += abs(amounts if slots is None else guarded_product(amounts, theta[slots]))
        return result

    def features(self, rows: Assignments) -> Any:
        """The sparse matrix F, a row for each of `rows`, for which the score is the fixed part plus `F @ theta`."""
        from scipy.sparse import csr_array

        entries = [(np.zeros(0), np.zeros(0, dtype=np.intp), np.zeros(0, dtype=np.intp))]
        for part, _, slots, amounts in self._contributions(rows):
            if slots is not None:
                used = np.flatnonzero(amounts)
                entries.append((amounts[used], used + part.start, np.broadcast_to(slots, amounts.shape)[used]))
        amount, row, slot = map(np.concatenate, zip(*entries, strict=True))
        return csr_array((amount, (row, slot)), shape=(len(rows), len(self.start)))

    def _contributions(self, rows: Assignments) -> Iterator[tuple[slice, Term, Any, Column]]:
        """For some rows and a term: the params it reads (None if fixed), and what multiplies them."""
        for part in _parts(len(rows)):
            live: dict[Node, Column] = {}
            waiting = {term: len(set(term.nodes)) for term in self.terms}
            readers = {node: len(terms) for node, terms in self._terms_reading.items()}
            for node, column in self._term_evaluator.stream(np.asfortranarray(rows[part])):
                for term in self._terms_reading.get(node, ()):
                    live[node] = column
                    waiting[term] -= 1
                    if waiting[term]:
                        continue
                    at = positions(term.keys, [live[key] for key in term.keys])
                    multiply = guarded_product if term.value.real else np.multiply
                    amounts = multiply(term.coefficient[at], live[term.value].astype(np.float64, copy=False))
                    yield part, term, None if term.slot is None else term.slot[at], amounts
                    for read in set(term.nodes):
                        readers[read] -= 1
                        if not readers[read]:
                            del live[read]

    def _in_domains(self, rows: Assignments) -> NDArray[np.bool_]:
        lows, highs, with_gaps = self._domain_bounds
        inside = np.asarray(((rows >= lows) & (rows <= highs)).all(axis=1), dtype=bool)
        for variable in with_gaps:
            inside &= variable.domain.mask(rows[:, variable.index])
        return inside

    @cached_property
    def _domain_bounds(self) -> tuple[Column, Column, list[Var]]:
        lows: Column = np.array([variable.lo for variable in self.variables], dtype=self.dtype)
        highs: Column = np.array([variable.hi for variable in self.variables], dtype=self.dtype)
        return lows, highs, [variable for variable in self.variables if len(variable.domain.intervals) > 1]

    @cached_property
    def _checks(self) -> tuple[ClauseCheck, Evaluator]:
        clauses = ClauseCheck(constraint.node for constraint in self.constraints)
        return clauses, Evaluator(clauses.others)

    @cached_property
    def _constraint_evaluator(self) -> Evaluator:
        return Evaluator([constraint.node for constraint in self.constraints])

    @cached_property
    def _terms_reading(self) -> dict[Node, list[Term]]:
        readers: dict[Node, list[Term]] = {}
        for term in self.terms:
            for node in dict.fromkeys(term.nodes):
                readers.setdefault(node, []).append(term)
        return readers

    @cached_property
    def _term_evaluator(self) -> Evaluator:
        return Evaluator(list(self._terms_reading))


def _parts(count: int) -> Iterator[slice]:
    return (slice(start, start + _ROWS_AT_ONCE) for start in range(0, count, _ROWS_AT_ONCE))
