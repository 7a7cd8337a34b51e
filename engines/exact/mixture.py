"""A model as disjoint cases, each solved exactly, mixed by their Z."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.random import SeedSequence
from numpy.typing import NDArray

from xcd.compiler.determinants import AboveRank
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node
from xcd.dsl.errors import NoSolution, Unsupported
from xcd.engines.base import Best, Count, Distribution, Draws, Engine, Marginals, Moments, Report, Settings
from xcd.engines.exact.common import NO_SOLUTION, batch_sizes
from xcd.engines.shared.seeds import seed_from
from xcd.engines.shared.tally import normalised, rebinned

Answer = TypeVar("Answer")


class _Shares(NamedTuple):
    """The cases that have a solution, and their probabilities."""

    cases: list[Engine]
    probabilities: NDArray[np.float64]


class Mixture(Engine):
    name = "exact"

    def __init__(self, model: GroundModel, settings: Settings, cases: Sequence[Engine], report: Report) -> None:
        super().__init__(model, settings)
        self._cases, self.report = cases, report

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        counts = self._ask_each(lambda case: case.count(theta, seed))
        numbers = [one.count for one in counts if one.count is not None]
        log_z = float(np.logaddexp.reduce([one.log_z for one in counts], initial=-np.inf))
        return Count(log_z, sum(numbers) if len(numbers) == len(counts) else None, None, self.report)

    def log_z(self, theta: Theta) -> float:
        return float(np.logaddexp.reduce(self._ask_each(lambda case: case.log_z(theta)), initial=-np.inf))

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        (cases, shares), random = self._shares(theta), np.random.default_rng(seed)
        for size in batch_sizes(count, self.model):
            parts: list[Assignments] = [
                batch.rows.astype(self.model.dtype, copy=False)
                for case, drawn in zip(cases, random.multinomial(size, shares).tolist(), strict=True)
                if drawn
                for batch in case.sample(theta, drawn, seed_from(random))
            ]
            yield Draws(np.concatenate(parts)[random.permutation(size)], self.report)

    def seconds_a_sample(self) -> float:
        return max((case.seconds_a_sample() for case in self._cases), default=0.0)

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        cases, shares = self._shares(theta)
        mixed: list[Distribution] = [{} for _ in nodes]
        for case, share in zip(cases, shares.tolist(), strict=True):
            answer = case.marginals(theta, nodes, seed)
            if answer.report.guarantee != "exact":
                raise Unsupported("one of its cases has no exact marginals")
            for total, part in zip(mixed, answer.distributions, strict=True):
                total.update({value: total.get(value, 0.0) + share * p for value, p in part.items()})
        return Marginals([rebinned(total) for total in mixed], self.report)

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        found = self._ask_each(lambda case: case.best(theta, seed))
        if not found:
            raise NoSolution(NO_SOLUTION)
        rows: Assignments = np.stack([best.row.astype(self.model.dtype) for best in found])
        return Best(rows[self.model.score(rows, theta).argmax()], all(best.optimal for best in found), self.report)

    def moments(self, theta: Theta) -> Moments | None:
        answers = self._ask_each(lambda case: case.moments(theta))
        found = [one for one in answers if one is not None]
        if len(found) < len(answers):
            return None
        if not found:
            raise NoSolution(NO_SOLUTION)
        logs = np.array([one.log_z for one in found])
        features = normalised(logs) @ np.stack([one.features for one in found])
        return Moments(float(np.logaddexp.reduce(logs)), features, self.report)

    def _shares(self, theta: Theta) -> _Shares:
        logs = self._ask_each(lambda case: (case, case.log_z(theta)))
        alive = {case: log_z for case, log_z in logs if log_z > -math.inf}
        if not alive:
            raise NoSolution(NO_SOLUTION)
        return _Shares(list(alive), normalised(np.array(list(alive.values()))))

    def _ask_each(self, ask: Callable[[Engine], Answer]) -> list[Answer]:
        """The answers of the cases, but for those that turn out to have no weight."""
        answers = []
        for case in self._cases:
            with suppress(NoSolution, AboveRank):
                answers.append(ask(case))
        return answers
