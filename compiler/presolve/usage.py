"""Where variables stand, as far as that forbids a pass to replace them."""

from __future__ import annotations

from typing import NamedTuple

from xcd.compiler import nodes as n
from xcd.compiler.globals.base import Global
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, Var, support, walk
from xcd.compiler.structure.recognise import structure_of


class Usage(NamedTuple):
    # Arguments of a global constraint or a `logdet`. The methods that exploit those want plain variables there.
    whole: set[Node]
    # Keys of tables, and whatever a real function reads: these must keep within their domains, valid or not.
    confined: set[Node]
    scored: set[Node]


def usage_of(model: GroundModel) -> Usage:
    scored = walk(node for term in model.terms for node in term.nodes)
    whole: set[Node] = set()
    confined = {key for term in model.terms for key in term.keys}
    nodes = (*walk(rule.node for rule in structure_of(model).unbatched), *scored)
    for node in nodes:
        if isinstance(node, Global | n.LogDet):
            whole.update(node.args)
        elif isinstance(node, n.Lookup):
            confined.update(node.args)
    confined.update(support(node for node in nodes if node.real))
    return Usage(whole, confined, {node for node in scored if isinstance(node, Var)})
