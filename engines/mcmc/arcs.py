"""Reading a tour from rules on arcs: they are `connected`, and each vertex has one in and one out, or two edges."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xcd.compiler import nodes as n
from xcd.compiler.domain import Domain
from xcd.compiler.globals.alldifferent import AllDifferent
from xcd.compiler.globals.connected import Connected
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.structure.rows import Row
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
    """The solutions of the `rules` are the tours along the `arcs`. A tour gives each of their variables its value."""

    vertices: int
    arcs: Sequence[Arc]
    directed: bool
    rules: Sequence[n.Node]


def networks(problem: ChainModel) -> Iterator[Network]:
    for rule in problem.rules:
        if not isinstance(rule, Connected) or not _FEWEST_VERTICES <= rule.vertices <= _MOST_VERTICES:
            continue
        if arcs := _arcs(problem, rule):
            degrees = _Degrees(problem, rule.vertices, arcs)
            if (rules := degrees.one_in_and_one_out()) is not None:
                yield Network(rule.vertices, arcs, True, [rule, *rules])
            elif (rules := degrees.two_edges()) is not None:
                yield Network(rule.vertices, arcs, False, [rule, *rules])


def _arcs(problem: ChainModel, rule: Connected) -> list[Arc]:
    """Empty unless each has a pair of ends, and a value of a free variable, all to itself."""
    literals, arcs = structure_of(problem.model).literals, []
    for ends, pick in zip(rule.edges, rule.args, strict=True):
        if isinstance(pick, n.Const):
            arcs.append(Arc(ends, 0, ALWAYS, 0))
            continue
        if not (literal := literals.read(pick)):
            return []
        variable, values = literals.variable(literal), literals.values(literal)
        if values.size != 1 or values.lo not in problem.domains[variable] or problem.domains[variable].size == 1:
            return []
        arcs.append(Arc(ends, literal, variable, values.lo))
    chosen = [arc.literal for arc in arcs if arc.literal]
    return arcs if len(set(chosen)) == len(chosen) and len(set(rule.edges)) == len(arcs) else []


class _Degrees:
    """Finds the rules that fix the vertices' degrees. Each method gives None where it cannot show that they do."""

    def __init__(self, problem: ChainModel, vertices: int, arcs: Sequence[Arc]) -> None:
        self._problem, self._arcs = problem, arcs
        self._at: list[list[list[Arc]]] = [[[] for _ in range(vertices)] for _ in (_TAIL, _HEAD)]
        self._of_variable: dict[int, list[Arc]] = {}
        for arc in arcs:
            for end in _TAIL, _HEAD:
                self._at[end][arc.ends[end]].append(arc)
            if arc.literal:
                self._of_variable.setdefault(arc.variable, []).append(arc)
        rows = structure_of(problem.model).cardinalities
        self._rows: dict[frozenset[int], Row] = {frozenset(row.literals): row for row in rows}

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
            row = self._rows.get(frozenset(literals))
            if row is None:
                row, wanted = self._rows.get(frozenset(-literal for literal in literals)), len(literals) - wanted
            if row is None or row.allowed != Domain.between(wanted, wanted):
                return None
            rules.append(row.constraint.node)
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
            if isinstance(rule, AllDifferent) and set(self._problem.scope[rule]) == self._of_variable.keys():
                rest = [arg for arg in rule.args if not isinstance(arg, n.Var)]
                if all(isinstance(arg, n.Const) and arg.value not in vertex_of for arg in rest):
                    return rule
        return None
