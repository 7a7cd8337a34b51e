"""A model with draws, as an engine that samples and gives marginals."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.build import Builder
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node, support
from xcd.compiler.rewrite import substitute
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.structure.score import term_scope
from xcd.dsl.errors import NoSolution, OutOfBudget, Unsupported
from xcd.engines.base import Draws, Engine, Marginals, Question, Settings
from xcd.engines.choose import choose
from xcd.engines.draws import trellis
from xcd.engines.draws.completion import Completer, seconds_to_compile
from xcd.engines.draws.marginals import MixedMarginals
from xcd.engines.draws.tree import MOST_LISTED, BinTree
from xcd.engines.exact.common import NO_SOLUTION, tally_parts
from xcd.engines.shared.parts import Part, components, parts_of
from xcd.engines.shared.race import within
from xcd.engines.shared.reports import merged
from xcd.engines.shared.tally import from_draws

_CELLS_A_BATCH, _FEWEST_A_BATCH = 1 << 22, 256
_FEW_PATHS = 16
_MOST_PATIENCE = 60.0
# With this many variables, the bins differ so much in weight that one engine seldom serves two.
_MANY_VARIABLES = 200
_MOST_SAMPLES, _LEAST_SAMPLES, _SAMPLED_CELLS = 100_000, 2000, 10_000_000


def choose_under_draws(
    name: str, model: GroundModel, settings: Settings, question: Question, theta: Theta, samples: int = 0
) -> Engine:
    """As `choose`, for the questions that follow a model's draws."""
    if model.draws:
        return DrawnEngine(name, model, settings, theta, samples)
    return choose(name, model, settings, question, theta, samples)


class DrawnEngine(Engine):
    """It is asked under this `theta` only, and for about so many `samples`. The engine named draws the rest."""

    def __init__(self, name: str, model: GroundModel, settings: Settings, theta: Theta, samples: int) -> None:
        super().__init__(model, settings)
        self.name, self._theta, self._samples = name, theta, samples

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        if self._trellis:
            yield from self._trellis.sample(theta, count, seed)
            return
        random, at_once = np.random.default_rng(seed), _CELLS_A_BATCH // (len(self.model.variables) + 1)
        while count:
            size = min(count, max(at_once, _FEWEST_A_BATCH))
            count -= size
            yield self._by_parts(size, random) if self._parts else self._by_bins(size, random)

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        tree = self._tree
        with suppress(Unsupported):
            return MixedMarginals(self.name, self.model, self.settings, theta, seed).of(nodes, tree)
        affordable = _SAMPLED_CELLS // (len(self.model.variables) + 1)
        count = self._samples = min(max(affordable, _LEAST_SAMPLES), _MOST_SAMPLES)
        batches = list(self.sample(theta, count, seed))
        parts = ((batch.rows, np.full(len(batch.rows), 1 / count)) for batch in batches)
        method = f"frequencies in {count:,} samples, by {batches[-1].report.method}"
        report = replace(batches[-1].report, guarantee="estimate", method=method)
        return from_draws(tally_parts(nodes, parts), count, report)

    def _by_bins(self, count: int, random: np.random.Generator) -> Draws:
        rows = self._completer.rows(self._tree.pick(count, random), random)
        reports = list(self._completer.reports.values())
        report = replace(merged([*reports, *self._tree.doubts.values()]), method=f"draws, then {reports[0].method}")
        return Draws(rows[random.permutation(count)], report)

    def _by_parts(self, count: int, random: np.random.Generator) -> Draws:
        rows: Assignments = np.empty((count, len(self.model.variables)), dtype=self.model.dtype)
        reports = []
        for part, engine in self._parts:
            batches = list(engine.sample(self._theta, count, SeedSequence(int(random.integers(2**63)))))
            rows[:, part.columns] = np.concatenate([batch.rows for batch in batches])
            reports.append(batches[-1].report)
        return Draws(rows, replace(merged(reports), method=f"{len(reports):,} independent parts: {reports[0].method}"))

    @cached_property
    def _tree(self) -> BinTree:
        return BinTree(self.model, self.settings, self._theta)

    @cached_property
    def _completer(self) -> Completer:
        return Completer(self.name, self.model, self.settings, self._theta)

    @cached_property
    def _trellis(self) -> Engine | None:
        """One diagram for all the paths, if they are so many that it is worth a try."""
        model, paths = self.model, math.prod(draw.keys.size for draw in self.model.draws)
        if paths <= _FEW_PATHS or self.name not in ("auto", "exact") or self.settings.backend != "auto":
            return None
        engines = min(paths, self._samples) * min(1.0, len(model.variables) / _MANY_VARIABLES)
        if paths > MOST_LISTED:
            engines = self._samples + len(model.draws) / 10
        patience = min(engines * seconds_to_compile(model), _MOST_PATIENCE, self.settings.budget.seconds_left / 2)
        try:
            return within(trellis.attempt(model, self.settings, self._theta), lambda cost: cost.expected <= patience)
        except (Unsupported, OutOfBudget):
            self.settings.budget.check_time()
            return None

    @cached_property
    def _parts(self) -> list[tuple[Part, Engine]]:
        """Each group of variables that has draws of its own, and then all the rest; none if that is just one."""
        model, builder = self.model, Builder()
        if structure_of(model).impossible:
            raise NoSolution(NO_SOLUTION)
        draws = {draw: [old.index for old in support(draw.nodes)] for draw in model.draws}
        scopes = [*structure_of(model).scopes.values(), *map(term_scope, model.terms), *draws.values()]
        drawn = {index for scope in draws.values() for index in scope}
        found = components(len(model.variables), scopes)
        groups = [members for members in found if not drawn.isdisjoint(members)]
        if rest := sorted(index for members in found if drawn.isdisjoint(members) for index in members):
            groups.append(rest)
        if len(groups) < 2:
            return []
        parts = []
        for part in parts_of(model, groups):
            own = [draw for draw, scope in draws.items() if scope and model.variables[scope[0]] in part.renaming]
            image = substitute(builder, (node for draw in own for node in draw.nodes), part.renaming)
            piece = replace(part.model, draws=tuple(draw.on([image[node] for node in draw.nodes]) for draw in own))
            starts = None if self.settings.starts is None else self.settings.starts[:, part.columns]
            settings = replace(self.settings, starts=starts)
            parts.append((part, choose_under_draws(self.name, piece, settings, "sample", self._theta, self._samples)))
        return parts
