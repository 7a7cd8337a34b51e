"""Sequential Monte Carlo: the layered diagram under a cap on its width, over independent sweeps."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import MAX_EMAX, Context, Decimal
from typing import NamedTuple

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.evaluate import Assignments, Column
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node
from xcd.dsl.errors import NoSolution, OutOfBudget
from xcd.engines.base import Best, Count, Distribution, Draws, Engine, Marginals, Report, Settings
from xcd.engines.diagram import marginals
from xcd.engines.diagram.prepared import PreparedModel
from xcd.engines.diagram.program import Program
from xcd.engines.diagram.refusals import require_no_projection
from xcd.engines.shared.precision import doubted, doubted_best, doubted_count, lost_nats
from xcd.engines.shared.tally import spread_of_mean, tally_with_errors
from xcd.engines.smc.replicates import Replicates
from xcd.engines.smc.rounds import SWEEPS, SweepRunner, Target

# What each question aims at: a relative error of Z, an effective size, and an effective size for each sample.
_COUNT_ERROR = 0.009
_MARGINAL_SIZE = 20_000
_SIZE_A_SAMPLE = 10
# However few samples are asked for, the sweeps are judged as if it were this many.
_FEWEST_JUDGED = 100
_POOR_ERROR = 0.2
_POOR_MARGINAL_SIZE = 1000
_CELLS_AT_ONCE = 1 << 22
_LEARNING_SWEEPS = 4
# Inverse temperatures, at which sweeps come ever closer to a beam search.
_BETAS = (1.5, 5.0, 20.0)
_FIRST_BEAM_WIDTH = 1024
_BEAM_WORK = 1.5e7
_ADVICE = "compare with `--engine mcmc`, or soften the weights"


class _Compiled(NamedTuple):
    """A model's programs, for as long as the same terms are `active`."""

    active: list[bool]
    prepared: PreparedModel
    programs: list[Program]


