"""Sequential Monte Carlo: the layered diagram under a cap on its width, over independent sweeps."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import MAX_EMAX, Context, Decimal

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node
from xcd.dsl.errors import NoSolution, OutOfBudget
from xcd.engines.base import Best, Count, Draws, Engine, Marginals, Report, Settings
from xcd.engines.diagram import marginals
from xcd.engines.diagram.problem import Problem, require_no_projection
from xcd.engines.diagram.program import Program
from xcd.engines.shared.precision import doubted, doubted_best, doubted_count, lost_nats
from xcd.engines.smc.pool import Pool
from xcd.engines.smc.rounds import SWEEPS, Campaign

# What each question aims at: a relative error of Z, an effective size, and an effective size for each sample.
_COUNT_ERROR = 0.009
_MARGINAL_SIZE = 20_000
_POOL_A_SAMPLE = 10
_POOR_ERROR = 0.2
_CELLS_AT_ONCE = 1 << 22
_LEARNING_SWEEPS = 4
_COLDNESSES = (1.5, 5.0, 20.0)
_BEST_WORK = 1.5e7


class SmcEngine(Engine):
    """With a `width`, each round is a fixed number of sweeps that wide; else the engine plans its own."""

    name = "smc"

    def __init__(self, model: GroundModel, settings: Settings, width: int | None = None) -> None:
        super().__init__(model, settings)
        require_no_projection(model)
        self._width = width
        self._compiled: tuple[list[bool], Problem, list[Program]] | None = None
        self._rows_at_once = max(_CELLS_AT_ONCE // (len(model.variables) + 1), 1000)

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        try:
            campaign = self._campaign(theta, seed)
            pool = self._pool(campaign, None)
        except NoSolution:
            return Count(-math.inf, 0, None, Report(self.name, "exact", "sweeps that dropped no state"))
        unweighted = self.model.unweighted(theta)
        if pool.exact:
            found = Count(pool.log_z, pool.sweeps[0].solutions if unweighted else None, None, self._report(pool))
            return doubted_count(found, lost_nats(self, theta))
        count = round(Context(prec=15, Emax=MAX_EMAX).exp(Decimal(pool.log_z))) if unweighted else None
        warnings = ("the sweeps disagree widely, so Z may lie above the interval",) * (pool.error > _POOR_ERROR)
        report = self._report(pool, warnings, confidence=0.99, relative_error=pool.error)
        return Count(pool.log_z, count if count is None else max(count, 1), pool.interval(), report)

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        campaign = self._campaign(theta, seed)
        problem, order = campaign.problem, campaign.program.order
        others = marginals.beyond_single_variables(problem, nodes)
        draws = min(2 * _MARGINAL_SIZE, 8 * self._rows_at_once) if others else 0
        pool = self._pool(campaign, _MARGINAL_SIZE, draws)
        found = marginals.of_single_variables(problem, order, pool.masses(), nodes)
        size = pool.effective_size
        if others:
            rows = self._draw(campaign, pool, draws)
            found.update(marginals.of_rows(others, [(rows, np.full(draws, 1 / draws))]))
            size = 1 / (1 / size + 1 / draws)
        report = self._report(pool) if size == math.inf else self._sized_report(pool, size, 1000)
        report = replace(report, guarantee="estimate") if others else report
        return Marginals([found[node] for node in nodes], doubted(report, lost_nats(self, theta)))

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        campaign, size, exact = self._campaign(theta, seed), 0.0, True
        for start in range(0, count, self._rows_at_once):
            wanted = min(self._rows_at_once, count - start)
            pool = self._pool(campaign, max(_POOL_A_SAMPLE * wanted, 100), wanted)
            size += 1 / (1 / wanted + 1 / pool.effective_size)
            exact &= pool.exact
            report = self._sized_report(pool, size, (start + wanted) / 2)
            rows = self._draw(campaign, pool, wanted)
            report = report if exact else replace(report, guarantee="estimate")
            yield Draws(rows, doubted(report, lost_nats(self, theta, rows)))

    def weighted_sample(self, theta: Theta, count: int, seed: SeedSequence) -> Draws:
        campaign = self._campaign(theta, seed)
        pool = campaign.run(self._width or max(4 * count, 256), _LEARNING_SWEEPS, paths=2 * count)
        if not pool.alive:
            pool = self._pool(campaign, count, count)
        alive = [(sweep.paths, sweep.log_z) for sweep in pool.sweeps if sweep.paths is not None]
        rows = campaign.problem.rows(campaign.program.order, list(np.hstack([paths for paths, _ in alive])))
        log_weights = np.concatenate([np.full(paths.shape[1], log_z - pool.log_z) for paths, log_z in alive])
        return Draws(rows, self._report(pool), log_weights)

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        """The best path of sweeps at falling temperatures, which come ever closer to a beam search."""
        best, top = None, -math.inf
        for coldness in (1.0,) if self.model.unweighted(theta) else _COLDNESSES:
            try:
                campaign = self._campaign(theta, seed, coldness)
                pool = campaign.run(self._width or 1024, 1, best=True)
                if not pool.exact and not self._width and (coldness > 1 or not pool.alive):
                    pool = campaign.run(campaign.width_for(_BEST_WORK), 1, best=True)
                if not pool.alive and best is None:
                    survivor = max(self._pool(campaign, 1).sweeps, key=lambda sweep: sweep.log_z)
                    pool = Pool(campaign.again([replace(survivor.errand, best=True)]), [])
            except OutOfBudget:
                if best is None:
                    raise
                break
            sweep = pool.sweeps[0]
            if sweep.paths is not None and (sweep.best_score > top or pool.exact):
                row = campaign.problem.rows(campaign.program.order, list(sweep.paths))[0]
                optimal = pool.exact or self.model.unweighted(theta)
                best, top = Best(row, optimal, self._report(pool)), sweep.best_score
            if pool.exact:
                break
        assert best
        return doubted_best(self, theta, best)

    def _campaign(self, theta: Theta, seed: SeedSequence, coldness: float = 1.0) -> Campaign:
        # A factor whose weights are all zero would keep states apart for nothing.
        active = [bool(term.weights(theta).any()) for term in self.model.terms]
        if self._compiled is None or self._compiled[0] != active:
            terms = tuple(term for term, used in zip(self.model.terms, active, strict=True) if used)
            problem = Problem(replace(self.model, terms=terms), self.settings.budget)
            if problem.rules.impossible:
                raise NoSolution("no assignment satisfies the constraints")
            self._compiled = active, problem, [problem.program(order) for order in problem.orders]
        return Campaign(*self._compiled[1:], theta, self.settings, seed, coldness)

    def _pool(self, campaign: Campaign, size: float | None, draws: int = 0) -> Pool:
        """Sweeps that reach an effective `size`, or with none a precise Z, if that can be afforded."""
        # A sweep's share of the draws goes by its estimate, so each brings some to spare.
        paths = 2 * draws + 8 * SWEEPS if draws else 0
        if self._width:
            pool = campaign.run(self._width, SWEEPS, size is not None, paths)
        elif size is None:
            pool = campaign.until(lambda pool: 1 / max(pool.error, 1e-9) ** 2, _COUNT_ERROR**-2)
        else:
            pool = campaign.until(lambda pool: pool.effective_size, size, True, paths)
        if pool.alive:
            return pool
        if pool.exact:
            raise NoSolution("no assignment satisfies the constraints")
        raise OutOfBudget(
            f"every sweep of width {pool.width:,} died out, which does not prove that there is no solution;"
            " try `--engine xor`"
        )

    def _draw(self, campaign: Campaign, pool: Pool, count: int) -> Assignments:
        rng = campaign.generator()
        shares = list(zip(pool.sweeps, rng.multinomial(count, pool.weights).tolist(), strict=True))
        short = [replace(sweep.errand, paths=share) for sweep, share in shares if share > sweep.errand.paths]
        parts = [sweep.paths for sweep in campaign.again(short) if sweep.paths is not None]
        parts += [s.paths[:, :share] for s, share in shares if s.paths is not None and share <= s.errand.paths]
        return campaign.problem.rows(campaign.program.order, list(np.hstack(parts)[:, rng.permutation(count)]))

    def _sized_report(self, pool: Pool, size: float, enough: float) -> Report:
        warning = f"the sweeps are worth only about {size:,.0f} independent samples"
        return self._report(pool, (warning,) * (size < enough), effective_size=round(size, 1))

    def _report(self, pool: Pool, warnings: tuple[str, ...] = (), **details: float) -> Report:
        details = {"sweeps": len(pool.sweeps), "width": pool.width, **details}
        if pool.exact:
            return Report(self.name, "exact", "one sweep that dropped no state", details)
        method = f"{len(pool.sweeps)} sweep{'s' * (len(pool.sweeps) > 1)} of width {pool.width:,}"
        return Report(self.name, "estimate", method, details, warnings)
