"""What is learnt about a model before it is lowered, so that each part gets the encoding that a modeller would pick."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence

from xcd.compiler import nodes as n
from xcd.compiler.build import Builder
from xcd.compiler.globals.base import Global
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, Var, domain_of, walk
from xcd.compiler.shapes import Kind
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.structure.rows import Structure

# Up to these many values, a variable gets an indicator for each: if a test of it is not convex, if it must differ
# from another, and if it is in an `alldifferent` or an index is computed from it.
_FEW_VALUES, _MOST_COLOURS, _MANY_VALUES = 32, 64, 256

Group = tuple[Node, ...]


def size_of(node: Node) -> int:
    return node.domain.size if isinstance(node, Var) else node.width


def variable_names(model: GroundModel) -> list[tuple[str, Kind]]:
    """What the user calls each variable, and its kind."""
    names: list[tuple[str, Kind]] = [(f"_v{variable.index}", "int") for variable in model.variables]
    for block in model.declared.values():
        for name, node in zip(block.cell_names(), block.nodes, strict=True):
            if isinstance(node, Var):
                names[node.index] = (name, block.kind)
    return names


def is_equation_of_two(node: Node) -> bool:
    """Whether it has the form `x == y + c`."""
    if not isinstance(node, n.Within) or not isinstance(total := node.args[0], n.Sum):
        return False
    return total.coefficients == (1, -1) and node.allowed.size == 1 and all(type(arg) is Var for arg in total.args)


def as_logic(builder: Builder, node: n.Within) -> Node | None:
    """A comparison of a sum of truth values as `and`, `or` or `xor`, if it is one."""
    total = node.args[0]
    if not isinstance(total, n.Sum) or not all((arg.lo, arg.hi) == (0, 1) for arg in total.args):
        return None
    for holds, values in (True, node.allowed), (False, domain_of(total) - node.allowed):
        if values.size != 1 or not (values.lo in (total.lo, total.hi) or total.width == 3):
            continue
        signed = zip(total.coefficients, total.args, strict=True)
        raising = [arg if scale > 0 else builder.negation(arg) for scale, arg in signed]
        if values.lo == total.lo:
            logic = builder.negation(builder.disjunction(raising))
        else:
            logic = builder.conjunction(raising) if values.lo == total.hi else builder.parity(raising)
        return logic if holds else builder.negation(logic)
    return None


class Survey:
    """`one_hot` and `binary` are the variables to write as indicators and as digits.

    `narrow_support` has the variables of each node that reads at most two, and `uses` counts each node's readers.
    `pairings` has, for a product of two Booleans, the groups summing to 1 that they are in, where most products
    between those groups occur.
    """

    def __init__(self, model: GroundModel, bits: Sequence[Node]) -> None:
        self.builder = Builder()
        self.names = variable_names(model)
        self.narrow_support: dict[Node, tuple[Var, ...]] = {}
        self.one_hot: set[Node] = {v for v in model.variables if self.names[v.index][1] == "label"}
        self.binary: set[Node] = set()
        self.uses: Counter[Node] = Counter()
        self._linearised: dict[Node, Node] = {}
        structure = structure_of(model)
        unary = set(structure.unary)
        rules = [constraint.node for constraint in model.constraints if constraint not in unary]
        valued = [*bits, *(node for term in model.terms for node in term.nodes)]
        nodes = self._with_globals_opened(walk([*rules, *valued]))
        for node in nodes:
            self._note(node)
        self._by_value(key for term in model.terms for key in term.keys)
        self._note_tests(nodes, self._needed_false(rules, valued))
        self._distinct: dict[Node, set[Node]] = {}
        for rule in structure.all_different:
            for arg in rule.node.args:
                self._distinct.setdefault(arg, set()).add(rule.node)
        self.pairings = _pairings(structure, nodes)

    def differ(self, a: Node, b: Node) -> bool:
        """Whether a constraint keeps the two apart."""
        return a is not b and not self._distinct.get(a, set()).isdisjoint(self._distinct.get(b, ()))

    def linearised(self, node: Global) -> Node:
        if node not in self._linearised:
            self._linearised[node] = node.linearised(self.builder)
        return self._linearised[node]

    def _with_globals_opened(self, nodes: list[Node]) -> list[Node]:
        """Arguments come first. A global that has rows of its own seldom needs its plain form, which may be large."""
        fresh = nodes
        while opened := [self.linearised(node) for node in fresh if isinstance(node, Global) and not _has_rows(node)]:
            seen = set(nodes)
            fresh = [node for node in walk(opened, seen.__contains__) if node not in seen]
            nodes = nodes + fresh
        return nodes

    def _note(self, node: Node) -> None:
        if isinstance(node, Var):
            self.narrow_support[node] = (node,)
        elif all(arg in self.narrow_support for arg in node.args):
            read = {variable for arg in node.args for variable in self.narrow_support[arg]}
            if len(read) <= 2:
                self.narrow_support[node] = tuple(sorted(read, key=lambda variable: variable.index))
        if not isinstance(node, n.Not):
            self.uses.update(arg.args[0] if isinstance(arg, n.Not) else arg for arg in node.args if arg.args)
        match node:
            case n.Lookup():
                self._by_value(node.args)
            case n.Select() if not node.args[0].boolean:
                self._by_value(node.args[:1])
            case Global() if node.by_value:
                self._by_value(arg for arg in node.args if size_of(arg) <= _MANY_VALUES)
            case n.Bit():
                self.binary.update(self.narrow_support.get(node, ()))

    def _by_value(self, keys: Iterable[Node]) -> None:
        for key in keys:
            read = self.narrow_support.get(key, ())
            if len(read) == 1 and (key is read[0] or size_of(read[0]) <= min(2 * key.width, _MANY_VALUES)):
                self.one_hot.add(read[0])

    def _needed_false(self, rules: Sequence[Node], valued: Sequence[Node]) -> set[Node]:
        """The nodes that some row must be able to make false, or whose value is read."""
        needed: set[tuple[Node, bool]] = set()
        pending = [(node, True) for node in (*rules, *valued)] + [(node, False) for node in valued]
        while pending:
            node, holds = need = pending.pop()
            if not node.args or need in needed:
                continue
            needed.add(need)
            if isinstance(node, n.Not | n.And | n.Or):
                pending += [(arg, holds != isinstance(node, n.Not)) for arg in node.args if arg.args]
            elif node in self._linearised:
                pending.append((self._linearised[node], holds))
            else:
                pending += [(arg, either) for arg in node.args if arg.args for either in (True, False)]
        return {node for node, holds in needed if not holds}

    def _note_tests(self, nodes: Sequence[Node], needed_false: set[Node]) -> None:
        """A bound on a quantity is a row. A variable whose values are told apart is a choice."""
        cuts: dict[Node, set[int]] = {}
        for node in nodes:
            if not isinstance(node, n.Within):
                continue
            subject, allowed = node.args[0], node.allowed
            if isinstance(subject, Var):
                ends = {end for lo, hi in allowed.intervals for end in (lo, hi + 1)} - {subject.lo, subject.hi + 1}
                cuts.setdefault(subject, set()).update(ends)
                is_convex = len(ends) <= (1 if node in needed_false else 2) and len(allowed.intervals) == 1
                if not is_convex and size_of(subject) <= _FEW_VALUES:
                    self.one_hot.add(subject)
            elif is_equation_of_two(node) and node in needed_false:
                are_colours = all(2 < domain_of(arg).size <= _MOST_COLOURS for arg in subject.args)
                self.one_hot.update(subject.args if are_colours else ())
        self.one_hot.update(v for v, own in cuts.items() if _is_cut_finely(size_of(v), len(own)))


def _is_cut_finely(values: int, cuts: int) -> bool:
    return values == 2 or (cuts > 1 and 2 * cuts >= values - 1)


def _has_rows(node: Global) -> bool:
    return type(node).milp_rows is not Global.milp_rows


def _pairings(structure: Structure, nodes: Sequence[Node]) -> dict[Node, tuple[Group, Group]]:
    groups: dict[Node, list[Group]] = {}
    for row in structure.cardinalities:
        if row.allowed.intervals == ((1, 1),):
            group = tuple(map(structure.literals.node, row.literals))
            for member in group if all(isinstance(member, Var) for member in group) else ():
                groups.setdefault(member, []).append(group)
    options = {
        node: [(a, b) for a, b in itertools.product(*(groups.get(arg, ()) for arg in node.args)) if a is not b]
        for node in nodes
        if isinstance(node, n.And) and len(node.args) == 2
    }
    uses = Counter(pair for pairs in options.values() for pair in pairs)
    busiest = {node: max(pairs, key=uses.__getitem__) for node, pairs in options.items() if pairs}
    return {node: (a, b) for node, (a, b) in busiest.items() if 3 * uses[a, b] >= len(a) * len(b)}
