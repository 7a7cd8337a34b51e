"""A model's MILP for other tools. It maximises the score, constant included."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.build import Builder
from xcd.compiler.collector import collector_paused
from xcd.compiler.domain import Domain
from xcd.compiler.milp import libraries, text
from xcd.compiler.milp.linear import Linear
from xcd.compiler.milp.lower import Milp, lower
from xcd.compiler.milp.parity import add_parities
from xcd.compiler.milp.program import UNIT, WIDEST_TRUSTED
from xcd.compiler.milp.survey import variable_names
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.presolve.distinct import gather_all_different
from xcd.compiler.structure.recognise import normalised, structure_of
from xcd.dsl.errors import Unsupported, UsageError, did_you_mean

# Readers of LP and MPS files take anything larger for infinity.
_LARGEST_COST = 1e20
_COSTLIEST_SHOWN = 3


class Stamp(NamedTuple):
    """Digests of a model's variables and of its whole MILP, and whether that was made for parity rows.

    It is the name of the column that is always 1, so every solver writes it in every solution.
    """

    variables: str
    milp: str
    hashed: bool

    def __str__(self) -> str:
        return f"_one.{self.variables}.{self.milp}{'.x' * self.hashed}"

    @staticmethod
    def among(names: Iterable[str]) -> Stamp | None:
        found = (re.fullmatch(r"_one\.(\w+)\.(\w+)(\.x)?", name) for name in names if name.startswith("_one."))
        return next((Stamp(parts[1], parts[2], bool(parts[3])) for parts in found if parts), None)


@dataclass(frozen=True, eq=False)
class Export:
    milp: Milp
    objective: NDArray[np.float64]
    stamp: Stamp

    @cached_property
    def names(self) -> list[str]:
        """The columns, as other tools know them."""
        return text.safe_names(column.name for column in self.milp.program.columns)

    @property
    def warnings(self) -> list[str]:
        if (widest := self.milp.program.widest) <= WIDEST_TRUSTED:
            return []
        return [
            f"the rules have numbers of {widest.bit_length()} bits; the MILP is exact, but on such rows a "
            "floating-point solver can miss solutions, so do not rely on its `optimal` or `infeasible`"
        ]

    def to_pulp(self) -> Any:
        """A `pulp.LpProblem` with one more method, `variable(name, label=None)`."""
        import pulp

        problem, columns = libraries.pulp_problem(self.milp.program, self.objective)
        problem.variable = _Variables(self.milp, columns, pulp.lpSum)
        return problem

    def to_cvxpy(self) -> Any:
        """A `cvxpy.Problem` with one more method, `variable(name, label=None)`."""
        problem, columns = libraries.cvxpy_problem(self.milp.program, self.objective)
        problem.variable = _Variables(self.milp, columns, sum)
        return problem

    def lines(self, suffix: str) -> Iterator[str]:
        """The lines of an ".lp" or ".mps" file."""
        columns, rows = self.milp.program.columns, self.milp.program.rows
        costs = self.objective.tolist()
        written = {at: costs[at] for at in self._written}
        return (text.lp_lines if suffix == ".lp" else text.mps_lines)(columns, self.names, rows, written)

    def sizes(self) -> str:
        """The size of a file, and the statements that have the most of it."""
        rows, nonzeros = Counter[str](), Counter[str]()
        for row in self.milp.program.rows or [text.ONLY_ROW]:
            statement, sides = _statement(row.name), len(text.sides(row))
            rows[statement] += sides
            nonzeros[statement] += sides * len(row.terms)
        columns = _counted(len(self._written), "column")
        lines = [f"{_counted(rows.total(), 'row')}, {columns}, {_counted(nonzeros.total(), 'nonzero')}"]
        for statement, count in nonzeros.most_common(_COSTLIEST_SHOWN) if self.milp.program.rows else ():
            lines.append(f"  {statement}: {_counted(rows[statement], 'row')}, {_counted(count, 'nonzero')}")
        return "\n".join(lines)

    @cached_property
    def _written(self) -> list[int]:
        """A file leaves out the columns that can only be 0."""
        in_rows = {at for row in self.milp.program.rows for at in row.terms}
        return [at for at, column in enumerate(self.milp.program.columns) if column.lo or column.hi or at in in_rows]


def exported(model: GroundModel, theta: Theta, xors: int = 0, seed: int | None = None) -> Export:
    builder = Builder()
    hashed = model.variables if model.projection is None else [model.variables[at] for at in model.projection]
    offsets = [builder.linear([(1, variable)], -variable.lo) for variable in hashed] if xors else []
    bits = [builder.bit(offset, at) for offset in offsets for at in range(offset.hi.bit_length())]
    with collector_paused():
        milp = lower(_in_normal_form(model), bits)
    program, objective = milp.program, milp.objective(theta)
    if np.abs(objective).max() >= _LARGEST_COST:
        raise Unsupported(f"the objective has a coefficient of {_LARGEST_COST:g} or more, which solvers cannot take")
    # Rows are known by their numbers alone, and costs to single precision, which is the same on any machine.
    numbers = [column[1:] for column in program.columns], [row[1:] for row in program.rows]
    variables = variable_names(model), [variable.domain for variable in model.variables]
    stamp = Stamp(_digest(variables), _digest((numbers, objective.astype(np.float32).tolist())), xors > 0)
    program.columns[UNIT] = program.columns[UNIT]._replace(name=str(stamp))
    rows = np.random.default_rng(seed).random((xors, len(milp.bits) + 1)) < 0.5
    add_parities(program, milp.bits, rows[:, 1:], rows[:, 0])
    return Export(milp, np.pad(objective, (0, len(program.columns) - len(objective))), stamp)


def _in_normal_form(model: GroundModel) -> GroundModel:
    """Pairs that differ become an `alldifferent`. Those that keep a distance do not: times would become choices."""
    model = normalised(model, whole_sums=True)
    apart = [row for row in structure_of(model).linear if len(row.allowed.intervals) > 1]
    choices = {variable for row in apart if not _keeps_a_distance(row.allowed) for variable in row.literals}
    spaced = {row.constraint: None for row in apart if not choices.issuperset(row.literals)}
    if not spaced:
        return gather_all_different(model, whole_sums=True)
    others = replace(model, constraints=tuple(rule for rule in model.constraints if rule not in spaced))
    others = gather_all_different(normalised(others, whole_sums=True), whole_sums=True)
    return normalised(replace(model, constraints=(*others.constraints, *spaced)), whole_sums=True)


def _keeps_a_distance(allowed: Domain) -> bool:
    return len(allowed.intervals) == 2 and allowed.intervals[1][0] - allowed.intervals[0][1] > 2


def _digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:6]


def _statement(label: str) -> str:
    """What a row's label says of where it is from."""
    name = label.partition("[")[0].removesuffix(".domain")
    if label.endswith(".domain"):
        return f"the values of `{name}`"
    if unnamed := re.fullmatch(r"(constraint|factor)_line(\d+)", name):
        return f"the {unnamed[1]} on line {unnamed[2]}"
    return "the parity rows" if name in ("_parity", "_hashed") else f"`{name}`"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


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
