"""The rules that bound a weighted number of some truth values, such as the population of a district."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from xcd.compiler.domain import Domain
from xcd.compiler.globals.base import Total
from xcd.compiler.nodes import Node, Not
from xcd.compiler.structure.rows import Structure

# A sum of nodes with their coefficients, and the values allowed to it.
Sum = tuple[Sequence[tuple[int, Node]], Domain]


def linear_rows(structure: Structure) -> Iterator[Sum]:
    for row in *structure.cardinalities, *structure.linear:
        yield list(zip(row.coefficients, map(structure.literals.node, row.literals), strict=True)), row.allowed


def totals_over(truths: Sequence[Node], rows: Iterable[Sum]) -> list[Total]:
    """The rows that read nothing but these truth values, the longest first."""
    places = {_atom(truth): at for at, truth in enumerate(truths)}
    totals = []
    for addends, allowed in rows:
        if not all(_atom(node) in places for _, node in addends):
            continue
        weights, constant = [0] * len(truths), 0
        for scale, node in addends:
            at = places[_atom(node)]
            is_opposite = isinstance(node, Not) != isinstance(truths[at], Not)
            weights[at] += -scale if is_opposite else scale
            constant += scale * is_opposite
        sign = 1 if sum(weights) >= 0 else -1
        totals.append(Total([sign * weight for weight in weights], allowed.preimage(sign, constant)))
    return sorted(totals, key=lambda total: total.weights.count(0))


def _atom(truth: Node) -> Node:
    return truth.args[0] if isinstance(truth, Not) else truth
