"""Parts of a model that share no undecided variable, solved apart and multiplied."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.build import Builder
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import Constraint, GroundModel, Term, Theta
from xcd.compiler.nodes import Node, Var, conjuncts, support, variable, walk
from xcd.compiler.passes.narrow import unary_domains
from xcd.compiler.rewrite import over_variables, substitute
from xcd.dsl.errors import Unsupported
from xcd.engines.base import Best, Count, Distribution, Draws, Engine, Marginals, Moments, Report, Settings
from xcd.engines.exact.common import require_projected
from xcd.engines.exact.traits import is_counting

# Components of up to this many assignments go into one part, where elimination takes them in batches.
_TINY = 1024


@dataclass(frozen=True)
class Part:
    """`model` is over the `columns` of the whole, and `renaming` turns the whole's variables into its own."""

    model: GroundModel
    columns: list[int]
    renaming: Mapping[Node, Node]


@dataclass(frozen=True)
class Split:
    parts: list[Part]
    fixed: dict[int, int]


def split(model: GroundModel) -> Split | None:
    """None if the model does not fall apart."""
    required = model.required
    domains = unary_domains(model.variables, required)[0]
    fixed = {index: domain.lo for index, domain in enumerate(domains) if domain.size == 1}
    group_of = _groups(model, required, fixed)
    columns: dict[int, list[int]] = {}
    for old in model.variables:
        if old.index not in fixed:
            columns.setdefault(group_of[old], []).append(old.index)
    if len(columns) < 2:
        return None
    # What reads no undecided variable may go into any part.
    spare = next(iter(columns))
    constraints: dict[int, list[Constraint]] = {group: [] for group in columns}
    terms: dict[int, list[Term]] = {group: [] for group in columns}
    for constraint in model.constraints:
        for node in conjuncts([constraint.node]):
            constraints[group_of.get(node, spare)].append(Constraint(node, constraint.origin))
    for term in model.terms:
        terms[next((group_of[node] for node in term.nodes if node in group_of), spare)].append(term)
    builder, parts = Builder(), []
    shown = None if model.projection is None else set(model.projection)
    constants: dict[Node, Node] = {model.variables[index]: builder.const(value) for index, value in fixed.items()}
    for group, indices in columns.items():
        own = [variable(at, model.variables[index].domain) for at, index in enumerate(indices)]
        renaming = ChainMap[Node, Node](
            {model.variables[at]: new for at, new in zip(indices, own, strict=True)}, constants
        )
        piece = GroundModel(model.variables, tuple(constraints[group]), tuple(terms[group]), start=model.start)
        piece = over_variables(builder, piece, own, renaming)
        if shown is not None and not shown.issuperset(indices):
            piece = replace(piece, projection=tuple(at for at, index in enumerate(indices) if index in shown))
        parts.append(Part(piece, indices, renaming))
    return Split(parts, fixed)


def _groups(model: GroundModel, required: Sequence[Node], fixed: dict[int, int]) -> dict[Node, int]:
    """The part of each node that reads an undecided variable."""
    parent = list(range(len(model.variables)))

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    member: dict[Node, int] = {old: old.index for old in model.variables if old.index not in fixed}

    def join(nodes: Sequence[Node]) -> int | None:
        indices = [member[node] for node in nodes if node in member]
        for index in indices[1:]:
            parent[root(index)] = root(indices[0])
        return indices[0] if indices else None

    for node in walk([*required, *(node for term in model.terms for node in term.nodes)]):
        if (index := join(node.args)) is not None:
            member[node] = index
    for term in model.terms:
        join(term.nodes)
    components: dict[int, list[Node]] = {}
    for node, index in member.items():
        components.setdefault(root(index), []).append(node)
    group_of: dict[Node, int] = {}
    for group, nodes in components.items():
        bits = sum(math.log2(node.domain.size) for node in nodes if isinstance(node, Var))
        plain = not any(node.real for node in nodes) and (bits <= math.log2(_TINY) or not is_counting(nodes))
        group_of.update(dict.fromkeys(nodes, -1 if plain else group))
    return group_of


class ProductEngine(Engine):
    name = "exact"

    def __init__(
        self, model: GroundModel, settings: Settings, pieces: Split, solve: Callable[[GroundModel, Settings], Engine]
    ) -> None:
        super().__init__(model, settings)
        self._parts, self._fixed = pieces.parts, pieces.fixed
        # The parts are all held at once, so each gets half of an even share, and its part by size of the other half.
        total = sum(len(part.columns) for part in self._parts)
        self._engines = []
        for part in self._parts:
            share = (1 / len(self._parts) + len(part.columns) / total) / 2
            budget = replace(settings.budget, memory=int(settings.budget.memory * share))
            self._engines.append(solve(part.model, replace(settings, budget=budget)))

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

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        counts = [engine.count(theta, seed) for engine in self._engines]
        log_z, numbers = math.fsum(one.log_z for one in counts), [c.count for c in counts if c.count is not None]
        whole = len(numbers) == len(counts) and self.model.unweighted(theta)
        number = 0 if log_z == -math.inf else math.prod(numbers) if whole else None
        return Count(log_z, number, None, _report([one.report for one in counts]))

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        require_projected(self.model, nodes)
        owner = {index: at for at, part in enumerate(self._parts) for index in part.columns}
        asked: list[list[Node]] = [[] for _ in self._parts]
        for node in nodes:
            owners = {owner[old.index] for old in support([node]) if old.index in owner}
            if len(owners) > 1:
                raise Unsupported("an output reads several independent parts")
            asked[min(owners, default=0)].append(node)
        found: dict[Node, Distribution] = {}
        builder, reports = Builder(), []
        for part, engine, own in zip(self._parts, self._engines, asked, strict=True):
            image = substitute(builder, own, part.renaming)
            answer = engine.marginals(theta, [image[node] for node in own], seed)
            found.update(zip(own, answer.distributions, strict=True))
            reports.append(answer.report)
        return Marginals([found[node] for node in nodes], _report(reports))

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
        rows: Assignments = np.empty((len(pieces[0]), len(self.model.variables)), dtype=self.model.dtype)
        rows[:, list(self._fixed)] = np.array(list(self._fixed.values()), dtype=self.model.dtype)
        for part, piece in zip(self._parts, pieces, strict=True):
            rows[:, part.columns] = piece
        return rows


def _report(reports: Sequence[Report]) -> Report:
    methods = list(dict.fromkeys(report.method for report in reports))
    return Report(
        "exact",
        "exact" if all(report.guarantee == "exact" for report in reports) else "estimate",
        f"{len(reports):,} independent parts: {'; '.join(methods[:3])}{'; and more' if len(methods) > 3 else ''}",
        {"method": "components", "parts": len(reports)},
        tuple(dict.fromkeys(warning for report in reports for warning in report.warnings)),
    )
