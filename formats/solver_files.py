"""The solution files of MILP solvers: CBC's, HiGHS's, and the names with values that Gurobi and SCIP write."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from xcd.dsl.errors import DataError
from xcd.dsl.text import format_suffix
from xcd.formats.values import Text, describe

_CBC_VERDICT = re.compile(r"(.+)\s-\sobjective\svalue\s+\S+")
_HIGHS_HEADINGS = ("Model status", "Columns")
# SCIP's two headings, and that of MIPLIB's files.
_HEADING = re.compile(r"solution status:|objective value:|=obj=", re.IGNORECASE)
_NO_POINT = re.compile(r"infeasible|unbounded|no integer solution|no solution|=infeas=", re.IGNORECASE)
_NAME_AND_VALUE = re.compile(r"(\S+)\s+(\S+)(\s+\(obj:.*\))?")


class Point(NamedTuple):
    """The values of some columns of a MILP, and where they were read."""

    place: str
    values: Mapping[str, float]


class _Line(NamedTuple):
    number: int
    text: str


def is_solver_file(text: str, path: str) -> bool:
    """Whether a file of solutions is a solver's, and not JSON or a table."""
    first = text.lstrip().partition("\n")[0].strip()
    if first.startswith(("{", "[")) or format_suffix(path) in (".csv", ".tsv", ".json", ".jsonl"):
        return False
    is_headed = _CBC_VERDICT.fullmatch(first) or _HEADING.match(first) or first.startswith("Model status")
    return format_suffix(path) in (".sol", ".mst") or bool(is_headed or re.search(r"(?m)(^|\s)_one\.\w+\.\w+", text))


def point_in(text: str, path: str) -> Point:
    lines = [_Line(at, line.strip()) for at, line in enumerate(text.split("\n"), 1) if line.strip()]
    first = lines[0].text if lines else ""
    if verdict := _CBC_VERDICT.fullmatch(first):
        _check_verdict(verdict[1], path)
        entries = _of_cbc(lines[1:], path)
    elif first.startswith(_HIGHS_HEADINGS):
        entries = (_of_highs_table if first == "Columns" else _of_highs)(lines, path)
    else:
        entries = _of_names_and_values(lines, path)
    values: dict[str, float] = {}
    for line, name, value in entries:
        if name in values:
            raise DataError(f"{path}:{line.number}: the column {describe(Text(name))} is given twice")
        values[name] = _number(Text(value), name, f"{path}:{line.number}")
    if not values:
        raise DataError(f"{path}: the file holds no solution")
    return Point(path, values)


def point_of(values: Mapping[Any, Any]) -> Point:
    place = "the point"
    return Point(place, {str(name): _number(value, str(name), place) for name, value in values.items()})


Entries = Iterable[tuple[_Line, str, str]]


def _of_cbc(lines: Sequence[_Line], path: str) -> Entries:
    """A line has a number, a name, a value and a cost. If the rows are there too, they come first."""
    entries: list[tuple[_Line, str, str]] = []
    last = -1
    for line in lines:
        words = line.text.removeprefix("**").split()
        if len(words) != 4 or not words[0].isdecimal():
            raise _misread(line, path, "a column's number, name, value and cost, as CBC writes them")
        if words[0] == "0" and last >= 0:
            entries.clear()
        last = int(words[0])
        entries.append((line, words[1], words[2]))
    return entries


def _of_highs(lines: Sequence[_Line], path: str) -> Entries:
    """In the sparse style the count is negative, and each line ends in its column's number."""
    status = " ".join(line.text for line in lines[:2]).removeprefix("Model status").partition("#")[0].strip(" :")
    for at, line in enumerate(lines):
        if line.text.startswith("# Dual"):
            break
        if counted := re.fullmatch(r"# Columns\s+-?(\d{1,12})( sparse)?", line.text):
            _check_verdict(status, path)
            count = int(counted[1])
            listed = [one for one in lines[at + 1 : at + 1 + count] if not one.text.startswith("#")]
            if len(listed) < count:
                raise DataError(f"{path}:{line.number}: there should be {count:,} columns, but fewer follow")
            for one in listed:
                if len(words := one.text.split()) not in (2, 3):
                    raise _misread(one, path, "a column's name and value")
                yield one, words[0], words[1]
            return
    raise DataError(f"{path}: the file holds no solution; the solver says {describe(Text(status))}")


def _of_highs_table(lines: Sequence[_Line], path: str) -> Entries:
    """The pretty style, whose numbers have six digits."""
    for line in lines:
        if line.text.startswith("Model status"):
            _check_verdict(line.text.partition(":")[2].strip(), path)
    for line in lines[2:]:
        if line.text == "Rows":
            return
        words = [word for word in line.text.split()[:-1] if word not in ("Integer", "Continuous")]
        if len(words) < 4:
            raise _misread(line, path, "a column's bounds, value and name")
        # The status is blank for a MILP, and so is the dual value.
        value = words[3 if words[1].lstrip("-")[:1].isdigit() else 4 if len(words) > 4 else -1]
        if "e+" in value:
            raise DataError(f"{path}:{line.number}: HiGHS's pretty style has rounded {value}; write its default style")
        yield line, line.text.split()[-1], value


def _of_names_and_values(lines: Sequence[_Line], path: str) -> Entries:
    for line in lines:
        if _HEADING.match(line.text) or line.text.lower() in ("no solution available", "=infeas="):
            _check_verdict(line.text, path)
        elif not line.text.startswith("#"):
            if not (parts := _NAME_AND_VALUE.fullmatch(line.text)):
                raise _misread(line, path, "a column's name and value, or a file of CBC, HiGHS, Gurobi or SCIP")
            yield line, parts[1], parts[2]


def _check_verdict(verdict: str, path: str) -> None:
    if _NO_POINT.search(verdict):
        raise DataError(f"{path}: the file holds no solution; the solver says {describe(Text(verdict))}")


def _misread(line: _Line, path: str, wanted: str) -> DataError:
    return DataError(f"{path}:{line.number}: expected {wanted}, found {describe(Text(line.text))}")


def _number(value: Any, name: str, place: str) -> float:
    try:
        is_numeric = isinstance(value, Text | Real | np.bool_ | np.ndarray)
        if is_numeric and math.isfinite(number := float(value)):
            return number
    except (ValueError, TypeError, OverflowError):
        pass
    raise DataError(f"{place}: the value of {describe(Text(name))} must be a number, not {describe(value)}")
