"""Integer arithmetic on words whose bits are decision diagrams, within an allowance of work."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from oxidd.bdd import BDDFunction, BDDManager
from oxidd.util import DDMemoryError

from xcd.compiler.budget import Budget
from xcd.compiler.domain import Domain
from xcd.engines.exact.bdd.bits import magnitude_bits
from xcd.engines.exact.bdd.costs import SECONDS_A_NODE, SECONDS_A_STEP
from xcd.engines.shared.race import TooMuchWork

Function = BDDFunction
# Two's complement, the least significant bit first. The last bit is the sign, and stands for all higher ones.
Word = list[Function]

# Below the model's levels lie this many more, whose patterns label the classes of a marginal.
LABEL_LEVELS = 16
# Up to this modulus, a residue is tracked bit by bit; past it, long division is smaller.
TRACKED_MODULUS = 1 << 12
_TOO_LARGE = "the diagram on its bits grows too large"


class Linear(NamedTuple):
    """`constant`, plus the weight of each function that holds."""

    weights: dict[Function, int]
    constant: int


class Circuit:
    """An oxidd manager that raises `TooMuchWork` once a job has cost `allowance` nominal seconds.

    The manager's capacity stops a single operation that explodes. Its collector would start only near that capacity,
    well past the allowance, so the count of nodes never depends on another thread.
    """

    def __init__(self, depth: int, allowance: float, budget: Budget) -> None:
        # The manager's one worker stays idle, but would reserve a gigabyte of stack.
        os.environ.setdefault("OXIDD_STACK_SIZE", str(1 << 26))
        self._capacity = int(1.5 * allowance / SECONDS_A_NODE) + 4 * (depth + LABEL_LEVELS)
        # An operation that outgrows the cache repeats itself without end, so the nodes must run out first.
        self._manager = BDDManager(self._capacity, self._capacity * 2, 1)
        self._manager.add_vars(depth + LABEL_LEVELS)
        self.depth, self._allowance, self._budget = depth, allowance, budget
        self.true, self.false = self._manager.true(), self._manager.false()
        self.levels = [self._manager.var(level) for level in range(depth + LABEL_LEVELS)]
        self._steps = self._collections = 0

    @property
    def spent(self) -> float:
        return self._steps * SECONDS_A_STEP + self._manager.approx_num_inner_nodes() * SECONDS_A_NODE

    def spend(self, steps: int) -> None:
        self._steps += steps
        self._budget.check_time()
        if self.spent > self._allowance or self._manager.gc_count() > self._collections:
            raise TooMuchWork(_TOO_LARGE)

    @contextmanager
    def job(self) -> Iterator[None]:
        """A piece of work with the whole allowance, less the nodes that are still held."""
        if self._manager.approx_num_inner_nodes() > self._capacity // 4:
            self._manager.gc()
        self._steps, self._collections = 0, self._manager.gc_count()
        try:
            yield
        except DDMemoryError:
            raise TooMuchWork(_TOO_LARGE) from None

    def top(self, function: Function) -> int:
        level = function.node_level()
        return len(self.levels) if level is None else level

    def all_of(self, functions: Iterable[Function]) -> Function:
        return self._joined(Function.__and__, functions, self.true)

    def any_of(self, functions: Iterable[Function]) -> Function:
        return self._joined(Function.__or__, functions, self.false)

    def parity(self, functions: Iterable[Function]) -> Function:
        return self._joined(Function.__xor__, functions, self.false)

    def _joined(
        self, join: Callable[[Function, Function], Function], functions: Iterable[Function], result: Function
    ) -> Function:
        # From the bottom up, each step rebuilds only the top of the result.
        for function in sorted(functions, key=self.top, reverse=True):
            result = join(result, function)
            self.spend(2)
        return result

    def constant(self, value: int) -> Word:
        return [self.true if value >> at & 1 else self.false for at in range(magnitude_bits(value, value) + 1)]

    def fitted(self, word: Word, lo: int, hi: int) -> Word:
        """A word that is known to lie within bounds, in just the bits that those need."""
        width = magnitude_bits(lo, hi)
        return [*_extended(word, width), self.false if lo >= 0 else word[min(width, len(word) - 1)]]

    def linear(self, words: Iterable[tuple[int, Word]], constant: int = 0) -> Linear:
        """The sum of each coefficient times its word."""
        weights: dict[Function, int] = defaultdict(int)
        for coefficient, word in words:
            self.spend(len(word))
            for at, bit in enumerate(word):
                weights[bit] += (coefficient if at < len(word) - 1 else -coefficient) << at
        weights.pop(self.false, 0)
        constant += weights.pop(self.true, 0)
        return Linear({bit: weight for bit, weight in weights.items() if weight}, constant)

    def total(self, linear: Linear, lo: int, hi: int) -> Word:
        """A sum, column by column. It wraps where it leaves the bits that the bounds need.

        The carry is kept as a number. The separate carries of full adders make far larger diagrams.
        """
        width, constant = magnitude_bits(lo, hi) + (lo < 0), linear.constant
        columns: list[list[Function]] = [[] for _ in range(width)]
        ones = [(weight, bit) if weight > 0 else (-weight, ~bit) for bit, weight in linear.weights.items()]
        constant += sum(weight for weight in linear.weights.values() if weight < 0)
        for weight, bit in [*ones, (constant, self.true)]:
            weight %= 1 << width
            while weight:
                columns[(weight & -weight).bit_length() - 1].append(bit)
                weight &= weight - 1
        word: Word = []
        # `counts[k]` is where the carry and the column's bits so far add up to k.
        counts = [self.true]
        for column in columns:
            for bit in sorted(column, key=self.top, reverse=True):
                pairs = zip([self.false, *counts], [*counts, self.false], strict=True)
                counts = [bit.ite(one_fewer, same) for one_fewer, same in pairs]
                self.spend(len(counts))
            word.append(self.any_of(counts[1::2]))
            counts = [self.any_of(counts[at : at + 2]) for at in range(0, len(counts), 2)]
            while counts[-1] == self.false:
                counts.pop()
        return word if lo < 0 else [*word, self.false]

    def within(self, linear: Linear, allowed: Domain) -> Function:
        """Whether a sum is allowed. With the heaviest bits first, few partial sums leave that open."""
        addends = sorted(linear.weights.items(), key=lambda addend: (-abs(addend[1]), self.top(addend[0])))
        edges = [edge for lo, hi in allowed.intervals for edge in (lo, hi + 1)]
        least, most = sum(min(w, 0) for _, w in addends), sum(max(w, 0) for _, w in addends)
        layers: list[tuple[list[int], dict[int, Function]]] = []
        sums = {linear.constant}
        for _, weight in [*addends, (self.true, 0)]:
            self.spend(2 * len(sums) + 1)
            undecided, decided = [], {}
            for partial in sums:
                passed = bisect_right(edges, partial + least)
                if passed == bisect_right(edges, partial + most):
                    decided[partial] = self.true if passed % 2 else self.false
                else:
                    undecided.append(partial)
            layers.append((undecided, decided))
            if not undecided:
                break
            sums = {*undecided, *(partial + weight for partial in undecided)}
            least, most = least - min(weight, 0), most - max(weight, 0)
        below = layers.pop()[1]
        for (bit, weight), (undecided, decided) in reversed(list(zip(addends, layers, strict=False))):
            below = decided | {partial: bit.ite(below[partial + weight], below[partial]) for partial in undecided}
            self.spend(len(undecided))
        return below[linear.constant]

    def residue_is(self, linear: Linear, modulus: int, wanted: Callable[[int], object]) -> Function:
        """Whether a sum's residue is a wanted one. Each level has at most `modulus` nodes, in any order of the bits."""
        addends = sorted(linear.weights.items(), key=lambda addend: self.top(addend[0]))
        addends = [(bit, weight % modulus) for bit, weight in addends if weight % modulus]
        layers = [{linear.constant % modulus}]
        for _, weight in addends:
            layers.append(layers[-1] | {(residue + weight) % modulus for residue in layers[-1]})
        below = {residue: self.true if wanted(residue) else self.false for residue in layers.pop()}
        for (bit, weight), residues in zip(reversed(addends), reversed(layers), strict=True):
            below = {residue: bit.ite(below[(residue + weight) % modulus], below[residue]) for residue in residues}
            self.spend(len(residues))
        return below[linear.constant % modulus]

    def remainder(self, linear: Linear, modulus: int) -> Word:
        if modulus.bit_count() == 1:
            return self.total(linear, 0, modulus - 1)
        if modulus <= TRACKED_MODULUS:
            masks = [1 << at for at in range(modulus.bit_length())]
            return [*(self.residue_is(linear, modulus, mask.__and__) for mask in masks), self.false]
        lo = linear.constant + sum(min(weight, 0) for weight in linear.weights.values())
        hi = linear.constant + sum(max(weight, 0) for weight in linear.weights.values())
        return self.divided(self.total(linear, lo, hi), modulus)[1]

    def quotient(self, word: Word, divisor: int) -> Word:
        twos = (divisor & -divisor).bit_length() - 1
        word = word[min(twos, len(word) - 1) :]
        return word if divisor >> twos == 1 else self.divided(word, divisor >> twos)[0]

    def divided(self, word: Word, divisor: int) -> tuple[Word, Word]:
        """Python's `divmod`, by long division. A negative word starts from the residue of its endless ones."""
        sign = word[-1]
        quotient, rest = [sign], self.chosen([(sign, self.constant(divisor - 1))])
        for bit in reversed(word[:-1]):
            doubled = [bit, *rest]
            fits = self.within(self.linear([(1, doubled)]), Domain.between(divisor, 4 * divisor))
            rest = self.total(self.linear([(1, doubled), (-divisor, [fits, self.false])]), 0, divisor - 1)
            quotient.append(fits)
        return quotient[::-1], rest

    def product(self, a: Word, b: Word) -> Linear:
        """The sum of `a` shifted by each bit of `b`."""
        weights = self.linear([(1, b)])
        rows = [(weight, [bit & one for one in a]) for bit, weight in weights.weights.items()]
        return self.linear([*rows, (weights.constant, a)])

    def chosen(self, options: Sequence[tuple[Function, Word]]) -> Word:
        """The word whose condition holds, or 0. No two conditions hold at once."""
        width = max((len(word) for _, word in options), default=1)
        result = [self.false] * width
        for condition, word in options:
            for at, bit in enumerate(_extended(word, width)):
                if bit != self.false:
                    result[at] = condition.ite(bit, result[at])
            self.spend(width)
        return result

    def cases(self, word: Word, care: Function, most: int) -> dict[int, Function] | None:
        """Each value that a word takes where `care` holds, with its condition; None if there are over `most`."""
        found = {0: care} if care != self.false else {}
        for at, bit in reversed(list(enumerate(word))):
            weight = (1 if at < len(word) - 1 else -1) << at
            self.spend(2 * len(found))
            for value, condition in list(found.items()):
                if (when_set := condition & bit) == self.false:
                    continue
                found[value + weight] = when_set
                if when_set == condition:
                    del found[value]
                else:
                    found[value] = bit.imp_strict(condition)
            if len(found) > most:
                return None
        return found

    def extreme(self, word: Word, care: Function, largest: bool) -> int:
        """The largest or the least value that a word takes where `care` holds."""
        value = 0
        for at, bit in reversed(list(enumerate(word))):
            weight = (1 if at < len(word) - 1 else -1) << at
            wish = (weight > 0) == largest
            granted = care & (bit if wish else ~bit)
            if granted != self.false:
                care = granted
            value += weight * (wish == (granted != self.false))
            self.spend(2)
        return value


def _extended(word: Word, width: int) -> Word:
    return word[:width] + word[-1:] * (width - len(word))
