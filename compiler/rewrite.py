"""Rebuilding nodes and models with some nodes replaced."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from xcd.compiler import nodes as n
from xcd.compiler.build import FALSE, TRUE, Builder
from xcd.compiler.globals.base import Global
from xcd.compiler.model import Block, Constraint, GroundModel, Term
from xcd.compiler.nodes import Node, Var, walk


def rebuild(builder: Builder, node: Node, args: Sequence[Node]) -> Node:
    """The operation of `node` on other arguments, each of which takes only values that the old one could."""
    # A replacement's bounds may be looser than its values, and truth values must keep within 0..1.
    args = [builder.clamped(new, 0, 1) if old.boolean else new for old, new in zip(node.args, args, strict=True)]
    match node:
        case n.Sum():
            return builder.linear(zip(node.coefficients, args, strict=True), node.constant)
        case n.Product():
            return builder.product(*args)
        case n.FloorDiv():
            return builder.floor_division(*args)
        case n.Mod():
            return builder.remainder(*args)
        case n.Bit():
            return builder.bit(args[0], node.position)
        case n.Max():
            return builder.maximum(args)
        case n.Select():
            return builder.select(args[0], args[1:], node.args[0].lo)
        case n.Lookup():
            return builder.lookup(node.table, args, [key.lo for key in node.args])
        case n.Within():
            return builder.within(args[0], node.allowed)
        case n.Not():
            return builder.negation(args[0])
        case n.And():
            return builder.conjunction(args)
        case n.Or():
            return builder.disjunction(args)
        case n.Xor():
            return builder.parity(args)
        case Global():
            return node.rebuilt(builder, args)
        case n.Quotient():
            return builder.quotient(*args)
        case n.Apply():
            return builder.apply(node.function, args[0])
        case n.Less():
            return builder.less(*args)
        case n.LogDet():
            return builder.log_determinant(node.kernel, args)
        case n.Var() | n.Const():
            return node
    raise TypeError(f"{node!r} is of an unknown kind")


def substitute(builder: Builder, roots: Iterable[Node], replacements: Mapping[Node, Node]) -> dict[Node, Node]:
    """The image of every node under `roots` once `replacements` are made."""
    image: dict[Node, Node] = {}
    for node in walk(roots, replacements.__contains__):
        if node in replacements:
            image[node] = replacements[node]
        else:
            args = tuple([image[arg] for arg in node.args])
            image[node] = node if args == node.args else rebuild(builder, node, args)
    return image


def substitute_term(builder: Builder, term: Term, image: Mapping[Node, Node]) -> Term:
    if all(image[node] is node for node in term.nodes):
        return term
    keys, cut = builder.aligned(
        term.coefficient.shape, [image[key] for key in term.keys], [key.lo for key in term.keys]
    )
    # A key that became a multiple of a variable gives way to that variable, and the table is thinned to match.
    steps = [key.coefficients[0] if isinstance(key, n.Sum) and len(key.args) == 1 else 0 for key in keys]
    keys = tuple(key.args[0] if step else key for key, step in zip(keys, steps, strict=True))
    thinned = (*(slice(None, None, step or 1) for step in steps), ...)
    slot = None if term.slot is None else term.slot[cut][thinned]
    counts = None if term.counts is None else term.counts[cut][thinned]
    return Term(keys, term.coefficient[cut][thinned], slot, image[term.value], term.origin, counts)


def over_variables(
    builder: Builder, model: GroundModel, variables: Sequence[Var], replacements: Mapping[Node, Node]
) -> GroundModel:
    """The model on new `variables`, given each old one that changes as an expression of them.

    It is for engines, and so has no projection, no draws and no absent cells.
    """
    roots = [constraint.node for constraint in model.constraints]
    roots += [node for term in model.terms for node in term.nodes]
    image = substitute(builder, [*roots, *(node for block in model.blocks for node in block.nodes)], replacements)

    def moved(old: Mapping[str, Block]) -> dict[str, Block]:
        return {name: Block(name, b.shape, b.kind, tuple(image[node] for node in b.nodes)) for name, b in old.items()}

    constraints = (
        old if image[old.node] is old.node else Constraint(builder.clamped(image[old.node], 0, 1), old.origin)
        for old in model.constraints
    )
    return replace(
        model,
        variables=tuple(variables),
        constraints=tuple(constraint for constraint in constraints if constraint.node is not TRUE),
        terms=tuple(substitute_term(builder, term, image) for term in model.terms if image[term.value] is not FALSE),
        declared=moved(model.declared),
        outputs=moved(model.outputs),
        projection=None,
        draws=(),
    )
