"""From a model and its params to a set that can be hashed, or to a list if one cell holds everything."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from xcd.backends.protocol import Backend
from xcd.backends.registry import open_oracle, resolve
from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import Constraint, GroundModel, Theta
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines.base import Settings
from xcd.engines.xor.cells import Cells, Hasher, Listed, Request, Spent, gave_up
from xcd.engines.xor.embedding import LN2, Ceiling, Embedding
from xcd.engines.xor.ladder import Ladder, Walker
from xcd.engines.xor.measure import SEARCH_SHARE, Guess, guess_from, search
from xcd.engines.xor.support import identifying_bits, independent_support, ranked_bits

# What each of some members of a hashed set adds to Z.
LogWeights = Callable[[Assignments], NDArray[np.float64]]

# A set of up to this many solutions is one cell.
PIVOT = 64
# The most probability that leaving out very light solutions may lose.
TAIL = 1e-6
# Of weights that are spread evenly over a level.
_MEAN_ACCEPTANCE = 0.7
# What branch and bound may spend on each of its first questions before a solver takes over, in nominal seconds.
# Each weight makes a solver's work harder.
_TRIAL_SECONDS, _TRIAL_SECONDS_A_WEIGHT, _MOST_TRIAL_SECONDS = 0.3, 2e-3, 10.0
# To lay out a larger model's tables would itself take seconds.
_MOST_TRIAL_ENTRIES = 20_000


@dataclass(frozen=True)
class Whole:
    """All solutions, but for a `tail` of at most this probability."""

    rows: Assignments
    scores: NDArray[np.float64]
    tail: float


@dataclass(frozen=True)
class Hashed:
    hasher: Cells
    embedding: Embedding | Ladder
    guess: Guess
    tail: float


@dataclass
class Progress(Spent):
    """With the bounds on log Z that are known so far."""

    low: float = -math.inf
    high: float = math.inf


class Spaces:
    """What does not depend on the params is worked out once."""

    def __init__(self, model: GroundModel, settings: Settings) -> None:
        self.model, self._settings = model, settings
        self._plain_model = replace(self.model, terms=())
        self.backend = resolve(settings.backend, self._plain_model, "cells")
        self._bits = identifying_bits(self.model, compact=self.backend == "cms")
        self._first: Listed | None = None
        self._survey: tuple[Guess, Assignments] | None = None
        self._walker: Walker | None = None
        on_trial = settings.backend == "auto" and structure_of(model).size + len(model.terms) <= _MOST_TRIAL_ENTRIES
        if model.terms and (on_trial or settings.backend == "bnb"):
            self._walker = Walker(model, *ranked_bits(model))
        self._walks = False

    @property
    def lister(self) -> str | Backend:
        """The backend that lists the hashed cells."""
        return "bnb" if self._walks else self.backend

    @cached_property
    def _plain(self) -> Hasher:
        bits, budget = self._bits, self._settings.budget
        if self.backend == "cms":
            bits = independent_support(self._plain_model, bits, budget)
        return Hasher(self._plain_model, bits, self.backend, budget)

    def under(self, theta: Theta, rng: Generator, progress: Progress) -> Whole | Hashed:
        budget = self._settings.budget
        if self._first is None:
            first = Hasher(self._plain_model, self._bits, self.backend, budget)
            self._first = progress.note(first(Request((), 0, PIVOT)), budget)
        scores = self.model.score(self._first.rows, theta)
        if self._first.status == "complete":
            return Whole(self._first.rows[scores > -np.inf], scores[scores > -np.inf], 0.0)
        progress.low = float(np.logaddexp.reduce(scores))
        if self._walker and (space := self._tried_by_walking(self._walker, theta, rng, progress)):
            return space
        ceiling = Ceiling(self.model, theta)
        progress.high = ceiling.score_of(ceiling.total.hi) + len(self._bits) * LN2
        if ceiling.total.width == 1:
            embedding = Embedding(ceiling, ceiling.total.hi, 0)
            guess = self._searched(self._plain, partial(self.model.score, theta=theta), rng, progress)[0]
            return Hashed(self._plain, embedding, guess, 0.0)
        return self._weighted(ceiling, rng, progress)

    def _tried_by_walking(
        self, walker: Walker, theta: Theta, rng: Generator, progress: Progress
    ) -> Whole | Hashed | None:
        """Unless it was named, branch and bound is on trial until it has found the best score and a first cell."""
        budget = self._settings.budget
        if self._walks or self.backend == "bnb":
            return self._by_walking(walker, theta, budget, rng, progress)
        weights = sum(term.coefficient.size for term in self.model.terms)
        work = min(_TRIAL_SECONDS + _TRIAL_SECONDS_A_WEIGHT * weights, _MOST_TRIAL_SECONDS)
        try:
            return self._by_walking(walker, theta, replace(budget, work=work), rng, progress)
        except (Unsupported, OutOfBudget):
            budget.check_time()
            self._walker, progress.unknown = None, 0
            return None

    def _by_walking(
        self, walker: Walker, theta: Theta, budget: Budget, rng: Generator, progress: Progress
    ) -> Whole | Hashed:
        answer = walker.oracle.optimise(theta, budget)
        progress.calls += 1
        if answer.bound is not None:
            progress.high = answer.bound + len(walker.bits) * LN2
        if answer.verdict != "yes" or answer.row is None:
            raise gave_up(budget)
        ladder = Ladder(walker, theta.copy(), float(self.model.score(answer.row[None], theta)[0]), budget)
        progress.low, progress.high = max(progress.low, ladder.best_score), ladder.log_scale + ladder.width * LN2
        peak = progress.note(ladder.above(ladder.best_score + math.log(TAIL) - len(walker.bits) * LN2, PIVOT), budget)
        if peak.status == "complete":
            self._walks = True
            return Whole(peak.rows, self.model.score(peak.rows, theta), TAIL)

        def log_weights(copies: Assignments) -> NDArray[np.float64]:
            with np.errstate(divide="ignore"):
                return np.log(ladder.acceptance(copies)) + ladder.log_scale

        guess = self._searched(ladder, log_weights, rng, progress)[0]
        ladder, self._walks = replace(ladder, budget=self._settings.budget), True
        return Hashed(ladder, ladder, replace(guess, acceptance=_MEAN_ACCEPTANCE), 0.0)

    def _weighted(self, ceiling: Ceiling, rng: Generator, progress: Progress) -> Whole | Hashed:
        budget, plain, tail = self._settings.budget, self._plain, 0.0
        oracle = open_oracle(self._settings.backend, ceiling.rounded, (), "optimise")
        answer = oracle.optimise(ceiling.theta, budget)
        progress.calls += oracle.calls
        if answer.verdict != "yes" or answer.row is None:
            raise gave_up(budget)
        top, best = int(ceiling.units(answer.row[None])[0]), self.model.score(answer.row[None], ceiling.theta)[0]
        progress.low = max(progress.low, float(best))
        progress.high = ceiling.score_of(top) + len(plain.bits) * LN2
        floor = math.floor((best + math.log(TAIL) - len(plain.bits) * LN2 - ceiling.constant) / ceiling.unit)
        survey = self._survey
        # A cut is one more constraint to satisfy, so it must take off half of the scores' range to be worth it.
        if floor - ceiling.total.lo > top - floor:
            heavy = Constraint(ceiling.builder.at_least(ceiling.total, floor))
            model = replace(plain.model, constraints=(*plain.model.constraints, heavy))
            plain, tail, survey = Hasher(model, plain.bits, self.backend, budget), TAIL, None
            # With no XORs this is a search near the optimum, which the optimiser's bounds are best at.
            lister = replace(plain, backend=resolve(self._settings.backend, ceiling.rounded, "optimise"))
            cell = progress.note(lister(Request((), 0, PIVOT)), budget)
            if cell.status == "complete":
                return Whole(cell.rows, self.model.score(cell.rows, ceiling.theta), tail)
        if survey is None:
            survey = self._searched(plain, partial(self.model.score, theta=ceiling.theta), rng, progress)
            self._survey = self._survey if tail else survey
        return _embedded(plain, ceiling, top, survey[0], survey[1] if len(survey[1]) else answer.row[None], tail)

    def _searched(
        self, hasher: Cells, log_weights: LogWeights, rng: Generator, progress: Progress
    ) -> tuple[Guess, Assignments]:
        """A rough size and some uniform members. On the way it raises the lower bound."""
        # A search that was on trial may be followed by a solver's.
        found, delta = [], SEARCH_SHARE * self._settings.delta / 2
        for xors, cell in search(hasher, rng, progress):
            found.append((xors, cell))
            # A nested cell's weight times 2 ** xors is a martingale, so Ville's inequality covers the whole search.
            weight = float(np.logaddexp.reduce(log_weights(cell.rows), initial=-np.inf))
            progress.low = max(progress.low, weight + xors * LN2 + math.log(delta))
        return guess_from(found)


def _embedded(plain: Hasher, ceiling: Ceiling, top: int, size: Guess, members: Assignments, tail: float) -> Hashed:
    """Levels down to the mean weight: with fewer the light solutions crowd the cells, and each is a bit to hash."""
    scores = ceiling.model.score(members, ceiling.theta)
    mean = float(np.logaddexp.reduce(scores)) - math.log(len(scores))
    depth = min((ceiling.score_of(top) - mean) / LN2, size.bits)
    embedding = Embedding(ceiling, top, min(math.ceil(depth), (top - ceiling.total.lo) // ceiling.steps))
    copies = 2 ** (embedding.levels - embedding.level(members))
    acceptance = float(copies @ embedding.acceptance(members) / copies.sum())
    guess = Guess(size.bits + math.log2(copies.mean()), max(acceptance, 0.2))
    return Hashed(embedding.hasher(plain), embedding, guess, tail)
