"""A determinantal point process as a mixture of projections, one for each choice of its kernel's eigenvectors."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.random import SeedSequence
from numpy.typing import NDArray

from xcd.compiler.budget import Budget
from xcd.compiler.determinants import SINGULAR_PIVOT
from xcd.dsl.errors import OutOfBudget, Unsupported

Reals = NDArray[np.float64]

# A plain eigensolver errs by a share of the largest eigenvalue, so it serves only items of like weight.
_LIKE_WEIGHTS = np.log(1e4)
_WIDEST_FOR_SVD = np.log(1e14)
_WIDEST_FOR_JACOBI = 600.0
_MOST_FOR_JACOBI = 600
_CUBED_ITEMS_A_SECOND = 3e9
_CELLS_AT_ONCE = 1 << 19


def eigenpairs(unit: Reals, log_weights: Reals, budget: Budget) -> tuple[Reals, Reals]:
    """The logs of the non-zero eigenvalues of D unit D, where D^2 = exp(log_weights), and eigenvectors as rows."""
    items = len(unit)
    if 48 * items**2 > budget.memory or items**3 / _CUBED_ITEMS_A_SECOND > budget.seconds_left + 1:
        raise OutOfBudget(f"the eigenvalues of a kernel of {items:,} items do not fit the time or memory limit")
    if not items:
        return np.zeros(0), np.zeros((0, 0))
    top, spread = log_weights.max(), np.ptp(log_weights)
    scale = np.exp((log_weights - top) / 2)
    if spread <= _LIKE_WEIGHTS:
        values, vectors = np.linalg.eigh(unit * scale * scale[:, None])
        kept = values > max(SINGULAR_PIVOT * np.exp(-spread), 16 * np.finfo(float).eps * values[-1])
        return np.log(values[kept]) + top, np.ascontiguousarray(vectors.T[kept])
    if spread > (_WIDEST_FOR_JACOBI if items <= _MOST_FOR_JACOBI else _WIDEST_FOR_SVD):
        raise Unsupported("the items' weights differ too widely for exact eigenvalues")
    from scipy.linalg import lapack

    lower, order, rank, _ = lapack.dpstrf(unit, tol=SINGULAR_PIVOT, lower=1)
    root = np.tril(lower)[np.argsort(order), :rank] * scale[:, None]
    if items <= _MOST_FOR_JACOBI:
        # Jacobi's method with full pivoting finds even the least singular values to full relative accuracy.
        values, vectors, _, work, _, _ = lapack.dgejsv(root, joba=2, jobv=3, jobr=0)
        values = values * (work[0] / work[1])
    else:
        vectors, values, _ = np.linalg.svd(root, full_matrices=False)
    return 2 * np.log(values) + top, np.ascontiguousarray(vectors.T)


@dataclass
class Spectrum:
    """Eigenvectors are chosen with weight the product of their eigenvalues, in any number that `sizes` allows."""

    log_values: Reals
    vectors: Reals
    sizes: NDArray[np.bool_]
    budget: Budget

    def __post_init__(self) -> None:
        # The log weight of all the ways to finish, having passed i eigenvectors and chosen c, is `_ahead[i, c]`.
        self._ahead = np.full((len(self.log_values) + 1, len(self.sizes) + 1), -np.inf)
        self._ahead[-1, :-1][self.sizes] = 0
        for at in reversed(range(len(self.log_values))):
            self._ahead[at, :-1] = np.logaddexp(self._ahead[at + 1, :-1], self.log_values[at] + self._ahead[at + 1, 1:])
        self.log_z = float(self._ahead[0, 0])

    def _chance(self, at: int, chosen: NDArray[np.intp]) -> Reals:
        return np.asarray(np.exp(self.log_values[at] + self._ahead[at + 1, chosen + 1] - self._ahead[at, chosen]))

    def marginals(self) -> tuple[Reals, Reals]:
        """Each item's probability, and each size's."""
        sizes, used = np.zeros(len(self.sizes) + 1), np.zeros(len(self.log_values))
        sizes[0] = 1
        for at in range(len(self.log_values)):
            reached = np.flatnonzero((sizes > 0) & (self._ahead[at] > -np.inf))
            flow = sizes[reached] * np.minimum(self._chance(at, reached), 1)
            sizes[reached] -= flow
            sizes[reached + 1] += flow
            used[at] = flow.sum()
        return np.minimum(used @ self.vectors**2, 1), sizes[:-1] * self.sizes

    def __call__(self, task: tuple[int, SeedSequence]) -> NDArray[np.bool_]:
        """So many independent sets."""
        count, rng = task[0], np.random.default_rng(task[1])
        chosen, sizes = np.zeros((count, len(self.log_values)), dtype=bool), np.zeros(count, dtype=np.intp)
        for at in range(len(self.log_values)):
            chosen[:, at] = rng.random(count) < self._chance(at, sizes)
            sizes += chosen[:, at]
        picks = np.zeros((count, self.vectors.shape[1]), dtype=bool)
        for size in np.unique(sizes[sizes > 0]).tolist():
            rows = np.flatnonzero(sizes == size)
            for part in np.array_split(rows, min(len(rows), 1 + len(rows) * size * picks.shape[1] // _CELLS_AT_ONCE)):
                bases = self.vectors[np.nonzero(chosen[part])[1].reshape(-1, size)]
                picks[part[:, None], self._project(bases, rng)] = True
        return picks

    def _project(self, bases: Reals, rng: np.random.Generator) -> NDArray[np.intp]:
        """One set for each orthonormal basis. An item's chance is what earlier items leave of its column's norm."""
        count, size, _ = bases.shape
        each, items = np.arange(count), np.zeros((count, size), dtype=np.intp)
        left, directions = np.einsum("bki,bki->bi", bases, bases), np.zeros((count, size, size))
        for step in range(size):
            self.budget.check_time()
            running = np.cumsum(left, axis=1)
            items[:, step] = (running > rng.random((count, 1)) * running[:, -1:]).argmax(axis=1)
            column, earlier = bases[each, :, items[:, step]][:, None, :], directions[:, :step]
            column -= (column @ earlier.transpose(0, 2, 1)) @ earlier
            column /= np.sqrt((column * column).sum(axis=2, keepdims=True))
            directions[:, step] = column[:, 0]
            left -= np.square(column @ bases)[:, 0]
            left[each, items[:, step]] = 0
            np.maximum(left, 0, out=left)
        return items
