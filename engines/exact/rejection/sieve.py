"""Testing draws against what was dropped from a model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from xcd.compiler.bounds import times, to_float
from xcd.compiler.evaluate import Assignments, Evaluator
from xcd.compiler.model import Constraint, GroundModel, Term, Theta

# The survivors are gathered each time that about this share of them is left.
_SHARE_LEFT = 0.5


@dataclass(frozen=True, eq=False)
class Group:
    """Rules or terms that are kept or dropped together: those of one statement and of like length."""

    rules: tuple[Constraint, ...] = ()
    terms: tuple[Term, ...] = ()


class Pilot(NamedTuple):
    """What a first batch of draws showed. A loss is minus the log of the share that passes."""

    drawn: int
    # The sum of the draws' chances of being kept.
    kept: float
    group_losses: dict[Group, float]
    rule_losses: dict[Constraint, float]


def top_score(terms: Sequence[Term], theta: Theta) -> float:
    """An upper bound on the sum of some terms."""
    tops = []
    for term in terms:
        weights, ends = term.weights(theta), (to_float(term.value.lo), to_float(term.value.hi))
        tops.append(max(times(float(weight), end) for weight in (weights.min(), weights.max()) for end in ends))
    return math.fsum(tops)


def pilot(model: GroundModel, theta: Theta, dropped: Sequence[Group], rows: Assignments) -> Pilot:
    """A group's loss is the sum of its rules', which ranks groups even where no draw passes."""
    rows, chances = np.asfortranarray(rows), np.ones(len(rows))
    group_losses, rule_losses = {}, {}
    for group in dropped:
        rules = {rule.node: rule for rule in group.rules}
        for node, column in Evaluator(list(rules)).stream(rows):
            if node in rules:
                chances *= column
                rule_losses[rules[node]] = -math.log((np.count_nonzero(column) + 0.5) / (len(rows) + 0.5))
        group_losses[group] = sum(rule_losses[rule] for rule in rules.values())
        if group.terms:
            gaps = np.minimum(replace(model, terms=group.terms).score(rows, theta) - top_score(group.terms, theta), 0)
            chances *= np.exp(gaps)
            group_losses[group] = math.log(len(rows)) - float(np.logaddexp.reduce(gaps))
    return Pilot(len(rows), float(chances.sum()), group_losses, rule_losses)


class Sieve:
    """The dropped rules, those that fail most often first, and then the dropped terms."""

    def __init__(self, model: GroundModel, dropped: Sequence[Group], losses: dict[Constraint, float]) -> None:
        self.terms = tuple(term for group in dropped for term in group.terms)
        self._scored = replace(model, terms=self.terms)
        self._stages: list[Evaluator] = []
        stage, loss = [], 0.0
        for rule in sorted(losses, key=lambda rule: -losses[rule]):
            stage.append(rule.node)
            loss += losses[rule]
            if loss > -math.log(_SHARE_LEFT):
                self._stages.append(Evaluator(stage))
                stage, loss = [], 0.0
        self._stages.append(Evaluator(stage))

    def kept(self, rows: Assignments, theta: Theta, random: Generator) -> NDArray[np.intp]:
        """The places of the draws that are kept. A dropped term keeps one with exp(score - its upper bound)."""
        places = np.arange(len(rows))
        for stage in self._stages:
            holds = np.ones(len(rows), dtype=bool)
            for column in stage(rows):
                holds &= column != 0
            survivors = np.flatnonzero(holds)
            rows, places = rows.T.take(survivors, axis=1).T, places[survivors]
            if not len(places):
                return places
        if self.terms:
            gaps = self._scored.score(rows, theta) - top_score(self.terms, theta)
            places = places[random.exponential(size=len(rows)) > -gaps]
        return places
