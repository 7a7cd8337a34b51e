"""Proofs that counting rules clash, by adding some of them up. Each is checked in whole numbers."""

from __future__ import annotations

import highspy
import numpy as np
from numpy.typing import NDArray

from xcd.compiler.budget import Budget
from xcd.compiler.model import Constraint
from xcd.compiler.structure.rows import Structure
from xcd.engines.shared.relaxation import Relaxation, relaxation

_MULTIPLIER_BITS = 40
# The LP is given up after this many pivots times rows and columns, and the parities after this many bits.
_MOST_LP_WORK, _MOST_BITS = 5e8, 5e10
_MOST_PIVOTS = 5000


def clashing_rules(structure: Structure, budget: Budget) -> list[Constraint]:
    """Rules that no assignment from the structure's domains obeys together. Finding none proves nothing."""
    if structure.impossible:
        return []
    system = relaxation(structure)
    if not system.rules:
        return []
    rows = _odd_sum(system) or _impossible_sum(system, budget)
    return [system.rules[at] for at in rows if at < len(system.rules)]


def _odd_sum(system: Relaxation) -> list[int]:
    """Equations whose left sides add up to an even number, and whose right sides to an odd one."""
    equations = np.flatnonzero(system.row_lo == system.row_hi)
    fixed, rows = system.lo == system.hi, system.matrix[equations]
    sides = (system.row_lo[equations] - rows @ np.where(fixed, system.lo, 0)) & 1
    # From its lowest bit, a sum holds its right side, the equations that are in it, and its odd columns.
    shift = 1 + len(equations)
    width = shift + len(fixed)
    by_leading_bit: dict[int, int] = {}
    work = 0
    for at, side in enumerate(sides.tolist()):
        own = slice(*rows.indptr[at : at + 2])
        odd = np.zeros(len(fixed), dtype=bool)
        odd[rows.indices[own]] = rows.data[own] & 1
        total = int.from_bytes(np.packbits(odd & ~fixed, bitorder="little").tobytes(), "little") << shift
        total |= 2 << at | side
        while (other := by_leading_bit.get(total.bit_length())) is not None:
            total ^= other
            work += width
        if total.bit_length() > shift:
            by_leading_bit[total.bit_length()] = total
        elif total & 1:
            return [row for place, row in enumerate(equations.tolist(), 1) if total >> place & 1]
        # Keeping a sum is priced far above adding one, which bounds the memory too.
        work += 64 * width
        if work > _MOST_BITS:
            break
    return []


def _impossible_sum(system: Relaxation, budget: Budget) -> list[int]:
    """Rows of which some multiples add up to one that cannot hold: Farkas's certificate, as an LP suggests it."""
    ray = _dual_ray(system, budget)
    if ray is None:
        return []
    rounded = np.rint(np.ldexp(ray / abs(ray).max(), _MULTIPLIER_BITS)).astype(np.int64)
    return np.flatnonzero(rounded).tolist() if _refutes(system, rounded) else []


def _dual_ray(system: Relaxation, budget: Budget) -> NDArray[np.float64] | None:
    budget.check_time()
    matrix, highs = system.matrix, highspy.Highs()
    pivots = min(int(_MOST_LP_WORK / sum(matrix.shape)), _MOST_PIVOTS)
    options = {"output_flag": False, "presolve": "off", "simplex_iteration_limit": pivots}
    for option, value in (options | {"time_limit": max(budget.seconds_left, 1e-3)}).items():
        highs.setOptionValue(option, value)
    highs.addVars(len(system.lo), system.lo, system.hi)
    highs.addRows(
        len(system.row_lo), system.row_lo, system.row_hi, matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data
    )
    highs.run()
    if highs.getModelStatus() != highspy.HighsModelStatus.kInfeasible:
        return None
    _, found, ray = highs.getDualRay()
    return np.asarray(ray) if found and np.isfinite(ray).all() and np.any(ray) else None


def _refutes(system: Relaxation, multipliers: NDArray[np.int64]) -> bool:
    """Whether the rows' bounds and the columns' bounds leave that sum of the rows no value in common."""
    used = np.flatnonzero(multipliers)
    weights, entries = multipliers[used].astype(object), system.matrix[used].tocoo()
    coefficients = np.zeros(len(system.lo), dtype=object)
    np.add.at(coefficients, entries.col, weights[entries.row] * entries.data.astype(object))
    least, most = _ends(weights, system.row_lo[used], system.row_hi[used])
    lowest, highest = _ends(coefficients, system.lo, system.hi)
    return highest < least or most < lowest


def _ends(weights: NDArray[np.object_], lo: NDArray[np.int64], hi: NDArray[np.int64]) -> tuple[int, int]:
    first, second = weights * lo.astype(object), weights * hi.astype(object)
    return int(np.minimum(first, second).sum()), int(np.maximum(first, second).sum())
