"""`regular`: an automaton accepts a sequence.

It needs no node of its own. Each state is a table of the state before and one value, which is what a diagram carries
best, and what the lowerings turn into the usual layered graph.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from xcd.compiler.build import TRUE
from xcd.compiler.domain import Domain
from xcd.compiler.ground.context import Context, common_kind
from xcd.compiler.ground.faults import Fault
from xcd.compiler.ground.presence import entries, flattened_entries
from xcd.compiler.ground.values import Builtin, Entry, Sym, Value, items_of, kind_of, known, spelt
from xcd.compiler.nodes import Node

# A value with a wider range than this is first told apart by tests.
_MOST_TABULATED = 256


class _Automaton:
    """States are numbered from 1, and 0 is where a missing step leads."""

    def __init__(self, context: Context, steps: Sequence[Value], start: Value, final: Sequence[Value]) -> None:
        self._builder = context.builder
        for step in steps:
            if type(step) is not tuple or len(step) != 3 or not known(step) or kind_of(step[1]) in (None, "real"):
                raise Fault(f"each step must be a known (state, value, next state), but one is {spelt(step)}")
        states = dict.fromkeys(state for before, _, after in steps for state in (before, after))
        for state in start, *final:
            if not known(state):
                raise Fault("the start and the final states must be known from the data")
        if steps and start not in states:
            raise Fault(f"the start, {spelt(start)}, is not a state of any step")
        common_kind([state for state in (*states, *final) if type(state) is not tuple], "the states")
        number = {state: at for at, state in enumerate(states | {start: None}, 1)}
        self.start, self.final = number[start], {number[state] for state in final if state in number}
        self.moves: dict[int, dict[int, int]] = {}
        for before, value, after in steps:
            moves = self.moves.setdefault(context.node(value).lo, {})
            if moves.setdefault(number[before], number[after]) != number[after]:
                raise Fault(f"two steps leave the state {spelt(before)} on {spelt(value)}; there may be only one")
        self._states = len(number) + 1

    def leading_to(self, states: set[int], value: Node) -> set[int]:
        possible = (moves for code, moves in self.moves.items() if value.lo <= code <= value.hi)
        return {before for moves in possible for before, after in moves.items() if after in states}

    def after(self, state: Node, value: Node, useful: set[int]) -> Node:
        """The next state, or 0 if it is not among the `useful`."""
        builder, codes = self._builder, range(value.lo, value.hi + 1)
        if value.width > _MOST_TABULATED:
            listed = list(self.moves)
            value = builder.linear((at, builder.equals(value, code)) for at, code in enumerate(listed, 1))
            value, columns = builder.clamped(value, 0, len(listed)), [{}, *self.moves.values()]
        else:
            value, columns = builder.linear([(1, value)], -value.lo), [self.moves.get(code, {}) for code in codes]
        table = np.zeros((self._states, len(columns)), dtype=np.int64)
        for column, moves in enumerate(columns):
            for before, after in moves.items():
                table[before, column] = after if after in useful else 0
        return builder.lookup(table, [state, value], [0, 0])


def _called(context: Context, sequence: Value, steps: Value, start: Value, final: Value) -> Value:
    builder, triples = context.builder, items_of(steps)
    automaton = _Automaton(context, triples, start, items_of(final))
    members: list[Entry] = list(flattened_entries(context, entries(context, sequence)))
    common_kind([*(member.value for member in members), *(step[1] for step in triples)], "the sequence and the steps")
    values = [context.node(m.value) if kind_of(m.value) == "label" else context.integer(m.value) for m in members]
    # The states from which the rest of the sequence can still be accepted. Each is required as soon as it is known.
    useful = [automaton.final]
    for member, value in zip(reversed(members), reversed(values), strict=True):
        useful.append(automaton.leading_to(useful[-1], value) | (set() if member.present is TRUE else useful[-1]))
    state = builder.const(automaton.start)
    tests = [builder.within(state, Domain.of(useful.pop()))]
    for member, value in zip(members, values, strict=True):
        state = builder.choice(member.present, automaton.after(state, value, useful[-1]), state)
        tests.append(builder.within(state, Domain.of(useful.pop())))
    return Sym(builder.conjunction(tests), "bool")


FUNCTIONS = [Builtin("regular", _called, 4, 4)]
