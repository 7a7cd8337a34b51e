"""A program in the LP and MPS formats."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from xcd.compiler.milp.linear import Column, Row

OBJECTIVE = "_score"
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
    uses: dict[str, int] = {OBJECTIVE: 1}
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
    yield "Generals"
    yield from (f" {name}" for column, name in zip(columns, names, strict=True) if column.integer)
    yield "End"


def lp_lines(columns: Sequence[Column], rows: Sequence[Row], objective: Sequence[float]) -> Iterator[str]:
    names = safe_names(column.name for column in columns)
    in_rows = {column for row in rows for column in row.terms}
    yield "Maximize"
    yield f" {OBJECTIVE}: " + lp_sum(
        ((at, c) for at, c in enumerate(objective) if c or at not in in_rows or not at), names
    )
    yield "Subject To"
    for name, terms, sense, bound in named_sides(rows):
        yield f" {name}: {lp_sum(terms.items(), names)} {sense} {bound}"
    yield from lp_declarations(columns, names)


def mps_lines(columns: Sequence[Column], rows: Sequence[Row], objective: Sequence[float]) -> Iterator[str]:
    names, comparisons = safe_names(column.name for column in columns), named_sides(rows)
    entries: list[list[tuple[str, float]]] = [[(OBJECTIVE, coefficient)] for coefficient in objective]
    yield from ("NAME xcd FREE", "OBJSENSE", "    MAX", "ROWS", f" N {OBJECTIVE}")
    for name, terms, sense, _ in comparisons:
        yield f" {'E' if sense == '=' else 'G' if sense == '>=' else 'L'} {name}"
        for at, scale in terms.items():
            entries[at].append((name, scale))
    yield "COLUMNS"
    for integer in (True, False):
        yield from [" MARKER 'MARKER' 'INTORG'"] if integer else [" MARKER 'MARKER' 'INTEND'"]
        for column, name, listed in zip(columns, names, entries, strict=True):
            if column.integer == integer:
                yield from (f" {name} {row} {scale!r}" for row, scale in listed)
    yield "RHS"
    yield from (f" RHS {name} {bound}" for name, _, _, bound in comparisons if bound)
    yield "BOUNDS"
    for column, name in zip(columns, names, strict=True):
        yield from (f" LO BOUNDS {name} {column.lo}", f" UP BOUNDS {name} {column.hi}")
    yield "ENDATA"
