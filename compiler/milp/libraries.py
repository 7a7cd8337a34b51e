"""A program in the terms of PuLP and of CVXPY."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.milp.matrix import as_matrix
from xcd.compiler.milp.program import UNIT, Program
from xcd.compiler.milp.text import OBJECTIVE, named_sides, safe_names


def pulp_problem(program: Program, objective: NDArray[np.float64]) -> tuple[Any, Sequence[Any]]:
    """The problem and its variable for each column."""
    import pulp

    problem = pulp.LpProblem("xcd", pulp.LpMaximize)
    variables = [
        problem.add_variable(name, column.lo, column.hi, pulp.LpInteger if column.integer else pulp.LpContinuous)
        for column, name in zip(program.columns, safe_names(column.name for column in program.columns), strict=True)
    ]
    # Zeros stay in the objective, because PuLP gives no value to a variable that is in no expression.
    problem += pulp.LpAffineExpression(zip(variables, objective.tolist(), strict=True)), OBJECTIVE
    senses = {"=": pulp.LpConstraintEQ, ">=": pulp.LpConstraintGE, "<=": pulp.LpConstraintLE}
    for name, terms, sense, bound in named_sides(program.rows):
        left = pulp.LpAffineExpression((variables[at], scale) for at, scale in terms.items())
        problem += pulp.LpConstraint(left, senses[sense], name, bound)
    return problem, variables


def cvxpy_problem(program: Program, objective: NDArray[np.float64]) -> tuple[Any, Any]:
    """The problem and the vector of its columns."""
    import cvxpy
    from scipy.sparse import csr_array

    arrays = as_matrix(program)
    whole = (np.array(sorted({UNIT, *np.flatnonzero(arrays.integer)})),)
    x = cvxpy.Variable(len(objective), "columns", integer=whole, bounds=[arrays.lo, arrays.hi])
    matrix = csr_array((arrays.values, arrays.indices, arrays.starts), shape=(len(program.rows), len(objective)))
    equal = arrays.row_lo == arrays.row_hi
    above, below = np.isfinite(arrays.row_lo) & ~equal, np.isfinite(arrays.row_hi) & ~equal
    constraints = [x[UNIT] == 1]
    if equal.any():
        constraints.append(matrix[equal] @ x == arrays.row_lo[equal])
    if above.any():
        constraints.append(matrix[above] @ x >= arrays.row_lo[above])
    if below.any():
        constraints.append(matrix[below] @ x <= arrays.row_hi[below])
    return cvxpy.Problem(cvxpy.Maximize(objective @ x), constraints), x
