"""The steps of a diagram for one order of the variables: what each computes, and where a state keeps each value."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.budget import Budget
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import compute, dtype_of
from xcd.compiler.globals.base import Fold, Global
from xcd.compiler.model import Term
from xcd.compiler.nodes import Node, walk
from xcd.compiler.structure.totals import totals_over
from xcd.dsl.errors import OutOfBudget
from xcd.engines.diagram.folds import Largest, Residue, Test, Total
from xcd.engines.diagram.labels import Labels
from xcd.engines.diagram.rules import Flag, Row, Rules, as_sum
from xcd.engines.diagram.states import Frontier, Register, Words, split_words
from xcd.engines.diagram.step import Step

_PALETTE_BITS = 31
_HOLDS = Domain.between(1, 1)


class Program:
    """A first step with no variable takes whatever is constant. The labels give the values of `watched` nodes."""

    def __init__(
        self, rules: Rules, terms: Sequence[Term], order: Sequence[int], budget: Budget, watched: Sequence[Node] = ()
    ) -> None:
        self.order = order
        self._local, self._budget = rules.local, budget
        self.steps = [Step(-1, np.zeros(1, dtype=np.int64)), *(Step(i, self._local.values[i]) for i in order)]
        # The step that settles each node, and each variable by its index.
        self.when: dict[Any, int] = {index: at for at, index in enumerate(order, 1)}
        self._readers: dict[Node, set[int]] = {}
        self._folds: dict[Node, Fold] = {}
        self._lives: list[tuple[Register, int, int]] = []
        roots = [node for row in rules.rows for _, node in row.addends]
        roots += [*(node for term in terms for node in term.nodes), *watched]
        self._local.add(roots)
        nodes = walk(roots)
        for node in nodes:
            inputs = [node.index] if isinstance(node, n.Var) else node.args
            self.when[node] = max([self.when[key] for key in inputs], default=0)
        self.checks = [self._check(row, rules.rows) for row in rules.rows]
        for term in terms:
            self._read_together(term.nodes).terms.append(term)
        for node in dict.fromkeys(watched):
            self._read_together([node]).watched.append(node)
        for fold in self.checks:
            self._read_by(fold)
        for node in reversed(nodes):
            if node in self._readers and node not in self._local.variable:
                self._plan(node)
        for node in nodes:
            if node in self._readers:
                self._schedule(node)
        for fold in self.checks:
            self._schedule_fold(fold)
        self._lay_out(rules.flags)

    def start(self) -> Frontier:
        return Frontier(np.zeros((self.words, 1), dtype=np.uint64))

    def _read_together(self, nodes: Sequence[Node]) -> Step:
        at = max(self.when[node] for node in nodes)
        self._read(nodes, at)
        return self.steps[at]

    def _read(self, nodes: Iterable[Node], at: int) -> None:
        for node in nodes:
            self._readers.setdefault(node, set()).add(at)

    def _read_by(self, fold: Fold) -> None:
        for at, nodes in fold.reads.items():
            self._read(nodes, at)

    def _check(self, row: Row, rows: Sequence[Row]) -> Fold:
        self._budget.check_time()
        scale, node = row.addends[0]
        if isinstance(node, Global) and self.when[node] and (len(row.addends), scale, row.allowed) == (1, 1, _HOLDS):
            others = ((other.addends, other.allowed) for other in rows)
            if fold := node.fold(self.when, True, totals_over(node.args, others)):
                return fold
        return Test(None, row.addends, row.allowed, self._local, self.when)

    def _plan(self, node: Node) -> None:
        self._budget.check_time()
        fold = self._fold(node)
        if fold is None:
            self._read(node.args, self.when[node])
        else:
            self._folds[node] = fold
            self._read_by(fold)

    def _fold(self, node: Node) -> Fold | None:
        """None where the arguments are better kept until the last is known. Reals are, so that they round alike."""
        local, when = self._local, self.when
        inner = node.args[0] if isinstance(node, n.Within | n.Mod | n.Bit) else node
        if node.real or sum(0 < when[arg] < when[node] for arg in inner.args) < 2:
            return None
        match node, inner:
            case n.Within(allowed=allowed), n.Sum():
                return Test(node, *as_sum(inner, allowed), local, when)
            case n.And() | n.Or(), _:
                return Test(node, *as_sum(node, _HOLDS), local, when)
            case n.Xor(), _:
                return Residue(node, ([(1, arg) for arg in node.args], 0, 2, 0), local, when)
            case n.Bit(position=position), n.Sum(constant=constant):
                return Residue(node, (as_sum(inner, _HOLDS)[0], constant, 2 << position, position), local, when)
            case n.Mod(args=(_, n.Const(lo=modulus))), n.Sum(constant=constant):
                return Residue(node, (as_sum(inner, _HOLDS)[0], constant, modulus, 0), local, when)
            case n.Sum() as total, _:
                return Total(total, local, when)
            case n.Max() as largest, _:
                return Largest(largest, when)
            case Global() as constraint, _:
                return constraint.fold(when, False, ())
        return None

    def _schedule(self, node: Node) -> None:
        at = self.when[node]
        if isinstance(node, n.Const):
            for reader in self._readers[node]:
                self.steps[reader].local[node] = compute(node, (), len(self.steps[reader].values))
            return
        if node in self._local.variable:
            self.steps[at].local[node] = self._local.columns[node]
        elif node in self._folds:
            self._schedule_fold(self._folds[node])
        else:
            self.steps[at].work.append(node)
        later = self._readers[node] - {at}
        if later:
            self._hold(_register(node, None if node.real else node.width, node.lo, dtype_of(node)), [at], later)

    def _schedule_fold(self, fold: Fold) -> None:
        times = sorted(fold.reads)
        for at in times:
            self.steps[at].work.append((fold, at == times[-1]))
        if len(times) > 1:
            self._hold(_register(fold, fold.size, 0, np.int64), times[:-1], times[1:])

    def _hold(self, register: Register, written: Sequence[int], read: Iterable[int]) -> None:
        for at in written:
            self.steps[at].writes.append(register)
        for at in read:
            self.steps[at].reads.append(register)
        self._lives.append((register, written[0], max(read)))

    def _lay_out(self, flags: Sequence[Flag]) -> None:
        """Give each value its bits, which pass to another once it has been read for the last time."""
        touched: list[list[tuple[Flag, Register, bool, bool]]] = [[] for _ in self.steps]
        for flag in flags:
            times = [self.when[index] for index in flag.hits]
            register, first, last = Register(flag, 1, 0, np.int64), min(times), max(times)
            if first < last:
                self._lives.append((register, first, last))
            for at in times:
                touched[at].append((flag, register, at == first, at == last))
        born: list[list[Register]] = [[] for _ in self.steps]
        dying: list[list[Register]] = [[] for _ in self.steps]
        self.registers = {register.key: register for register, _, _ in self._lives}
        self.last_read = {register: last for register, _, last in self._lives}
        for register, first, last in self._lives:
            born[first].append(register)
            dying[last].append(register)
        used = ever = 0
        # How many bits are in use after each step.
        self.bits: list[int] = []
        for at in range(len(self.steps)):
            self._budget.check_time()
            used &= ~sum(register.mask for register in dying[at])
            for register in born[at]:
                register.offset = _free_run(used, register.bits)
                used |= register.mask
            ever |= used
            self.bits.append(used.bit_count())
        self.words = max(math.ceil(ever.bit_length() / 64), 1)
        if 32 * self.words * sum(len(step.values) + 1 for step in self.steps) > self._budget.memory / 2:
            raise OutOfBudget(f"a diagram with states of {ever.bit_length():,} bits does not fit the memory limit")
        for step, flags_here, ending in zip(self.steps, touched, dying, strict=True):
            self._budget.check_time()
            self._finish(step, flags_here, ending)

    def _finish(
        self, step: Step, flags: Sequence[tuple[Flag, Register, bool, bool]], dying: Sequence[Register]
    ) -> None:
        count = len(step.values)
        put, unset, hit = [0] * count, [0] * count, [0] * count
        due = 0
        for flag, register, first, last in flags:
            places, bit = flag.hits[step.variable], register.mask
            if first and last:
                step.banned += sorted(set(range(count)) - set(places)) if flag.at_least else []
                continue
            due |= bit if last and flag.at_least else 0
            for place in places:
                put[place] |= 0 if last else bit
                unset[place] |= bit if flag.at_most and not first else 0
                hit[place] |= bit if last else 0
        want = [due & ~bits for bits in hit]
        step.put, wants = self._table(put), self._table(want)
        if due or any(unset):
            tests = self._table(unset) | wants
            step.tests = [(w, test[:, None], wants[w][:, None]) for w, test in enumerate(tests) if test.any()]
        cleared = 0
        for register in (*dying, *step.writes):
            cleared |= register.mask
        step.keep = ~self._table([cleared])
        step.context = self._table([sum(register.mask for register in step.reads)])
        if all(node in step.local for node in (*step.watched, *(node for term in step.terms for node in term.nodes))):
            step.labels = Labels.of(np.arange(count), step.terms, step.watched, step.local)

    def _table(self, masks: Sequence[int]) -> Words:
        return split_words(masks, self.words)


def _register(key: Any, size: int | None, origin: int, dtype: type) -> Register:
    if size is None or size > 1 << _PALETTE_BITS:
        return Register(key, _PALETTE_BITS, None, dtype)
    return Register(key, max((size - 1).bit_length(), 1), origin, dtype)


def _free_run(used: int, bits: int) -> int:
    """The lowest place at which so many bits are free within one word."""
    blocked = used
    for shift in range(1, bits):
        blocked |= used >> shift
    while True:
        offset = (~blocked & (blocked + 1)).bit_length() - 1
        if offset % 64 + bits <= 64:
            return offset
        blocked |= 1 << offset
