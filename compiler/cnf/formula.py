"""Clauses and XOR clauses over DIMACS literals, with gates that are defined in both directions."""

from __future__ import annotations

import itertools
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence

from xcd.dsl.errors import Unsupported

_MOST_LITERALS = 1 << 25
_MOST_PAIRWISE = 16


class Formula:
    """Variables `1..reserved` are the caller's. `literals` holds the clauses end to end, each closed by a 0."""

    def __init__(self, reserved: int) -> None:
        self.variables = self.true = reserved + 1
        self.literals = array("i", [self.true, 0])
        # Each entry says whether an odd number of its variables hold.
        self.xors: list[tuple[list[int], bool]] = []
        self._gates: dict[tuple[object, ...], int] = {}

    def fresh(self) -> int:
        self.make_room(0)
        self.variables += 1
        return self.variables

    def make_room(self, literals: int) -> None:
        if len(self.literals) + literals > _MOST_LITERALS:
            raise Unsupported(f"this model needs more than {_MOST_LITERALS:,} literals as CNF")

    def constant(self, truth: object) -> int:
        return self.true if truth else -self.true

    def clauses(self) -> Iterator[list[int]]:
        return (list(group) for is_clause, group in itertools.groupby(self.literals, bool) if is_clause)

    def add(self, *clause: int) -> None:
        true = self.true
        if true in clause:
            return
        if -true in clause or not clause:
            clause = tuple([literal for literal in clause if literal != -true]) or (-true,)
        self.literals.extend(clause)
        self.literals.append(0)

    def add_xor(self, literals: Iterable[int], odd: bool) -> None:
        variables, odd = self.plain_xor(literals, odd)
        if len(variables) > 1:
            self.xors.append((variables, odd))
        elif variables:
            self.add(variables[0] if odd else -variables[0])
        elif odd:
            self.add()

    def plain_xor(self, literals: Iterable[int], odd: bool) -> tuple[list[int], bool]:
        """The same parity over distinct variables, with no signs and no constant."""
        present: set[int] = set()
        for literal in literals:
            odd ^= literal < 0
            present ^= {abs(literal)}
        return sorted(present - {self.true}), odd ^ (self.true in present)

    def add_copy(self) -> Callable[[int], int]:
        """Repeat the whole formula on new variables. The result maps a literal to its twin."""
        offset = self.variables

        def twin(literal: int) -> int:
            return literal + offset if literal > 0 else literal and literal - offset

        self.variables *= 2
        self.literals.extend([twin(literal) for literal in self.literals])
        self.xors += [([twin(variable) for variable in variables], odd) for variables, odd in self.xors]
        return twin

    def at_most_one(self, literals: Sequence[int]) -> None:
        literals = [literal for literal in literals if literal != -self.true]
        if len(literals) <= _MOST_PAIRWISE:
            for a, b in itertools.combinations(literals, 2):
                self.add(-a, -b)
            return
        seen = literals[0]
        for literal in literals[1:]:
            self.add(-seen, -literal)
            seen = self.any_of([seen, literal])

    def all_of(self, literals: Iterable[int]) -> int:
        inputs = set(literals) - {self.true}
        if -self.true in inputs or any(-literal in inputs for literal in inputs):
            return -self.true
        if len(inputs) <= 1:
            return next(iter(inputs), self.true)
        ordered = sorted(inputs)
        key = ("and", *ordered)
        if key not in self._gates:
            gate = self._gates[key] = self.fresh()
            for literal in ordered:
                self.add(-gate, literal)
            self.add(gate, *[-literal for literal in ordered])
        return self._gates[key]

    def any_of(self, literals: Iterable[int]) -> int:
        return -self.all_of(-literal for literal in literals)

    def odd_of(self, literals: Iterable[int]) -> int:
        inputs, flipped = self.plain_xor(literals, False)
        key = ("xor", *inputs)
        if len(inputs) <= 1:
            gate = next(iter(inputs), -self.true)
        elif key in self._gates:
            gate = self._gates[key]
        else:
            gate = self._gates[key] = self.fresh()
            if len(inputs) > 3:
                self.xors.append(([*inputs, gate], False))
            else:
                # Short ones stay clauses, so that adders do not swell the solver's Gaussian matrices.
                for signs in itertools.product((1, -1), repeat=len(inputs)):
                    self.add(*map(int.__mul__, signs, inputs), gate if signs.count(-1) % 2 else -gate)
        return -gate if flipped else gate

    def majority(self, a: int, b: int, c: int) -> int:
        for fixed, x, y in (a, b, c), (b, a, c), (c, a, b):
            if abs(fixed) == self.true:
                return self.any_of([x, y]) if fixed > 0 else self.all_of([x, y])
        gate = self.fresh()
        for x, y in (a, b), (a, c), (b, c):
            self.add(-x, -y, gate)
            self.add(x, y, -gate)
        return gate
