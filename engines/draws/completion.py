"""The rest of each solution, given its bins, from the ordinary engines.

A sample of a model with many bins, sorted by bin, is a sample of each. So one engine serves all the bins that it draws
often enough, and those that it leaves short are taken in halves.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from xcd.compiler.build import Builder
from xcd.compiler.domain import Domain
from xcd.compiler.draws import Path
from xcd.compiler.evaluate import Assignments, Evaluator
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.pipeline import presolve
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines.base import Engine, Report, Settings, Task
from xcd.engines.choose import choose
from xcd.engines.draws.tree import given, is_wide
from xcd.engines.exact.engine import attempt as exact_attempt
from xcd.engines.shared.decoded import Decoded, inner_task
from xcd.engines.shared.race import within
from xcd.engines.shared.seeds import seed_from

_SECONDS_TO_COMPILE, _SECONDS_AN_ENTRY = 0.01, 1e-4
# One engine is tried for several paths unless they are rarer than this among all that it may draw.
_SPARSEST = 256
_MOST_WIDE_VALUES = 1024
_FEWEST_ROWS, _MOST_CELLS = 256, 1 << 21
_MOST_KEPT = 256

# The solutions whose first draws took a path, and whose next has one of some keys.
Region = tuple[Path, Domain]


def seconds_to_compile(model: GroundModel) -> float:
    """What it takes at least to open an engine on the model, or on a case of it."""
    entries = structure_of(model).size + len(model.variables) + len(model.terms)
    return _SECONDS_TO_COMPILE + _SECONDS_AN_ENTRY * entries


class Completer:
    """Keeps its engines for the next call. `reports` has one from each method that has been of use."""

    def __init__(self, name: str, model: GroundModel, settings: Settings, theta: Theta) -> None:
        self._name, self._model, self._settings, self._theta = name, model, settings, theta
        self._keys = Evaluator([draw.key for draw in model.draws])
        self._compiling = seconds_to_compile(model)
        self._may_share = name == "exact" or (name == "auto" and settings.backend == "auto")
        self._engines: dict[Region | Path, Engine | None] = {}
        self.reports: dict[tuple[str, str, tuple[str, ...]], Report] = {}

    def rows(self, wanted: Mapping[Path, int], random: Generator) -> Assignments:
        """So many independent solutions on each path, in no order to rely on."""
        found: list[Assignments] = []
        pending = [dict(wanted)]
        while pending:
            left = pending.pop()
            if len(left) > 1 and (engine := self._shared_engine(left)):
                found += self._sorted_out(engine, left, random)
            if len(left) == 1:
                found += self._on_path(*left.popitem(), random)
            elif left:
                pending += self._halves(left)
        return np.concatenate([rows.astype(self._model.dtype, copy=False) for rows in found])

    def _on_path(self, path: Path, count: int, random: Generator) -> list[Assignments]:
        engine = self._engines.get(path)
        if engine is None:
            engine = choose(self._name, given(self._model, path), self._settings, "sample", self._theta, count)
            self._keep(path, engine)
        batches = list(engine.sample(self._theta, count, seed_from(random)))
        self._note(batches[-1].report)
        return [batch.rows for batch in batches]

    def _region(self, paths: Mapping[Path, int]) -> Region:
        """The least one that holds these paths. Its keys are an aligned block, so that it is met again."""
        first, last = min(paths), max(paths)
        depth = next(at for at, (a, b) in enumerate(zip(first, last, strict=True)) if a != b)
        draw = self._model.draws[depth]
        if is_wide(draw):
            return first[:depth], Domain.of(path[depth] for path in paths)
        low, high = first[depth] - draw.keys.lo, last[depth] - draw.keys.lo
        span = 1 << (low ^ high).bit_length()
        start = draw.keys.lo + low - low % span
        return first[:depth], Domain.between(start, start + span - 1)

    def _halves(self, paths: Mapping[Path, int]) -> list[dict[Path, int]]:
        before, keys = self._region(paths)
        middle = (keys.lo + keys.hi) // 2
        lower = {path: count for path, count in paths.items() if path[len(before)] <= middle}
        return [{path: count for path, count in paths.items() if path not in lower}, lower]

    def _shared_engine(self, paths: Mapping[Path, int]) -> Engine | None:
        """An exact one, if it costs less than an engine for each path would."""
        region = before, keys = self._region(paths)
        draw, *later = self._model.draws[len(before) :]
        keys &= draw.keys
        is_sparse = keys.size * math.prod(one.keys.size for one in later) > _SPARSEST * len(paths)
        if not self._may_share or is_sparse or len(keys.intervals) > _MOST_WIDE_VALUES:
            return None
        if region not in self._engines:
            model = given(self._model, before).requiring([draw.comes_out(Builder(), keys)], "the bins that were drawn")
            task = Task(replace(model, draws=()), self._settings, "sample", self._theta, sum(paths.values()))
            engine, patience = None, 0.3 + self._compiling * len(paths)
            with suppress(Unsupported, OutOfBudget):
                presolved = presolve(task.model, self._settings.budget)
                inner = within(exact_attempt(inner_task(task, presolved)), lambda cost: cost.expected <= patience)
                engine = Decoded(task, presolved, inner)
            self._settings.budget.check_time()
            self._keep(region, engine)
        return self._engines[region]

    def _sorted_out(self, engine: Engine, left: dict[Path, int], random: Generator) -> list[Assignments]:
        """Draws for as long as that finishes paths faster than compiling them would. Takes them out of `left`."""
        found: list[Assignments] = []
        size, a_row = max(_FEWEST_ROWS, sum(left.values())), engine.seconds_a_sample()
        while left:
            size = min(size, max(_FEWEST_ROWS, _MOST_CELLS // (len(self._model.variables) + 1)))
            progress = 0.0
            for batch in engine.sample(self._theta, size, seed_from(random)):
                if batch.report.guarantee != "exact":
                    return found
                for path, places in self._by_path(batch.rows).items():
                    if taken := min(left.get(path, 0), len(places)):
                        found.append(batch.rows[places[:taken]])
                        self._note(batch.report)
                        progress += taken / left[path]
                        left[path] -= taken
                        if not left[path]:
                            del left[path]
            if progress * self._compiling < max(size * a_row, self._compiling * len(left) / 8):
                break
            size *= 2
        return found

    def _by_path(self, rows: Assignments) -> dict[Path, list[int]]:
        places: dict[Path, list[int]] = {}
        for at, path in enumerate(zip(*(column.tolist() for column in self._keys(rows)), strict=True)):
            places.setdefault(path, []).append(at)
        return places

    def _keep(self, key: Region | Path, engine: Engine | None) -> None:
        # The larger the model, the fewer.
        while len(self._engines) > _MOST_KEPT * _SECONDS_TO_COMPILE / self._compiling:
            del self._engines[next(reversed(self._engines))]
        self._engines[key] = engine

    def _note(self, report: Report) -> None:
        self.reports.setdefault((report.engine, report.guarantee, report.warnings), report)
