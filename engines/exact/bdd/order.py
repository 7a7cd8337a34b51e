"""Orders of the bits, on which a diagram's size depends above all.

Bits that meet in a column of a sum, a comparison or a gate stand together, so that words which meet are interleaved
however they are shifted, and the others stay apart. Narrow controls stand just before what they control.
"""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from xcd.compiler import nodes as n
from xcd.compiler.globals.base import Global
from xcd.compiler.nodes import Node, Var
from xcd.engines.exact.bdd.bits import Survey, exponent_of, members

# For each position of a node's value, a bit of a variable that lies there.
Homes = dict[int, int]

_MOST_STEERING_BITS = 12
# A column that holds more bits of one variable is a count or a parity, which any order serves.
_MOST_OF_ONE_VARIABLE = 4
# Bits of one variable that are this close already stand together.
_NEAR = 6
_FEW_WORDS = 4
_SMALL_MODULUS = 1 << 12


class Style(NamedTuple):
    """A variable of up to `control_values` values is a control. With `folded`, a word may interleave with itself."""

    control_values: int
    interleaved: bool = True
    folded: bool = False


STYLES = Style(16), Style(16, folded=True), Style(256), Style(16, interleaved=False)


class Order(NamedTuple):
    bits: list[int]
    homes: dict[Node, Homes]


def orders(survey: Survey) -> Iterator[Order]:
    """The orders that are worth trying, the likeliest first. Some may be equal."""
    ranking = _ranking(survey)
    for style in STYLES:
        controls = _controls(survey, style)
        columns = _Columns(survey, controls)
        groups = _groups(survey, columns.meetings if style.interleaved else [], style.folded)
        yield Order(_hoisted(survey, _woven(survey, ranking, groups), controls), columns.homes)


def _ranking(survey: Survey) -> list[int]:
    """The variables, each chosen for how nearly it completes the rules that earlier ones have opened."""
    scopes = [{survey.owner[bit] for bit in members(mask)} for mask in dict.fromkeys(survey.scopes)]
    within = defaultdict(list)
    for scope in scopes:
        for variable in scope:
            within[variable].append(scope)
    pull = [0.0] * len(survey.codings)
    queue = [(0.0, variable) for variable in range(len(pull))]
    ranked: dict[int, None] = {}
    while queue:
        variable = heapq.heappop(queue)[1]
        if variable in ranked:
            continue
        ranked[variable] = None
        for scope in within[variable]:
            scope.remove(variable)
            for other in scope if len(scope) <= 8 * _FEW_WORDS else ():
                pull[other] += 1 / len(scope)
                heapq.heappush(queue, (-pull[other], other))
    return list(ranked)


def _controls(survey: Survey, style: Style) -> int:
    """The mask of the narrow variables, and of the few bits that choose an option, a shift or a multiplier."""
    steering = [key for term in survey.model.terms for key in term.keys]
    for node in survey.nodes:
        match node:
            case Var() if node.domain.size <= style.control_values:
                steering.append(node)
            case n.Select():
                steering.append(node.args[0])
            case n.Lookup():
                steering += node.args
            case n.FloorDiv() | n.Mod():
                steering.append(node.args[1])
            case n.Product():
                steering.append(min(node.args, key=lambda arg: survey.reads[arg].bit_count()))
    return survey.read_by([node for node in steering if _is_narrow(survey, node, style)])


def _is_narrow(survey: Survey, node: Node, style: Style) -> bool:
    few_values = isinstance(node, Var) and node.domain.size <= style.control_values
    return few_values or survey.reads[node].bit_count() <= _MOST_STEERING_BITS


