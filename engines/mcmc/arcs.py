"""Reading a tour from rules on arcs: they are `connected`, and each vertex has one in and one out, or two edges."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xcd.compiler import nodes as n
from xcd.compiler.domain import Domain
from xcd.compiler.globals.alldifferent import AllDifferent
from xcd.compiler.globals.connected import Connected
from xcd.compiler.structure.recognise import structure_of
from xcd.engines.mcmc.chain_model import ChainModel

# The moves keep tables over all pairs of vertices.
_FEWEST_VERTICES, _MOST_VERTICES = 4, 2000
_TAIL, _HEAD = 0, 1
# In place of the variable of an arc that every solution has.
ALWAYS = -1


class Arc(NamedTuple):
    """It is driven when its `literal` holds, which is when its `variable` has this `value`."""

    ends: tuple[int, int]
    literal: int
    variable: int
    value: int


@dataclass(frozen=True)
class Network:
    """The solutions of the `rules` are the tours along the `arcs`. A tour gives each of their variables its value.

    So it does those of the `twins`, which are the same arcs in other variables, as `next[a] == b` is of `drive[a, b]`.
    """

    vertices: int
    arcs: Sequence[Arc]
    twins: Sequence[Arc]
    directed: bool
    rules: Sequence[n.Node]


class _Count(NamedTuple):
    """How many of some open literals a `rule` lets hold."""

    allowed: Domain
    rule: n.Node


Counts = dict[frozenset[int], _Count]


def networks(problem: ChainModel) -> Iterator[Network]:
    joined = [rule for rule in problem.rules if isinstance(rule, Connected)]
    joined = [rule for rule in joined if _FEWEST_VERTICES <= rule.vertices <= _MOST_VERTICES]
    if not joined:
        return
    _strike_taken_values(problem)
    counts = _open_counts(problem)
    for rule in joined:
        arcs = _arcs(problem, rule)
        if not any(arc.literal for arc in arcs):
            continue
        degrees = _Degrees(problem, counts, rule.vertices, arcs)
        rules = degrees.one_in_and_one_out()
        directed = rules is not None
        if (rules := rules if directed else degrees.two_edges()) is None:
            continue
        ties = degrees.twins(directed)
        if directed and len(ties) == len(arcs):
            rules += _Degrees(problem, counts, rule.vertices, list(ties)).one_in_and_one_out() or []
        yield Network(rule.vertices, arcs, list(ties), directed, [rule, *rules, *ties.values()])


def _strike_taken_values(problem: ChainModel) -> None:
    """Within an `alldifferent`, a fixed variable's value is no other's. No domain is cut to less than two values."""
    for rule in problem.rules:
        if isinstance(rule, AllDifferent):
            indices = [arg.index for arg in rule.args if isinstance(arg, n.Var)]
            taken = Domain.of(problem.domains[index].lo for index in indices if problem.domains[index].size == 1)
            for index in indices:
                if (left := problem.domains[index] - taken).size > 1:
                    problem.domains[index] = left


def _truth(problem: ChainModel, literal: int) -> bool | None:
    """None unless its variable's domain settles it."""
    literals = structure_of(problem.model).literals
    variable = literals.variables[literals.variable(literal)]
    if (domain := problem.domains[variable.index]) is variable.domain and domain.size > 1:
        return None
    inside = domain & literals.values(literal)
    return None if inside and inside != domain else bool(inside)


def _open_counts(problem: ChainModel) -> Counts:
    """The cardinalities, less their literals that are settled."""
    counts: Counts = {}
    for row in structure_of(problem.model).cardinalities:
        truths = {literal: _truth(problem, literal) for literal in row.literals}
        still_open = frozenset(literal for literal, truth in truths.items() if truth is None)
        allowed = row.allowed.preimage(1, sum(map(bool, truths.values()))) & Domain.between(0, len(still_open))
        counts[still_open] = _Count(allowed, row.constraint.node)
    return counts


def _arc(problem: ChainModel, ends: tuple[int, int], literal: int) -> Arc | None:
    """None unless the literal holds for just one value."""
    literals = structure_of(problem.model).literals
    variable, values = literals.variable(literal), literals.values(literal)
    return Arc(ends, literal, variable, values.lo) if values.size == 1 else None


def _arcs(problem: ChainModel, rule: Connected) -> list[Arc]:
    """Those that can be driven. Empty unless each has a pair of ends, and a value of a variable, all to itself."""
    literals, arcs = structure_of(problem.model).literals, []
    for ends, pick in zip(rule.edges, rule.args, strict=True):
        if isinstance(pick, n.Const):
            arcs.append(Arc(ends, 0, ALWAYS, 0))
        elif not (literal := literals.read(pick)) or not (arc := _arc(problem, ends, literal)):
            return []
        elif (truth := _truth(problem, literal)) is not False:
            arcs.append(Arc(ends, 0, ALWAYS, 0) if truth else arc)
    chosen = [arc.literal for arc in arcs if arc.literal]
    return arcs if len(set(chosen)) == len(chosen) and len({arc.ends for arc in arcs}) == len(arcs) else []


