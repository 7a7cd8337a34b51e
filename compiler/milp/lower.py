"""A ground model as a mixed-integer linear program with the same solutions and scores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.bounds import to_float
from xcd.compiler.budget import Budget
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import Assignments
from xcd.compiler.globals.base import Global, LazyRows
from xcd.compiler.milp import gates, tables
from xcd.compiler.milp.encoder import Encoder
from xcd.compiler.milp.lifting import lift_rows
from xcd.compiler.milp.linear import Linear
from xcd.compiler.milp.program import LARGEST_COST, UNIT, Program
from xcd.compiler.milp.rules import Rules
from xcd.compiler.milp.survey import Survey
from xcd.compiler.model import GroundModel, Origin, Term, Theta
from xcd.compiler.nodes import Node, walk
from xcd.compiler.presolve.domains import implied_domains
from xcd.compiler.structure.recognise import normalised, structure_of
from xcd.compiler.structure.rows import Structure
from xcd.dsl.errors import NoSolution, Unsupported

# The slot of a term that reads no param.
_FIXED = -1
# A solver still resolves a small difference between costs of up to this size.
_LARGEST_CANCELLED = 1 << 16


class _Entry(NamedTuple):
    column: int
    slot: int
    coefficient: float
    scale: int


@dataclass(frozen=True)
class Milp:
    """`variables` and `bits` are the values of the model's variables and of the truth values asked for.

    `indicators` has the one-hot variables, by index. `networks` must be connected, which the rows do not yet require.
    The objective adds, for each entry, `coefficients * theta[slots] * scales` to the cost of the column in `scored`.
    """

    model: GroundModel
    program: Program
    variables: Sequence[Linear]
    bits: Sequence[Linear]
    indicators: Mapping[int, tables.Choice]
    networks: Sequence[LazyRows]
    scored: NDArray[np.intp]
    slots: NDArray[np.intp]
    coefficients: NDArray[np.float64]
    scales: Sequence[int]

    def objective(self, theta: Theta) -> NDArray[np.float64]:
        """The score's coefficient on each column, as a double."""
        with np.errstate(over="ignore", invalid="ignore"):
            amounts = self._weights(theta) * np.array([to_float(scale) for scale in self.scales])
        if not np.isfinite(amounts).all():
            raise Unsupported("a weight of this model is too large for the objective of a MILP")
        costs = np.bincount(self.scored, amounts, len(self.program.columns)).astype(np.float64, copy=False)
        if abs(amounts).max(initial=0) > LARGEST_COST:
            # Large amounts may cancel, and must then leave the small ones whole.
            for column, cost in self.exact_objective(theta).items():
                costs[column] = to_float(cost)
        return costs

    def exact_objective(self, theta: Theta) -> dict[int, Fraction]:
        """The score's coefficient on each column that it reads, with nothing lost in adding it up."""
        costs: dict[int, Fraction] = {}
        for column, weight, scale in zip(self.scored.tolist(), self._weights(theta).tolist(), self.scales, strict=True):
            costs[column] = costs.get(column, 0) + Fraction(weight) * scale
        return costs

    def _weights(self, theta: Theta) -> NDArray[np.float64]:
        return np.asarray(self.coefficients * np.append(theta, 1.0)[self.slots])

    def decode(self, point: Sequence[int]) -> Assignments:
        return np.array([value.at(point) for value in self.variables], dtype=self.model.dtype)

    def encode(self, row: Assignments) -> dict[int, int]:
        """The columns that are each a variable or an indicator of one, at this assignment. They mostly fix the rest."""
        values = [int(value) for value in row]
        known = list(zip(self.variables, values, strict=True))
        for index, choice in self.indicators.items():
            place = values[index] - self.model.variables[index].lo
            known += [(indicator, int(at == place)) for at, indicator in choice.items()]
        lone = (
            (*next(iter(form.terms.items())), value - form.constant) for form, value in known if len(form.terms) == 1
        )
        return {column: multiple // scale for column, scale, multiple in lone}


def lower(model: GroundModel, bits: Sequence[Node] = (), budget: Budget | None = None, flows: bool = True) -> Milp:
    """Without `flows`, required connectivity is left in `networks` for the caller to enforce by cuts."""
    check_terms(model)
    budget, model = budget or Budget(), normalised(model)
    survey, structure = Survey(model, bits), structure_of(model)
    domains = _domains_left(structure, survey)
    encoder = Encoder(model, survey, domains or [variable.domain for variable in model.variables])
    program, rules = encoder.program, Rules(encoder, structure)
    labels = [row.name for row in program.rows] + [_label(rule.origin, "constraint") for rule in model.constraints]
    # The score goes first, so that a rule can use the helpers that the score needs anyway.
    entries: list[_Entry] = []
    for term in model.terms:
        budget.check_time()
        varying = [node for node in term.nodes if node.lo < node.hi]
        # A label takes longer to make than the cost of a lone variable, which has no rows.
        if len(varying) > 1 or any(node.args for node in varying):
            program.label = _label(term.origin, "factor")
        entries += _entries(encoder, term)
    networks: list[LazyRows] = []
    in_bounds = set(structure.unary if domains else ())
    for constraint, label in zip(model.constraints, labels[len(labels) - len(model.constraints) :], strict=True):
        budget.check_time()
        program.label, node = label, constraint.node
        if isinstance(node, Global) and (rows := node.milp_rows(encoder.value)):
            if flows:
                rows.add_all(program)
            else:
                networks.append(rows)
        elif constraint not in in_bounds:
            rules.require(node)
    rules.finish()
    lift_rows(program)
    program.label = "_hashed"
    variables, truths = [code.read for code in encoder.codes], [encoder.value(bit) for bit in bits]
    places = {label: at for at, label in enumerate(dict.fromkeys(labels))}
    program.rows.sort(key=lambda row: places.get(row.name, len(places)))
    scored = np.array([entry.column for entry in entries], dtype=np.intp)
    slots = np.array([entry.slot for entry in entries], dtype=np.intp)
    coefficients, scales = np.array([entry.coefficient for entry in entries]), [entry.scale for entry in entries]
    indicators = {index: code.indicators for index, code in enumerate(encoder.codes) if code.indicators}
    return Milp(model, program, variables, truths, indicators, networks, scored, slots, coefficients, scales)


def check_terms(model: GroundModel) -> None:
    """Raises `Unsupported` if the score has no linear form."""
    for term in model.terms:
        if term.value.real:
            determinant = any(isinstance(node, n.LogDet) for node in walk([term.value]))
            reason = "`logdet` is not linear" if determinant else "it is a real function too wide to tabulate"
            raise Unsupported(f"a MILP cannot hold the factor {term.origin}: {reason}")


def _label(origin: Origin, kind: str) -> str:
    name = origin.name or (f"{kind}_line{origin.span.line}" if origin.span else kind)
    return f"{name}[{','.join(str(value) for _, value in origin.loop)}]" if origin.loop else name


def _domains_left(structure: Structure, survey: Survey) -> list[Domain] | None:
    """The values that propagation leaves, which make each big-M smaller. None if it shows there to be no solution."""
    if structure.impossible or not all(structure.domains):
        return None
    try:
        implied = implied_domains(structure)
    except NoSolution:
        return None
    # A gap in a number's values takes a column, so only those are kept that a rule on it alone makes.
    return [
        left if variable in survey.one_hot else ruled & Domain.between(left.lo, left.hi)
        for variable, ruled, left in zip(structure.literals.variables, structure.domains, implied, strict=True)
    ]


def _entries(encoder: Encoder, term: Term) -> list[_Entry]:
    """A term's part of the objective."""
    value = _without_cancelling(encoder.program, encoder.value(term.value))
    entries = []
    for cell, indicator in encoder.joint(term.keys).items():
        coefficient = float(term.coefficient[cell])
        if coefficient:
            slot = _FIXED if term.slot is None else int(term.slot[cell])
            amount = gates.gated(encoder.program, indicator, value)
            for column, scale in (*amount.terms.items(), (UNIT, amount.constant)):
                if scale:
                    entries.append(_Entry(column, slot, coefficient, scale))
    return entries


def _without_cancelling(program: Program, value: Linear) -> Linear:
    """A small difference of large parts, as a remainder is, gets columns of its own: rows are exact, and costs not."""
    if max(map(abs, value.terms.values()), default=0) <= max(value.hi - value.lo, _LARGEST_CANCELLED):
        return value
    named = program.integer("_value", value.lo, value.hi)
    program.equal(named, program.expression(value.terms, value.constant))
    return named
