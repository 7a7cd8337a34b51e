"""A chain of variables, whose rules and factors join only neighbours, as a network with a node for each value."""

from __future__ import annotations

import heapq
import itertools
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike

from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import Column, Evaluator
from xcd.compiler.model import GroundModel, Term
from xcd.compiler.nodes import Node, Var
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import Unsupported
from xcd.engines.exact.paths.forms import Forms, chain_order
from xcd.engines.exact.paths.scores import Cancellation, Ledger, Network, check_size, path_graph
from xcd.engines.exact.paths.steps import (
    Neighbours,
    Payments,
    Product,
    Step,
    Written,
    as_one_product,
    separated,
    wide_tables,
)
from xcd.engines.shared.race import Cost
from xcd.engines.shared.sum_product import Lists, SumProduct, seconds_to_pass

_STEPS_TO_JUDGE_BY = 3
_FEW_PAIRS = 1 << 14
_SECONDS_A_LAYOUT = 5e-3
_SECONDS_AN_ARC_LAID_OUT = 1e-6
_SECONDS_A_TERM = 2e-5


@dataclass
class _Scope:
    """The rules and terms on one variable or on two neighbours. Each goes by the number of its form."""

    rules: dict[int, Node] = field(default_factory=dict)
    terms: list[tuple[int, Term]] = field(default_factory=list)
    # The terms that may be written as sums of several products.
    separate: set[int] = field(default_factory=set)


@dataclass(frozen=True, eq=False)
class Chain:
    """`own[i]` reads only `variables[i]`, and `between[i]` reads the next one too.

    `domains[i]` numbers the variable's domain. Steps that are shifted copies of each other have the same entry in
    `originals`: the position of the first of them.
    """

    model: GroundModel
    variables: list[Var]
    domains: list[int]
    own: list[_Scope]
    between: list[_Scope]
    originals: list[int]
    cancellation: Cancellation
    _laid_out: dict[int, Step] = field(default_factory=dict)

    def costs(self, budget: Budget) -> Iterator[Cost]:
        """What the network takes to build and pass over, judged by its largest steps: first a guess, then for sure."""
        copies = Counter(self.originals)
        judged = heapq.nlargest(_STEPS_TO_JUDGE_BY, copies, key=lambda at: copies[at] * self._pairs(at))
        weights = [copies[at] for at in judged]

        def seconds(arcs_a_step: float) -> float:
            layouts = len(copies) * (_SECONDS_A_LAYOUT + arcs_a_step * _SECONDS_AN_ARC_LAID_OUT)
            return len(self.model.terms) * _SECONDS_A_TERM + layouts + seconds_to_pass(len(self.between) * arcs_a_step)

        if max(map(self._pairs, judged)) > _FEW_PAIRS:
            runs = fmean([self._neighbours(at).estimated_runs(budget) for at in judged], weights)
            yield Cost(seconds(runs), risk=1.0)
        arcs = fmean([len(self._step(at, budget).tails) for at in judged], weights)
        check_size(int(arcs * len(self.between)), 0, budget)
        yield Cost(seconds(arcs), sure=True)

    def network(self, budget: Budget) -> Network:
        steps = self._steps(budget)
        values = self._values()
        # Node 0 is the source. Each variable's values follow it, with a step's lanes between them, and then the sink.
        sizes = [len(column) + step.lane_nodes for column, step in zip(values, steps, strict=False)]
        first_nodes = list(itertools.accumulate(sizes, initial=1))
        graph = self._graph(steps, values, first_nodes)

        ledger = Ledger(graph, len(self.model.start))
        self._score_values(ledger, values, first_nodes, budget)
        self._score_steps(ledger, steps, graph.node_count + len(values[0]), budget)
        return ledger.network()

    def _score_values(self, ledger: Ledger, values: list[Column], first_nodes: list[int], budget: Budget) -> None:
        """Enters the rules and terms on one variable. Each form is worked out once for each domain."""
        breaks: dict[tuple[int, int], Column] = {}
        payments: dict[tuple[int, int], Payments] = {}
        for variable, domain, scope, column, first in zip(
            self.variables, self.domains, self.own, values, first_nodes, strict=True
        ):
            budget.check_time()
            for form, rule in scope.rules.items():
                if (domain, form) not in breaks:
                    breaks[domain, form] = Evaluator([rule]).given({variable: column}, len(column))[0] == 0
                ledger.closed[first : first + len(column)] |= breaks[domain, form]
            for form, term in scope.terms:
                if (domain, form) not in payments:
                    product, nodes = Product(1.0, (term.value,)), np.arange(len(column))
                    payments[domain, form] = Payments.of(term.keys, product, nodes, {variable: column})
                paid = payments[domain, form]
                ledger.add(term, first + paid.events, paid.cells, paid.values)

    def _score_steps(self, ledger: Ledger, steps: list[Step], first: int, budget: Budget) -> None:
        """Enters the terms on two neighbours. `first` is the event of the first step's first arc."""
        for scope, step in zip(self.between, steps, strict=True):
            budget.check_time()
            for form, term in scope.terms:
                for paid in step.payments[form]:
                    ledger.add(term, first + paid.events, paid.cells, paid.values)
            first += len(step.tails)

    def _pairs(self, at: int) -> int:
        """How many pairs of values a step has to tell apart, at worst."""
        scope = self.between[at]
        return self.variables[at].domain.size * self.variables[at + 1].domain.size if scope.rules or scope.terms else 0

    def _neighbours(self, at: int) -> Neighbours:
        scope = self.between[at]
        terms = {
            form: Written(term, separated(term.value) if form in scope.separate else [as_one_product(term.value)])
            for form, term in dict(scope.terms).items()
        }
        return Neighbours(self.variables[at], self.variables[at + 1], list(scope.rules.values()), terms)

    def _step(self, at: int, budget: Budget) -> Step:
        original = self.originals[at]
        if original not in self._laid_out:
            self._laid_out[original] = self._neighbours(original).lay_out(budget)
        return self._laid_out[original]

    def _steps(self, budget: Budget) -> list[Step]:
        steps = []
        arcs = entries = 0
        for at in range(len(self.between)):
            step = self._step(at, budget)
            steps.append(step)
            arcs += len(step.tails) + self.variables[at + 1].domain.size
            entries += self.variables[at].domain.size * sum(term.slot is not None for _, term in self.own[at].terms)
            for form, term in self.between[at].terms:
                if term.slot is not None:
                    entries += sum(len(paid.events) for paid in step.payments[form])
            check_size(arcs, entries, budget)
        return steps

    def _values(self) -> list[Column]:
        examples = dict(zip(self.domains, self.variables, strict=True))
        values = {domain: variable.domain.values() for domain, variable in examples.items()}
        return [values[domain] for domain in self.domains]

    def _graph(self, steps: list[Step], values: list[Column], first_nodes: list[int]) -> SumProduct:
        sink = first_nodes[-1] + len(values[-1])
        degrees: list[ArrayLike] = [
            [0],
            np.ones(len(values[0]), dtype=np.int32),
            *(step.degrees for step in steps),
            [len(values[-1])],
        ]
        tails = [
            np.zeros(len(values[0]), dtype=np.int32),
            *(first + step.tails for first, step in zip(first_nodes, steps, strict=False)),
            np.arange(first_nodes[-1], sink, dtype=np.int32),
        ]
        sets, value = np.full(sink + 1, -1, dtype=np.int32), np.zeros(sink + 1, dtype=np.int64)
        for variable, column, first in zip(self.variables, values, first_nodes, strict=True):
            sets[first : first + len(column)] = variable.index
            value[first : first + len(column)] = column
        return path_graph(Lists.of(np.concatenate(degrees), np.concatenate(tails)), sets, value)


