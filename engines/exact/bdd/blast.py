"""Nodes as words of decision diagrams."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.build import Builder
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import Evaluator
from xcd.compiler.globals.base import Global
from xcd.compiler.nodes import Node, Var, domain_of, support, walk
from xcd.dsl.errors import Unsupported
from xcd.engines.exact.bdd.circuit import TRACKED_MODULUS, Circuit, Function, Linear, Word
from xcd.engines.exact.bdd.layout import Layout

MOST_CASES = 1 << 12
MOST_CELLS = 1 << 16
# An operand with more values than this is wide.
WIDE = 1 << 12


class Blaster:
    """Makes words for nodes. Each is right wherever the variables lie in their domains and the caller's care holds.

    A wide product or quotient is split into the cases of its narrow operand, and most cases are ruled out by what
    surrounds it: in `lock -> len in {1, 3} and addr % (len + 1) == 0`, no other modulus arises. So such a node, and any
    that reads it, is *guarded*: it is built only for where it matters, and is not kept for another call.
    """

    def __init__(self, circuit: Circuit, layout: Layout) -> None:
        self._circuit, self._layout = circuit, layout
        self._kept: dict[Node, Word] = {}

    def truths(self, roots: Sequence[Node], care: Function) -> list[Function]:
        return [word[0] for word in self.words(roots, care)]

    def in_domain(self, variable: Var) -> Function:
        return self._circuit.within(self._circuit.linear([(1, self._variable(variable))]), variable.domain)

    def words(self, roots: Sequence[Node], care: Function) -> list[Word]:
        order = walk(roots, self._kept.__contains__)
        guarded = guarded_nodes(order, self._kept)
        needed = set(roots)
        for node in reversed(order):
            if node in needed and node not in self._kept:
                needed.update(_operands(node))
        for node in order:
            if node in needed and node not in guarded and node not in self._kept:
                self._kept[node] = self._word(node, self._kept, self._circuit.true)
        cares = dict.fromkeys(roots, care)
        for node in reversed(order):
            if node in guarded:
                for arg, guard in self._guards(node, guarded):
                    cares[arg] = cares.get(arg, self._circuit.false) | cares[node] & guard
        words = ChainMap[Node, Word]({}, self._kept)
        for node in order:
            if node in needed and node in guarded:
                words[node] = self._word(node, words, cares[node])
        return [words[root] for root in roots]

    def table(self, node: Node, care: Function) -> dict[Any, Function]:
        """Each value of a node that is real or a table, with its condition."""
        leaves = _operands(node)
        return self._tabulated(node, dict(zip(leaves, self.words(leaves, care), strict=True)), care)

    def projected(self, care: Function, nodes: Iterable[Node]) -> Function:
        """What `care` says of the variables that `nodes` read."""
        if care == self._circuit.true:
            return care
        read = {level for variable in support(nodes) for level in self._layout.levels_of(variable.index)}
        unread = self._circuit.true
        for level in reversed(range(self._layout.depth)):
            if level not in read:
                unread &= self._circuit.levels[level]
        self._circuit.spend(self._layout.depth)
        return care.exists(unread)

    def _guards(self, node: Node, guarded: set[Node]) -> list[tuple[Node, Function]]:
        """Each guarded argument, with a condition outside which the node does not depend on it."""
        circuit = self._circuit
        plain = [self._kept[arg][0] for arg in node.args if arg.boolean and arg in self._kept]
        guards = [circuit.true] * len(node.args)
        if isinstance(node, n.And | n.Product):
            guards = [circuit.all_of(plain)] * len(node.args)
        elif isinstance(node, n.Or):
            guards = [~circuit.any_of(plain)] * len(node.args)
        elif isinstance(node, n.Select) and (key := node.args[0]) in self._kept:
            taken = self._cases(key, self._kept[key], circuit.true, MOST_CELLS)
            guards[1:] = [taken.get(value, circuit.false) for value in range(key.lo, key.hi + 1)]
        return [(arg, guard) for arg, guard in zip(node.args, guards, strict=True) if arg in guarded]

    def _word(self, node: Node, words: Words, care: Function) -> Word:
        circuit = self._circuit
        circuit.spend(5)
        match node:
            case Var():
                return self._variable(node)
            case n.Const():
                word = circuit.constant(node.lo)
            case n.Sum():
                word = circuit.total(self._linear(node, words), node.lo, node.hi)
            case n.Product():
                word = self._product(node, words, care)
            case n.FloorDiv():
                cases = self._divisors(node, words, care)
                word = circuit.chosen([(when, circuit.quotient(words[node.args[0]], by)) for by, when in cases.items()])
            case n.Mod():
                cases, dividend = self._divisors(node, words, care), self._linear(node.args[0], words)
                word = circuit.chosen([(when, circuit.remainder(dividend, by)) for by, when in cases.items()])
            case n.Bit():
                whole = words[node.args[0]]
                word = [whole[min(node.position, len(whole) - 1)]]
            case n.Max():
                word = self._maximum(node, words)
            case n.Select():
                key, *options = node.args
                cases = self._cases(key, words[key], circuit.true, MOST_CELLS)
                word = circuit.chosen([(when, words[options[value - key.lo]]) for value, when in cases.items()])
            case n.Lookup() | n.Less():
                cases = self._tabulated(node, words, circuit.true)
                word = circuit.chosen([(when, circuit.constant(value)) for value, when in cases.items()])
            case _:
                word = [self._truth(node, words, care)]
        return circuit.fitted(word, node.lo, node.hi)

    def _truth(self, node: Node, words: Words, care: Function) -> Function:
        circuit = self._circuit
        match node:
            case n.Within():
                subject, allowed, modulus = _compared(node)
                sums = self._sums(subject, words, care)
                if modulus:
                    wanted = allowed.__contains__
                    return circuit.any_of(when & circuit.residue_is(linear, modulus, wanted) for when, linear in sums)
                return circuit.any_of(when & circuit.within(linear, allowed) for when, linear in sums)
            case n.Not():
                return ~words[node.args[0]][0]
            case n.And():
                return circuit.all_of(words[arg][0] for arg in node.args)
            case n.Or():
                return circuit.any_of(words[arg][0] for arg in node.args)
            case n.Xor():
                return circuit.parity(words[arg][0] for arg in node.args)
            case Global():
                return self.truths([node.decomposed(Builder())], care)[0]
        raise Unsupported(f"a diagram on bits cannot hold a node of the kind {type(node).__name__}")

    def _variable(self, variable: Var) -> Word:
        coding = self._layout.codings[variable.index]
        bits = [self._circuit.levels[level] for level in self._layout.levels_of(variable.index)]
        return bits if coding.signed else bits + self._circuit.constant(coding.base >> len(bits))

    def _linear(self, node: Node, words: Words) -> Linear:
        if isinstance(node, n.Sum):
            addends = zip(node.coefficients, (words[arg] for arg in node.args), strict=True)
            return self._circuit.linear(addends, node.constant)
        return self._circuit.linear([(1, words[node])])

    def _sums(self, node: Node, words: Words, care: Function) -> Iterator[tuple[Function, Linear]]:
        """A node as a sum, for each value of a narrow multiplier in it: comparing those beats multiplying."""
        product = _scaled_word(node)
        if product is None:
            yield self._circuit.true, self._linear(node, words)
            return
        addends = dict(zip(node.args, node.coefficients, strict=True)) if isinstance(node, n.Sum) else {node: 1}
        scale, constant = addends.pop(product), node.constant if isinstance(node, n.Sum) else 0
        others = [(coefficient, words[arg]) for arg, coefficient in addends.items()]
        narrow, wide = sorted(product.args, key=lambda arg: arg.width)
        for by, when in self._cases(narrow, words[narrow], self.projected(care, [narrow]), MOST_CELLS).items():
            yield when, self._circuit.linear([(scale * by, words[wide]), *others], constant)

    def _maximum(self, node: Node, words: Words) -> Word:
        circuit = self._circuit
        largest, *others = (words[arg] for arg in node.args)
        for word in others:
            gain = Domain.between(1, 1 << max(len(word), len(largest)))
            larger = circuit.within(circuit.linear([(1, word), (-1, largest)]), gain)
            largest = circuit.chosen([(larger, word), (~larger, largest)])
        return largest

    def _product(self, node: Node, words: Words, care: Function) -> Word:
        circuit = self._circuit
        a, b = sorted(node.args, key=lambda arg: arg.width)
        # A power of two is wide, but has few values; so has many a word under its guard.
        for narrow, other in (a, b), (b, a):
            multipliers = circuit.cases(words[narrow], self.projected(care, [narrow]), len(words[narrow]))
            if multipliers is not None:
                multiples = [(when, circuit.linear([(by, words[other])])) for by, when in multipliers.items()]
                return circuit.chosen([(when, circuit.total(value, node.lo, node.hi)) for when, value in multiples])
        for narrow, other in (a, b), (b, a):
            if narrow.width <= MOST_CASES:
                return circuit.total(circuit.product(words[other], words[narrow]), node.lo, node.hi)
            cared = self.projected(care, [narrow])
            if circuit.cases(words[narrow], cared, MOST_CASES) is not None:
                multiplier = circuit.chosen([(cared, words[narrow])])
                return circuit.total(circuit.product(words[other], multiplier), node.lo, node.hi)
        raise Unsupported("a product of two wide integers has no small diagram")

    def _divisors(self, node: Node, words: Words, care: Function) -> dict[int, Function]:
        divisor = node.args[1]
        if divisor.lo == divisor.hi:
            return {divisor.lo: self._circuit.true}
        return self._cases(divisor, words[divisor], self.projected(care, [divisor]), MOST_CASES)

    def _cases(self, node: Node, word: Word, care: Function, most: int) -> dict[int, Function]:
        possible = domain_of(node)
        if len(possible.intervals) > 1:
            care &= self._circuit.within(self._circuit.linear([(1, word)]), possible)
        cases = self._circuit.cases(word, care, most)
        if cases is None:
            raise Unsupported(f"a divisor or an index takes over {most:,} values, too many for a diagram on bits")
        return {value: when for value, when in cases.items() if value in possible}

    def _tabulated(self, node: Node, words: Words, care: Function) -> dict[Any, Function]:
        leaves = _operands(node)
        cells: dict[tuple[int, ...], Function] = {(): self.projected(care, leaves)}
        for leaf in leaves:
            most = MOST_CELLS // max(len(cells), 1)
            cells = {
                (*values, value): narrowed
                for values, when in cells.items()
                for value, narrowed in self._cases(leaf, words[leaf], when, most).items()
            }
        columns = {leaf: np.array([values[at] for values in cells], dtype=object) for at, leaf in enumerate(leaves)}
        results = Evaluator([node], columns.__contains__).given(columns, len(cells))[0]
        conditions = defaultdict(list)
        for value, when in zip(results.tolist(), cells.values(), strict=True):
            conditions[value].append(when)
        return {value: self._circuit.any_of(whens) for value, whens in conditions.items()}


Words = dict[Node, Word] | ChainMap[Node, Word]


def guarded_nodes(order: Sequence[Node], known: Words) -> set[Node]:
    """The wide products and quotients among nodes listed arguments first, and the nodes that read them."""
    guarded: set[Node] = set()
    for node in order:
        if node not in known and (_is_split(node) or not guarded.isdisjoint(node.args)):
            guarded.add(node)
    return guarded


def _is_split(node: Node) -> bool:
    if node.real or not isinstance(node, n.Product | n.FloorDiv | n.Mod):
        return False
    narrow, wide = sorted(arg.width for arg in node.args)
    return narrow > 2 and wide > WIDE


def _compared(node: n.Within) -> tuple[Node, Domain, int]:
    """What a comparison tests and the values allowed it, with a modulus to take first or 0. This saves dividing."""
    subject, allowed = node.args[0], node.allowed
    while isinstance(subject, n.FloorDiv) and isinstance(subject.args[1], n.Const):
        subject, by = subject.args[0], subject.args[1].lo
        allowed = Domain(tuple((lo * by, hi * by + by - 1) for lo, hi in allowed.intervals))
    if isinstance(subject, n.Mod) and isinstance(subject.args[1], n.Const):
        modulus = subject.args[1].lo
        if modulus <= TRACKED_MODULUS and modulus.bit_count() > 1:
            return subject.args[0], allowed, modulus
    return subject, allowed, 0


def _operands(node: Node) -> Sequence[Node]:
    """The nodes whose words a node is made from. A sum that is only compared, or reduced, needs no word."""
    if node.real or isinstance(node, n.Less):
        below = walk(node.args, lambda part: not part.real)
        return [part for part in below if not part.real]
    if isinstance(node, n.Within):
        subject = _compared(node)[0]
        product = _scaled_word(subject)
        return [part for addend in _addends(subject) for part in (addend.args if addend is product else (addend,))]
    if isinstance(node, n.Mod):
        return (*_addends(node.args[0]), node.args[1])
    return tuple(dict.fromkeys(node.args))


def _scaled_word(node: Node) -> Node | None:
    """An addend that is a wide word times a narrow one."""
    products = (part for part in _addends(node) if isinstance(part, n.Product) and _is_split(part))
    return next((part for part in products if min(arg.width for arg in part.args) <= MOST_CASES), None)


def _addends(node: Node) -> Sequence[Node]:
    return node.args if isinstance(node, n.Sum) else (node,)
