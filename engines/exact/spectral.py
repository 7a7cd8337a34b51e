"""Exact answers for determinantal point processes, from the eigenvalues of the kernel."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler import nodes as n
from xcd.compiler.determinants import AboveRank, above_rank, log_determinants, unit_diagonal
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import tabulate
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.structure.rows import Structure
from xcd.compiler.structure.score import term_scope
from xcd.dsl.errors import NoSolution, Unsupported
from xcd.engines.base import Count, Distribution, Draws, Engine, Marginals, Moments, Report, Settings, Task
from xcd.engines.exact.spectrum import Reals, Spectrum, eigenpairs
from xcd.engines.shared.race import Attempt, Cost
from xcd.engines.shared.tally import distribution

_CUBED_ITEMS_A_SECOND = 3e9
_BATCH = 1024
_BATCH_WORK = 2e9


def attempt(task: Task) -> Attempt[Engine]:
    if task.question == "map":
        raise Unsupported("eigenvalues do not give the best set")
    engine = SpectralEngine(task.model, task.settings)
    yield Cost(len(task.model.variables) ** 3 / _CUBED_ITEMS_A_SECOND, sure=True)
    return engine


def _sizes(structure: Structure, free: Sequence[int]) -> Domain:
    """How many of the free items may be picked. Raises `Unsupported` if a rule limits anything else."""
    rows = [*structure.cardinalities, *structure.clauses]
    refusal = Unsupported("a constraint limits more than the size of the set")
    if len(rows) < len(structure.constraints) - len(structure.unary):
        raise refusal
    sizes = Domain.between(0, len(free))
    for row in rows:
        undecided = [literal for literal in row.literals if structure.domains[abs(literal) - 1].size > 1]
        settled = sum(structure.domains[abs(literal) - 1].lo == (literal > 0) for literal in row.literals)
        settled -= sum(literal < 0 for literal in undecided)
        if len(undecided) < len(free) or len({literal > 0 for literal in undecided}) > 1:
            raise refusal
        counts_picked = not undecided or undecided[0] > 0
        sizes &= row.allowed.preimage(1, settled) if counts_picked else row.allowed.preimage(-1, settled + len(free))
    return sizes


class SpectralEngine(Engine):
    """One `logdet` of Boolean variables, with any factors and constraints on single items and on the set's size."""

    name = "exact"

    def __init__(self, model: GroundModel, settings: Settings) -> None:
        super().__init__(model, settings)
        reals = [term for term in model.terms if term.value.real]
        if len(reals) != 1 or not isinstance(node := reals[0].value, n.LogDet) or model.projection is not None:
            raise Unsupported("the score is not one `logdet`")
        self._term, self._node = reals[0], node
        if self._term.keys or self._term.slot is not None or self._term.coefficient != 1:
            raise Unsupported("the `logdet` is scaled")
        picks = [arg for arg in node.args if not isinstance(arg, n.Const)]
        if len(set(picks)) < len(picks) or {old for old in model.variables if old.lo < old.hi} != set(picks):
            raise Unsupported("the `logdet` does not pick by each of the variables once")
        structure = structure_of(model)
        self._single = replace(model, terms=tuple(term for term in model.terms if term is not self._term))
        if any(len(term_scope(term)) > 1 for term in self._single.terms):
            raise Unsupported("a factor beside the `logdet` reads several variables")
        if structure.impossible:
            raise NoSolution("no assignment satisfies the constraints")
        self._free = [index for index, domain in enumerate(structure.domains) if domain.size > 1]
        self._base = np.array([domain.lo for domain in structure.domains], dtype=np.int64)
        self._sizes = _sizes(structure, self._free)
        self._solved: tuple[bytes, Spectrum, float] | None = None
        details = {"method": "eigenvalues", "items": len(self._free)}
        self._report = Report(self.name, "exact", "the kernel's eigenvalues", details)

    def _one_at_a_time(self) -> Any:
        """The set of the forced items, and then that set with each free item."""
        rows = np.tile(self._base, (1 + len(self._free), 1))
        rows[1 + np.arange(len(self._free)), self._free] = 1
        return rows

    def _solve(self, theta: Theta) -> tuple[Spectrum, float]:
        """The process on the free items, and log Z."""
        if not self._sizes:
            raise NoSolution("no size of the set satisfies the constraints")
        if self._solved is None or self._solved[0] != theta.tobytes():
            args, (unit, log_weights) = self._node.args, unit_diagonal(self._node.kernel)
            item_of = {arg.index: item for item, arg in enumerate(args) if isinstance(arg, n.Var)}
            free = [item_of[index] for index in self._free]
            forced = np.array([self._base[arg.index] if isinstance(arg, n.Var) else arg.lo for arg in args]) == 1
            scores = self._single.score(self._one_at_a_time(), theta)
            offset = scores[0] + log_determinants(self._node.kernel, forced[None, :])[0]
            if offset == -np.inf:
                raise AboveRank(f"{self._term.origin}: the kernel is singular on the items that must be picked")
            # Given some items, the rest follow the Schur complement.
            across = np.linalg.solve(np.linalg.cholesky(unit[np.ix_(forced, forced)]), unit[np.ix_(forced, free)])
            unit = unit[np.ix_(free, free)] - across.T @ across
            values, vectors = eigenpairs(unit, log_weights[free] + scores[1:] - scores[0], self.settings.budget)
            if self._sizes.lo > len(values):
                raise above_rank(self._term.origin, len(values) + forced.sum(), self._sizes.lo + forced.sum())
            sizes = self._sizes.mask(np.arange(min(self._sizes.hi, len(values)) + 1))
            spectrum = Spectrum(values, vectors, sizes, self.settings.budget)
            self._solved = theta.tobytes(), spectrum, float(offset + spectrum.log_z)
        return self._solved[1:]

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        if not self._sizes:
            return Count(-np.inf, 0, None, self._report)
        return Count(self._solve(theta)[1], None, None, self._report)

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        spectrum = self._solve(theta)[0]
        typical = 1 + int(spectrum.marginals()[1].argmax())
        batch = int(np.clip(_BATCH_WORK // (typical**2 * (1 + len(self._free))), 1, _BATCH))
        tasks = ((min(batch, count - done), seed.spawn(1)[0]) for done in range(0, count, batch))
        for picks in self.settings.executor.map(spectrum, tasks):
            rows = np.tile(self._base, (len(picks), 1))
            rows[:, self._free] = picks
            if not self.model.valid(rows).all():
                raise AssertionError("a spectral sample breaks a constraint")
            yield Draws(rows, self._report)

    def marginals(self, theta: Theta, nodes: Sequence[n.Node], seed: SeedSequence) -> Marginals:
        items, sizes = self._solve(theta)[0].marginals()
        chances = self._base.astype(np.float64)
        chances[self._free] = items
        return Marginals([self._distribution(node, chances, sizes) for node in nodes], self._report)

    def _distribution(self, node: n.Node, chances: Reals, sizes: Reals) -> Distribution:
        leaves = [leaf for leaf in n.walk([node], self._is_size) if isinstance(leaf, n.Var) or self._is_size(leaf)]
        if not leaves:
            return {node.lo: 1.0}
        if len(leaves) > 1:
            raise Unsupported(
                "the eigenvalues give the marginals of single items and of the size, but of no other output"
            )
        leaf = leaves[0]
        if isinstance(leaf, n.Var):
            values, shares = np.arange(2), np.array([1 - chances[leaf.index], chances[leaf.index]])
        else:
            assert isinstance(leaf, n.Sum)
            values = (np.arange(len(sizes)) + int(self._base.sum())) * leaf.coefficients[0] + leaf.constant
            shares = sizes
        return distribution(tabulate([node], leaves, [values])[0], shares)

    def _is_size(self, node: n.Node) -> bool:
        whole = isinstance(node, n.Sum) and len(node.args) == len(self._base) and len(set(node.coefficients)) == 1
        return whole and all(isinstance(arg, n.Var) for arg in node.args)

    def moments(self, theta: Theta) -> Moments:
        spectrum, log_z = self._solve(theta)
        chances = spectrum.marginals()[0]
        # Each feature is linear in the items.
        mixture = np.concatenate([[1 - chances.sum()], chances])
        return Moments(log_z, mixture @ self._single.features(self._one_at_a_time()), self._report)
