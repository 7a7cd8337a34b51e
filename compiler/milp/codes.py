"""The columns that stand for a variable."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from xcd.compiler.domain import Domain
from xcd.compiler.milp import gates
from xcd.compiler.milp.linear import Linear, number, total
from xcd.compiler.milp.program import Program, fits_a_column
from xcd.compiler.milp.tables import Choice
from xcd.compiler.nodes import Var


@dataclass(frozen=True)
class Code:
    """`read` gives the variable from its columns. `value` is the same, less the columns that the rules fix.

    A variable that is a choice has `indicators` for all its declared values, and a `choice` of those left to it. One
    with gaps in its `domain` may have `pieces`, an indicator for each interval.
    """

    domain: Domain
    read: Linear
    value: Linear
    indicators: Choice = field(default_factory=dict)
    choice: Choice = field(default_factory=dict)
    pieces: Sequence[Linear] = ()


def as_indicators(program: Program, variable: Var, domain: Domain, names: Sequence[str]) -> Code:
    """`names` has one for each declared value, and `domain` the values that the rules leave."""
    values = list(variable.domain)
    if len(values) > 2:
        own = [
            program.named(name, int(domain.size == 1 and value in domain), int(value in domain))
            for name, value in zip(names, values, strict=True)
        ]
    elif len(values) == 2:
        last = program.named(names[1], int(values[0] not in domain), int(values[1] in domain))
        own = [1 - last, last]
    else:
        own = [number(1)]
    indicators = {value - variable.lo: indicator for value, indicator in zip(values, own, strict=True)}
    choice = {at: _folded(indicator) for at, indicator in indicators.items() if indicator.hi}
    if len(values) > 2:
        program.one_of(list(choice.values()))
    value = gates.weighted(list(choice.values()), list(domain))
    return Code(domain, gates.weighted(own, values), value, indicators, choice)


def as_number(program: Program, variable: Var, domain: Domain, name: str, binary: bool) -> Code:
    """Digits and offsets count from the declared bound, so that a column means the same under any evidence."""
    if variable.lo == variable.hi:
        read = number(variable.lo)
    elif binary and not variable.boolean:
        read = program.binary_number(name, variable.lo, variable.hi)
    elif fits_a_column(domain.lo, domain.hi):
        read = program.named(name, domain.lo, domain.hi)
    else:
        read = program.integer(name, variable.lo, variable.hi)
    pieces: Sequence[Linear] = ()
    if step := _step(domain):
        program.equal(read, step * program.integer("_steps", 0, domain.size - 1) + domain.lo)
    elif domain.intervals != ((read.lo, read.hi),):
        pieces = gates.which_interval(program, read, domain.intervals)
    return Code(domain, read, _folded(read.known_within(domain.lo, domain.hi)), pieces=pieces)


def truth_by_pieces(code: Code, allowed: Domain) -> Linear | None:
    """Whether the variable is in `allowed`, if that takes or leaves each of its intervals whole."""
    inside = set((code.domain & allowed).intervals)
    if not code.pieces or not inside.issubset(code.domain.intervals):
        return None
    pairs = zip(code.domain.intervals, code.pieces, strict=True)
    return total(piece for interval, piece in pairs if interval in inside).known_within(0, 1)


def _step(domain: Domain) -> int:
    """The distance between three or more evenly spaced values with gaps between them; 0 for any other set."""
    if len(domain.intervals) < 3 or domain.size > len(domain.intervals):
        return 0
    steps = {b - a for a, b in itertools.pairwise(domain)}
    return steps.pop() if len(steps) == 1 else 0


def _folded(value: Linear) -> Linear:
    return number(value.lo) if value.fixed else value
