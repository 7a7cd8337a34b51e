"""One step of a diagram: from the states before a variable, through each of its values, to the states after it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from xcd.compiler.evaluate import Column, compute
from xcd.compiler.globals.base import Fold
from xcd.compiler.model import Term
from xcd.compiler.nodes import Node
from xcd.engines.diagram.labels import Labels
from xcd.engines.diagram.states import Frontier, Indices, Register, Words, group, number

# Told the edges and the bytes that a step is about to need; raises if they are too many.
Guard = Callable[[int, int], None]

_FEW_STATES = 64
_CELLS_AT_ONCE = 1 << 16


@dataclass(slots=True)
class Layer:
    """A step's edges, in the order of their `target` states, of which there are `size`."""

    source: Indices
    target: Indices
    label: Indices
    labels: Labels
    size: int

    @property
    def nbytes(self) -> int:
        return self.source.nbytes + self.target.nbytes + self.label.nbytes + self.labels.nbytes


@dataclass(eq=False)
class Step:
    """Flags move by masks alone. All else is computed once for each distinct content of the registers it `reads`.

    The value at place v may follow a state if `state & test[v] == want[v]`, and leads to `state & keep | put[v]`,
    with the registers in `writes` filled in.
    """

    variable: int
    values: Column
    keep: Words = field(init=False)
    put: Words = field(init=False)
    context: Words = field(init=False)
    tests: list[tuple[int, Words, Words]] = field(default_factory=list)
    banned: list[int] = field(default_factory=list)
    reads: list[Register] = field(default_factory=list)
    writes: list[Register] = field(default_factory=list)
    # The nodes that this step's variable settles by itself, as columns over its values.
    local: dict[Node, Column] = field(default_factory=dict)
    work: list[Node | tuple[Fold, bool]] = field(default_factory=list)
    terms: list[Term] = field(default_factory=list)
    watched: list[Node] = field(default_factory=list)
    # Set when the labels are just the values.
    labels: Labels | None = None

    def expand(self, at: int, frontier: Frontier, guard: Guard) -> tuple[Layer, Frontier] | None:
        """The layer and the states that it reaches, or None if no state can go on. This is step number `at`."""
        words, palettes = frontier.words, frontier.palettes
        guard(0, len(frontier) * (len(self.values) + 16 * len(words)))
        allowed = self._allowed(words)
        edges = int(np.count_nonzero(allowed))
        if not edges:
            return None
        # Until the registers are read, the edges may yet be far fewer.
        guard(0 if self.work else edges, edges * (64 + 16 * len(words)))
        source = allowed.reshape(-1).nonzero()[0]
        firsts = np.arange(len(self.values) + 1) * len(frontier)
        ends = source.searchsorted(firsts)
        place = np.arange(len(self.values)).repeat(ends[1:] - ends[:-1])
        source -= firsts.take(place)
        label, put, labels = place, self.put, self.labels
        if self.work or self.writes or labels is None:
            label, places, seen = self._cases(words, source, place)
            guard(0, edges * 24 + len(places) * 8 * self._columns_needed(len(words)))
            columns, holds = self._evaluate(at, seen, places, palettes)
            if holds is not None and not holds.all():
                going = holds.take(label).nonzero()[0]
                if not len(going):
                    return None
                source, label = source.take(going), (holds.cumsum() - 1).take(label.take(going))
                cases = holds.nonzero()[0]
                places, columns = places.take(cases), _Chosen(columns, cases)
            guard(len(source), len(source) * (64 + 16 * len(words)))
            put, palettes = put.take(places, axis=1), dict(palettes)
            for register in self.reads:
                if not self.keep[register.offset >> 6] >> np.uint64(register.offset & 63) & np.uint64(1):
                    palettes.pop(register, None)
            for register in self.writes:
                register.write(put, palettes, columns[register.key])
            if labels is None:
                place, labels = label, Labels.of(places, self.terms, self.watched, columns)
            else:
                place = places.take(label)
        reached = (words & self.keep).take(source, axis=1)
        for word, bits in zip(reached, put, strict=True):
            if len(source) <= _FEW_STATES or bits.any():
                word |= bits.take(label)
        order, target, members = group(reached)
        named = place.astype(np.min_scalar_type(len(labels.places))).take(order)
        layer = Layer(source.astype(np.int32).take(order), target, named, labels, len(members))
        return layer, Frontier(reached.take(members, axis=1), palettes)

    def _columns_needed(self, words: int) -> int:
        work = sum(1 + len(task.args) // 4 if isinstance(task, Node) else task[0].columns for task in self.work)
        return 2 * (len(self.reads) + len(self.local) + work + 3 * len(self.terms) + words + 4)

    def _allowed(self, words: Words) -> Column:
        """A row for each value and a column for each state."""
        allowed = np.ones((len(self.values), words.shape[1]), dtype=bool)
        stride = max(_CELLS_AT_ONCE // len(self.values), 1)
        for word, test, want in self.tests:
            for start in range(0, words.shape[1], stride):
                allowed[:, start : start + stride] &= words[word, start : start + stride] & test == want
        if self.banned:
            allowed[self.banned] = False
        return allowed

    def _cases(self, words: Words, source: Indices, place: Indices) -> tuple[Indices, Indices, Words]:
        """Each edge's case, and for each case its value's place and a state that it starts from."""
        if not self.reads:
            return place, np.arange(len(self.values)), words[:, :0]
        if words.shape[1] <= _FEW_STATES:
            return np.arange(len(source)), place, words.take(source, axis=1)
        context, members = number(words & self.context)
        pairs = place * len(members)
        pairs += context.take(source)
        occurs = np.zeros(len(self.values) * len(members), dtype=bool)
        occurs[pairs] = True
        cases = occurs.nonzero()[0]
        numbers = np.empty(len(occurs), dtype=np.intp)
        numbers[cases] = np.arange(len(cases))
        places, contexts = np.divmod(cases, len(members))
        return numbers.take(pairs), places, words.take(members.take(contexts), axis=1)

    def _evaluate(
        self, at: int, seen: Words, places: Indices, palettes: dict[Register, Column]
    ) -> tuple[dict[Any, Column], Column | None]:
        """Every node and running value for each case, and which cases break no constraint."""
        columns = {register.key: register.read(seen, palettes) for register in self.reads}
        for node, column in self.local.items():
            columns[node] = column.take(places)
        holds = None
        for task in self.work:
            if isinstance(task, Node):
                columns[task] = compute(task, [columns[arg] for arg in task.args], len(places))
                continue
            fold, finished = task
            running = self._advanced(at, fold, seen, places, palettes, columns)
            columns[fold.node if finished and fold.node else fold] = running
            if fold.node is None:
                holds = fold.holds(running) if holds is None else holds & fold.holds(running)
        return columns, holds

    def _advanced(
        self,
        at: int,
        fold: Fold,
        seen: Words,
        places: Indices,
        palettes: dict[Register, Column],
        columns: dict[Any, Column],
    ) -> Column:
        """A fold's next running values. Beside other folds it has far fewer of its own than there are cases."""
        register = next((one for one in self.reads if one.key is fold and one in palettes), None)
        is_local = all(node in self.local for node in fold.reads[at])
        if register is None or not is_local or len(palettes[register]) * len(self.values) >= len(places):
            return fold.advance(at, columns.get(fold), columns, places)
        known, each = np.divmod(np.arange(len(palettes[register]) * len(self.values)), len(self.values))
        own = {node: self.local[node].take(each) for node in fold.reads[at]}
        running = fold.advance(at, palettes[register].take(known), own, each)
        return np.asarray(running.take(register.codes(seen) * len(self.values) + places))


class _Chosen(dict[Any, Column]):
    """Some cases of each column, cut out only when it is asked for."""

    def __init__(self, columns: dict[Any, Column], cases: Indices) -> None:
        self._columns, self._cases = columns, cases

    def __missing__(self, key: Any) -> Column:
        return self.setdefault(key, self._columns[key].take(self._cases))
