"""Markov chains as an engine."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines.base import Best, Count, Draws, Engine, Marginals, Report, Settings
from xcd.engines.mcmc.cost import require_chains
from xcd.engines.shared.tally import tally_with_errors

if TYPE_CHECKING:
    from xcd.engines.mcmc.chain_model import Rows
    from xcd.engines.mcmc.chains import Chains
    from xcd.engines.mcmc.plan import MovePlan

_MARGINAL_ROWS = 16384
_FEW_ROWS = 1000
_MARGINAL_WORK = 2e8
_LEARNING_WORK = 1e7
_CHAINS, _SEARCHERS = 8, 4
_PROBE_WORK, _PROBE_DRAWS = 1e7, 16


class McmcEngine(Engine):
    """Numba is imported with the first question, so that asking whether a model fits costs nothing."""

    name = "mcmc"

    def __init__(self, model: GroundModel, settings: Settings) -> None:
        super().__init__(model, settings)
        require_chains(model)
        self._persistent: Chains | None = None

    @cached_property
    def plan(self) -> MovePlan:
        from xcd.engines.mcmc.plan import MovePlan

        return MovePlan(self.model)

    def _starts(self, theta: Theta, rng: np.random.Generator, count: int = _CHAINS) -> Rows:
        from xcd.engines.mcmc.starts import starting_rows

        return starting_rows(self.plan, theta, self.settings, count, rng)

    def _start(self, theta: Theta, seed: SeedSequence) -> Chains:
        from xcd.engines.mcmc.chains import Chains

        rng = np.random.default_rng(seed)
        return Chains(self.plan, theta, self.settings, self._starts(theta, rng), rng)

    def _checked(self, rows: Assignments) -> Assignments:
        if not self.model.valid(rows).all():
            raise AssertionError("a chain left the solutions")
        return rows.astype(self.model.dtype)

    def _report(self, method: str, details: dict[str, Any], warnings: Sequence[str] = ()) -> Report:
        return Report(self.name, "estimate", method, details, tuple(warnings))

    def _mixed(self, theta: Theta, count: int, seed: SeedSequence, independent: bool) -> Iterator[Draws]:
        from xcd.engines.mcmc.bounds import mixing_bound
        from xcd.engines.mcmc.islands import island_warning
        from xcd.engines.mcmc.sampler import Sampler

        chains, done = self._start(theta, seed), 0
        bound = mixing_bound(self.plan, theta, chains.rows.astype(np.int64))
        sampler = Sampler(chains, count if independent else _FEW_ROWS, structure_of(self.model).size)
        if not sampler.warnings and (warning := island_warning(chains, sampler.draws)):
            sampler.warnings.append(warning)
        if not independent:
            count = int(np.clip(chains.affordable(_MARGINAL_WORK, 1) / chains.thin, _FEW_ROWS, count))
        for rows in sampler.batches(count):
            done += len(rows)
            details = sampler.details(done) | {"mixing_bound": bound}
            measures = f"R-hat {sampler.diagnosis.r_hat:.3f}, PSRF {sampler.diagnosis.psrf:.3f}"
            method = f"{len(chains)} chains of {chains.description}; {measures}"
            method += f", effective size {details['effective_size']:,.0f}"
            yield Draws(rows, self._report(method, details, sampler.warnings))

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        for draws in self._mixed(theta, count, seed, independent=True):
            yield Draws(self._checked(draws.rows), draws.report)

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        batches: list[Draws] = []
        reserve = self.settings.budget.seconds_left / 4
        try:
            for draws in self._mixed(theta, _MARGINAL_ROWS, seed, independent=False):
                batches.append(draws)
                if self.settings.budget.seconds_left < reserve:
                    break
        except OutOfBudget:
            if not batches:
                raise
        rows = np.concatenate([batch.rows for batch in batches])
        report = batches[-1].report
        if len(rows) < _FEW_ROWS and not report.warnings:
            report = replace(report, warnings=(f"the time limit left only {len(rows)} draws to estimate from",))
        shares, errors = tally_with_errors(nodes, [rows[chain::_CHAINS] for chain in range(min(_CHAINS, len(rows)))])
        return Marginals(shares, report, errors)

    def weighted_sample(self, theta: Theta, count: int, seed: SeedSequence) -> Draws:
        """Persistent chains: each call goes on from where the last one stopped, for a bounded time and undiagnosed."""
        chains = self._persistent
        if chains is None or not chains.reweigh(theta, self.settings, np.random.default_rng(seed)):
            chains = self._persistent = self._start(theta, seed)
            chains.thin = min(64 * chains.sweep**2, chains.affordable(2 * _LEARNING_WORK, len(chains)))
            chains.advance(1)
            chains.thin = 8 * chains.sweep
        draws = max(2, -(-count // len(chains)))
        chains.thin = min(chains.thin, max(chains.sweep, chains.affordable(_LEARNING_WORK, count)))
        batch = chains.advance(draws + 1 + draws // 4)[:, -draws:]
        # Independent draws differ from their predecessors as often as from another chain's.
        moved, apart = (
            (batch[:, 1:] != batch[:, :-1]).sum() / (draws - 1),
            (batch != np.roll(batch, 1, 0)).sum() / draws,
        )
        details = {"chains": len(batch), "thinning": math.ceil(chains.thin)}
        if moved < 0.8 * apart:
            chains.thin *= 2
        elif moved > 0.95 * apart:
            chains.thin = max(4 * chains.sweep, chains.thin * 0.8)
        rows = self._checked(batch.transpose(1, 0, 2).reshape(draws * len(batch), -1)[:count])
        return Draws(rows, self._report(f"{len(batch)} persistent chains of {chains.description}", details))

    def traces(self, theta: Theta, draws: int, thin: int, seed: SeedSequence) -> Assignments:
        """Rows by chain and draw, `thin` steps apart from the very start: for studying how the chains converge."""
        chains = self._start(theta, seed)
        chains.thin = thin
        return chains.advance(draws)

    def probes(self, theta: Theta, drawn: Assignments, starts: Assignments, seed: SeedSequence) -> Assignments:
        """Short chains, as rows by chain and draw, from the `starts` and from heavy solutions unlike those `drawn`."""
        from xcd.engines.mcmc.chains import Chains
        from xcd.engines.mcmc.islands import heavy_solutions, of_some_weight

        rows = drawn[:: max(1, len(drawn) // _CHAINS)][:_CHAINS].astype(np.float64)
        chains = Chains(self.plan, theta, self.settings, rows, np.random.default_rng(seed))
        rows = np.concatenate([of_some_weight(chains, starts), heavy_solutions(chains, drawn, _PROBE_WORK)])
        chains.thin = min(16 * chains.sweep, chains.affordable(_PROBE_WORK, _PROBE_DRAWS * max(1, len(rows))))
        draws = chains.run(rows[:, None], _PROBE_DRAWS)[0][:, _PROBE_DRAWS // 2 :]
        # The heaviest first, since only a few can be followed up.
        return draws[np.argsort(-chains.scores(draws).mean(axis=1), kind="stable")]

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        from xcd.engines.mcmc.anneal import RUNS, WIDE, anneal

        # Finding starts proves that there is a solution, or that there is none.
        chains = self._start(theta, seed)
        found = anneal(chains, np.random.default_rng(seed.spawn(1)[0]))
        if found.margin == math.inf:
            raise Unsupported("the mcmc engine cannot count this model: annealing did not lead to its solutions")
        margin = found.margin + 1e-9 * (1 + abs(found.log_z))
        count = max(1, round(math.exp(found.log_z))) if self.model.unweighted(theta) and found.log_z < 700 else None
        details = {"runs": RUNS, "particles": found.particles, "stages": found.stages}
        warnings = ["the annealing runs disagree widely, so log Z may lie above the interval"] * (margin > WIDE)
        report = self._report(f"annealing by {chains.description}", details, warnings)
        return Count(found.log_z, count, (found.log_z - margin, found.log_z + margin), report)

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        from xcd.engines.mcmc.chains import Chains
        from xcd.engines.mcmc.cooling import best_solution

        rng = np.random.default_rng(seed)
        rows = self._starts(theta, rng, _SEARCHERS if self.model.terms else 1)
        try:
            chains = Chains(self.plan, theta, self.settings, rows.copy(), rng)
        except OutOfBudget:
            starts = self._checked(rows.astype(np.int64))
            return Best(starts[self.model.score(starts, theta).argmax()], False, self._report("a first solution", {}))
        best = best_solution(chains)
        report = self._report(f"simulated annealing by {chains.description}", {"steps": chains.steps})
        return Best(self._checked(best[None, :].astype(np.int64))[0], False, report)

    def resumed(self, settings: Settings) -> Engine:
        """The plan is slow to make for a large model. It is kept unless its moves hold penalties, tuned when cold."""
        engine = McmcEngine(self.model, settings)
        if "plan" in vars(self) and self.plan.connected:
            engine.plan = self.plan
        return engine
