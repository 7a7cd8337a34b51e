"""Other sources of model expectations, to hold XOR-CD against."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.evaluate import Assignments, Evaluator
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import support
from xcd.dsl.errors import Unsupported, UsageError
from xcd.engines.base import Draws, Engine, Report, Settings
from xcd.engines.choose import choose
from xcd.learning.cases import Part
from xcd.learning.expectations import Baseline, Expectations, blaming, sample_counts
from xcd.learning.segments import Floats

if TYPE_CHECKING:
    from xcd.engines.bp.engine import BpEngine

_BASELINES = (
    Baseline("gibbs", "Gibbs-CD", "auto"),
    Baseline("gibbs-valid", "Gibbs-CD with valid moves", "mcmc"),
    Baseline("bp", "BP-CD", "bp"),
    Baseline("bp-chain", "BPChain-CD", "bp"),
)
_MOST_VALUES = 4096
_FIRST_SWEEPS = 10


def open_baseline(name: str, engine: str, parts: Sequence[Part], settings: Settings) -> Expectations:
    baseline = next(baseline for baseline in _BASELINES if baseline.name == name)
    if engine not in ("auto", baseline.engine):
        raise UsageError(f"the baseline {name} brings its own sampler, so it does not go with the engine {engine}")

    def open_engine(part: Part) -> Engine:
        if name == "gibbs":
            return SingleSiteGibbs(part.model, settings, part.rows)
        return choose(baseline.engine, part.model, settings, "learn", part.model.start)

    return (_Beliefs if name == "bp" else Expectations)(parts, settings, open_engine, baseline)


class _Beliefs(Expectations):
    """Expectations that are read off belief propagation's messages, without sampling."""

    def estimate(self, theta: Theta, sizes: Floats, seed: SeedSequence, means: Floats) -> bool:
        for at in np.flatnonzero(sample_counts(sizes)).tolist():
            with blaming(self.parts[at]):
                found = cast("BpEngine", self.engines[at]).bethe(theta)
            means[at], self.report, self.asked = found.features, found.report, True
        return True


class SingleSiteGibbs(Engine):
    """Chains that start at `starts`, or at random, and go on by one sweep a call. Invalid states are dropped.

    A move keeps to the values that break the fewest constraints, so a valid chain stays valid, and may be stuck.
    """

    name = "gibbs"

    def __init__(self, model: GroundModel, settings: Settings, starts: Assignments | None = None) -> None:
        super().__init__(model, settings)
        if model.projection is not None or any(v.domain.size > _MOST_VALUES for v in model.variables):
            raise Unsupported(f"single-site Gibbs takes no projection, and no variable of over {_MOST_VALUES} values")
        self._starts = starts
        self._chains: Assignments = np.zeros((0, len(model.variables)), dtype=model.dtype)
        terms: list[list[int]] = [[] for _ in model.variables]
        rules: list[list[int]] = [[] for _ in model.variables]
        for at, term in enumerate(model.terms):
            for variable in support(term.nodes):
                terms[variable.index].append(at)
        for at, constraint in enumerate(model.constraints):
            for variable in support([constraint.node]):
                rules[variable.index].append(at)
        self._scores = [replace(model, terms=tuple(model.terms[at] for at in near)) for near in terms]
        self._rules = [Evaluator([model.constraints[at].node for at in near]) for near in rules]

    def weighted_sample(self, theta: Theta, count: int, seed: SeedSequence) -> Draws:
        random = np.random.default_rng(seed)
        if count > len(self._chains):
            self._chains = np.concatenate([self._chains, self._new_chains(theta, count - len(self._chains), random)])
        rows = self._chains[:count]
        self._sweep(rows, theta, random)
        valid = self.model.valid(rows)
        report = Report(self.name, "estimate", "single-site Gibbs chains", {"dropped": int((~valid).sum())})
        return Draws(rows[valid], report)

    def _new_chains(self, theta: Theta, count: int, random: np.random.Generator) -> Assignments:
        if self._starts is not None and len(self._starts):
            return np.asarray(self._starts[random.integers(len(self._starts), size=count)])
        rows: Assignments = np.zeros((count, len(self.model.variables)), dtype=self.model.dtype)
        for variable in self.model.variables:
            rows[:, variable.index] = random.choice(variable.domain.values(), count)
        for _ in range(_FIRST_SWEEPS):
            self._sweep(rows, theta, random)
        return rows

    def _sweep(self, rows: Assignments, theta: Theta, random: np.random.Generator) -> None:
        for variable, near, rules in zip(self.model.variables, self._scores, self._rules, strict=True):
            self.settings.budget.check_time()
            values = variable.domain.values()
            options = np.repeat(rows, len(values), axis=0)
            options[:, variable.index] = np.tile(values, len(rows))
            kept = sum(rules(options), np.zeros(len(options))).reshape(len(rows), -1)
            noisy = near.score(options, theta).reshape(kept.shape) + random.gumbel(size=kept.shape)
            noisy = np.where(kept == kept.max(axis=1, keepdims=True), np.maximum(noisy, -1e300), -np.inf)
            rows[:, variable.index] = values[noisy.argmax(axis=1)]