def find_chain(model: GroundModel, cancellation: Cancellation, budget: Budget) -> Chain:
    """Raises `Unsupported` unless the model is a chain."""
    if len(model.variables) < 2 or model.dtype is object:
        raise Unsupported("a chain needs two variables or more, with values of at most 62 bits")
    rules = [rule.node for rule in structure_of(model).constraints]
    variables = chain_order(
        model.variables, itertools.chain(([rule] for rule in rules), (t.nodes for t in model.terms))
    )
    check_size(2 * sum(variable.domain.size for variable in variables), 0, budget)
    forms = Forms(variables)
    own, between = [_Scope() for _ in variables], [_Scope() for _ in variables[1:]]

    def scope_of(positions: tuple[int, ...]) -> _Scope:
        if len(positions) == 2:
            return between[positions[0]]
        return own[positions[0] if positions else 0]

    for rule in rules:
        form = forms.of(rule)
        scope_of(form.positions).rules[form.number] = rule

    # For each form of value that separates into several products, the size of the largest; 0 for any other.
    sizes: dict[int, float] = {}
    for term in model.terms:
        budget.check_time()
        form = forms.together(term.nodes)
        scope = scope_of(form.positions)
        if len(form.positions) == 2:
            value = forms.of(term.value).number
            if value not in sizes:
                products = separated(term.value)
                sizes[value] = max(product.size for product in products) if len(products) > 1 else 0.0
            separate = sizes[value] > 0 and cancellation.allows(term, sizes[value])
            form = forms.together(term.nodes, (separate, *map(forms.digest, wide_tables(term))))
            if separate:
                scope.separate.add(form.number)
        scope.terms.append((form.number, term))

    domains = [forms.of(variable).number for variable in variables]
    first_seen: dict[Hashable, int] = {}
    originals = []
    for at, scope in enumerate(between):
        content = domains[at], domains[at + 1], frozenset(scope.rules), frozenset(number for number, _ in scope.terms)
        originals.append(first_seen.setdefault(content, at))
    return Chain(model, variables, domains, own, between, originals, cancellation)
