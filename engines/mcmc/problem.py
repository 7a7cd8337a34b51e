"""What every kind of move needs to know of a model, and what a kind of move is."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.build import TRUE
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import tabulate
from xcd.compiler.globals.alldifferent import AllDifferent
from xcd.compiler.model import GroundModel, Term
from xcd.compiler.nodes import Node, support
from xcd.dsl.errors import NoSolution
from xcd.engines.mcmc.circuit import Wiring
from xcd.engines.mcmc.tables import Tables

# Inside the chains an assignment is a row of doubles.
Rows = NDArray[np.float64]
Weights = NDArray[np.float64]

_LARGEST_TABULATED = 1 << 12


class Problem:
    """A model with its constraints on single variables folded into `domains`. `rules` are the other constraints."""

    def __init__(self, model: GroundModel) -> None:
        self.model = model
        self.tables = Tables(model.terms)
        self.domains = [variable.domain for variable in model.variables]
        self.rules: list[Node] = []
        self.scope: dict[Node | Term, list[int]] = {term: _indices(term.nodes) for term in model.terms}
        for rule in (node for node in model.required if node is not TRUE):
            self.scope[rule] = scope = _indices([rule])
            allowed = _allowed(rule, model.variables[scope[0]]) if len(scope) == 1 else None
            if allowed is None:
                self.rules.append(rule)
            else:
                self.domains[scope[0]] &= allowed
        if not all(self.domains):
            raise NoSolution("no value of one variable satisfies its constraints")
        self.strays = _strays(self.rules)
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
        return Wiring(self.model.variables, self.tables, terms, soft, list(hard), domains, self.strays)

    def narrower(self, variables: Iterable[int], values: Domain) -> list[int]:
        """Those of `variables` that cannot take all of `values`."""
        return [index for index in variables if values - self.domains[index]]


def _strays(rules: Iterable[Node]) -> set[int]:
    """The variables to which a swap within an `alldifferent` may hand a value from outside their declared domain."""
    strays: set[int] = set()
    for rule in rules:
        if isinstance(rule, AllDifferent):
            variables = [arg for arg in rule.args if isinstance(arg, n.Var)]
            values = Domain.union(part for variable in variables for part in variable.domain.intervals)
            strays.update(variable.index for variable in variables if variable.domain != values)
    return strays


def _indices(nodes: Iterable[Node]) -> list[int]:
    return [variable.index for variable in support(nodes)]


def _allowed(rule: Node, variable: n.Var) -> Domain | None:
    test = rule.args[0] if isinstance(rule, n.Not) else rule
    if isinstance(test, n.Within) and test.args[0] is variable:
        return test.allowed if test is rule else variable.domain - test.allowed
    if variable.domain.size > _LARGEST_TABULATED:
        return None
    values = variable.domain.values()
    return Domain.of(values[tabulate([rule], [variable], [values])[0] != 0].tolist())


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
