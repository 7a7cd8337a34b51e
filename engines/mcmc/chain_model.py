"""What every kind of move needs to know of a model, and what a kind of move is."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.domain import Domain
from xcd.compiler.globals.alldifferent import AllDifferent
from xcd.compiler.model import GroundModel, Term
from xcd.compiler.nodes import Node
from xcd.compiler.structure.recognise import normalised, structure_of
from xcd.compiler.structure.rows import Structure
from xcd.compiler.structure.score import term_scope
from xcd.dsl.errors import NoSolution
from xcd.engines.mcmc.circuit import Wiring
from xcd.engines.mcmc.tables import Tables

# Inside the chains an assignment is a row of doubles.
Rows = NDArray[np.float64]
Weights = NDArray[np.float64]


class Cardinality(NamedTuple):
    """The number of the Boolean `items` that hold must be `allowed`."""

    items: frozenset[int]
    allowed: Domain

    def within(self, domains: Sequence[Domain]) -> Cardinality:
        """The same limit, on the items that these domains leave free."""
        free = frozenset(item for item in self.items if domains[item].size > 1)
        held = sum(domains[item].lo for item in self.items)
        return Cardinality(free, self.allowed.preimage(1, held) & Domain.between(0, len(free)))


class ChainModel:
    """A model with its constraints on single variables folded into `domains`. `rules` are the other constraints."""

    def __init__(self, model: GroundModel) -> None:
        self.model = normalised(model)
        structure = structure_of(self.model)
        if structure.impossible:
            raise NoSolution("no assignment satisfies the constraints")
        self.tables = Tables(model.terms)
        self.domains = list(structure.domains)
        self.rules = [rule.node for rule in structure.constraints if rule in structure.scopes]
        self.scope: dict[Node | Term, list[int]] = {term: term_scope(term) for term in model.terms}
        self.scope.update({rule.node: sorted(set(scope)) for rule, scope in structure.scopes.items()})
        self.cardinalities = dict(_cardinalities(structure))
        self.widened = _widened(self.rules)
        self.free = [index for index, domain in enumerate(self.domains) if domain.lo < domain.hi]

    def wiring(
        self,
        moved: Collection[int],
        *,
        built_in: Collection[Node | Term] = (),
        hard: Collection[Node] = (),
        held: Iterable[int] = (),
    ) -> Wiring:
        """The circuit of whatever reads the `moved` variables, less what the moves have `built_in`.

        It also keeps the `held` variables to their domains.
        """
        touched, skipped, strict = set(moved), set(built_in), set(hard)
        needed = {part for part, scope in self.scope.items() if part not in skipped and not touched.isdisjoint(scope)}
        soft = [rule for rule in self.rules if rule in needed and rule not in strict]
        terms = [term for term in self.model.terms if term in needed]
        domains = {index: self.domains[index] for index in held}
        return Wiring(self.model.variables, self.tables, terms, soft, list(hard), domains, self.widened)

    def narrower(self, variables: Iterable[int], values: Domain) -> list[int]:
        """Those of `variables` that cannot take all of `values`."""
        return [index for index in variables if values - self.domains[index]]


def _widened(rules: Iterable[Node]) -> set[int]:
    """The variables to which a swap within an `alldifferent` may hand a value from outside their declared domain."""
    widened: set[int] = set()
    for rule in rules:
        if isinstance(rule, AllDifferent):
            variables = [arg for arg in rule.args if isinstance(arg, n.Var)]
            values = Domain.union(part for variable in variables for part in variable.domain.intervals)
            widened.update(variable.index for variable in variables if variable.domain != values)
    return widened


def _cardinalities(structure: Structure) -> Iterator[tuple[Node, Cardinality]]:
    """The rows that count Boolean variables, all plain or all negated."""
    variables = len(structure.domains)
    for row in (*structure.cardinalities, *structure.clauses):
        items = frozenset(abs(literal) - 1 for literal in row.literals)
        if max(items) >= variables:
            continue
        if min(row.literals) > 0:
            yield row.constraint.node, Cardinality(items, row.allowed)
        elif max(row.literals) < 0:
            yield row.constraint.node, Cardinality(items, row.allowed.preimage(-1, len(items)))


@dataclass(eq=False)
class Move:
    """A Markov kernel on some variables, reversible for exp(beta * score - penalty * distance from valid).

    `keeps` are the constraints that it never breaks. With `connects` it is known to join all the assignments that
    satisfy them and its variables' domains.
    """

    name: str
    variables: Sequence[int]
    wiring: Wiring
    keeps: Collection[Node]
    connects: bool

    # Called as `walk(circuit, state, own, beta, penalty, thin, out)`: fills each row of `out` after `thin` more steps.
    walk: ClassVar[Any]

    @property
    def sweep(self) -> int:
        """About how many steps give every variable a chance to change."""
        return len(self.variables)

    def own(self, weights: Weights) -> Any:
        """The arrays that `walk` needs beside the circuit, scratch among them."""
        raise NotImplementedError


class Space(Move):
    """A move on a set so regular that it can be counted, and drawn from uniformly."""

    def log_size(self) -> float:
        raise NotImplementedError

    def scatter(self, rows: Rows, rng: np.random.Generator) -> None:
        """Overwrite this move's variables in each row with a uniform draw."""
        raise NotImplementedError
