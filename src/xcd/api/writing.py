"""Results in the forms that the command line prints."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TextIO

import numpy as np

from xcd.api.display import spelled
from xcd.api.results import Count, Marginals, Result, Samples, Solution, repeatable_report
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel
from xcd.formats import samples

# A result, or the k best solutions.
Answer = Result | list[Solution]


def last_result(answer: Answer) -> Result:
    """The result that speaks for an answer. Of the k best, the last has the weakest guarantee."""
    return answer[-1] if isinstance(answer, list) else answer


def as_json(answer: Answer) -> dict[str, Any]:
    """A count, marginals or the best solutions, with how they were reached."""
    result = last_result(answer)
    how = {"engine": result.engine, "guarantee": result.guarantee, "report": repeatable_report(result)}
    return {**_fields(answer), **how}


def as_text(answer: Answer) -> str:
    return "\n\n".join(map(str, answer)) if isinstance(answer, list) else str(answer)


def as_pr(count: Count) -> str:
    """A count in the UAI competition's form."""
    from xcd.formats.uai import format_pr

    return format_pr(-math.inf if count.log_z is None else count.log_z)


def as_mar(marginals: Marginals) -> str:
    """Every variable's marginal in the UAI competition's form."""
    from xcd.formats.uai import format_mar

    ground = marginals._ground
    codes = {label: code for code, label in enumerate(ground.labels)}
    names = [name for block in ground.declared.values() for name in block.cell_names()]
    return format_mar(ground, [{codes.get(v, v): p for v, p in marginals[name].items()} for name in names])


def write_rows(
    stream: TextIO, answers: Sequence[Samples | Solution | list[Solution]], format: str, numbered: bool
) -> None:
    """Samples or solutions, as samples are written. There is one answer, or with `numbered` one for each example."""
    parts = [_rows(answer) for answer in answers]
    if numbered:
        samples.write_numbered_samples(stream, parts, format)
    else:
        samples.write_samples(stream, *parts[0], format)


def _rows(answer: Samples | Solution | list[Solution]) -> tuple[GroundModel, Assignments]:
    if isinstance(answer, list):
        return answer[0]._ground, np.concatenate([solution._rows for solution in answer])
    return answer._ground, answer._rows


def _fields(answer: Answer) -> dict[str, Any]:
    match answer:
        case Count():
            return {"log_z": answer.log_z, "count": answer.count, "interval": answer.interval}
        case Marginals():
            tables = {"marginals": answer.marginals, "errors": answer.errors}
            return {field: _spelled_keys(table) for field, table in tables.items() if table is not None}
        case Solution():
            proven = {"optimal": answer.optimal, "bound": answer.bound, "gap": answer.gap}
            return {"assignment": answer.assignment, "score": answer.score, **proven}
        case list():
            return {**_fields(answer[0]), "solutions": [_fields(solution) for solution in answer]}
    raise TypeError(f"{answer!r} has no JSON form")


def _spelled_keys(table: dict[str, dict[Any, float]]) -> dict[str, dict[str, float]]:
    return {name: {spelled(value): number for value, number in row.items()} for name, row in table.items()}
