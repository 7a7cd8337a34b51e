"""Soft rules: from the last to the first, each is kept if a solution remains."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xcd.compiler.build import TRUE
from xcd.compiler.determinants import AboveRank
from xcd.compiler.model import Constraint, GroundModel, Origin, Theta
from xcd.dsl.errors import NoSolution
from xcd.engines.base import Report, Settings
from xcd.engines.queries.possible import Prover

_MOST_NAMED = 3


@dataclass(frozen=True)
class Dropped:
    """The soft rules that gave way. Of those that are `unproven` too, it is not known that they had to."""

    rules: tuple[Origin, ...] = ()
    unproven: tuple[Origin, ...] = ()

    def told(self, report: Report) -> Report:
        count = len(self.rules)
        method = f"{report.method}; {count:,} soft rule{'' if count == 1 else 's'} dropped"
        details = {**report.details, "soft_rules_dropped": [str(rule) for rule in self.rules]}
        report = replace(report, method=method, details=details)
        if not self.unproven:
            return report
        named = "; ".join(map(str, self.unproven[:_MOST_NAMED])) + "; and more" * (len(self.unproven) > _MOST_NAMED)
        warning = f"it could not be settled whether these soft rules can hold, and they were dropped: {named}"
        return replace(report, guarantee="estimate", warnings=(*report.warnings, warning))


def settle(model: GroundModel, settings: Settings, theta: Theta) -> tuple[GroundModel, Dropped]:
    """The model with the soft rules that are kept among its constraints."""
    hard = replace(model, soft=())
    try:
        prover = Prover(hard, settings, theta)
    except (NoSolution, AboveRank):
        return hard, Dropped(tuple(rule.origin for rule in model.soft))
    kept: list[Constraint] = []
    unproven: list[Origin] = []

    def take(rules: Sequence[Constraint]) -> None:
        """Most rules are kept, so many are tried at once."""
        verdict = prover.is_possible([rule.node for rule in (*kept, *rules)])
        if verdict:
            kept.extend(rules)
        elif len(rules) > 1:
            take(rules[len(rules) // 2 :])
            take(rules[: len(rules) // 2])
        elif verdict is None:
            unproven.append(rules[0].origin)

    rules = [rule for rule in model.soft if rule.node is not TRUE]
    with prover.asking():
        take(rules)
    held = set(kept)
    dropped = Dropped(tuple(rule.origin for rule in rules if rule not in held), tuple(reversed(unproven)))
    return replace(hard, constraints=(*hard.constraints, *(rule for rule in rules if rule in held))), dropped
