"""Statements, one after another, into a ground model."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.bounds import to_float
from xcd.compiler.budget import Budget
from xcd.compiler.build import TRUE
from xcd.compiler.collector import collector_paused
from xcd.compiler.domain import Domain
from xcd.compiler.draws import Draw
from xcd.compiler.ground import declarations, limits
from xcd.compiler.ground.aggregates import or_zero
from xcd.compiler.ground.bulk.interpreter import BulkInterpreter
from xcd.compiler.ground.bulk.rules import Grounded, ground_batch
from xcd.compiler.ground.data import Data
from xcd.compiler.ground.draws import DrawGrounder
from xcd.compiler.ground.expressions import loop_values, presence_in
from xcd.compiler.ground.faults import Fault, located
from xcd.compiler.ground.library import Importer, define
from xcd.compiler.ground.outputs import declare_output
from xcd.compiler.ground.reasons import Trace, WrittenRule, traces
from xcd.compiler.ground.terms import Factor
from xcd.compiler.ground.values import Array, Entry, Scope, Sym, Value
from xcd.compiler.ground.variables import as_read, declare_variables, fillings, value_of
from xcd.compiler.model import Block, Constraint, GroundModel, LoopValues, Origin, Param, Term
from xcd.compiler.nodes import Node, Var, walk
from xcd.dsl import tree
from xcd.dsl.errors import DataError, ModelError, Span, did_you_mean

# Enough for the deepest nesting that the parser and the limit on calls let through together.
_PYTHON_FRAMES = 100_000


def data_names(statements: Sequence[tree.Statement]) -> list[str]:
    """The names that a model asks its data for."""
    return [
        statement.name.name
        for statement in statements
        if isinstance(statement, tree.DataDeclaration)
        or (isinstance(statement, tree.SetDeclaration) and statement.value is None)
    ]


class Grounder:
    """Grounds a model once, and keeps its names so that evidence can be read against them."""

    def __init__(self, statements: Sequence[tree.Statement], data: Data, budget: Budget | None = None) -> None:
        _check_data_names(statements, data)
        self._interpreter = BulkInterpreter(budget or Budget())
        self._interpreter.declared_later = frozenset(name.name for s in statements if (name := _declared_name(s)))
        self._context = self._interpreter.context
        self._data = data
        self._importer = Importer()
        self._scope: Scope = {}
        self._own: dict[str, tree.Name] = {}
        self._variables: list[Var] = []
        self._constraints: list[Constraint] = []
        self._terms: list[Term] = []
        self._soft: list[Constraint] = []
        self._draws: list[Draw] = []
        self._draw_grounder = DrawGrounder(self._interpreter)
        self._declared: dict[str, Block] = {}
        self._outputs: dict[str, Block] = {}
        self._params: dict[str, Param] = {}
        self._start = np.zeros(0)
        self._written: dict[Span | None, WrittenRule] = {}
        with _building():
            for statement in statements:
                with located(statement.span):
                    self._ground(statement)
        self._interpreter.budget = Budget()
        self.model = GroundModel(
            tuple(self._variables),
            tuple(self._constraints),
            tuple(self._terms),
            self._declared,
            self._outputs,
            self._params,
            self._start,
            self._context.labels,
            soft=tuple(self._soft),
            draws=tuple(self._draws),
        )

    @classmethod
    def around(cls, model: GroundModel, data: Data) -> Grounder:
        """The names of a model that was read from another format."""
        grounder = cls((), data)
        grounder.model = model
        for name, block in model.declared.items():
            cells = [Sym(as_read(grounder._context, node), block.kind) for node in block.nodes]
            grounder._scope[name] = value_of(block, cells)
        return grounder

    def given(self, model: GroundModel, evidence: tree.Expr) -> GroundModel:
        """`model`, which came from this grounder, with one more constraint."""
        with _building():
            added = self._required(evidence, self._scope, Origin(None, evidence.span))
        self._written[evidence.span] = WrittenRule(evidence, None, self._scope)
        return replace(model, constraints=model.constraints + tuple(added))

    def condition(self, evidence: tree.Expr) -> Node:
        """The truth value of some evidence. Nothing is kept of it, so that any number of them take no room."""
        with _building(), self._interpreter.forgetting():
            return self._exact_truth(evidence, self._scope)

    def retrace(self, span: Span | None, steps: Collection[LoopValues]) -> list[tuple[LoopValues, Trace]]:
        """The constraint or evidence at `span`, interpreted again at some steps of its loop. Nothing else has any."""
        with _building():
            return traces(self._interpreter, self._written[span], steps) if span in self._written else []

    def _ground(self, statement: tree.Statement) -> None:
        interpreter, scope = self._interpreter, self._scope
        name = _declared_name(statement)
        if name and name.name in self._own:
            first = self._own[name.name].span
            where = (
                f"on line {first.line}" if first.source is name.span.source else f"at {first.source.name}:{first.line}"
            )
            hint = "this file is included twice" if first == name.span else None
            raise ModelError(name.span, f"`{name.name}` is already declared, {where}", hint)
        match statement:
            case tree.Import():
                scope |= {k: f for k, f in self._importer.functions(statement).items() if k not in self._own}
                return
            case tree.ConstraintStatement() | tree.FactorStatement():
                self._rule(statement)
                return
            case tree.SoftStatement() | tree.DrawStatement():
                self._in_turn(statement)
                return
            case tree.SetDeclaration():
                value: Value = declarations.set_value(interpreter, statement, scope, self._data)
            case tree.DataDeclaration():
                value = declarations.data_value(interpreter, statement, scope, self._data)
            case tree.VarDeclaration():
                value = self._variable(statement)
            case tree.ParamDeclaration():
                value = self._param(statement)
            case tree.OutputDeclaration():
                self._outputs[statement.name.name], value = declare_output(interpreter, statement, scope)
            case tree.Definition():
                value = define(statement, scope)
        assert name is not None
        scope[name.name], self._own[name.name] = value, name

    def _variable(self, statement: tree.VarDeclaration) -> Value:
        block, value = declare_variables(self._interpreter, statement, self._scope, self._variables)
        self._declared[block.name], origin = block, Origin(None, statement.span)
        self._add(Grounded([Constraint(rule, origin) for rule in fillings(self._context, block)], []))
        return value

    def _param(self, statement: tree.ParamDeclaration) -> Value:
        interpreter, name, loop = self._interpreter, statement.name.name, statement.indices
        shape = declarations.shape_of(interpreter, loop, self._scope, limits.CELLS, "params")
        offset = len(self._start)
        limits.check(offset + shape.size, limits.CELLS, "params")
        start = np.zeros(shape.size)
        if statement.start is not None:
            cells = declarations.known_cells(interpreter, loop, shape, statement.start, self._scope, "real")
            start[:] = to_float(cells[0]) if cells and cells.count(cells[0]) == len(cells) else [*map(to_float, cells)]
            if not np.isfinite(start).all():
                raise ModelError(statement.start.span, "a param's start value must be finite")
        self._start = np.concatenate([self._start, start])
        self._params[name] = Param(name, shape, offset)
        array = Array(f"`{name}`", shape, np.arange(offset, offset + shape.size), is_param=True)
        return array if loop else array.at(0)

    def _in_turn(self, statement: tree.SoftStatement | tree.DrawStatement) -> None:
        """A statement whose steps each stand alone, in order."""
        name = statement.name.name if statement.name else None
        if isinstance(statement, tree.SoftStatement):
            self._written[statement.span] = WrittenRule(statement.body, statement.loop, dict(self._scope))

        def step(scope: Scope, items: list[Value]) -> None:
            origin = Origin(name, statement.span, loop_values(statement.loop, items))
            if isinstance(statement, tree.SoftStatement):
                self._soft.append(Constraint(self._exact_truth(statement.body, scope), origin))
            else:
                self._draw(statement, scope, origin)
            self._interpreter.keep(1)
            _check_rules(max(self._interpreter.repeats, len(self._soft) + len(self._draws)))

        self._interpreter.each(statement.loop, self._scope, step)

    def _draw(self, statement: tree.DrawStatement, scope: Scope, origin: Origin) -> None:
        present = presence_in(scope)
        if undecided := self._draw_grounder.undecided(present):
            block = next(block for block in self._declared.values() if undecided in block.nodes)
            cell = block.cell_names()[block.nodes.index(undecided)]
            cause = f"the loop of this draw reads `{cell}`, which no earlier draw has decided"
            raise ModelError(statement.span, cause, f"write `draw {cell}`, with no `by`, before it")
        draw, required = self._draw_grounder.draw(statement, scope, present)
        self._require_exact(draw.subject, statement.body, "draws")
        self._draws.append(replace(draw, name=origin.name))
        self._add(Grounded([] if required is TRUE else [Constraint(required, origin)], []))

    def _rule(self, statement: tree.ConstraintStatement | tree.FactorStatement) -> None:
        name = statement.name.name if statement.name else None
        ground = self._factor if isinstance(statement, tree.FactorStatement) else self._constraint
        if isinstance(statement, tree.ConstraintStatement):
            self._written[statement.span] = WrittenRule(statement.body, statement.loop, dict(self._scope))

        def step(scope: Scope, items: list[Value]) -> None:
            self._add(ground(statement.body, scope, Origin(name, statement.span, loop_values(statement.loop, items))))
            _check_rules(self._interpreter.repeats)

        for steps in self._interpreter.batches(statement.loop, self._scope, step):
            self._add(ground_batch(self._interpreter, statement, steps, ground))
            _check_rules(steps.repeats)

    def _add(self, grounded: Grounded) -> None:
        self._constraints += grounded.constraints
        self._terms += grounded.terms
        _check_rules(len(self._constraints) + len(self._terms))
        self._interpreter.keep(len(grounded.constraints) + len(grounded.terms))

    def _constraint(self, body: tree.Expr, scope: Scope, origin: Origin) -> Grounded:
        return Grounded(self._required(body, scope, origin), [])

    def _factor(self, body: tree.Expr, scope: Scope, origin: Origin) -> Grounded:
        factor = Factor(self._context, origin)
        value = self._interpreter.evaluate(body, scope)
        try:
            factor.add(or_zero(self._context, Entry(value, presence_in(scope))))
        except Fault as fault:
            raise fault.at(body.span) from None
        allowed = (self._context.builder.negation(event) for event in factor.forbidden)
        return Grounded([Constraint(node, origin) for node in allowed if node is not TRUE], factor.terms)

    def _exact_truth(self, expr: tree.Expr, scope: Scope) -> Node:
        """A rule at one step of its loop. That of an absent step holds."""
        node, present = self._context.node(self._interpreter.truth(expr, scope)), presence_in(scope)
        if present is not TRUE:
            node = self._context.builder.implication(present, node)
        self._require_exact(node, expr, "constraints")
        return node

    def _require_exact(self, node: Node, expr: tree.Expr, what: str) -> None:
        if self._context.compared_reals and any(part.real for part in walk([node])):
            cause = f"{what} are exact, so they cannot take `log`, `exp`, `sqrt` or `logdet` of a variable"
            raise ModelError(expr.span, cause, "apply the inverse to the other side, or use it in a factor")

    def _required(self, expr: tree.Expr, scope: Scope, origin: Origin) -> list[Constraint]:
        node = self._exact_truth(expr, scope)
        if not isinstance(node, n.And):
            return [] if node is TRUE else [Constraint(node, origin)]
        # The two ends of `2 <= s <= 3` become one test, which engines see as one row.
        ranges: dict[Node, Domain] = {}
        others = []
        for part in node.args:
            test = part.args[0] if isinstance(part, n.Not) else part
            if isinstance(test, n.Within):
                before = ranges.get(test.args[0], n.domain_of(test.args[0]))
                ranges[test.args[0]] = before & test.allowed if test is part else before - test.allowed
            else:
                others.append(part)
        merged = [self._context.builder.within(subject, allowed) for subject, allowed in ranges.items()]
        return [Constraint(part, origin) for part in (*merged, *others)]


def _check_rules(made: int) -> None:
    limits.check(made, limits.RULES, "constraints and terms")


def _declared_name(statement: tree.Statement) -> tree.Name | None:
    return None if isinstance(statement, tree.Rule) else getattr(statement, "name", None)


def _check_data_names(statements: Sequence[tree.Statement], data: Data) -> None:
    wanted = data_names(statements)
    for name in data.names():
        if name not in wanted:
            asks = f"it asks for {', '.join(wanted)}" if wanted else "it asks for no data"
            raise DataError(
                f"{data.place(name)}: the model has no data called `{name}`; {did_you_mean(name, wanted) or asks}"
            )


@contextmanager
def _building() -> Iterator[None]:
    """Room to recurse, and no garbage collection: it would rescan the growing graph again and again."""
    frames = sys.getrecursionlimit()
    sys.setrecursionlimit(max(frames, _PYTHON_FRAMES))
    try:
        with collector_paused():
            yield
    finally:
        sys.setrecursionlimit(frames)
