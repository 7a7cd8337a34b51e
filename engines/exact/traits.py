"""What kind of model this is, as far as the choice of a method goes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from xcd.compiler import nodes as n
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, walk

_WIDE = 256


@dataclass(frozen=True)
class Traits:
    """`bits` is log2 of the number of assignments. `counting` marks structure that states capture and tables do not."""

    bits: float
    counting: bool
    logdet: bool
    connected: bool
    longest_alldifferent: int
    literal_weights: bool
    clausal: bool


def traits(model: GroundModel) -> Traits:
    required = walk(constraint.node for constraint in model.constraints)
    scored = walk(node for term in model.terms for node in term.nodes)
    counting = is_counting(required) or is_counting(scored) or is_counting(model.variables)
    return Traits(
        bits=sum([math.log2(variable.domain.size) for variable in model.variables]),
        counting=counting,
        logdet=any(isinstance(node, n.LogDet) for node in scored),
        connected=any(isinstance(node, n.Connected) for node in required),
        longest_alldifferent=max([len(node.args) for node in required if isinstance(node, n.AllDifferent)], default=0),
        literal_weights=all(term.coefficient.size <= 2 and term.value.boolean for term in model.terms),
        clausal=bool(required) and not counting and all(variable.boolean for variable in model.variables),
    )


def is_counting(nodes: Iterable[Node]) -> bool:
    return any(
        (isinstance(node, n.Sum | n.AllDifferent | n.Connected | n.LogDet) and len(node.args) > 2)
        or (isinstance(node, n.Var) and node.width > _WIDE)
        for node in nodes
    )
