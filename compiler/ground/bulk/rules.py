"""The constraints and terms of a batch of a statement's steps."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.bounds import LARGE, to_float
from xcd.compiler.ground.bulk import linear
from xcd.compiler.ground.bulk.columns import Column, Mask, T
from xcd.compiler.ground.bulk.interpreter import BulkInterpreter
from xcd.compiler.ground.bulk.loops import Steps
from xcd.compiler.ground.bulk.records import records
from xcd.compiler.ground.bulk.templates import Template
from xcd.compiler.ground.expressions import loop_values
from xcd.compiler.ground.terms import magnitude
from xcd.compiler.ground.values import Scope, Value
from xcd.compiler.model import Constraint, LoopValues, Origin, Term
from xcd.compiler.nodes import Node
from xcd.dsl import tree
from xcd.dsl.errors import ModelError

Floats = NDArray[np.float64]


class Grounded(NamedTuple):
    constraints: Sequence[Constraint]
    terms: Sequence[Term]


# Grounds a statement's body at one step.
GroundStep = Callable[[tree.Expr, Scope, Origin], Grounded]


def ground_batch(interpreter: BulkInterpreter, statement: tree.Rule, steps: Steps, ground: GroundStep) -> Grounded:
    """What `ground` would give for the steps one after another."""
    loop, count, items = statement.loop, steps.batch.count, steps.items
    assert loop is not None
    name = statement.name.name if statement.name else None

    def values_at(row: int) -> LoopValues:
        return loop_values(loop, [item.at(row) for item in items])

    origins = list(
        map(Origin, repeat(name), repeat(statement.span), repeat(values_at), _row_numbers(count.bit_length())[:count])
    )
    constraints: list[Sequence[Constraint]] = [()] * count
    terms: list[Sequence[Term]] = [()] * count
    done = np.zeros(count, dtype=bool)

    body, scales = _without_multipliers(interpreter, statement, steps)
    for template in interpreter.templates(body, steps):
        try:
            original = ground(template.body, template.scope, Origin())
        except ModelError:  # The interpreter words it, or finds that it needs only what a template leaves out.
            continue
        rows = template.rows.tolist()
        own_scales = None if scales is None else scales[template.rows]
        copies = _copies(interpreter, template, original, [origins[row] for row in rows], own_scales)
        if len(rows) == count and scales is None and copies.sound.all():
            return Grounded(_interleaved(copies.constraints), _interleaved(copies.terms))
        for made, by_row in (copies.constraints, constraints), (copies.terms, terms):
            for row, parts in zip(rows, zip(*made, strict=True), strict=False):
                by_row[row] = parts
        done[template.rows] = copies.sound
    if scales is not None:
        for row in np.flatnonzero(scales == 0):
            terms[row] = ()

    rest = np.flatnonzero(~done)
    rows_left = iter(rest.tolist())

    def one_step(scope: Scope, _: list[Value]) -> None:
        row = next(rows_left)
        constraints[row], terms[row] = ground(statement.body, scope, origins[row])

    interpreter.step_by_step(loop, steps, one_step, rest)
    return Grounded(list(chain.from_iterable(constraints)), list(chain.from_iterable(terms)))


def _interleaved(columns: Sequence[Sequence[T]]) -> list[T]:
    return list(chain.from_iterable(zip(*columns, strict=True)))


@functools.cache
def _row_numbers(bits: int) -> list[int]:
    """The origins of all batches share these, which saves an integer for each constraint."""
    return list(range(1 << bits))


class _Copies(NamedTuple):
    """For each constraint and term of a template, its copy at every step; and the steps at which those are sound."""

    constraints: list[list[Constraint]]
    terms: list[list[Term]]
    sound: Mask


def _copies(
    interpreter: BulkInterpreter, template: Template, original: Grounded, origins: list[Origin], scales: Floats | None
) -> _Copies:
    roots = [constraint.node for constraint in original.constraints]
    roots += [node for term in original.terms for node in term.nodes]
    columns, sound = template.copies(interpreter.builder, roots)
    images = iter(columns)
    constraints = [records(Constraint, len(origins), next(images), origins) for _ in original.constraints]
    terms = []
    for term in original.terms:
        keys: list[Iterable[Node]] = [next(images) for _ in term.keys]
        rows_of_keys = zip(*keys, strict=True) if keys else repeat(())
        coefficients = (
            repeat(term.coefficient) if scales is None else _tables(np.multiply.outer(scales, term.coefficient))
        )
        slots, counts = _slots(template, term), repeat(term.counts)
        terms.append(records(Term, len(origins), rows_of_keys, coefficients, slots, next(images), origins, counts))
    if scales is not None:
        # Whether an infinity forbids depends on its sign, and huge numbers must cancel before they are rounded.
        scalable = not original.constraints and not any(term.value.real for term in original.terms)
        sound &= scalable & (np.abs(scales) * max(map(magnitude, original.terms), default=1.0) <= LARGE)
    return _Copies(constraints, terms, sound)


def _slots(template: Template, term: Term) -> Iterable[Any]:
    if term.slot is None or term.slot.flat[0] >= 0:
        return repeat(term.slot)
    slots = template.slots[-1 - term.slot.flat[0]].reshape(-1, *[1] * term.slot.ndim)
    return _tables(np.broadcast_to(slots, (len(slots), *term.slot.shape)))


def _tables(stack: NDArray[Any]) -> list[NDArray[Any]]:
    """Each step's table, which stays an array even if it has no axis."""
    return [stack[row, ...] for row in range(len(stack))]


def _without_multipliers(
    interpreter: BulkInterpreter, statement: tree.Rule, steps: Steps
) -> tuple[tree.Expr, Floats | None]:
    """A factor such as `J[a, b] * x[a] * x[b]` without the numbers that tell its steps apart, and their product."""
    body, vectoriser, batch = statement.body, interpreter.vectoriser, steps.batch
    if not isinstance(statement, tree.FactorStatement) or not isinstance(body, tree.Arithmetic):
        return body, None
    if not set(body.ops) <= {"*", "/"}:
        return body, None
    operands, scales = list(body.operands), None
    for at, (op, operand) in enumerate(zip(("*", *body.ops), body.operands, strict=True)):
        if op == "*" and batch.varies(operand) and vectoriser.is_data(operand, batch):
            numbers = _many_numbers(vectoriser.evaluate(operand, batch))
            if numbers is not None:
                operands[at] = tree.Literal(operand.span, 1)
                scales = numbers if scales is None else scales * numbers
    return dataclasses.replace(body, operands=tuple(operands)), scales


def _many_numbers(column: Column) -> Floats | None:
    """A column of many different numbers as doubles, with NaN where it failed or is huge."""
    used, which = np.unique(column.codes, return_inverse=True)
    if len(used) <= linear.FEW_CASES:
        return None
    if column.pool is None or (isinstance(column.pool.cells, np.ndarray) and not column.pool.is_param):
        numbers = (used if column.pool is None else column.pool.cells[used]).astype(np.float64)
    else:
        values = [column.pool.at(code) for code in used.tolist()]
        numbers = np.array([to_float(v) if type(v) in (bool, int, Fraction, float) else np.nan for v in values])
    return np.where(column.failed | (np.abs(numbers[which]) > LARGE), np.nan, numbers[which])
