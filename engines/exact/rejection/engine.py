"""Answers by rejection from an exact method. Every one comes from fresh draws, and none from the pilot's."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import SeedSequence
from numpy.typing import NDArray

from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import Theta
from xcd.compiler.nodes import Node
from xcd.dsl.errors import Unsupported
from xcd.engines.base import Best, Count, Draws, Engine, Marginals, Report, Task
from xcd.engines.exact.rejection.sieve import Sieve, top_score
from xcd.engines.shared.acceptance import rate_interval, until_kept
from xcd.engines.shared.tally import tally

_SPARE = 1.1


class RejectionEngine(Engine):
    """`rate` is the pilot's guess at the share kept. A count or marginals rest on `enough` kept draws."""

    name = "exact"

    def __init__(self, task: Task, relaxed: Engine, sieve: Sieve, rate: float, enough: int) -> None:
        super().__init__(task.model, task.settings)
        self._relaxed, self._sieve, self._rate, self._enough = relaxed, sieve, rate, enough
        self._source = ""

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        kept = drawn = 0
        for rows, places in self._trials(theta, count, seed):
            kept, drawn = kept + len(places), drawn + len(rows)
            if len(places):
                yield Draws(rows[places[: len(places) - max(kept - count, 0)]], self._report(kept, drawn))

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        def masks() -> Iterator[NDArray[np.bool_]]:
            for rows, places in self._trials(theta, self._enough, seed):
                yield np.bincount(places, minlength=len(rows)) > 0

        delta, (kept, drawn) = self.settings.delta, until_kept(self._enough, masks())
        ceiling = self._relaxed.log_z(theta) + top_score(self._sieve.terms, theta)
        log_z, (lo, hi) = ceiling + math.log(kept / drawn), rate_interval(kept, drawn, delta)
        factor = max(hi * drawn / kept, kept / drawn / lo)
        report = self._report(kept, drawn)
        method = f"{report.method}; within a factor of {math.ceil(factor * 1000) / 1000} with"
        method += f" {100 * (1 - delta):.12g}% confidence"
        report = Report("exact", "bounded", method, {**report.details, "factor": factor, "delta": delta})
        return Count(log_z, None, (ceiling + math.log(lo), ceiling + math.log(hi)), report)

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        batches = list(self.sample(theta, self._enough, seed))
        rows, report = np.asfortranarray(np.concatenate([batch.rows for batch in batches])), batches[-1].report
        method = f"frequencies in {len(rows):,} exact samples, by {report.method}"
        report = replace(
            report, guarantee="estimate", method=method, details={**report.details, "effective_size": len(rows)}
        )
        return Marginals(tally(nodes, rows, np.full(len(rows), 1 / len(rows))), report)

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        if not self.model.unweighted(theta):
            raise Unsupported("rejection does not find the best solution")
        found = next(self.sample(theta, 1, seed))
        return Best(found.rows[0], True, found.report)

    def _trials(self, theta: Theta, wanted: int, seed: SeedSequence) -> Iterator[tuple[Assignments, NDArray[np.intp]]]:
        """Batches of draws with the places of those kept, until that many are."""
        random = np.random.default_rng(seed)
        kept, drawn = 0, 0
        while kept < wanted:
            rate = (kept + 4) / (drawn + 4 / self._rate)
            planned = math.ceil(_SPARE * (wanted - kept + 3) / rate)
            for batch in self._relaxed.sample(theta, planned, SeedSequence(int(random.integers(2**63)))):
                self.settings.budget.check_time()
                self._source = batch.report.method
                places = self._sieve.kept(batch.rows, theta, random)
                kept, drawn = kept + len(places), drawn + len(batch.rows)
                yield batch.rows, places
                if kept >= wanted:
                    return

    def _report(self, kept: int, drawn: int) -> Report:
        method = f"rejection, which kept {100 * kept / drawn:.3g}% of the draws from {self._source}"
        return Report("exact", "exact", method, {"method": "rejection", "drawn": drawn, "kept": kept})
