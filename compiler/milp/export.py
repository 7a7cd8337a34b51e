"""A model's MILP for other tools. It maximises the score, constant included."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.build import Builder
from xcd.compiler.milp import libraries, text
from xcd.compiler.milp.encoder import variable_names
from xcd.compiler.milp.linear import Linear
from xcd.compiler.milp.lower import Milp, lower
from xcd.compiler.milp.parity import add_parities
from xcd.compiler.milp.program import UNIT, WIDEST
from xcd.compiler.model import GroundModel, Theta
from xcd.dsl.errors import Unsupported, UsageError, did_you_mean

# Readers of LP and MPS files take anything larger for infinity.
_LARGEST_COST = 1e20


def to_pulp(model: GroundModel, theta: Theta, xors: int = 0, seed: int | None = None) -> Any:
    """A `pulp.LpProblem` with one more method, `variable(name, label=None)`."""
    import pulp

    milp, objective = _exported(model, theta, xors, seed)
    problem, columns = libraries.pulp_problem(milp.program, objective)
    problem.variable = _Variables(milp, columns, pulp.lpSum)
    return problem


def to_cvxpy(model: GroundModel, theta: Theta, xors: int = 0, seed: int | None = None) -> Any:
    """A `cvxpy.Problem` with one more method, `variable(name, label=None)`."""
    milp, objective = _exported(model, theta, xors, seed)
    problem, columns = libraries.cvxpy_problem(milp.program, objective)
    problem.variable = _Variables(milp, columns, sum)
    return problem


def milp_lines(suffix: str, model: GroundModel, theta: Theta, xors: int = 0, seed: int | None = None) -> Iterator[str]:
    """The lines of an ".lp" or ".mps" file."""
    milp, objective = _exported(model, theta, xors, seed)
    lines = text.lp_lines if suffix == ".lp" else text.mps_lines
    return lines(milp.program.columns, milp.program.rows, objective.tolist())


def _exported(model: GroundModel, theta: Theta, xors: int, seed: int | None) -> tuple[Milp, NDArray[np.float64]]:
    builder = Builder()
    hashed = model.variables if model.projection is None else [model.variables[at] for at in model.projection]
    offsets = [builder.linear([(1, variable)], -variable.lo) for variable in hashed] if xors else []
    milp = lower(model, [builder.bit(offset, at) for offset in offsets for at in range(offset.hi.bit_length())])
    rows = np.random.default_rng(seed).random((xors, len(milp.bits) + 1)) < 0.5
    add_parities(milp.program, milp.bits, rows[:, 1:], rows[:, 0])
    _name_integers(milp)
    objective = milp.objective(theta)
    if np.abs(objective).max() >= _LARGEST_COST:
        raise Unsupported(f"the objective has a coefficient of {_LARGEST_COST:g} or more, which solvers cannot take")
    return milp, objective


def _name_integers(milp: Milp) -> None:
    """A column of its own for each narrow integer that is held as indicators or digits, so that it can be read."""
    program = milp.program
    for (name, kind), value in zip(variable_names(milp.model), milp.variables, strict=True):
        plain = [program.columns[at].name for at in value.terms] == [name]
        if kind != "label" and not plain and not value.fixed and max(-value.lo, value.hi) <= WIDEST:
            program.label = f"{name}.value"
            program.equal(program.column(name, value.lo, value.hi), value)


class _Variables:
    """`variable("load[2]")` is a variable's value, and `variable("duty[Ana,1]", "night")` a label's indicator."""

    def __init__(self, milp: Milp, columns: Any, add: Callable[[Any], Any]) -> None:
        self._milp, self._columns, self._add = milp, columns, add
        self._places = {name: (at, kind) for at, (name, kind) in enumerate(variable_names(milp.model))}

    def __call__(self, name: str, label: str | None = None) -> Any:
        value = self._linear(name, label)
        terms = [*value.terms.items(), (UNIT, value.constant)]
        return self._add(float(scale) * self._columns[at] for at, scale in terms)

    def _linear(self, name: str, label: str | None) -> Linear:
        if name not in self._places:
            hint = did_you_mean(name, self._places) or "name a cell as a CSV header does"
            raise UsageError(f"the model has no variable `{name}`; {hint}")
        at, kind = self._places[name]
        if kind != "label":
            if label is not None:
                raise UsageError(f"`{name}` does not take labels")
            return self._milp.variables[at]
        variable = self._milp.model.variables[at]
        labels = {self._milp.model.labels[code]: code - variable.lo for code in variable.domain}
        if label is None or label not in labels:
            raise UsageError(f"`{name}` needs one of its labels as the second argument: {', '.join(labels)}")
        return self._milp.indicators[at][labels[label]]
