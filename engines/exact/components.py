"""Parts of a model that share no variable, solved apart and multiplied."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.build import Builder
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node, support
from xcd.compiler.rewrite import substitute
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.structure.score import term_scope
from xcd.dsl.errors import Unsupported
from xcd.engines.base import Best, Count, Draws, Engine, Marginals, Moments, Report, Settings, Task
from xcd.engines.exact.common import Solve, require_projected
from xcd.engines.exact.proposals import ProposalEngine, held_to_epsilon
from xcd.engines.shared.parts import Part, components, parts_of
from xcd.engines.shared.race import Attempt, Cost, Ledger

# Components of up to this many assignments, or of short rules on narrow variables, go into one part. Elimination
# takes those in batches.
_TINY = 1024
_SHORT, _NARROW = 3, 256
_SECONDS_TO_COPY_AN_ENTRY, _SECONDS_A_PART = 2e-5, 1e-3


def solve_in_parts(task: Task, solve: Solve) -> Attempt[Engine]:
    model, budget = task.model, task.settings.budget
    groups = _groups(model)
    if len(groups) < 2:
        return (yield from solve(task))
    entries = structure_of(model).size + len(model.terms) + len(model.variables)
    ledger = Ledger(entries * _SECONDS_TO_COPY_AN_ENTRY + len(groups) * _SECONDS_A_PART)
    yield Cost(ledger.spent, risk=1.0, method="solving its independent parts apart")
    parts, engines = parts_of(model, groups), []
    for part, asked in zip(parts, _shared_out(parts, task.asked), strict=True):
        # The parts are all held at once, so each gets half of an even share, and its part by size of the other half.
        memory = int(budget.memory * (1 / len(parts) + len(part.columns) / len(model.variables)) / 2)
        settings = replace(task.settings, budget=replace(budget, memory=memory), delta=task.settings.delta / len(parts))
        own = replace(task, model=part.model, settings=settings, asked=list(asked.values()))
        part.asked.update(asked)
        engines.append((yield from ledger.part(solve(own), last=part is parts[-1])))
    return ProductEngine(model, task.settings, parts, engines)


def _groups(model: GroundModel) -> list[list[int]]:
    """The variables of each part."""
    sizes = [variable.domain.size for variable in model.variables]
    hard = _in_long_rules(model) | {index for index, size in enumerate(sizes) if size > _NARROW}
    if not hard:
        return [list(range(len(sizes)))]
    groups, easy = [], []
    for members in components(len(sizes), [*structure_of(model).scopes.values(), *map(term_scope, model.terms)]):
        tiny = len(members) < _TINY.bit_length() and math.prod(sizes[index] for index in members) <= _TINY
        if tiny or hard.isdisjoint(members):
            easy += members
        else:
            groups.append(members)
    if len(groups) == 1 and all(sizes[index] == 1 for index in easy):
        return [list(range(len(sizes)))]
    return sorted([*groups, sorted(easy)] if easy else groups)


def _in_long_rules(model: GroundModel) -> set[int]:
    """The variables of the rules and terms that are no clause, no table, and not short."""
    structure = structure_of(model)
    scopes = [*structure.xors.scopes(), *structure.counts, *structure.linear.scopes()]
    scopes += [structure.scopes[rule] for rule in (*structure.globals, *structure.others)]
    scopes += [term_scope(term) for term in model.terms if term.value.args]
    return {index for scope in scopes if len(scope) >= _SHORT for index in scope}


def _shared_out(parts: Sequence[Part], nodes: Sequence[Node]) -> list[dict[Node, Node]]:
    """For each part, the nodes that read it alone, and their images there."""
    owner = {index: at for at, part in enumerate(parts) for index in part.columns} if nodes else {}
    own: list[list[Node]] = [[] for _ in parts]
    for node in nodes:
        owners = {owner[old.index] for old in support([node])}
        if len(owners) <= 1:
            own[min(owners, default=0)].append(node)
    builder = Builder()
    images = [substitute(builder, asked, part.renaming) for part, asked in zip(parts, own, strict=True)]
    pairs = zip(parts, own, images, strict=True)
    return [{node: part.asked.get(node, image[node]) for node in asked} for part, asked, image in pairs]


class ProductEngine(Engine):
    name = "exact"

    def __init__(self, model: GroundModel, settings: Settings, parts: Sequence[Part], engines: Sequence[Engine]):
        super().__init__(model, settings)
        self._parts, self._engines = parts, engines

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        seeds = seed.spawn(len(self._engines))
        streams = [engine.sample(theta, count, own) for engine, own in zip(self._engines, seeds, strict=True)]
        batches = [next(stream) for stream in streams]
        while True:
            size = min(len(batch.rows) for batch in batches)
            yield Draws(self._joined([batch.rows[:size] for batch in batches]), _report([b.report for b in batches]))
            count -= size
            if not count:
                return
            batches = [
                replace(batch, rows=batch.rows[size:]) if len(batch.rows) > size else next(stream)
                for batch, stream in zip(batches, streams, strict=True)
            ]

    def seconds_a_sample(self) -> float:
        return sum(engine.seconds_a_sample() for engine in self._engines)

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        counts = []
        drawing = waiting = sum(isinstance(engine, ProposalEngine) for engine in self._engines)
        for engine, own in zip(self._engines, seed.spawn(len(self._engines)), strict=True):
            if isinstance(engine, ProposalEngine):
                counts.append(engine.count_part(theta, own, drawing, waiting))
                waiting -= 1
            else:
                counts.append(engine.count(theta, own))
        log_z, numbers = math.fsum(one.log_z for one in counts), [c.count for c in counts if c.count is not None]
        number = 0 if log_z == -math.inf else math.prod(numbers) if len(numbers) == len(counts) else None
        ends = [one.interval or (one.log_z, one.log_z) for one in counts]
        bounded = log_z > -math.inf and any(one.interval for one in counts)
        interval = (math.fsum(end[0] for end in ends), math.fsum(end[1] for end in ends)) if bounded else None
        found = Count(log_z, number, interval, _report([one.report for one in counts]))
        return held_to_epsilon(found, self.settings.epsilon)

    def log_z(self, theta: Theta) -> float:
        return math.fsum(engine.log_z(theta) for engine in self._engines)

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        require_projected(self.model, nodes)
        shares = _shared_out(self._parts, nodes)
        if sum(map(len, shares)) < len(set(nodes)):
            raise Unsupported("an output reads several independent parts")
        found: dict[Node, Marginals] = {}
        reports = []
        for engine, own in zip(self._engines, shares, strict=True):
            answer = engine.marginals(theta, list(own.values()), seed)
            found.update(answer.by_node(own))
            reports.append(answer.report)
        return Marginals.joined([found[node] for node in nodes], _report(reports))

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        bests = [engine.best(theta, seed) for engine in self._engines]
        row = self._joined([one.row[None, :] for one in bests])[0]
        return Best(row, all(one.optimal for one in bests), _report([one.report for one in bests]))

    def moments(self, theta: Theta) -> Moments | None:
        log_z, features, reports = 0.0, np.zeros(len(theta)), []
        for engine in self._engines:
            if (one := engine.moments(theta)) is None:
                return None
            log_z, features = log_z + one.log_z, features + one.features
            reports.append(one.report)
        return Moments(log_z, features, _report(reports))

    def _joined(self, pieces: Sequence[Assignments]) -> Assignments:
        rows: Assignments = np.empty((len(pieces[0]), len(self.model.variables)), dtype=self.model.dtype, order="F")
        for part, piece in zip(self._parts, pieces, strict=True):
            rows[:, part.columns] = piece
        return rows


def _report(reports: Sequence[Report]) -> Report:
    methods = list(dict.fromkeys(report.method for report in reports))
    return Report(
        "exact",
        max((report.guarantee for report in reports), key=("exact", "bounded", "estimate").index),
        f"{len(reports):,} independent parts: {'; '.join(methods[:3])}{'; and more' if len(methods) > 3 else ''}",
        {"method": "components", "parts": len(reports)},
        tuple(dict.fromkeys(warning for report in reports for warning in report.warnings)),
    )
