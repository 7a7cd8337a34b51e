"""`output` statements: derived values, which are reported with samples and marginals."""

from __future__ import annotations

from xcd.compiler import nodes as n
from xcd.compiler.ground import declarations, limits
from xcd.compiler.ground.bulk.interpreter import BulkInterpreter
from xcd.compiler.ground.context import PARAM_MISPLACED, Context, common_kind
from xcd.compiler.ground.faults import Fault, located
from xcd.compiler.ground.indexing import as_array
from xcd.compiler.ground.presence import as_list, can_vary, entries, length_of
from xcd.compiler.ground.rationals import as_ratio
from xcd.compiler.ground.values import Array, Entry, Scope, Value, Varying, Weighted
from xcd.compiler.ground.variables import value_of
from xcd.compiler.ground.varying_indexing import closed_up
from xcd.compiler.model import Block
from xcd.compiler.nodes import Node
from xcd.compiler.shapes import Key, Shape
from xcd.dsl import tree


def declare_output(
    interpreter: BulkInterpreter, statement: tree.OutputDeclaration, scope: Scope
) -> tuple[Block, Value]:
    """Its block, and what its name stands for."""
    context, loop = interpreter.context, statement.indices
    shape, present, ends = declarations.cells_of(interpreter, loop, scope, limits.VARIABLES, "outputs")
    cells = [cell.value if type(cell) is Entry else cell for cell in interpreter.values(statement.body, loop, scope)]
    with located(statement.body.span):
        if loop is None and isinstance(cells[0], list | Array):
            shape, cells = as_array(cells[0]).shape, as_array(cells[0]).values()
        elif loop is None and can_vary(cells[0]):
            (shape, present, ends), cells = _spread(context, cells[0])
        if any(isinstance(cell, Weighted) for cell in cells):
            raise Fault(PARAM_MISPLACED, "an output cannot read a param")
        kind = common_kind(cells, "the values of an output")
    builder, nodes = context.builder, [_reported(context, cell) for cell in cells]
    for at, there in enumerate(present):
        filler = 0 if nodes[at].real else n.filler_of(nodes[at])
        nodes[at] = builder.choice(there, nodes[at], builder.const(filler))
    block = Block(statement.name.name, shape, kind, tuple(nodes), present, ends)
    return block, value_of(block, cells)


def _spread(context: Context, value: Value) -> tuple[declarations.Cells, list[Value]]:
    """The cells of an output whose members can be absent. A list or a set closes up."""
    if not isinstance(value, Varying):
        value = as_list(entries(context, value))
        if not value:
            return declarations.Cells(Shape((range(0),))), []
    ends: dict[tuple[Key, ...], Node] = {}
    if value.closes_up:
        ends[()], value = length_of(context, value), closed_up(context, value)
    return declarations.Cells(value.cells.shape, tuple(value.present), ends), value.cells.values()


def _reported(context: Context, value: Value) -> Node:
    """A rational is reported as one division, so that equal values print alike however they were summed."""
    node = context.node(value)
    try:
        ratio = as_ratio(context.builder, node) if node.real and isinstance(node, n.Sum) else None
    except Fault:  # Too many digits to be exact, which an output need not be.
        return node
    if ratio and all(part.lo > -(2**53) and part.hi < 2**53 for part in ratio):
        return n.Quotient(ratio, node.lo, node.hi, True)
    return node