class SmcEngine(Engine):
    """With a `width`, each round is a fixed number of sweeps that wide; else the engine sizes its own."""

    name = "smc"

    def __init__(self, model: GroundModel, settings: Settings, width: int | None = None) -> None:
        super().__init__(model, settings)
        require_no_projection(model)
        self._width = width
        self._compiled: _Compiled | None = None
        self._rows_at_once = max(_CELLS_AT_ONCE // (len(model.variables) + 1), 1000)

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        try:
            found = self._replicates(self._runner(theta, seed), Target(_COUNT_ERROR**-2))
        except NoSolution:
            return Count(-math.inf, 0, None, Report(self.name, "exact", "sweeps that dropped no state"))
        unweighted = self.model.unweighted(theta)
        if found.exact:
            counted = Count(found.log_z, found.sweeps[0].solutions if unweighted else None, None, self._report(found))
            return doubted_count(counted, lost_nats(self, theta))
        count = max(round(Context(prec=15, Emax=MAX_EMAX).exp(Decimal(found.log_z))), 1) if unweighted else None
        report = self._report(found, confidence=0.99, relative_error=found.error)
        if found.error > _POOR_ERROR:
            warning = f"the sweeps disagree widely, so Z may lie above the interval; {_ADVICE}"
            report = replace(report, warnings=(warning,))
        return Count(found.log_z, count, found.interval(), report)

    def rough_log_z(self, theta: Theta, seed: SeedSequence) -> float:
        """By one narrow sweep: seldom far too high, and minus infinity if the sweep dies out."""
        return self._runner(theta, seed).run(self._width or _FIRST_BEAM_WIDTH, 1).log_z

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        runner = self._runner(theta, seed)
        joint = marginals.beyond_single_variables(runner.prepared, nodes)
        draws = min(2 * _MARGINAL_SIZE, 8 * self._rows_at_once) if joint else 0
        found = self._replicates(runner, _for_samples(_MARGINAL_SIZE, draws))
        shares = marginals.of_single_variables(runner.prepared, runner.program.order, found.masses(), nodes)
        errors = _errors_between_sweeps(runner, found, shares)
        size = found.effective_size
        if joint:
            groups = [_rows(runner, paths) for paths in _paths_by_sweep(runner, found, draws, runner.generator())]
            joint_shares, joint_errors = tally_with_errors(joint, groups)
            shares.update(zip(joint, joint_shares, strict=True))
            errors.update(zip(joint, joint_errors, strict=True))
            size = 1 / (1 / size + 1 / draws)
        distributions, lost = [shares[node] for node in nodes], lost_nats(self, theta)
        if found.exact and not joint:
            return Marginals(distributions, doubted(self._report(found), lost))
        report = replace(self._sized_report(found, size, size >= _POOR_MARGINAL_SIZE), guarantee="estimate")
        return Marginals(distributions, doubted(report, lost), [errors[node] for node in nodes])

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        runner, size, exact = self._runner(theta, seed), 0.0, True
        for start in range(0, count, self._rows_at_once):
            wanted = min(self._rows_at_once, count - start)
            found = self._replicates(runner, _for_samples(max(_SIZE_A_SAMPLE * wanted, _FEWEST_JUDGED), wanted))
            size += 1 / (1 / wanted + 1 / found.effective_size)
            exact &= found.exact
            enough = size >= (start + wanted) / 2 and found.effective_size >= _FEWEST_JUDGED / 2
            report = self._sized_report(found, size, enough)
            rng = runner.generator()
            paths = np.hstack(_paths_by_sweep(runner, found, wanted, rng))
            rows = _rows(runner, paths[:, rng.permutation(wanted)])
            report = report if exact else replace(report, guarantee="estimate")
            yield Draws(rows, doubted(report, lost_nats(self, theta, rows)))

    def weighted_sample(self, theta: Theta, count: int, seed: SeedSequence) -> Draws:
        runner = self._runner(theta, seed)
        found = runner.run(self._width or max(4 * count, 256), _LEARNING_SWEEPS, paths=2 * count)
        if not found.alive:
            found = self._replicates(runner, _for_samples(count, count))
        alive = [(sweep.paths, sweep.log_z) for sweep in found.sweeps if sweep.paths is not None]
        rows = _rows(runner, np.hstack([paths for paths, _ in alive]))
        log_weights = np.concatenate([np.full(paths.shape[1], log_z - found.log_z) for paths, log_z in alive])
        return Draws(rows, self._report(found), log_weights)

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        """The best path of sweeps at falling temperatures."""
        unweighted = self.model.unweighted(theta)
        best, top = None, -math.inf
        for beta in (1.0,) if unweighted else _BETAS:
            try:
                runner = self._runner(theta, seed, beta)
                found = self._beam(runner, weighted=not unweighted, must_survive=best is None)
            except OutOfBudget:
                if best is None:
                    raise
                break
            sweep = found.sweeps[0]
            if sweep.paths is not None and (sweep.best_score > top or found.exact):
                best = Best(_rows(runner, sweep.paths)[0], found.exact or unweighted, self._report(found))
                top = sweep.best_score
            if found.exact:
                break
        assert best
        return doubted_best(self, theta, best)

    def _beam(self, runner: SweepRunner, weighted: bool, must_survive: bool) -> Replicates:
        """One sweep, with its best path."""
        found = runner.run(self._width or _FIRST_BEAM_WIDTH, 1, best=True)
        if not found.exact and not self._width and (weighted or not found.alive):
            found = runner.run(runner.width_for(_BEAM_WORK), 1, best=True)
        if found.alive or not must_survive:
            return found
        survivor = max(self._replicates(runner, _for_samples(1, 0)).sweeps, key=lambda sweep: sweep.log_z)
        return Replicates(runner.rerun([replace(survivor.request, best=True)]), [])

    def _runner(self, theta: Theta, seed: SeedSequence, beta: float = 1.0) -> SweepRunner:
        # A factor whose weights are all zero would keep states apart for nothing.
        active = [bool(term.weights(theta).any()) for term in self.model.terms]
        if self._compiled is None or self._compiled.active != active:
            terms = tuple(term for term, used in zip(self.model.terms, active, strict=True) if used)
            prepared = PreparedModel(replace(self.model, terms=terms), self.settings.budget)
            if prepared.rules.impossible:
                raise NoSolution("no assignment satisfies the constraints")
            self._compiled = _Compiled(active, prepared, [prepared.program(order) for order in prepared.orders])
        return SweepRunner(self._compiled.prepared, self._compiled.programs, theta, self.settings, seed, beta)

    def _replicates(self, runner: SweepRunner, target: Target) -> Replicates:
        """Sweeps of which some reached a solution."""
        found = runner.run(self._width, SWEEPS, target.masses, target.paths) if self._width else runner.reach(target)
        if found.alive:
            return found
        if found.exact:
            raise NoSolution("no assignment satisfies the constraints")
        raise OutOfBudget(
            f"every sweep of width {found.width:,} died out, which does not prove that there is no solution;"
            " try `--engine mcmc` or `--engine xor`"
        )

    def _sized_report(self, found: Replicates, size: float, enough: bool) -> Report:
        report = self._report(found, effective_size=round(size, 1))
        if enough or found.exact:
            return report
        warning = f"the sweeps are worth only about {found.effective_size:,.0f} independent samples; {_ADVICE}"
        return replace(report, warnings=(warning,))

    def _report(self, found: Replicates, **details: float) -> Report:
        sweeps = len(found.sweeps)
        details = {"sweeps": sweeps, "width": found.width, **details}
        if found.exact:
            return Report(self.name, "exact", "one sweep that dropped no state", details)
        return Report(self.name, "estimate", f"{sweeps} sweep{'s' * (sweeps > 1)} of width {found.width:,}", details)


def _for_samples(effective_size: float, draws: int) -> Target:
    # A sweep's share of the draws goes by its estimate, so each brings some to spare.
    return Target(effective_size, masses=True, paths=2 * draws + 8 * SWEEPS if draws else 0)


def _rows(runner: SweepRunner, paths: Column) -> Assignments:
    return runner.prepared.rows(runner.program.order, list(paths))


def _paths_by_sweep(runner: SweepRunner, found: Replicates, count: int, rng: np.random.Generator) -> list[Column]:
    """`count` paths, shared among the sweeps by their estimates of Z. A sweep that brought too few is run again."""
    parts, reruns = [], []
    for sweep, share in zip(found.sweeps, rng.multinomial(count, found.weights).tolist(), strict=True):
        if share > sweep.request.paths:
            reruns.append(replace(sweep.request, paths=share))
        elif share and sweep.paths is not None:
            parts.append(sweep.paths[:, :share])
    return [sweep.paths for sweep in runner.rerun(reruns) if sweep.paths is not None] + parts


def _errors_between_sweeps(
    runner: SweepRunner, found: Replicates, shares: dict[Node, Distribution]
) -> dict[Node, Distribution]:
    """The standard errors of the distributions of nodes that read a single variable."""
    weights, masses = zip(*found.masses_by_sweep(), strict=True)
    by_sweep = [marginals.of_single_variables(runner.prepared, runner.program.order, own, [*shares]) for own in masses]
    errors = {}
    for node, values in shares.items():
        estimates = np.array([[own[node].get(value, 0.0) for value in values] for own in by_sweep])
        errors[node] = dict(zip(values, spread_of_mean(estimates, np.array(weights)).tolist(), strict=True))
    return errors
