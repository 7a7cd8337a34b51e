"""A program in the LP and MPS formats."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence

from xcd.compiler.milp.linear import Column, Row
from xcd.compiler.milp.program import UNIT

OBJECTIVE, _COST = "_score", "_cost"
# GLPK reads no file that has no rows.
ONLY_ROW = Row("_unit", {UNIT: 1}, 1, 1)
_LONGEST_NAME = 80
_TERMS_A_LINE = 4
# Readers take these for the start of a section or of a number.
_RESERVED = re.compile(
    r"(max|min)(imi[sz]e|imum)?$|(subject|such|st|s\.t\.?|st\.|bounds?|free|end|sos\d?|semis?|bin(ary|aries)?)$"
    r"|(gen(erals?)?|int(egers?)?|name|rows|columns|rhs|ranges|objsense|endata|marker)$|inf|nan|e[\de]|e$|[^a-z_]",
    re.IGNORECASE,
)


def safe_names(names: Iterable[str]) -> list[str]:
    """Distinct names that every reader takes as one word, whatever the labels in them held."""
    uses: dict[str, int] = {OBJECTIVE: 1, _COST: 1}
    safe = []
    for name in names:
        if not name.isascii():
            name = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
            name = "".join(c if c.isascii() else f"u{ord(c):04x}" for c in name)
        name = re.sub(r"[^\w(),.]", "_", name.replace("[", "(").replace("]", ")").replace("-", "m"))[:_LONGEST_NAME]
        name = f"_{name}" if _RESERVED.match(name) else name
        uses[name] = uses.get(name, 0) + 1
        safe.append(name if uses[name] == 1 else f"{name}#{uses[name]}")
    return safe


def sides(row: Row) -> list[tuple[str, int]]:
    """A row as one or two comparisons."""
    if row.lo is not None and row.lo == row.hi:
        return [("=", row.lo)]
    return [(sense, bound) for sense, bound in ((">=", row.lo), ("<=", row.hi)) if bound is not None]


def named_sides(rows: Sequence[Row]) -> list[tuple[str, dict[int, int], str, int]]:
    """Each comparison's name, terms, sense and bound."""
    comparisons = [(row, *side) for row in rows for side in sides(row)]
    names = safe_names(row.name for row, _, _ in comparisons)
    return [(name, row.terms, sense, bound) for name, (row, sense, bound) in zip(names, comparisons, strict=True)]


def lp_sum(terms: Iterable[tuple[int, float]], names: Sequence[str]) -> str:
    parts = [f"{'-' if scale < 0 else '+'} {abs(scale)!r} {names[column]}" for column, scale in terms]
    return "\n   ".join(" ".join(parts[at : at + _TERMS_A_LINE]) for at in range(0, len(parts), _TERMS_A_LINE))


def lp_declarations(columns: Sequence[Column], names: Sequence[str]) -> Iterator[str]:
    yield "Bounds"
    yield from (f" {column.lo} <= {name} <= {column.hi}" for column, name in zip(columns, names, strict=True))
    if whole := [f" {name}" for column, name in zip(columns, names, strict=True) if column.integer]:
        yield from ("Generals", *whole)
    yield "End"


def lp_lines(
    columns: Sequence[Column], names: Sequence[str], rows: Sequence[Row], objective: Mapping[int, float]
) -> Iterator[str]:
    """Only the columns that `objective` has are written. It lists them all, so that every reader keeps their order."""
    yield "\\ The objective is the model's score."
    yield "Maximize"
    yield f" {OBJECTIVE}: {lp_sum(objective.items(), names)}"
    yield "Subject To"
    for name, terms, sense, bound in named_sides(rows or [ONLY_ROW]):
        yield f" {name}: {lp_sum(terms.items(), names)} {sense} {bound}"
    yield from lp_declarations([columns[at] for at in objective], [names[at] for at in objective])


def mps_lines(
    columns: Sequence[Column], names: Sequence[str], rows: Sequence[Row], objective: Mapping[int, float]
) -> Iterator[str]:
    """Readers disagree on `OBJSENSE`, and all minimise without it."""
    comparisons = named_sides(rows or [ONLY_ROW])
    entries: dict[int, list[tuple[str, float]]] = {at: [(_COST, 0.0 - score)] for at, score in objective.items()}
    yield "* The objective is minimised, and is the negated score of the model."
    yield from ("NAME xcd FREE", "ROWS", f" N {_COST}")
    for name, terms, sense, _ in comparisons:
        yield f" {'E' if sense == '=' else 'G' if sense == '>=' else 'L'} {name}"
        for at, scale in terms.items():
            entries[at].append((name, scale))
    yield "COLUMNS"
    for integer, run in itertools.groupby(entries, lambda at: columns[at].integer):
        yield from [" MARKER 'MARKER' 'INTORG'"] * integer
        yield from (f" {names[at]} {row} {scale!r}" for at in run for row, scale in entries[at])
        yield from [" MARKER 'MARKER' 'INTEND'"] * integer
    yield "RHS"
    yield from (f" RHS {name} {bound}" for name, _, _, bound in comparisons if bound)
    yield "BOUNDS"
    for at in entries:
        yield from (f" LO BOUNDS {names[at]} {columns[at].lo}", f" UP BOUNDS {names[at]} {columns[at].hi}")
    yield "ENDATA"