class _Columns:
    """Follows the bits of words through the nodes, and notes the `meetings`: bits that come to lie in one column."""

    def __init__(self, survey: Survey, controls: int) -> None:
        self._survey, self._controls = survey, controls
        self._arithmetic: list[list[int]] = []
        self._logical: list[list[int]] = []
        self.homes: dict[Node, Homes] = {}
        for node in survey.nodes:
            self.homes[node] = {} if node.real else self._homes(node)
        self.meetings = self._arithmetic + self._logical

    def _homes(self, node: Node) -> Homes:
        args = [self.homes[arg] for arg in node.args]
        match node:
            case Var():
                bits = self._survey.codings[node.index].bits
                return {at: bit for at, bit in enumerate(bits) if not self._controls >> bit & 1}
            case n.Sum():
                scaled = zip(args, node.coefficients, strict=True)
                return self._meet([_shifted(homes, c.bit_length() - 1) for homes, c in scaled], self._arithmetic)
            case n.Product():
                scaled = zip(args, [max(arg.lo, 1) for arg in reversed(node.args)], strict=True)
                return self._meet([_shifted(homes, c.bit_length() - 1) for homes, c in scaled], self._arithmetic)
            case n.FloorDiv():
                return _shifted(args[0], 1 - node.args[1].lo.bit_length())
            case n.Mod():
                divisor = node.args[1]
                if divisor.lo == divisor.hi < _SMALL_MODULUS and exponent_of(divisor) is None:
                    return {}
                return {at: bit for at, bit in args[0].items() if at < node.hi.bit_length()}
            case n.Bit():
                return {0: args[0][node.position]} if node.position in args[0] else {}
            case n.Within():
                return self._of_field(args[0])
            case n.Not():
                return args[0]
            case n.And() | n.Or() | n.Xor():
                compares = any(isinstance(arg, n.Within | n.Not) for arg in node.args)
                return self._meet(args, self._logical if compares else self._arithmetic)
            case n.Max() | Global():
                return self._meet(args, self._arithmetic)
            case n.Select():
                return self._meet(args[1:], self._arithmetic)
        return {}

    def _of_field(self, homes: Homes) -> Homes:
        """A test of a slice of a word lies at the slice's top; a test of a whole word lies nowhere."""
        if not homes:
            return {}
        top = homes[max(homes)]
        return {0: top} if 2 * len(homes) <= len(self._survey.codings[self._survey.owner[top]].bits) else {}

    def _meet(self, words: Iterable[Homes], meetings: list[list[int]]) -> Homes:
        columns: dict[int, dict[int, None]] = defaultdict(dict)
        for homes in words:
            for at, bit in homes.items():
                columns[at][bit] = None
        met = {}
        for at, column in columns.items():
            bits = list(column)
            if len(bits) > _MOST_OF_ONE_VARIABLE and self._most_of_one_variable(bits) > _MOST_OF_ONE_VARIABLE:
                continue
            if len(bits) > 1:
                meetings.append(bits)
            met[at] = bits[0]
        return met

    def _most_of_one_variable(self, bits: Sequence[int]) -> int:
        return max(Counter(self._survey.owner[bit] for bit in bits).values())


def _shifted(homes: Homes, by: int) -> Homes:
    return {at + by: bit for at, bit in homes.items() if at + by >= 0}


def _groups(survey: Survey, meetings: Sequence[list[int]], folded: bool) -> list[list[int]]:
    """For each bit, the bits that stand with it. A meeting that would scramble a word is passed over."""
    groups = [[bit] for bit in range(len(survey.owner))]
    for first, *others in meetings:
        for other in others:
            small, large = sorted((groups[first], groups[other]), key=len)
            if small is not large and not _scrambles(survey, small, large, folded):
                large += small
                for bit in small:
                    groups[bit] = large
    return groups


def _scrambles(survey: Survey, small: list[int], large: list[int], folded: bool) -> bool:
    owner = survey.owner
    return any(owner[a] == owner[b] and (not folded or abs(a - b) <= _NEAR) for a in small for b in large)


def _woven(survey: Survey, ranking: list[int], groups: list[list[int]]) -> list[int]:
    """Each variable from its top bit down. Before a group come the higher bits of its other members."""
    rank = {variable: at for at, variable in enumerate(ranking)}
    waiting = [list(coding.bits) for coding in survey.codings]
    placed: dict[int, None] = {}
    for start in ranking:
        # The variables under way, each with the bit at which it stops.
        stops = {start: -1}
        while stops:
            variable = next(reversed(stops))
            bits = waiting[variable]
            if not bits or bits[-1] <= stops[variable]:
                del stops[variable]
                continue
            group = groups[bits[-1]]
            for member in group:
                other = survey.owner[member]
                if other not in stops and waiting[other][-1] > member:
                    stops[other] = member
                    break
            else:
                for member in sorted(group, key=lambda bit: (rank[survey.owner[bit]], -bit)):
                    placed[member] = None
                    waiting[survey.owner[member]].remove(member)
    return list(placed)


def _hoisted(survey: Survey, bits: list[int], controls: int) -> list[int]:
    """Each control moves to just before the words that share a rule with it. A rule over many words counts last."""
    place = {bit: at for at, bit in enumerate(bits)}
    wishes = defaultdict(list)
    for mask in dict.fromkeys(survey.scopes):
        if mask & controls and (words := list(members(mask & ~controls))):
            breadth = max(len({survey.owner[bit] for bit in words}), _FEW_WORDS)
            first = min(place[bit] for bit in words)
            for control in members(mask & controls):
                wishes[control].append((breadth, first))
    return sorted(bits, key=lambda bit: (min(wishes[bit])[1] - 0.5 if bit in wishes else place[bit], place[bit]))
