"""A model as few clauses over Booleans, with its score as weights on literals."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.budget import Budget
from xcd.compiler.build import FALSE, Builder
from xcd.compiler.cnf.lower import lower
from xcd.compiler.domain import BOOLEAN
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import Constraint, GroundModel, Term
from xcd.compiler.nodes import Node, domain_of, variable
from xcd.dsl.errors import Unsupported
from xcd.engines.exact.clauses.defined import determined
from xcd.engines.exact.clauses.simplify import Simplifier, plain_clauses

_MOST_WEIGHTS = 20_000
_MOST_LITERALS = 400_000
_TOO_MANY = "there are too many clauses to compile"


class Reduction:
    """`clauses` are over `1..size`. Their distinct models on the `counted` variables are the solutions.

    Under theta, `weight_literals[i]` adds `amounts[i] * theta[slots[i]]` to the score, or `amounts[i]` where the
    slot is -1. `events` are truth values to keep a literal for.
    """

    def __init__(self, model: GroundModel, budget: Budget, events: Sequence[Node] = ()) -> None:
        self._model = model
        if any(term.value.real for term in model.terms):
            raise Unsupported("a factor is a real function that clauses cannot weigh")
        if sum(term.coefficient.size * (term.value.width - 1 or 1) for term in model.terms) > _MOST_WEIGHTS:
            raise Unsupported("the factors have too many entries to be weights on literals")
        if len(model.constraints) > _MOST_LITERALS // 3:
            raise Unsupported(_TOO_MANY)
        builder = Builder()
        weights = [weight for term in model.terms for weight in _weights(builder, term)]
        self._cnf = cnf = lower(model, [*events, *(event for event, _, _ in weights)])
        if len(cnf.formula.literals) > _MOST_LITERALS:
            raise Unsupported(_TOO_MANY)
        shown = range(len(model.variables)) if model.projection is None else model.projection
        counted = {number for index in shown for number in cnf.columns[index]}
        self._simplifier = Simplifier(plain_clauses(cnf.formula), counted, set(map(abs, cnf.bits)), budget)
        counted = self._simplifier.counted
        self._originals = sorted(counted | {abs(literal) for clause in self._simplifier.clauses for literal in clause})
        self._numbers = {sign * old: sign * new for new, old in enumerate(self._originals, 1) for sign in (1, -1)}
        self.size = len(self._originals)
        self.clauses = [[self._numbers[literal] for literal in clause] for clause in self._simplifier.clauses]
        if model.projection is None:
            self.counted = set(range(1, self.size + 1))
        else:
            self.counted = determined(self.clauses, self.size, {self._numbers[number] for number in counted}, budget)
        literals = [self._numbers[literal] for literal in cnf.bits]
        self.event_literals = dict(zip(events, literals, strict=False))
        self.weight_literals = np.array(literals[len(events) :], dtype=np.intp)
        self.amounts = np.array([amount for _, amount, _ in weights], dtype=np.float64)
        self.slots = np.array([slot for _, _, slot in weights], dtype=np.intp)

    def rows(self, truths: NDArray[np.bool_]) -> Assignments:
        """Assignments of the model from models of the clauses, one a column."""
        full = np.zeros((self._cnf.formula.variables + 1, truths.shape[1]), dtype=bool)
        full[self._originals] = truths
        self._simplifier.restore(full)
        return self._cnf.decode(full[1 : self._cnf.spelled + 1].T)

    @cached_property
    def boolean_model(self) -> GroundModel:
        """The clauses and weights as a model of their own, with every variable counted."""
        builder, variables = Builder(), tuple(variable(index, BOOLEAN) for index in range(self.size))

        def node(literal: int) -> Node:
            return variables[literal - 1] if literal > 0 else builder.negation(variables[-literal - 1])

        weights = zip(self.weight_literals.tolist(), self.amounts, self.slots, strict=True)
        return GroundModel(
            variables,
            tuple(Constraint(builder.disjunction(map(node, clause))) for clause in self.clauses),
            tuple(
                Term((), np.array(amount), None if slot < 0 else np.array(slot), node(literal))
                for literal, amount, slot in weights
            ),
            start=self._model.start,
        )


def _weights(builder: Builder, term: Term) -> Iterator[tuple[Node, float, int]]:
    """For each entry of a term: the event in which it counts, its amount, and its slot or -1."""
    for cell, value in itertools.product(np.ndindex(term.coefficient.shape), domain_of(term.value)):
        if amount := float(term.coefficient[cell]) * value:
            tests = [builder.equals(key, key.lo + at) for key, at in zip(term.keys, cell, strict=True)]
            event = builder.conjunction([*tests, builder.equals(term.value, value)])
            if event is not FALSE:
                yield event, amount, -1 if term.slot is None else int(term.slot[cell])
