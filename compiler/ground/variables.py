"""`var` statements: the variables, their domains, and the one value that an absent cell holds."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count, repeat

from xcd.compiler import nodes as n
from xcd.compiler.build import TRUE
from xcd.compiler.domain import BOOLEAN, Domain
from xcd.compiler.ground import declarations, limits
from xcd.compiler.ground.bulk.interpreter import BulkInterpreter
from xcd.compiler.ground.bulk.records import records
from xcd.compiler.ground.context import Context, common_kind
from xcd.compiler.ground.faults import Fault, located
from xcd.compiler.ground.values import Array, Scope, Sym, TypeName, Value, VariableCells, Varying
from xcd.compiler.model import Block
from xcd.compiler.nodes import Node, Var, walk
from xcd.compiler.shapes import Kind
from xcd.dsl import tree
from xcd.dsl.errors import ModelError

_MANY_VARIABLES = 1 << 17


def declare_variables(
    interpreter: BulkInterpreter, statement: tree.VarDeclaration, scope: Scope, variables: list[Var]
) -> tuple[Block, Value]:
    """Adds to `variables`, and returns their block and what its name stands for."""
    context, name, loop, first = interpreter.context, statement.name.name, statement.indices, len(variables)
    shape, present, ends = declarations.cells_of(interpreter, loop, scope, limits.VARIABLES, "variables")
    limits.check(first + shape.size, limits.VARIABLES, "variables")
    interpreter.keep(shape.size)
    if loop and declarations.reads_names(statement.domain, loop.binders):
        domains = declarations.per_cell(interpreter, loop, scope, lambda s: _domain(interpreter, statement.domain, s))
    elif shape.size:
        domain, kind, labels = _domain(interpreter, statement.domain, scope)
        if shape.size > _MANY_VARIABLES and domain.size > 1 and not present:
            alike = map(repeat, ((), domain.lo, domain.hi, False))
            own = tuple(records(Var, shape.size, *alike, count(first), repeat(domain)))
            variables += own
            return Block(name, shape, kind, own), Array(f"`{name}`", shape, VariableCells(own, kind, labels))
        domains = [(domain, kind, labels)] * shape.size
    else:
        domains = []
    own = tuple(n.variable(at, domain) for at, (domain, _, _) in enumerate(domains, first))
    variables += own
    cells = [Sym(as_read(context, new), kind, labels) for new, (_, kind, labels) in zip(own, domains, strict=True)]
    block = Block(name, shape, common_kind(cells, f"the domains of `{name}`"), own, present, ends)
    if context.compared_reals and any(part.real for part in walk(present)):
        raise Fault("whether a cell is there cannot depend on `log`, `exp`, `sqrt` or `logdet` of a variable")
    context.presence_of.update(zip(own, present, strict=False))
    return block, value_of(block, cells)


def fillings(context: Context, block: Block) -> list[Node]:
    """The rules that hold each absent cell at one value, so that it does not multiply the count."""
    builder, cells = context.builder, zip(block.nodes, block.present, strict=False)
    rules = (builder.disjunction([there, builder.equals(cell, n.filler_of(cell))]) for cell, there in cells)
    return [rule for rule in rules if rule is not TRUE]


def as_read(context: Context, variable: Node) -> Node:
    """A variable of one value stands in expressions as that constant."""
    return context.builder.const(variable.lo) if variable.lo == variable.hi else variable


def value_of(block: Block, cells: Sequence[Value]) -> Value:
    array = Array(f"`{block.name}`", block.shape, cells)
    if block.present:
        return Varying(array, block.present, closes_up=False)
    return array if block.shape.axes else cells[0]


def _domain(interpreter: BulkInterpreter, expr: tree.Expr, scope: Scope) -> tuple[Domain, Kind, frozenset[str]]:
    declared = interpreter.evaluate(expr, scope)
    if isinstance(declared, TypeName):
        if declared.kind != "bool":
            raise ModelError(expr.span, "a variable needs a finite domain", "write a range, such as `0..100`")
        return BOOLEAN, "bool", frozenset()
    members = declarations.keyed_set(interpreter, expr, scope)
    if members.kind == "label":
        return Domain.of(map(interpreter.context.code, members.members)), "label", members.listed
    if not members.domain:
        raise ModelError(expr.span, "this domain is empty, so the variable can take no value")
    with located(expr.span):
        ends = members.domain.lo, members.domain.hi
        limits.check(max(end.bit_length() for end in ends), limits.VARIABLE_BITS, "bits in a variable")
    return members.domain, "int", frozenset()