class _Degrees:
    """Finds the rules that fix the vertices' degrees. Each method gives None where it cannot show that they do."""

    def __init__(self, problem: ChainModel, counts: Counts, vertices: int, arcs: Sequence[Arc]) -> None:
        self._problem, self._counts, self._arcs = problem, counts, arcs
        self._at: list[list[list[Arc]]] = [[[] for _ in range(vertices)] for _ in (_TAIL, _HEAD)]
        self._of_variable: dict[int, list[Arc]] = {}
        for arc in arcs:
            for end in _TAIL, _HEAD:
                self._at[end][arc.ends[end]].append(arc)
            if arc.literal:
                self._of_variable.setdefault(arc.variable, []).append(arc)

    def one_in_and_one_out(self) -> list[n.Node] | None:
        for end in _TAIL, _HEAD:
            if distinct := self._permutation(end):
                return [distinct]
        if not all(self._is_switch(arcs) or self._is_choice(arcs) for arcs in self._of_variable.values()):
            return None
        return self._exactly(1, [*self._at[_TAIL], *self._at[_HEAD]])

    def two_edges(self) -> list[n.Node] | None:
        is_simple = len({frozenset(arc.ends) for arc in self._arcs}) == len(self._arcs)
        if not is_simple or not all(map(self._is_switch, self._of_variable.values())):
            return None
        return self._exactly(2, [out + back for out, back in zip(*self._at, strict=True)])

    def twins(self, directed: bool) -> dict[Arc, n.Node]:
        """Arcs in other variables, where a tour fixes those, each with the rule that ties it to its like."""
        of_literal = {arc.literal: arc for arc in self._arcs if arc.literal}
        tied: dict[int, dict[Arc, n.Node]] = {}
        for pair, count in self._counts.items():
            if len(pair) != 2 or count.allowed != Domain.between(1, 1):
                continue
            for (own, other), sign in itertools.product(itertools.permutations(pair), (1, -1)):
                arc = of_literal.get(sign * own)
                twin = arc and _arc(self._problem, arc.ends, -sign * other)
                if twin and twin.variable not in self._of_variable:
                    tied.setdefault(twin.variable, {})[twin] = count.rule
        found: dict[Arc, n.Node] = {}
        taken: set[tuple[int, int]] = set()
        for _, ties in sorted(tied.items()):
            twins, ends = list(ties), {twin.ends for twin in ties}
            is_fixed = self._is_switch(twins) or (directed and self._names_neighbour(twins))
            if is_fixed and taken.isdisjoint(ends):
                found |= ties
                taken |= ends
        return found

    def _names_neighbour(self, twins: Sequence[Arc]) -> bool:
        """Whether they are all the arcs out of a vertex, or all into one, and each has a value of its own."""
        sides = (self._at[end][twins[0].ends[end]] for end in (_TAIL, _HEAD))
        is_whole = sorted(twin.ends for twin in twins) in (sorted(arc.ends for arc in side) for side in sides)
        return is_whole and len({twin.value for twin in twins}) == len(twins)

    def _is_switch(self, arcs: Sequence[Arc]) -> bool:
        """Whether the variable of these arcs only turns one on and off."""
        return len(arcs) == 1 and self._problem.domains[arcs[0].variable].size == 2

    def _is_choice(self, arcs: Sequence[Arc]) -> bool:
        """Whether these are all the arcs out of a vertex, or all into one, and all the values of one variable."""
        if not arcs or not arcs[0].literal or len(arcs) != self._problem.domains[arcs[0].variable].size:
            return False
        return any(self._of_variable[arcs[0].variable] == arcs == self._at[end][arcs[0].ends[end]] for end in (0, 1))

    def _exactly(self, degree: int, groups: Sequence[Sequence[Arc]]) -> list[n.Node] | None:
        rules = []
        for arcs in groups:
            literals = [arc.literal for arc in arcs if arc.literal]
            wanted = degree - (len(arcs) - len(literals))
            if (not literals and not wanted) or self._is_choice(arcs):
                continue
            count = self._counts.get(frozenset(literals))
            if count is None:
                count, wanted = self._counts.get(frozenset(-literal for literal in literals)), len(literals) - wanted
            if count is None or count.allowed != Domain.between(wanted, wanted):
                return None
            rules.append(count.rule)
        return rules

    def _permutation(self, end: int) -> n.Node | None:
        """The `alldifferent` of variables that each name the neighbour of the vertex at this `end` of their arcs."""
        if any(len(arcs) != 1 for side in self._at for arcs in side if not all(arc.literal for arc in arcs)):
            return None
        named = {(arc.value, arc.ends[1 - end]) for arc in self._arcs if arc.literal}
        vertex_of = dict(named)
        if not len(named) == len(vertex_of) == len(set(vertex_of.values())):
            return None
        for vertex, arcs in enumerate(self._at[end]):
            if not arcs or (arcs[0].literal and self._of_variable[arcs[0].variable] != arcs):
                return None
            if arcs[0].literal:
                # A vertex may name itself, which `connected` then rules out.
                others = self._problem.domains[arcs[0].variable] - Domain.of(arc.value for arc in arcs)
                if any(vertex_of.get(value) != vertex for value in others):
                    return None
        for rule in self._problem.rules:
            if isinstance(rule, AllDifferent) and all(isinstance(arg, n.Var | n.Const) for arg in rule.args):
                own = [arg for arg in rule.args if isinstance(arg, n.Var) and arg.index in self._of_variable]
                rest = [self._domain_of(arg) for arg in set(rule.args).difference(own)]
                fixed = {domain.lo for domain in rest if domain.size == 1} - vertex_of.keys()
                if len(set(own)) == len(own) == len(self._of_variable) == len(rule.args) - len(fixed):
                    return rule
        return None

    def _domain_of(self, node: n.Node) -> Domain:
        return self._problem.domains[node.index] if isinstance(node, n.Var) else n.domain_of(node)
