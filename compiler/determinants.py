"""Log determinants of a kernel's principal minors."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from xcd.dsl.errors import DataError

# A pivot this small beside its diagonal entry is rounding error, and the minor is singular.
SINGULAR_PIVOT = 1e-12
_CELLS_AT_ONCE = 1 << 22


class AboveRank(DataError):
    """More items must be picked than a kernel's rank, so no solution has any weight."""


def log_determinants(kernel: NDArray[np.float64], picks: NDArray[np.bool_]) -> NDArray[np.float64]:
    """For each row of `picks`, the log determinant of the positive semi-definite `kernel` on the picked items."""
    result = np.zeros(len(picks))
    sizes = picks.sum(axis=1)
    for size in np.unique(sizes[sizes > 0]).tolist():
        rows = np.flatnonzero(sizes == size)
        for batch in np.array_split(rows, 1 + len(rows) * size * size // _CELLS_AT_ONCE):
            items = np.nonzero(picks[batch])[1].reshape(-1, size)
            result[batch] = _by_cholesky(kernel[items[:, :, None], items[:, None, :]])
    return result


def _by_cholesky(minors: NDArray[np.float64]) -> NDArray[np.float64]:
    # NumPy's Cholesky fails a whole batch for one singular member, and `slogdet` reports rounding error as a value.
    factor = np.zeros_like(minors)
    result = np.zeros(len(minors))
    for k in range(minors.shape[1]):
        column = minors[:, k:, k] - np.einsum("bij,bj->bi", factor[:, k:, :k], factor[:, k, :k])
        regular = (column[:, 0] > SINGULAR_PIVOT * minors[:, k, k]) & np.isfinite(result)
        pivot = np.where(regular, column[:, 0], 1.0)
        result = np.where(regular, result + np.log(pivot), -np.inf)
        factor[:, k:, k] = column * (regular / np.sqrt(pivot))[:, None]
    return result


def unit_diagonal(kernel: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The kernel scaled to a diagonal of ones, or zeros, and the logs of what was taken out."""
    scale = np.sqrt(np.where(np.diagonal(kernel) > 0, np.diagonal(kernel), 1))
    return kernel / scale / scale[:, None], 2 * np.log(scale)


def above_rank(origin: object, rank: int, size: int) -> AboveRank:
    return AboveRank(
        f"{origin}: the kernel has rank {rank}, but at least {size} items must be picked,"
        " so every determinant is zero; pick fewer, or add a little to the kernel's diagonal"
    )


def require_rank(kernel: NDArray[np.float64], origin: object, size: int) -> None:
    """Refuse a `logdet` of which `size` items must be picked, if that is above its kernel's rank."""
    values = np.linalg.eigvalsh(unit_diagonal(kernel)[0])
    if (rank := int((values > SINGULAR_PIVOT).sum())) < size:
        raise above_rank(origin, rank, size)
