"""Maximising an objective that doubles cannot resolve, a few leading bits at a time.

Write the objective as `unit * leading + rest`, where `leading` has small whole coefficients. Once `leading` has been
maximised, any point as good as the one found has `leading` within a short range. One new column stands for its place
in that range, and the objective becomes `unit * place + rest`, whose coefficients are smaller than before.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction
from math import ceil

from xcd.compiler.milp.program import LARGEST_COST, Program

# The exact coefficient of each column that has one.
Costs = Mapping[int, Fraction]

_LEADING_BITS = 12


def is_resolvable(costs: Costs) -> bool:
    """Whether a solver in floating point can be given these costs as they are."""
    return _largest(costs) <= LARGEST_COST


def value_at(costs: Costs, point: Sequence[int]) -> Fraction:
    return sum((cost * point[column] for column, cost in costs.items()), Fraction(0))


class Phase:
    """One split of the costs into `unit * leading + rest`."""

    def __init__(self, costs: Costs) -> None:
        self._costs = costs
        self._unit = 1 << (int(_largest(costs)).bit_length() - _LEADING_BITS)
        self.leading = {column: whole for column, cost in costs.items() if (whole := round(cost / self._unit))}

    def narrow(self, program: Program, point: Sequence[int]) -> Costs:
        """Keeps `program` to the points that may match `point`, which maximises `leading`. Gives their costs."""
        rest = {column: cost - self._unit * self.leading.get(column, 0) for column, cost in self._costs.items()}
        rest = {column: cost for column, cost in rest.items() if cost}
        columns = program.columns
        most_of_rest = sum(max(cost * columns[at].lo, cost * columns[at].hi) for at, cost in rest.items())
        highest = sum(whole * point[column] for column, whole in self.leading.items())
        lowest = ceil((value_at(self._costs, point) - most_of_rest) / self._unit)
        place = program.column("_place", 0, highest - lowest)
        program.at_least(program.expression(self.leading) - place, lowest)
        return rest | dict.fromkeys(place.terms, Fraction(self._unit))


def _largest(costs: Costs) -> Fraction:
    return max(map(abs, costs.values()), default=Fraction(0))
