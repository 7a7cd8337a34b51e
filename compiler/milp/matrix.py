"""A program as the arrays that solvers' libraries take."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.milp.program import Program


@dataclass(frozen=True)
class Matrix:
    """The rows in compressed sparse row form; a missing bound is infinite."""

    values: NDArray[np.float64]
    indices: NDArray[np.int32]
    starts: NDArray[np.int32]
    row_lo: NDArray[np.float64]
    row_hi: NDArray[np.float64]
    lo: NDArray[np.float64]
    hi: NDArray[np.float64]
    integer: NDArray[np.bool_]


def as_matrix(program: Program) -> Matrix:
    rows, columns = program.rows, program.columns
    return Matrix(
        np.fromiter(itertools.chain.from_iterable(row.terms.values() for row in rows), np.float64),
        np.fromiter(itertools.chain.from_iterable(row.terms for row in rows), np.int32),
        np.cumsum([0, *(len(row.terms) for row in rows)], dtype=np.int32),
        np.array([-np.inf if row.lo is None else row.lo for row in rows], dtype=np.float64),
        np.array([np.inf if row.hi is None else row.hi for row in rows], dtype=np.float64),
        np.array([column.lo for column in columns], dtype=np.float64),
        np.array([column.hi for column in columns], dtype=np.float64),
        np.array([column.integer for column in columns]),
    )
