"""The tree of the draws' bins, and which of its paths hold a solution."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np
from numpy.random import Generator, SeedSequence

from xcd.compiler.build import Builder
from xcd.compiler.domain import Domain
from xcd.compiler.draws import Draw, Path
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node, Var, variable
from xcd.compiler.presolve.classes import uniform_members
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines.base import Engine, Question, Report, Settings
from xcd.engines.choose import choose
from xcd.engines.queries.possible import Prover
from xcd.engines.shared.seeds import seed_from
from xcd.engines.shared.tally import log_total, normalised

# A draw with more keys than this is wide: they are never listed.
MOST_LISTED = 4096
# A wide draw's values are guessed if no more are wanted than this, and until so many guesses fail for each that holds.
_MOST_GUESSED, _MOST_MISSES = 256, 16
_MOST_REMEMBERED = 200_000
_UNPROVEN = "it could not be settled whether some bins of a draw hold a solution, and they were left out"


def is_wide(draw: Draw) -> bool:
    return draw.bins is None and draw.keys.size > MOST_LISTED


def conditions(draws: Sequence[Draw], path: Path, builder: Builder) -> list[Node]:
    """That the first draws come out as in a path."""
    return [draw.comes_out(builder, Domain.of([key])) for draw, key in zip(draws, path, strict=False)]


def given(model: GroundModel, path: Path) -> GroundModel:
    """The model after its first draws have come out so."""
    rest = replace(model, draws=model.draws[len(path) :])
    return rest.requiring(conditions(model.draws, path, Builder()), "the bins that were drawn")


class BinTree:
    """Bins are tested only as they are needed. `doubts` are reports on whatever was not settled exactly."""

    def __init__(self, model: GroundModel, settings: Settings, theta: Theta) -> None:
        self._model, self._settings, self._theta = model, settings, theta
        self.draws = model.draws
        self.doubts: dict[str, Report] = {}
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._prover = Prover(self._model, self._settings, self._theta)
        self._holds: dict[Path, bool] = {(): True}
        self._log_totals: dict[Path, float] = {}
        self._tests: dict[tuple[int, int], Node] = {}
        self._builder, self._remembered = Builder(), 0

    def asking(self) -> AbstractContextManager[None]:
        """The questions of this block share one solver."""
        return self._prover.asking()

    def holds(self, path: Path, also: Sequence[Node] = ()) -> bool:
        """Whether some solution has these bins, and `also` some conditions."""
        if also or path not in self._holds:
            verdict = self._prover.is_possible([*map(self._test, enumerate(path)), *also])
            if verdict is None:
                self.doubts["unproven"] = Report("exact", "estimate", "", warnings=(_UNPROVEN,))
            if also:
                return bool(verdict)
            self._holds[path] = bool(verdict)
            self._remembered += len(path)
        return self._holds[path]

    def pick(self, count: int, random: Generator) -> Counter[Path]:
        """How many of so many samples take each path."""
        return self.pick_again(Counter({(): count}), random)

    def pick_again(self, picked: Counter[Path], random: Generator) -> Counter[Path]:
        """For samples whose draws first picked some paths on a looser model. They keep as much of each as they can.

        Picking afresh would favour the bins that have lost least.
        """
        if self._remembered > _MOST_REMEMBERED:
            self._start_afresh()
        by_length: list[Counter[Path]] = [Counter() for _ in range(len(self.draws) + 1)]
        with self.asking():
            for path, times in picked.items():
                kept = self.longest_start(path)
                by_length[len(kept)][kept] += times
            for draw, (taken, longer) in zip(self.draws, itertools.pairwise(by_length), strict=True):
                pick_keys = self._pick_wide if is_wide(draw) else self._pick_listed
                for path, times in taken.items():
                    longer.update({(*path, key): own for key, own in pick_keys(path, times, random).items()})
                taken.clear()
        return by_length[-1]

    def longest_start(self, path: Path) -> Path:
        """That of a path which still holds a solution."""
        kept, lost = 0, len(path) + 1
        while lost - kept > 1:
            middle = len(path) if lost > len(path) else (kept + lost) // 2
            kept, lost = (middle, lost) if self.holds(path[:middle]) else (kept, middle)
        return path[:kept]

    def log_chance(self, path: Path) -> float:
        """Of a path that holds a solution."""
        total = 0.0
        with self.asking():
            for depth, (draw, key) in enumerate(zip(self.draws, path, strict=False)):
                if key != draw.absent:
                    total += float(draw.log_weights_of([key])[0]) - self._log_total(path[:depth])
        return total

    def _log_total(self, path: Path) -> float:
        """Of the weights of the next draw's bins that hold a solution."""
        if path not in self._log_totals:
            draw = self.draws[len(path)]
            if is_wide(draw):
                found = self._engine_on_values(path, "count", 0)[0].count(self._theta, SeedSequence(0))
                self._note(found.report)
                self._log_totals[path] = found.log_z
            else:
                live = [key for key in draw.keys if self.holds((*path, key))]
                self._log_totals[path] = log_total(draw.log_weights_of(live))
        return self._log_totals[path]

    def paths(self, most_tests: int, also: Sequence[Node] = (), known: Sequence[int | None] = ()) -> list[Path]:
        """Those that hold a solution of which some conditions hold `also`, and which may make some keys `known`.

        Raises `Unsupported` if it takes more than so many tests to list them.
        """
        found: list[Path] = [()]
        with self.asking():
            for depth, draw in enumerate(self.draws):
                only = known[depth] if known else None
                keys = draw.keys if only is None else Domain.of([only])
                most_tests -= len(found) * keys.size
                if most_tests < 0:
                    raise Unsupported("the draws have too many bins to go through")
                found = [(*path, key) for path in found for key in keys if self.holds((*path, key), also)]
        return found

    def _test(self, outcome: tuple[int, int]) -> Node:
        if outcome not in self._tests:
            self._tests[outcome] = self.draws[outcome[0]].comes_out(self._builder, Domain.of([outcome[1]]))
        return self._tests[outcome]

    def _pick_listed(self, path: Path, count: int, random: Generator) -> Counter[int]:
        """To pick again among the rest, after a bin has proved empty, is to pick among those that are not."""
        draw, picked = self.draws[len(path)], Counter[int]()
        keys = list(draw.keys)
        logs = draw.log_weights_of(keys)
        while count:
            if logs.max() == -math.inf:
                raise OutOfBudget("it could not be settled which bins of a draw hold a solution")
            times = random.multinomial(count, normalised(logs))
            for at in np.flatnonzero(times).tolist():
                if self.holds((*path, keys[at])):
                    picked[keys[at]] += int(times[at])
                    count -= int(times[at])
                else:
                    logs[at] = -math.inf
        return picked

    def _pick_wide(self, path: Path, count: int, random: Generator) -> Counter[int]:
        draw, picked, misses = self.draws[len(path)], Counter[int](), 0
        if draw.absent in draw.keys and self.holds((*path, draw.absent)):
            return Counter({draw.absent: count})
        values = draw.values_in(draw.keys)
        while picked.total() < count <= _MOST_GUESSED and misses < _MOST_MISSES * (1 + picked.total()):
            guess = int(uniform_members(values, 1, random)[0])
            if self.holds((*path, guess)):
                picked[guess] += 1
            else:
                misses += 1
        if left := count - picked.total():
            engine, column = self._engine_on_values(path, "sample", left)
            for batch in engine.sample(self._theta, left, seed_from(random)):
                picked.update(batch.rows[:, column].tolist())
                self._note(batch.report)
        return picked

    def _engine_on_values(self, path: Path, question: Question, samples: int) -> tuple[Engine, int]:
        """An engine whose solutions are the values that are left to the next draw, and their column."""
        model, subject = given(self._model, path), self.draws[len(path)].subject
        if not isinstance(subject, Var):
            copy = variable(len(model.variables), Domain.between(subject.lo, subject.hi))
            model = replace(model, variables=(*model.variables, copy))
            model = model.requiring([self._builder.equals(self._builder.difference(copy, subject), 0)], "a draw")
            subject = copy
        model = replace(model, terms=(), draws=(), projection=(subject.index,))
        settings = replace(self._settings, backend="auto", starts=None)
        return choose("auto", model, settings, question, self._theta, samples), subject.index

    def _note(self, report: Report) -> None:
        if report.guarantee != "exact":
            self.doubts[report.guarantee] = report
