"""XOR-sampling and counting by hashing."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator, SeedSequence
from numpy.typing import NDArray

from xcd.backends.registry import name_of
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import Theta
from xcd.compiler.nodes import Node
from xcd.dsl.errors import Interrupted, NoSolution, OutOfBudget
from xcd.engines.base import Best, Count, Draws, Engine, Guarantee, Marginals, Report
from xcd.engines.shared.acceptance import confidence
from xcd.engines.shared.optimum import Optimiser
from xcd.engines.shared.tally import effective_size, normalised
from xcd.engines.xor.embedding import LN2
from xcd.engines.xor.measure import measure
from xcd.engines.xor.pooled import Pooled, marginals_of
from xcd.engines.xor.sampling import HashingPlan, accepted, plan, weighted_cells
from xcd.engines.xor.space import Hashed, Progress, Spaces, Whole

_MARGINAL_SAMPLES = 5000
_LISTED_BATCH = 1 << 16
_REUSED_BATCH = 1 << 14
_INDEPENDENT_BATCH = 16


class XorEngine(Engine):
    name = "xor"

    @cached_property
    def _spaces(self) -> Spaces:
        return Spaces(self.model, self.settings)

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        return Optimiser(self.model, self.settings.backend).best(theta, self.settings)

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        rng, progress = np.random.default_rng(seed), Progress()
        space = self._inhabited(theta, rng, progress)
        if isinstance(space, Whole):
            report, chances = self._listed_report(space, progress), normalised(space.scores)
            for start in range(0, count, _LISTED_BATCH):
                self.settings.budget.check_time()
                yield Draws(space.rows[rng.choice(len(chances), min(_LISTED_BATCH, count - start), p=chances)], report)
        elif count:
            yield from self._hashed_samples(space, count, rng, progress)

    def _hashed_samples(self, space: Hashed, count: int, rng: Generator, progress: Progress) -> Iterator[Draws]:
        chosen = plan(space, count, self.settings, rng, progress)
        batch = _REUSED_BATCH if self.settings.reuse_cells else _INDEPENDENT_BATCH
        waiting: list[Assignments] = []
        held = 0

        def flush() -> Draws:
            rows = np.concatenate(waiting)
            waiting.clear()
            return Draws(rows[rng.permutation(len(rows))[:count]], self._sample_report(space, chosen, progress))

        try:
            for rows in accepted(space, chosen, self.settings, rng, progress):
                if len(rows):
                    waiting.append(rows)
                    held += len(rows)
                if held >= min(count, batch):
                    yield flush()
                    count, held = count - held, 0
                    if count <= 0:
                        return
        except (OutOfBudget, KeyboardInterrupt):
            if waiting:
                yield flush()
            raise

    def weighted_sample(self, theta: Theta, count: int, seed: SeedSequence) -> Draws:
        rng, progress = np.random.default_rng(seed), Progress()
        space = self._inhabited(theta, rng, progress)
        if isinstance(space, Whole):
            return Draws(space.rows, self._listed_report(space, progress), space.scores, whole=True)
        cells: list[tuple[int, Assignments, NDArray[np.float64]]] = []
        try:
            for cell in weighted_cells(space, count, self.settings, rng, progress):
                if cell[2].any():
                    cells.append(cell)
        except (OutOfBudget, KeyboardInterrupt) as stop:
            raise _carrying(stop, self._pooled(space, cells, progress) if cells else None) from None
        return self._pooled(space, cells, progress)

    def _pooled(
        self, space: Hashed, cells: Sequence[tuple[int, Assignments, NDArray[np.float64]]], progress: Progress
    ) -> Draws:
        rows, weights = np.concatenate([cell[1] for cell in cells]), np.concatenate([cell[2] for cell in cells])
        xors, size = cells[-1][0], effective_size(weights)
        method = f"{len(cells)} whole cells of {xors} XORs, worth {size:.0f} samples"
        report = self._report("estimate", method, progress, **_shape(space, xors), effective_size=size)
        numbers = np.arange(len(cells)).repeat([len(cell[1]) for cell in cells])
        return Pooled(rows[weights > 0], report, np.log(weights[weights > 0]), cells=numbers[weights > 0])

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        try:
            return marginals_of(self.weighted_sample(theta, _MARGINAL_SAMPLES, seed), nodes)
        except (OutOfBudget, Interrupted) as stop:
            partial = marginals_of(stop.partial, nodes) if isinstance(stop.partial, Draws) else None
            raise _carrying(stop, partial) from None

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        progress = Progress()
        try:
            return self._count(theta, np.random.default_rng(seed), progress)
        except (OutOfBudget, KeyboardInterrupt) as stop:
            low, high = progress.low, progress.high
            method = f"the bounds reached by hashing, with {confidence(self.settings.delta)}"
            report = self._report("bounded", method, progress, delta=self.settings.delta)
            reached = Count((low + high) / 2, None, (low, high), report) if math.isfinite(low + high) else None
            raise _carrying(stop, reached) from None

    def _count(self, theta: Theta, rng: Generator, progress: Progress) -> Count:
        settings, space = self.settings, self._spaces.under(theta, rng, progress)
        unweighted = self.model.unweighted(theta)
        if isinstance(space, Whole):
            log_z = float(np.logaddexp.reduce(space.scores, initial=-np.inf))
            number = len(space.rows) if unweighted or not len(space.rows) else None
            interval = (log_z - space.tail, log_z + space.tail) if space.tail else None
            return Count(log_z, number, interval, self._listed_report(space, progress))
        goal = 1 + settings.epsilon, settings.delta
        for found in measure(
            space.hasher, space.embedding.acceptance, space.guess, goal, settings.executor, rng, progress
        ):
            # Cells that prove more than was asked buy confidence, and the interval stays as wide as epsilon says.
            factor = max(found.weight_ratio, 1 + settings.epsilon)
            log_z, width = found.weight * LN2 + space.embedding.log_scale, math.log(factor)
            progress.low, progress.high = log_z - width, log_z + width + space.tail
        method = f"hashing with {found.xors} XORs; within a factor of {factor:.6g}"
        report = self._report(
            "bounded",
            f"{method} with {confidence(settings.delta)}",
            progress,
            **_shape(space, found.xors),
            factor=factor,
            epsilon=settings.epsilon,
            delta=settings.delta,
        )
        return Count(log_z, _power_of_two(found.weight) if unweighted else None, (progress.low, progress.high), report)

    def _inhabited(self, theta: Theta, rng: Generator, progress: Progress) -> Whole | Hashed:
        space = self._spaces.under(theta, rng, progress)
        if isinstance(space, Whole) and not len(space.rows):
            raise NoSolution("no assignment satisfies the constraints")
        return space

    def _listed_report(self, space: Whole, progress: Progress) -> Report:
        details = {"xors": 0, "factor": 1 / (1 - space.tail), "dropped_mass": space.tail}
        if space.tail:
            method = f"one cell holds all but {space.tail:g} of the probability"
            return self._report("bounded", method, progress, **details)
        return self._report("exact", "one cell holds every solution", progress, **details)

    def _sample_report(self, space: Hashed, chosen: HashingPlan, progress: Progress) -> Report:
        details = {**_shape(space, chosen.xors), "pivot": chosen.limit, "overflowed_cells": progress.overflowed}
        method = f"{'whole cells' if chosen.slots is None else 'one sample a cell'} of {chosen.xors} XORs"
        if progress.unknown:
            method += f"; the solver left {progress.unknown} cells unanswered, which may bias the samples"
            return self._report("estimate", method, progress, **details, unknown_cells=progress.unknown)
        factor, delta = chosen.factor / (1 - space.tail), self.settings.delta
        subject = "frequencies" if chosen.slots is None else "probabilities"
        method += f"; {subject} within a factor of {math.ceil(factor * 1000) / 1000} with {confidence(delta)}"
        return self._report("bounded", method, progress, **details, factor=factor, delta=delta)

    def _report(self, guarantee: Guarantee, method: str, progress: Progress, **details: Any) -> Report:
        spent = {"backend": name_of(self._spaces.lister), "oracle_calls": progress.calls, "cells": progress.cells}
        return Report(self.name, guarantee, method, {**spent, **details})


def _shape(space: Hashed, xors: int) -> dict[str, Any]:
    return {
        "xors": xors,
        "hashed_bits": space.hasher.width,
        "levels": space.embedding.levels,
        "dropped_mass": space.tail,
    }


def _power_of_two(exponent: float) -> int:
    """The nearest integer, beyond the range of a float too."""
    shift = max(0, math.floor(exponent) - 32)
    return round(math.exp2(exponent - shift)) << shift


def _carrying(stop: BaseException, partial: object) -> BaseException:
    return OutOfBudget(str(stop), partial) if isinstance(stop, OutOfBudget) else Interrupted(partial)
