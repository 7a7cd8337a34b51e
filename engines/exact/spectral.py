"""Exact answers for determinantal point processes, from the eigenvalues of the kernel."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler import nodes as n
from xcd.compiler.determinants import SINGULAR_PIVOT, AboveRank, log_determinants
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import tabulate
from xcd.compiler.model import GroundModel, Term, Theta
from xcd.dsl.errors import DataError, NoSolution, Unsupported
from xcd.engines.base import Count, Distribution, Draws, Engine, Marginals, Moments, Report, Settings
from xcd.engines.exact.spectrum import Reals, Spectrum, eigenpairs
from xcd.engines.mcmc.problem import Problem
from xcd.engines.mcmc.quotas import cardinality
from xcd.engines.shared.tally import distribution

_BATCH = 1024
_BATCH_WORK = 2e9


def _unit_diagonal(kernel: Reals) -> tuple[Reals, Reals]:
    """The kernel scaled to a diagonal of ones, or zeros, and the logs of what was taken out."""
    scale = np.sqrt(np.where(np.diagonal(kernel) > 0, np.diagonal(kernel), 1))
    return kernel / scale / scale[:, None], 2 * np.log(scale)


def _above_rank(term: Term, rank: int, size: int) -> AboveRank:
    return AboveRank(
        f"{term.origin}: the kernel has rank {rank}, but at least {size} items must be picked,"
        " so every determinant is zero; pick fewer, or add a little to the kernel's diagonal"
    )


def require_rank(term: Term, size: int) -> None:
    """Refuse a `logdet` term of which `size` items must be picked, if that is above its kernel's rank."""
    assert isinstance(term.value, n.LogDet)
    values = np.linalg.eigvalsh(_unit_diagonal(term.value.kernel)[0])
    if (rank := int((values > SINGULAR_PIVOT).sum())) < size:
        raise _above_rank(term, rank, size)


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
        if len(set(picks)) < len(picks) or set(picks) != set(model.variables):
            raise Unsupported("the `logdet` does not pick by each of the variables once")
        problem = Problem(model)
        self._single = replace(model, terms=tuple(term for term in model.terms if term is not self._term))
        if any(len(problem.scope[term]) > 1 for term in self._single.terms):
            raise Unsupported("a factor beside the `logdet` reads several variables")
        self._free = problem.free
        self._base = np.array([domain.lo for domain in problem.domains], dtype=np.int8)
        self._sizes = Domain.between(0, len(self._free))
        for rule in problem.rules:
            limit = cardinality(rule, problem.domains)
            if limit is None or len(limit[0]) < len(self._free):
                raise Unsupported("a constraint limits more than the size of the set")
            self._sizes &= limit[1]
        self._solved: tuple[bytes, Spectrum, float] | None = None
        self._report = Report(self.name, "exact", "the kernel's eigenvalues", {"items": len(self._free)})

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
            args, (unit, log_weights) = self._node.args, _unit_diagonal(self._node.kernel)
            item_of = {arg.index: item for item, arg in enumerate(args) if isinstance(arg, n.Var)}
            free = [item_of[index] for index in self._free]
            forced = np.array([self._base[arg.index] if isinstance(arg, n.Var) else arg.lo for arg in args]) == 1
            scores = self._single.score(self._one_at_a_time(), theta)
            offset = scores[0] + log_determinants(self._node.kernel, forced[None, :])[0]
            if offset == -np.inf:
                raise DataError(f"{self._term.origin}: the kernel is singular on the items that must be picked")
            # Given some items, the rest follow the Schur complement.
            across = np.linalg.solve(np.linalg.cholesky(unit[np.ix_(forced, forced)]), unit[np.ix_(forced, free)])
            unit = unit[np.ix_(free, free)] - across.T @ across
            values, vectors = eigenpairs(unit, log_weights[free] + scores[1:] - scores[0], self.settings.budget)
            if self._sizes.lo > len(values):
                raise _above_rank(self._term, len(values) + forced.sum(), self._sizes.lo + forced.sum())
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
            rows = np.tile(self._base.astype(np.int64), (len(picks), 1))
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
