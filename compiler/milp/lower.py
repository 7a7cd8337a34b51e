"""A ground model as a mixed-integer linear program with the same solutions and scores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.bounds import to_float
from xcd.compiler.budget import Budget
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import Assignments
from xcd.compiler.milp import gates, tables
from xcd.compiler.milp.connectivity import Network
from xcd.compiler.milp.encoder import Encoder
from xcd.compiler.milp.linear import Linear, total
from xcd.compiler.milp.program import UNIT, Program
from xcd.compiler.milp.survey import Survey, demands
from xcd.compiler.model import GroundModel, Origin, Term, Theta
from xcd.compiler.nodes import Node, walk
from xcd.dsl.errors import Unsupported

# The slot of a term that reads no param.
_FIXED = -1


@dataclass(frozen=True)
class Milp:
    """`variables` and `bits` are the values of the model's variables and of the truth values asked for.

    `indicators` has the one-hot variables, by index. `networks` must be connected, which the rows do not yet require.
    The objective adds, for each entry, `amounts * theta[slots]` to the coefficient of the column in `scored`.
    """

    model: GroundModel
    program: Program
    variables: Sequence[Linear]
    bits: Sequence[Linear]
    indicators: Mapping[int, tables.Choice]
    networks: Sequence[Network]
    scored: NDArray[np.intp]
    slots: NDArray[np.intp]
    amounts: NDArray[np.float64]

    def objective(self, theta: Theta) -> NDArray[np.float64]:
        """The score's coefficient on each column."""
        weights = self.amounts * np.append(theta, 1.0)[self.slots]
        if not np.isfinite(weights).all():
            raise Unsupported("a weight of this model is too large for the objective of a MILP")
        return np.bincount(self.scored, weights, len(self.program.columns)).astype(np.float64, copy=False)

    def decode(self, point: Sequence[int]) -> Assignments:
        return np.array([value.at(point) for value in self.variables], dtype=self.model.dtype)


def lower(model: GroundModel, bits: Sequence[Node] = (), budget: Budget | None = None, flows: bool = True) -> Milp:
    """Without `flows`, required connectivity is left in `networks` for the caller to enforce by cuts."""
    check_terms(model)
    budget = budget or Budget()
    encoder = Encoder(model, Survey(model, bits))
    program = encoder.program
    networks: list[Network] = []
    for constraint in model.constraints:
        budget.check_time()
        program.label = _label(constraint.origin, "constraint")
        for node, holds in demands(constraint.node):
            if holds and isinstance(node, n.Connected):
                networks.append(Network(node.vertices, node.edges, tuple(map(encoder.value, node.args))))
                if flows:
                    networks.pop().add_flow(program)
            else:
                _require(encoder, node, holds)
    entries: list[tuple[int, int, float]] = []
    for term in model.terms:
        budget.check_time()
        program.label = _label(term.origin, "factor")
        entries += _entries(encoder, term)
    program.label = "_hashed"
    variables, truths = [encoder.value(v) for v in model.variables], [encoder.value(bit) for bit in bits]
    table = np.array(entries, dtype=np.float64).reshape(-1, 3)
    scored, slots = table[:, 0].astype(np.intp), table[:, 1].astype(np.intp)
    indicators = {v.index: encoder.choices[v] for v in model.variables if v in encoder.choices}
    return Milp(model, program, variables, truths, indicators, networks, scored, slots, table[:, 2])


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


def _require(encoder: Encoder, node: Node, holds: bool) -> None:
    """Fixes a truth value, with no indicator for it where rows can say the same."""
    program = encoder.program
    match node:
        case n.And() | n.Or():
            truths = map(encoder.value, node.args)
            program.at_least(total(truths if holds else (1 - truth for truth in truths)), 1)
        case n.Xor():
            gates.require_xor(program, [encoder.value(arg) for arg in node.args], holds)
        case n.Within() if not encoder.tabulates(node):
            value = encoder.value(node.args[0])
            possible = Domain.between(value.lo, value.hi)
            allowed = possible & node.allowed if holds else possible - node.allowed
            gates.which_interval(program, value, allowed.intervals)
        case n.Lookup():
            tables.require_allowed(program, [encoder.choice(arg) for arg in node.args], node.table == int(holds))
        case n.AllDifferent() if holds:
            holders = encoder.holders(node.args)
            if holders is None:
                for part in demands(encoder.pairwise_different(node.args)):
                    _require(encoder, *part)
            else:
                for taken in holders:
                    (program.equal if len(holders) == len(node.args) else program.at_most)(taken, 1)
        case _:
            program.equal(encoder.value(node), int(holds))


def _entries(encoder: Encoder, term: Term) -> list[tuple[int, int, float]]:
    """A term's part of the objective: a column, a slot and an amount."""
    value = encoder.value(term.value)
    entries = []
    for cell, indicator in encoder.joint(term.keys).items():
        coefficient = float(term.coefficient[cell])
        if coefficient:
            slot = _FIXED if term.slot is None else int(term.slot[cell])
            amount = gates.gated(encoder.program, indicator, value)
            for column, scale in (*amount.terms.items(), (UNIT, amount.constant)):
                if scale:
                    entries.append((column, slot, coefficient * to_float(scale)))
    return entries
