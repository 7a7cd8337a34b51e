"""One pass through a diagram that keeps at most `width` states a layer, without bias (Fearnhead and Clifford)."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.evaluate import Column
from xcd.compiler.model import Theta
from xcd.dsl.errors import OutOfBudget
from xcd.engines.diagram.labels import Labels, Reals
from xcd.engines.diagram.marginals import place_masses
from xcd.engines.diagram.passes import Weighted, best_path, count_paths, flow
from xcd.engines.diagram.prepared import PreparedModel
from xcd.engines.diagram.program import Program
from xcd.engines.diagram.states import Frontier, Indices
from xcd.engines.diagram.step import Layer
from xcd.engines.smc.lookahead import LookAhead, Twist

# The part of the width that goes by the weight so far alone, in case the look-ahead is badly wrong.
_DEFENSIVE_SHARE = 0.15
_BYTES_AN_EDGE = 160


@dataclass(frozen=True)
class SweepRequest:
    """A sweep to run, and what is wanted of it besides its estimate of Z."""

    width: int
    seed: SeedSequence
    masses: bool = False
    paths: int = 0
    best: bool = False


@dataclass
class Sweep:
    """What a sweep found. It is `exact` if the cap never bound. `work` is in units of about one edge."""

    request: SweepRequest
    log_z: float = -math.inf
    exact: bool = True
    work: float = 0.0
    peak_bytes: int = 0
    solutions: int | None = None
    # Each step's values end to end, with their probabilities.
    masses: Reals | None = None
    # A row for each step and a column for each path.
    paths: Column | None = None
    best_score: float = -math.inf


@dataclass(frozen=True)
class ParticleFilter:
    """Runs sweeps in one order of the variables. Every score is multiplied by `beta`, the inverse temperature."""

    prepared: PreparedModel
    program: Program
    theta: Theta
    beta: float

    @cached_property
    def _look_ahead(self) -> LookAhead:
        return LookAhead(self.prepared, self.program, self.theta, self.beta)

    def __call__(self, request: SweepRequest) -> Sweep:
        rng, found = np.random.default_rng(request.seed), Sweep(request)
        weighted = self._sweep(found, rng, keep=request.masses or request.best or request.paths > 0)
        if weighted is None:
            return found
        found.log_z = weighted.log_z
        if found.exact:
            found.solutions = count_paths(weighted.layers, self.prepared.budget)
        if request.masses:
            found.masses = np.concatenate(place_masses(weighted, self.program))
        dtype = np.min_scalar_type(max(len(step.values) for step in self.program.steps))
        if request.best:
            places, found.best_score = best_path(weighted.layers, self.theta, self.prepared.budget)
            found.paths = np.array(places, dtype=dtype)
        elif request.paths:
            found.paths = np.array(weighted.walks(request.paths, rng, spread=not found.exact), dtype=dtype)
        return found

    def _sweep(self, found: Sweep, rng: np.random.Generator, keep: bool) -> Weighted | None:
        layers: list[Layer] = []
        shares: list[Reals] = []
        held = 0

        def guard(_: int, nbytes: int) -> None:
            self.prepared.budget.check_time()
            found.work += nbytes / _BYTES_AN_EDGE
            found.peak_bytes = max(found.peak_bytes, held + nbytes)
            if held + nbytes > self.prepared.budget.memory:
                raise OutOfBudget("a sweep does not fit the memory limit")

        frontier, weights = self.program.start(), np.zeros(1)
        twists: Iterator[tuple[int, Twist]] = iter(())
        for at, step in enumerate(self.program.steps):
            grown = step.expand(at, frontier, guard)
            if grown is None:
                return None
            layer, frontier = grown
            scores = layer.labels.scores(self.theta)
            weights, share = flow(layer, weights, scores * self.beta)
            if weights.max() == -np.inf:
                return None
            if layer.size > found.request.width:
                if found.exact:
                    found.exact, twists = False, enumerate(self._look_ahead.twists())
                twist = next(twist for after, twist in twists if after == at)
                found.work += layer.size * twist.cost
                kept, chances = resample(_priority(weights, twist, frontier), found.request.width, rng)
                frontier = Frontier(frontier.words.take(kept, axis=1), frontier.palettes)
                weights = weights.take(kept) - np.log(chances)
                if keep:
                    layer, share = _restricted(layer, share, scores, kept)
            if keep or found.exact:
                layers.append(layer)
                shares.append(share)
                held += layer.nbytes + share.nbytes
        return Weighted(layers, shares, float(weights[0]), self.prepared.budget)


def _priority(weights: Reals, twist: Twist, frontier: Frontier) -> Reals:
    """Each state's claim to be kept: a defensive mixture of its weight so far, with and without the look-ahead."""
    plain = _normalised(weights)
    if not twist.tells_apart(frontier):
        return plain
    return _DEFENSIVE_SHARE * plain + (1 - _DEFENSIVE_SHARE) * _normalised(weights + twist(frontier))


def _normalised(logs: Reals) -> Reals:
    # The floor leaves every state a chance.
    weights = np.exp(np.maximum(logs - logs.max(), -80.0), dtype=np.float32).astype(np.float64)
    weights /= weights.sum()
    return np.asarray(weights)


def resample(priority: Reals, width: int, rng: np.random.Generator) -> tuple[Indices, Reals]:
    """About `width` places, and the chance that each had: 1 if it is heavy, else in proportion to its priority."""
    light, slots = priority, width
    while True:
        threshold = light.sum() / slots
        heavy = light > threshold
        count = int(np.count_nonzero(heavy))
        # Stopping early only leaves a few slots unused.
        if count * 50 < slots or count >= slots:
            break
        light, slots = light.compress(~heavy), slots - count
    chances = np.minimum(priority / threshold, 1.0)
    # Systematic resampling: a place is kept when the running total passes a whole number.
    passed = (chances.cumsum() + rng.random()).astype(np.int64)
    kept = np.diff(passed, prepend=0).nonzero()[0]
    return kept, chances.take(kept)


def _restricted(layer: Layer, share: Reals, scores: Reals, kept: Indices) -> tuple[Layer, Reals]:
    """The edges into the states that are kept. Where most labels would go unused, each edge gets its own."""
    numbers = np.full(layer.size, -1, dtype=np.int32)
    numbers[kept] = np.arange(len(kept))
    target = numbers.take(layer.target)
    edges = (target >= 0).nonzero()[0]
    label, labels = layer.label.take(edges), layer.labels
    if len(labels.places) > len(edges):
        labels = Labels(labels.places.take(label), scores.take(label), None, {}, None)
        label = np.arange(len(edges), dtype=np.int32)
    return Layer(layer.source.take(edges), target.take(edges), label, labels, len(kept)), share.take(edges)
