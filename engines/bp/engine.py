"""Loopy belief propagation: exact on trees, and an estimate with no bound elsewhere."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import SeedSequence
from numpy.typing import NDArray

from xcd.compiler.evaluate import Assignments, tabulate
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node, Var, support
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines.base import Count, Distribution, Draws, Engine, Marginals, Moments, Report, Settings
from xcd.engines.bp.messages import State, decimate, log_joints, settle
from xcd.engines.bp.network import Network
from xcd.engines.shared.tally import distribution, tally

Floats = NDArray[np.float64]

# Plain sweeps settle a tree; damped ones then calm the oscillations that loops cause.
_STAGES = ((30, 0.0), (600, 0.5))
_TOLERANCE = 1e-7
_SWEEPS_A_CHOICE = 3
_ENTRIES_A_CALL = 4_000_000
_BATCH = 32
_HOPELESS = 500
_SAMPLES_FOR_OUTPUTS = 1000


@dataclass(frozen=True)
class _Beliefs:
    """Probabilities, end to end, of the factors' entries and of the variables' values."""

    state: State
    factors: Floats
    variables: Floats
    report: Report


def _normalised(logs: Floats, starts: NDArray[np.int64]) -> Floats:
    lengths = np.diff(starts)
    weights = np.exp(logs - np.repeat(np.maximum.reduceat(logs, starts[:-1]), lengths))
    return np.asarray(weights / np.repeat(np.add.reduceat(weights, starts[:-1]), lengths))


def _entropy_terms(shares: Floats) -> Floats:
    return -shares * np.log(np.where(shares > 0, shares, 1.0))


class BpEngine(Engine):
    name = "bp"

    def __init__(self, model: GroundModel, settings: Settings) -> None:
        super().__init__(model, settings)
        self._network = Network(model, settings.budget)
        self._graph = self._network.graph
        self._scratch = np.zeros((3, np.diff(self._graph.table_at).max()))
        self._a_call = max(1, _ENTRIES_A_CALL // len(self._network.fixed))

    def bethe(self, theta: Theta) -> Moments:
        """The Bethe approximation to log Z, and its gradient."""
        found, graph = self._propagate(theta), self._graph
        overcounted = np.repeat(np.diff(graph.factors_at) - 1, np.diff(graph.belief_at))
        entropy = _entropy_terms(found.factors).sum() - overcounted @ _entropy_terms(found.variables)
        energy = found.factors @ self._tables(theta).clip(-np.finfo(float).max)
        return Moments(float(energy + entropy), found.factors @ self._network.features, found.report)

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        found = self.bethe(theta)
        return Count(found.log_z, None, None, replace(found.report, method=f"Bethe log Z by {found.report.method}"))

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        found = self._propagate(theta)
        known = {node: self._believed(found, node) for node in nodes}
        report, wide = found.report, [node for node, shares in known.items() if shares is None]
        if wide:
            rows = np.concatenate([batch.rows for batch in self.sample(theta, _SAMPLES_FOR_OUTPUTS, seed)])
            known |= zip(wide, tally(wide, rows, np.full(len(rows), 1 / len(rows))), strict=True)
            method = f"{report.method}; {len(wide):,} outputs that no factor spans come from {len(rows):,} samples"
            report = replace(report, method=method)
        return Marginals([known[node] or {} for node in nodes], report)

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        found, random = self._propagate(theta), np.random.default_rng(seed)
        kept = tried = 0
        while kept < count:
            size = min(_BATCH, count - kept)
            rows = self._valid_chains(found, size, random)
            kept, tried = kept + len(rows), tried + size
            if len(rows):
                yield Draws(rows, self._sampling_report(found, tried - kept))
            elif tried >= _HOPELESS * (kept + 1):
                raise OutOfBudget(
                    f"only {kept:,} of belief propagation's {tried:,} samples were valid; try another engine"
                )

    def weighted_sample(self, theta: Theta, count: int, seed: SeedSequence) -> Draws:
        """The valid ones of `count` tries, which may be none."""
        found = self._propagate(theta)
        rows = self._valid_chains(found, count, np.random.default_rng(seed))
        return Draws(rows, self._sampling_report(found, count - len(rows)))

    def _tables(self, theta: Theta) -> Floats:
        return np.asarray(self._network.fixed + self._network.features @ theta)

    def _propagate(self, theta: Theta) -> _Beliefs:
        graph, tables = self._graph, self._tables(theta)
        possible, starts = tables > -np.inf, graph.table_at[:-1]
        tables -= np.repeat(np.maximum.reduceat(tables, starts), np.diff(graph.table_at))
        # Finite, so that a message can be taken back out of a belief; and far below any weight that is not zero.
        floor = 1e4 - 100 * float(tables[possible].min())
        stale = np.ones(len(starts), dtype=bool)
        state = State(tables.clip(-floor), np.zeros(graph.message_at[-1]), np.zeros(graph.belief_at[-1]), stale, floor)
        converged = self._settle(state)
        joints = np.empty_like(tables)
        log_joints(graph, state, joints)
        factors = _normalised(np.where(possible, joints, -np.inf), graph.table_at)
        best = np.maximum.reduceat(state.beliefs, graph.belief_at[:-1])
        if (best < -floor / 2).any() or (joints[~possible] > -1).any():
            raise Unsupported("belief propagation's messages contradict each other here; try another engine")
        warnings = () if converged else ("belief propagation did not converge, so its answer may be far off",)
        report = Report(self.name, "estimate", "loopy belief propagation", {"converged": converged}, warnings)
        return _Beliefs(state, factors, _normalised(state.beliefs, graph.belief_at), report)

    def _settle(self, state: State) -> bool:
        for sweeps, damping in _STAGES:
            at_once = min(sweeps, 2 * self._a_call)
            for _ in range(0, sweeps, at_once):
                self.settings.budget.check_time()
                if settle(self._graph, state, at_once, damping, _TOLERANCE, self._scratch):
                    return True
        return False

    def _believed(self, found: _Beliefs, node: Node) -> Distribution | None:
        if isinstance(node, Var):
            start, end = self._graph.belief_at[node.index : node.index + 2]
            return distribution(node.domain.values(), found.variables[start:end])
        members = support([node])
        scope = tuple(member.index for member in members)
        host = self._network.host(scope)
        if host is None:
            return None
        (values,) = tabulate([node], members, [member.domain.values() for member in members])
        return distribution(self._network.spread(values, scope, host), found.factors[self._network.entries(host)])

    def _valid_chains(self, found: _Beliefs, count: int, random: np.random.Generator) -> Assignments:
        """BPChain: each variable in turn is drawn from its belief and fixed, and the messages are passed again."""
        model, start = self.model, found.state
        picks = np.zeros((count, len(model.variables)), dtype=np.int64)
        for row in picks:
            state = start._replace(
                messages=start.messages.copy(), beliefs=start.beliefs.copy(), stale=np.zeros_like(start.stale)
            )
            for first in range(0, len(row), self._a_call):
                self.settings.budget.check_time()
                uniforms = random.random(min(self._a_call, len(row) - first))
                decimate(self._graph, state, first, uniforms, row, _SWEEPS_A_CHOICE, self._scratch)
        rows: Assignments = np.zeros(picks.shape, dtype=model.dtype)
        for variable in model.variables:
            rows[:, variable.index] = variable.domain.values()[picks[:, variable.index]]
        return rows[model.valid(rows)]

    def _sampling_report(self, found: _Beliefs, dropped: int) -> Report:
        method = f"one variable at a time from loopy belief propagation, with {dropped:,} invalid samples dropped"
        return replace(found.report, method=method, details={**found.report.details, "dropped": dropped})
