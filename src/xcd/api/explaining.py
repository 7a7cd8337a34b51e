"""What a model says of given assignments: the rules that they break, and where their scores come from."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from xcd.api import display
from xcd.api.instance import Instance
from xcd.api.program import Program
from xcd.compiler.evaluate import Assignments, Evaluator
from xcd.compiler.ground.reasons import Reading, Reason
from xcd.compiler.model import GroundModel, LoopValues, Origin, Term
from xcd.dsl.errors import DataError, printable
from xcd.formats.solutions import Assigned

_RULES_IN_AN_ERROR = 5
_REASONS_SHOWN = 8
_FEW_ROWS = 64


@dataclass(frozen=True, repr=False)
class _Statement:
    _origin: Origin

    @property
    def name(self) -> str:
        """The statement's name, or its text if it has none."""
        span = self._origin.span
        return self._origin.name or (" ".join(span.text.split()) if span else "")

    @property
    def line(self) -> int | None:
        return self._origin.span.line if self._origin.span else None

    def __repr__(self) -> str:
        return f"<{self}>"


@dataclass(frozen=True, repr=False)
class BrokenRule(_Statement):
    """One step of a rule's loop. `reasons` are the conditions in it that make it false."""

    reasons: tuple[Reason, ...]

    @property
    def loop(self) -> dict[str, Any]:
        return _unquoted(self._origin.loop)

    def __str__(self) -> str:
        lines = [f"  {reason}" for reason in self.reasons[:_REASONS_SHOWN]]
        if len(self.reasons) > _REASONS_SHOWN:
            lines.append(f"  and {len(self.reasons) - _REASONS_SHOWN:,} more")
        return "\n".join(map(printable, [str(self._origin), *lines]))


@dataclass(frozen=True, repr=False)
class FactorShare(_Statement):
    """What one `factor` statement adds to the score, over its whole loop."""

    score: float

    def __str__(self) -> str:
        return printable(f"{self._origin} adds {self.score:.12g}")


@dataclass(frozen=True, repr=False)
class Explanation:
    """`place` is where the assignment was read. It has a `score` even if it breaks rules."""

    place: str
    broken: tuple[BrokenRule, ...]
    score: float
    factors: tuple[FactorShare, ...]

    @property
    def valid(self) -> bool:
        return not self.broken

    def __str__(self) -> str:
        lines = [line for part in (*self.broken, *self.factors) for line in str(part).split("\n")]
        return "\n  ".join([self._verdict, *lines])

    def __repr__(self) -> str:
        return f"<xcd.Explanation of {self._verdict}>"

    def _repr_html_(self) -> str:
        return display.preformatted(repr(self), str(self))

    @property
    def _verdict(self) -> str:
        return f"{self.place}: {_breaks(self.broken) if self.broken else 'valid'}; score {self.score:.12g}"


def explain(program: Program, instance: Instance, assignments: Assigned) -> list[Explanation]:
    ground, rows = instance.ground, assignments.rows
    statements: dict[Origin, list[Term]] = {}
    for term in ground.terms:
        statements.setdefault(Origin(term.origin.name, term.origin.span), []).append(term)
    shares = {
        origin: replace(ground, terms=tuple(terms)).score(rows, instance.theta).tolist()
        for origin, terms in statements.items()
    }
    scores, broken = ground.score(rows, instance.theta).tolist(), _broken_rules(program, ground, rows)
    return [
        Explanation(place, tuple(broken[at]), scores[at], tuple(FactorShare(o, s[at]) for o, s in shares.items()))
        for at, place in enumerate(assignments.places)
    ]


def require_valid(program: Program, instance: Instance, assignments: Assigned) -> None:
    """Raises a `DataError` that names the rules which the first invalid assignment breaks."""
    for at in np.flatnonzero(~instance.ground.valid(assignments.rows))[:1].tolist():
        (broken,) = _broken_rules(program, instance.ground, assignments.rows[at : at + 1])
        lines = [line for rule in broken[:_RULES_IN_AN_ERROR] for line in str(rule).split("\n")]
        if len(broken) > _RULES_IN_AN_ERROR:
            lines.append(f"and {len(broken) - _RULES_IN_AN_ERROR:,} more, which `xcd explain` lists")
        raise DataError("\n  ".join([f"{assignments.places[at]}: this assignment {_breaks(broken)}", *lines]))


def as_json(explanation: Explanation) -> dict[str, Any]:
    def broken(rule: BrokenRule) -> dict[str, Any]:
        reasons = [{**asdict(reason), "loop": _unquoted(reason.loop)} for reason in rule.reasons]
        return {"name": rule.name, "line": rule.line, "loop": rule.loop, "reasons": reasons}

    return {
        "place": explanation.place,
        "valid": explanation.valid,
        "score": explanation.score,
        "broken": [broken(rule) for rule in explanation.broken],
        "factors": [{"name": f.name, "line": f.line, "score": f.score} for f in explanation.factors],
    }


def _broken_rules(program: Program, ground: GroundModel, rows: Assignments) -> list[list[BrokenRule]]:
    """For each row, in the order of the model's text."""
    broken: list[list[BrokenRule]] = [[] for _ in rows]
    readings = [Reading(ground.labels, row) for row in rows]
    statements: dict[Origin, dict[LoopValues, set[int]]] = {}
    for origin, breakers in _breakers(ground, rows):
        statements.setdefault(Origin(origin.name, origin.span), {}).setdefault(origin.loop, set()).update(breakers)
    for statement, steps in statements.items():
        # A factor that forbids, or a rule from a UAI or DIMACS file, has no trace.
        untraced = ((loop, None) for loop in steps)
        for loop, trace in program.retrace(statement.span, steps) or untraced:
            for at in steps[loop]:
                if trace is None or not readings[at].value(trace.value):
                    reasons = () if trace is None else tuple(dict.fromkeys(readings[at].reasons(trace)))
                    broken[at].append(BrokenRule(Origin(statement.name, statement.span, loop), reasons))
    return broken


def _breakers(ground: GroundModel, rows: Assignments) -> Iterator[tuple[Origin, list[int]]]:
    """Each constraint that some row breaks, with those rows."""
    # With few rows the time goes by the node, so a first pass to leave out the valid ones would double it.
    invalid = np.arange(len(rows)) if len(rows) <= _FEW_ROWS else np.flatnonzero(~ground.valid(rows))
    if not len(invalid):
        return
    roots = [constraint.node for constraint in ground.constraints]
    required = set(roots)
    columns = Evaluator(roots).stream(np.asfortranarray(rows[invalid]))
    failing = {node: invalid[column == 0].tolist() for node, column in columns if node in required and not column.all()}
    yield from ((rule.origin, failing[rule.node]) for rule in ground.constraints if rule.node in failing)


def _breaks(broken: Sequence[BrokenRule]) -> str:
    return f"breaks {len(broken):,} rule{'' if len(broken) == 1 else 's'}"


def _unquoted(loop: LoopValues) -> dict[str, Any]:
    """A loop's values, with each label as itself and not as a message spells it."""
    return {name: json.loads(v) if isinstance(v, str) and v.startswith('"') else v for name, v in loop}
