"""How variables are written in bits, and which of those bits each node reads."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xcd.compiler import nodes as n
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, Var, walk


class Coding(NamedTuple):
    """A variable in two's complement: `base` holds the high bits that never change, and `bits` numbers the others.

    The least significant comes first. If `signed`, the last is the sign.
    """

    base: int
    bits: range
    signed: bool


def codings(variables: Sequence[Var]) -> list[Coding]:
    found, start = [], 0
    for variable in variables:
        signed = variable.lo < 0 <= variable.hi
        count = magnitude_bits(variable.lo, variable.hi) + 1 if signed else (variable.lo ^ variable.hi).bit_length()
        found.append(Coding(0 if signed else variable.lo >> count << count, range(start, start + count), signed))
        start += count
    return found


def magnitude_bits(lo: int, hi: int) -> int:
    """How many bits, beside the sign, hold every integer from `lo` to `hi`."""
    return max(hi, ~lo, 0).bit_length()


def exponent_of(node: Node) -> int | None:
    """The k for which a node is the constant 2**k."""
    return node.lo.bit_length() - 1 if not node.real and node.lo == node.hi and node.lo.bit_count() == 1 else None


def members(mask: int) -> Iterator[int]:
    """The positions of the set bits, ascending."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


class Survey:
    """A model's `nodes`, with the mask of the bits that each `reads`, and the mask of each rule or term."""

    def __init__(self, model: GroundModel) -> None:
        self.model = model
        self.codings = codings(model.variables)
        self.owner = [index for index, coding in enumerate(self.codings) for _ in coding.bits]
        statements = [(rule,) for rule in model.required] + [term.nodes for term in model.terms]
        self.nodes = walk(node for statement in statements for node in statement)
        self.reads: dict[Node, int] = {}
        for node in self.nodes:
            bits = self._field(node)
            self.reads[node] = self.read_by(node.args) if bits is None else (1 << len(bits)) - 1 << bits.start
        self.scopes = [self.read_by(statement) for statement in statements]

    def read_by(self, nodes: Sequence[Node]) -> int:
        mask = 0
        for node in nodes:
            mask |= self.reads[node]
        return mask

    def _field(self, node: Node) -> range | None:
        """The bits of a node that is one variable, or a slice of one."""
        if isinstance(node, Var):
            return self.codings[node.index].bits
        if not node.args or not isinstance(node.args[0], Var):
            return None
        bits = self.codings[node.args[0].index].bits
        if isinstance(node, n.Bit):
            return bits[min(node.position, len(bits) - 1) :][:1]
        if isinstance(node, n.Mod | n.FloorDiv) and (cut := exponent_of(node.args[1])) is not None:
            return bits[:cut] if isinstance(node, n.Mod) else bits[min(cut, len(bits) - 1) :]
        return None
