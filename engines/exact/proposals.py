"""Answers by rejection from a proposal that is made to fit the model: a relaxation, a cover of boxes or a tilt."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import SeedSequence
from numpy.typing import NDArray

from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node, walk
from xcd.dsl.errors import NoSolution, OutOfBudget, Unsupported
from xcd.engines.base import Best, Count, Draws, Engine, Marginals, Report, Task
from xcd.engines.exact.common import NO_SOLUTION, batch_sizes, tally_parts
from xcd.engines.shared.acceptance import confidence, kept_for, kept_to_prove, rate_interval, until_kept
from xcd.engines.shared.race import Attempt, after, within
from xcd.engines.shared.tally import from_draws

# A rate is trusted once a pilot has kept this many.
PILOT_KEPT = 8
# Counts and marginals rest on enough kept draws for the first relative error, or for the second if that is slow.
_FINE_ERROR, _COARSE_ERROR, _FINE_SECONDS = 0.01, 0.03, 0.5
# A count draws on until it meets epsilon: for this many nominal seconds, or for this share of a time limit.
_SECONDS_FOR_EPSILON, _SHARE_FOR_EPSILON = 10.0, 0.7
# A better proposal may take about this share of those seconds.
_SHARE_TO_REFINE = 0.3
# The chance that a pilot's rate is too hopeful, which would cost only a warning.
_PILOT_DELTA = 1e-6
_SAMPLES_TO_LEARN = 50_000
# An exact count or marginal is worth this much work before one by rejection is tried.
_HEAD_START = 1.0
# Nominal seconds for each node and variable of one draw, in int64 and in Python's integers.
_A_NODE, _A_WIDE_NODE = 2e-8, 1e-7
_SPARE = 1.1


class Proposal(Protocol):
    @property
    def log_weight(self) -> float:
        """Z is this weight times the share of draws that are kept. Minus infinity proves that there is no solution."""

    def draw(self, count: int, random: np.random.Generator) -> tuple[Assignments, NDArray[np.bool_]]:
        """Independent draws, and which are kept. Those follow the model exactly."""


class Piloted(NamedTuple):
    """A proposal, the phrase for it, and what each kept draw takes by a pilot that kept some: draws and seconds."""

    proposal: Proposal
    method: str
    draws: float
    seconds: float


# Makes a proposal under some params, with the effort that so many wanted samples are worth.
Prepare = Callable[[Theta, int], Attempt[Piloted]]


def attempt_by(task: Task, prepare: Prepare) -> Attempt[Engine]:
    if task.model.projected:
        raise Unsupported("rejection cannot count a projection")
    if task.only_exact and task.question != "sample":
        raise Unsupported("rejection gives exact samples, but no other exact answer")
    if task.question == "map" and task.model.terms:
        raise Unsupported("rejection does not find the best solution")
    wanted = {"sample": task.samples, "map": 1, "learn": _SAMPLES_TO_LEARN}
    preparing = prepare(task.theta, wanted.get(task.question, kept_for(_COARSE_ERROR, task.settings.delta)))
    piloted = yield from after(0.0 if task.question in ("sample", "map") else _HEAD_START, preparing)
    return ProposalEngine(task, prepare, piloted)


def held_to_epsilon(found: Count, epsilon: float) -> Count:
    """A count, with a warning if its interval is wider than was asked for."""
    low, high = found.interval or (0.0, 0.0)
    reach = max(high - found.log_z, found.log_z - low) if found.interval else 0.0
    if reach <= math.log1p(epsilon):
        return found
    warning = (
        f"the count is proven within a factor of 1 + {math.expm1(reach):.2g}, and not the 1 + {epsilon:g} that"
        " `--epsilon` asks for; a long `--time-limit` lets it draw on"
    )
    return replace(found, report=replace(found.report, warnings=(*found.report.warnings, warning)))


def seconds_to_test(model: GroundModel) -> float:
    """What it takes to evaluate the rules and the score on one draw."""
    nodes = [*model.variables, *walk([*model.required, *(node for term in model.terms for node in term.nodes)])]
    return _A_NODE + sum(_A_WIDE_NODE if not node.real and node.width >> 62 else _A_NODE for node in nodes)


class ProposalEngine(Engine):
    """Every answer comes from fresh draws, and none from a pilot's. Other params get another proposal."""

    name = "exact"

    def __init__(self, task: Task, prepare: Prepare, piloted: Piloted) -> None:
        super().__init__(task.model, task.settings)
        self._prepare, self._patience = prepare, task.patience
        self._theta, self._piloted = task.theta.copy(), piloted

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        piloted = self._under(theta, count)
        if piloted.proposal.log_weight == -math.inf:
            raise NoSolution(NO_SOLUTION)
        random = np.random.default_rng(seed)
        report = Report(self.name, "exact", piloted.method, {"method": "rejection"})
        while count:
            rows, kept = self._batch(piloted, count, random)
            if kept.any():
                rows = rows[kept][:count]
                count -= len(rows)
                yield Draws(rows, report)

    def seconds_a_sample(self) -> float:
        return self._piloted.seconds

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        return held_to_epsilon(self.count_part(theta, seed, parts=1, waiting=1), self.settings.epsilon)

    def count_part(self, theta: Theta, seed: SeedSequence, parts: int, waiting: int) -> Count:
        """One of so many `parts` that share epsilon. Those still `waiting`, this among them, share the time left."""
        delta, random = self.settings.delta, np.random.default_rng(seed)
        piloted, wanted = self._enough(theta)
        ceiling = piloted.proposal.log_weight
        if ceiling == -math.inf:
            return Count(-math.inf, 0, None, Report(self.name, "exact", "proven to have no solution"))
        epsilon, most = math.expm1(math.log1p(self.settings.epsilon) / parts), wanted
        seconds_left = self.settings.budget.seconds_left
        seconds = _SHARE_FOR_EPSILON * seconds_left / waiting
        if kept_to_prove(epsilon, delta) > wanted:
            piloted, needed = self._refined(theta, epsilon, min(seconds, _SECONDS_FOR_EPSILON / parts), random)
            if seconds == math.inf:
                needed = min(needed, int(_SECONDS_FOR_EPSILON / parts / piloted.seconds))
            ceiling, most = piloted.proposal.log_weight, max(wanted, needed)
        reserve = seconds_left - seconds if seconds < math.inf else 0.0
        kept, drawn = until_kept(most, self._verdicts(piloted, wanted, most, reserve, random))
        lo, hi = (ceiling + math.log(rate) for rate in rate_interval(kept, drawn, delta))
        log_z = ceiling + math.log(kept / drawn)
        factor = math.exp(max(hi - log_z, log_z - lo))
        method = f"{piloted.method}; within a factor of {_rounded_up(factor)}"
        method += f" with {confidence(delta)}"
        details = {"method": "rejection", "kept": kept, "drawn": drawn, "factor": factor, "delta": delta}
        return Count(log_z, None, (lo, hi), Report(self.name, "bounded", method, details))

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        wanted = self._enough(theta)[1]
        batches = list(self.sample(theta, wanted, seed))
        parts = ((batch.rows, np.full(len(batch.rows), 1 / wanted)) for batch in batches)
        method = f"frequencies in {wanted:,} exact samples, by {batches[0].report.method}"
        report = replace(batches[0].report, guarantee="estimate", method=method, details={"effective_size": wanted})
        return from_draws(tally_parts(nodes, parts), wanted, report)

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        if not self.model.unweighted(theta):
            raise Unsupported("rejection does not find the best solution")
        found = next(self.sample(theta, 1, seed))
        return Best(found.rows[0], True, found.report)

    def _under(self, theta: Theta, wanted: int) -> Piloted:
        if not np.array_equal(theta, self._theta):
            self._piloted = within(self._prepare(theta, wanted), lambda cost: cost.expected <= self._patience)
            self._theta = theta.copy()
        return self._piloted

    def _enough(self, theta: Theta) -> tuple[Piloted, int]:
        """The proposal, and how many kept draws a count or marginals should rest on."""
        fewest, most = (kept_for(error, self.settings.delta) for error in (_COARSE_ERROR, _FINE_ERROR))
        piloted = self._under(theta, fewest)
        return piloted, max(fewest, int(min(most, _FINE_SECONDS / piloted.seconds)))

    def _refined(
        self, theta: Theta, epsilon: float, seconds: float, random: np.random.Generator
    ) -> tuple[Piloted, int]:
        """A proposal that is worth a fine count of about so many seconds, and the kept draws that the count needs."""
        piloted, delta = self._piloted, self.settings.delta
        worth = min(kept_to_prove(epsilon, delta), math.ceil(_SHARE_TO_REFINE * seconds / piloted.seconds))
        if worth * piloted.seconds > _FINE_SECONDS:
            with suppress(Unsupported, OutOfBudget):
                piloted = within(self._prepare(theta, worth), lambda cost: cost.seconds <= seconds)
        verdicts = self._batch(piloted, kept_for(_COARSE_ERROR, delta), random)[1]
        least_rate = rate_interval(int(verdicts.sum()), len(verdicts), _PILOT_DELTA)[0]
        return piloted, kept_to_prove(epsilon, delta, least_rate)

    def _verdicts(
        self, piloted: Piloted, fewest: int, most: int, reserve: float, random: np.random.Generator
    ) -> Iterator[NDArray[np.bool_]]:
        """Which draws are kept, batch by batch. Past the `fewest` kept, it ends with `reserve` seconds left."""
        kept = 0
        while kept < fewest or self.settings.budget.seconds_left >= reserve:
            verdicts = self._batch(piloted, most, random)[1]
            kept += int(verdicts.sum())
            yield verdicts

    def _batch(
        self, piloted: Piloted, wanted: int, random: np.random.Generator
    ) -> tuple[Assignments, NDArray[np.bool_]]:
        self.settings.budget.check_time()
        return piloted.proposal.draw(next(batch_sizes(math.ceil(_SPARE * wanted * piloted.draws), self.model)), random)


def _rounded_up(factor: float) -> float:
    """To three decimals, or to as many more as show its excess over 1."""
    scale = 10 ** max(3, 1 - math.floor(math.log10(factor - 1))) if 1 < factor < 1.001 else 1000
    return float(math.ceil(factor * scale) / scale)
