"""Choosing what to drop. Pilots show which rules cut most, and keeping those races against drawing without them."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.model import Constraint, GroundModel, Term, Theta
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.structure.score import term_scope
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines.base import Engine, Question, Task
from xcd.engines.exact.common import Solve
from xcd.engines.exact.proposals import Piloted, attempt_by
from xcd.engines.exact.rejection.relaxation import Relaxation
from xcd.engines.exact.rejection.sieve import Group, Pilot, Sieve, pilot, top_score
from xcd.engines.shared.race import Attempt, Cost, Ledger, race

_MOST_GROUPS = 24
_MOST_BRANCHES = 3
# A group that passes less often than exp(-this) must be kept, and one that passes more often than exp(-that) need not.
_FATAL_LOSS, _SLIGHT_LOSS = 14.0, 0.3
# The rate is trusted once a pilot has kept this many.
_FEWEST_KEPT = 5
_PILOT_CELLS, _MOST_PILOT_CELLS = 250_000, 20_000_000
_SECONDS_AN_ENTRY = 2e-5
_SECONDS_TO_TEST_AN_ENTRY = 3e-9


def attempt(task: Task, solve: Solve) -> Attempt[Engine]:
    found: list[Piloted] = []

    def prepare(theta: Theta, wanted: int) -> Attempt[Piloted]:
        if not found:
            search = _Search(task, solve, wanted)
            yield Cost(search.reading)
            found.append((yield from search.relax(search.groups, search.reading)))
        # A term with params is never dropped while they are learnt, so one choice serves all their values.
        piloted = found[0]
        assert isinstance(piloted.proposal, Relaxation)
        return piloted._replace(proposal=replace(piloted.proposal, theta=theta.copy()))

    return attempt_by(task, prepare)


@dataclass
class _Search:
    task: Task
    solve: Solve
    wanted: int

    @cached_property
    def reading(self) -> float:
        """The seconds that it takes to make and presolve one relaxation."""
        model = self.task.model
        return 0.01 + _SECONDS_AN_ENTRY * (structure_of(model).size + len(model.variables) + len(model.terms))

    @cached_property
    def groups(self) -> list[Group]:
        """All that may be dropped. A term may not if it has no upper bound, or if its params are to be learnt."""
        task, scopes = self.task, structure_of(self.task.model).scopes
        terms = [term for term in task.model.terms if len(term_scope(term)) > 1 or term.value.hi - term.value.lo > 4096]
        terms = [term for term in terms if top_score([term], task.theta) < math.inf]
        terms = [term for term in terms if term.slot is None or task.question != "learn"]
        for by_statement in True, False:
            rules: dict[Hashable, list[Constraint]] = {}
            for rule, scope in scopes.items():
                statement = rule.origin.span if by_statement else None
                rules.setdefault((statement, len(scope).bit_length()), []).append(rule)
            factors: dict[Hashable, list[Term]] = {}
            for term in terms:
                factors.setdefault(term.origin.span if by_statement else None, []).append(term)
            if len(rules) + len(factors) <= _MOST_GROUPS:
                break
        return [Group(rules=tuple(own)) for own in rules.values()] + [
            Group(terms=tuple(own)) for own in factors.values()
        ]

    def relax(self, dropped: Sequence[Group], spent: float, settled: Sequence[Group] = ()) -> Attempt[Piloted]:
        """Solve the model without these groups, and go on from its pilot. The `settled` ones stay dropped."""
        if not dropped:
            raise Unsupported("no rule of the model is loose enough to be left to rejection")
        task, model = self.task, self.task.model
        gone = {part for group in dropped for part in (*group.rules, *group.terms)}
        rules = tuple(rule for rule in structure_of(model).constraints if rule not in gone)
        relaxed = replace(model, constraints=rules, terms=tuple(term for term in model.terms if term not in gone))
        ledger = Ledger(spent + self.reading)
        yield Cost(ledger.spent)
        question: Question = "learn" if task.question == "learn" else "sample"
        inner = replace(task, model=relaxed, question=question, samples=_pilot_size(model, _PILOT_CELLS), asked=())
        inner = replace(inner, only_exact=task.question == "count")
        # Other relaxations are tried beside this one, so its work weighs more than a lone method's.
        engine = yield from ledger.part(self.solve(inner), like_it=1 + len(settled))
        trial = self._pilot(engine, dropped, _PILOT_CELLS)
        losses = trial.group_losses
        fatal = [group for group in dropped if losses[group] > _FATAL_LOSS]
        if fatal:
            if any(group in settled for group in fatal):
                raise Unsupported("too few draws would pass the rules that no exact method can keep")
            return (yield from self.relax([group for group in dropped if group not in fatal], ledger.spent, settled))
        entrants = {"as it is": self._finish(engine, dropped, trial, ledger.spent)}
        open_groups = [group for group in dropped if group not in settled and losses[group] > _SLIGHT_LOSS]
        ranked = sorted(open_groups, key=lambda group: -losses[group])[:_MOST_BRANCHES]
        for at, kept in enumerate(ranked):
            rest = [group for group in dropped if group is not kept]
            entrants[f"keeping {at}"] = self.relax(rest, ledger.spent, [*settled, *ranked[:at]])
        return (yield from race(entrants, task.settings.budget))

    def _pilot(self, engine: Engine, dropped: Sequence[Group], cells: float) -> Pilot:
        model, theta = self.task.model, self.task.theta
        count = _pilot_size(model, cells)
        rows = np.concatenate([batch.rows for batch in engine.sample(theta, count, SeedSequence(count))])
        return pilot(model, theta, dropped, rows)

    def _finish(self, engine: Engine, dropped: Sequence[Group], trial: Pilot, spent: float) -> Attempt[Piloted]:
        task, wanted, cells = self.task, self.wanted, float(_PILOT_CELLS)
        a_draw = engine.seconds_a_sample() + self._seconds_a_test(dropped, trial)
        while trial.kept < _FEWEST_KEPT:
            guess = min(math.exp(-sum(trial.group_losses.values())), _FEWEST_KEPT / trial.drawn)
            cells *= max(4.0, 2 * _FEWEST_KEPT / guess / trial.drawn)
            if cells > _MOST_PILOT_CELLS:
                raise OutOfBudget(f"rejection would keep only about {guess:.1g} of its draws")
            yield Cost(spent + (wanted + 2 * _FEWEST_KEPT) / guess * a_draw, risk=1.5)
            trial = self._pilot(engine, dropped, cells)
        rate = trial.kept / trial.drawn
        yield Cost(spent + wanted / rate * a_draw, sure=True)
        source = next(engine.sample(task.theta, 1, SeedSequence(0))).report.method
        relaxation = Relaxation(engine, Sieve(task.model, dropped, trial.rule_losses), task.theta)
        method = f"rejection, which keeps about {100 * rate:.3g}% of the draws from {source}"
        return Piloted(relaxation, method, 1 / rate, a_draw / rate)

    def _seconds_a_test(self, dropped: Sequence[Group], trial: Pilot) -> float:
        model, scopes = self.task.model, structure_of(self.task.model).scopes
        entries, alive = 0.0, 1.0
        for rule, loss in sorted(trial.rule_losses.items(), key=lambda pair: -pair[1]):
            entries += alive * (4 + len(scopes[rule]))
            alive *= math.exp(-loss)
        entries += alive * 8 * sum(len(group.terms) for group in dropped)
        return _SECONDS_TO_TEST_AN_ENTRY * entries * (20 if model.dtype is object else 1)


def _pilot_size(model: GroundModel, cells: float) -> int:
    return int(np.clip(cells / (len(model.variables) + 1), 256, max(4096, cells / 64)))
