"""The levels of a diagram: one for each bit of a variable, and some more that carry the factors."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from xcd.compiler import nodes as n
from xcd.compiler.model import Term
from xcd.engines.exact.bdd.bits import Coding, Survey, members
from xcd.engines.exact.bdd.order import Order


class Tap(NamedTuple):
    """A level that copies one bit of a term's value, so that the term's weight can lie on its edges.

    The bit is that of `max(sign * value, 0)` at `position`: in two's complement, huge weights would have to cancel.
    Where it is set, the next levels spell the term's keys. The variables' bits fix all these, so counts are kept.
    """

    term: Term
    sign: int
    position: int
    level: int


@dataclass(frozen=True)
class Layout:
    """`levels` has the level of each bit that the codings number. There are `depth` levels in all."""

    codings: list[Coding]
    levels: list[int]
    taps: list[Tap]
    depth: int

    def levels_of(self, variable: int) -> list[int]:
        return [self.levels[bit] for bit in self.codings[variable].bits]


def key_widths(term: Term) -> list[int]:
    """How many levels spell each key, less its lower bound."""
    return [(key.width - 1).bit_length() for key in term.keys]


def tapped_bits(term: Term) -> Iterator[tuple[int, int]]:
    """The sign and the position of each of a term's taps, the most significant first."""
    reach = {1: max(term.value.hi, 0).bit_length(), -1: min(term.value.lo, 0).bit_length()}
    for position in reversed(range(max(reach.values()))):
        yield from ((sign, position) for sign in reach if position < reach[sign])


def laid_out(survey: Survey, order: Order) -> Layout:
    """A tap follows the column that its bit lies in, and every bit that the keys read."""
    place = {bit: at for at, bit in enumerate(order.bits)}

    def last(mask: int) -> int:
        return max((place[bit] for bit in members(mask)), default=-1)

    following = defaultdict(list)
    for term in survey.model.terms:
        keys_known, value_known = last(survey.read_by(term.keys)), last(survey.reads[term.value])
        homes = order.homes[term.value] if isinstance(term.value, n.Bit) or not term.value.boolean else {}
        for sign, position in tapped_bits(term):
            home = homes.get(min(position, max(homes, default=0)))
            following[max(keys_known, value_known if home is None else place[home])].append((term, sign, position))

    levels, taps, depth = [0] * len(place), [], 0
    for at in range(-1, len(place)):
        if at >= 0:
            levels[order.bits[at]] = depth
            depth += 1
        for term, sign, position in following[at]:
            taps.append(Tap(term, sign, position, depth))
            depth += 1 + sum(key_widths(term))
    return Layout(survey.codings, levels, taps, depth)
