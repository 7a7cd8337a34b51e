"""A model with draws, as an engine that samples and gives marginals."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.domain import integer_dtype
from xcd.compiler.draws import Path
from xcd.compiler.evaluate import Assignments, Column
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node, support
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.structure.score import term_scope
from xcd.dsl.errors import NoSolution, OutOfBudget, Unsupported
from xcd.engines.base import Draws, Engine, Marginals, Question, Report, Settings
from xcd.engines.choose import choose
from xcd.engines.draws.completion import Completer, seconds_to_compile
from xcd.engines.draws.marginals import MixedMarginals
from xcd.engines.draws.relaxations import beyond_the_bins, on_drawn_variables, with_draws
from xcd.engines.draws.tree import MOST_LISTED, BinTree
from xcd.engines.draws.trellis import Trellis, attempt
from xcd.engines.exact.common import NO_SOLUTION, tally_parts
from xcd.engines.shared.parts import Part, components, parts_of
from xcd.engines.shared.race import within
from xcd.engines.shared.reports import merged
from xcd.engines.shared.seeds import seed_from
from xcd.engines.shared.tally import from_draws

_CELLS_A_BATCH, _FEWEST_A_BATCH = 1 << 22, 256
_FEW_PATHS = 16
_MOST_PATIENCE = 60.0
# With this many variables, the bins differ so much in weight that one engine seldom serves two.
_MANY_VARIABLES = 32
# An engine for one path may take so many times the least that any does.
_MOST_TIMES = 8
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
        random, at_once = np.random.default_rng(seed), _CELLS_A_BATCH // (len(self.model.variables) + 1)
        while count:
            size = min(count, max(at_once, _FEWEST_A_BATCH))
            count -= size
            if self._completing:
                yield self._on_diagrams(self._completing, size, random)
            else:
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

    def _on_diagrams(self, completing: Trellis, count: int, random: np.random.Generator) -> Draws:
        """Bins are first picked under the rules among the drawn variables alone, which seldom leaves a path empty."""
        paths = self._picking.pick(count, random) if self._picking else _as_table(self._tree.pick(count, random))
        rows, holds = completing.complete(paths, random)
        if not holds.all():
            mended = self._tree.pick_again(Counter(map(tuple, paths[~holds].tolist())), random)
            rows = np.concatenate([rows, completing.complete(_as_table(mended), random)[0]])
        method = f"draws on a layered diagram of {completing.edges:,} edges"
        report = Report("exact", "exact", method, {"method": "diagram", "edges": completing.edges})
        doubts = self._tree.doubts.values() if "_tree" in vars(self) else ()
        return Draws(rows[random.permutation(count)], replace(merged([report, *doubts]), method=method))

    def _by_bins(self, count: int, random: np.random.Generator) -> Draws:
        rows = self._completer.rows(self._tree.pick(count, random), random)
        reports = list(self._completer.reports.values())
        report = replace(merged([*reports, *self._tree.doubts.values()]), method=f"draws, then {reports[0].method}")
        return Draws(rows[random.permutation(count)], report)

    def _by_parts(self, count: int, random: np.random.Generator) -> Draws:
        rows: Assignments = np.empty((count, len(self.model.variables)), dtype=self.model.dtype)
        reports = []
        for part, engine in self._parts:
            batches = list(engine.sample(self._theta, count, seed_from(random)))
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
    def _patience(self) -> float:
        """What a diagram for all the paths is worth: a part of what engines for each would take."""
        model, paths = self.model, math.prod(draw.keys.size for draw in self.model.draws)
        if paths <= _FEW_PATHS or self.name not in ("auto", "exact") or self.settings.backend != "auto":
            return 0.0
        engines = min(paths, self._samples) * min(_MOST_TIMES, (len(model.variables) / _MANY_VARIABLES) ** 2)
        if paths > MOST_LISTED:
            engines = _MOST_TIMES * self._samples + len(model.draws) / 10
        return min(engines * seconds_to_compile(model), _MOST_PATIENCE)

    @cached_property
    def _completing(self) -> Trellis | None:
        return self._trellis(beyond_the_bins(self.model), to_pick=False) if self._patience else None

    @cached_property
    def _picking(self) -> Trellis | None:
        return self._trellis(on_drawn_variables(self.model), to_pick=True)

    def _trellis(self, model: GroundModel, to_pick: bool) -> Trellis | None:
        patience = min(self._patience, self.settings.budget.seconds_left / 2)
        try:
            return within(attempt(model, self.settings, self._theta, to_pick), lambda cost: cost.expected <= patience)
        except (Unsupported, OutOfBudget):
            self.settings.budget.check_time()
            return None

    @cached_property
    def _parts(self) -> list[tuple[Part, Engine]]:
        """Each group of variables that has draws of its own, and then all the rest; none if that is just one."""
        model = self.model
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
            piece = with_draws(part, own)
            starts = None if self.settings.starts is None else self.settings.starts[:, part.columns]
            settings = replace(self.settings, starts=starts)
            parts.append((part, choose_under_draws(self.name, piece, settings, "sample", self._theta, self._samples)))
        return parts


def _as_table(paths: Counter[Path]) -> Column:
    listed = list(paths.elements())
    return np.array(listed, dtype=integer_dtype(min(map(min, listed)), max(map(max, listed))))
