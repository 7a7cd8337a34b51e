"""Whole assignments, as `sample` and `map` write them or as people type them, or a MILP solver's point."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from typing import Any, NamedTuple

from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel
from xcd.dsl.errors import DataError
from xcd.formats.examples import Example, examples_in, observe, read_examples, record_as_example
from xcd.formats.json_text import parse_json
from xcd.formats.solver_files import Point, is_solver_file, point_in
from xcd.formats.tables import is_workbook, read_table_text


class Assigned(NamedTuple):
    """Assignments from the variables' domains, and where each was read."""

    rows: Assignments
    places: Sequence[str]


def read_solutions(solutions: Any) -> list[Example] | Point:
    """From what `read_examples` takes, a file of one JSON object, what `map --json` wrote, or a solver's file."""
    if not isinstance(solutions, str | PathLike) or is_workbook(solutions):
        examples = read_examples(solutions)
    elif is_solver_file(text := read_table_text(solutions), str(solutions)):
        return point_in(text, str(solutions))
    elif _is_one_object(text):
        examples = [record_as_example(parse_json(text, str(solutions)), str(solutions))]
    else:
        examples = examples_in(text, str(solutions))
    if not examples:
        raise DataError(f"{solutions}: there are no solutions")
    return [solution for example in examples for solution in _unwrapped(example)]


def assigned(examples: Sequence[Example], model: GroundModel, ignore: Collection[str] = ()) -> Assigned:
    """The examples as rows. Each must give every variable."""
    rows, observed = observe(examples, model, ignore)
    for example, seen in zip(examples, observed, strict=True):
        if not seen.all():
            names = [name for block in model.declared.values() for name in block.cell_names()]
            more = f" and {others:,} more" if (others := int((~seen).sum()) - 1) else ""
            raise DataError(f"{example.place}: there is no value for `{names[int(seen.argmin())]}`{more}")
    return Assigned(rows, [example.place for example in examples])


def _is_one_object(text: str) -> bool:
    """Whether a JSON object opens on the first line and does not close there, which JSON Lines would."""
    first = text.lstrip().partition("\n")[0].rstrip()
    return first.startswith("{") and not re.search(r"\}\Z", first)


def _unwrapped(example: Example) -> list[Example]:
    values = example.values
    if not isinstance(values.get("assignment"), Mapping) or "score" not in values:
        return [example]
    if isinstance(several := values.get("solutions"), list):
        numbered = (record_as_example(one, f"{example.place}: solution {at}") for at, one in enumerate(several, 1))
        return [solution for one in numbered for solution in _unwrapped(one)]
    return [record_as_example(values["assignment"], example.place)]
