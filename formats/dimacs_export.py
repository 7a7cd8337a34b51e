"""A ground model as DIMACS CNF, with XOR lines, a projection set and literal weights that keep its Z."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal

import numpy as np

from xcd.compiler.build import Builder
from xcd.compiler.cnf.codes import code_bits
from xcd.compiler.cnf.lower import Cnf, is_one_hot, lower
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.passes.rounding import addends
from xcd.dsl.errors import Unsupported
from xcd.dsl.text import PathLike
from xcd.formats.atomic import atomic_write

# Doubles keep full precision from about e^-708 to e^709.
_LARGEST_LOG = 708


def write_dimacs(path: PathLike, model: GroundModel, theta: Theta, xors: int = 0, seed: int | None = None) -> None:
    """`xors` adds that many random parity rows over the variables' binary codes."""
    shown = model.variables if model.projection is None else [model.variables[at] for at in model.projection]
    builder = Builder()
    cnf = lower(model, [bit for variable in shown for bit in code_bits(builder, variable)] if xors else ())
    formula = cnf.formula
    for row in np.random.default_rng(seed).random((xors, len(cnf.bits) + 1)) < 0.5:
        formula.add_xor([bit for bit, chosen in zip(cnf.bits, row, strict=False) if chosen], bool(row[-1]))
    weights = _log_weights(cnf, model, theta)
    largest = max(map(abs, weights.values()), default=0.0)
    if largest > _LARGEST_LOG:
        cause = f"a literal would weigh e^{largest:.0f} or its inverse, which no double can hold"
        raise Unsupported(f"these weights cannot be written as DIMACS: {cause}")
    # Readers ignore weights outside the projection. A weighted helper is a function of the rest, so it can join.
    projection = {number for variable in shown for number in cnf.columns[variable.index]} | set(map(abs, weights))
    clauses = list(formula.clauses())
    with atomic_write(path) as stream:
        stream.write(f"c t {'pwmc' if weights else 'pmc'}\n")
        stream.write(f"p cnf {formula.variables} {len(clauses) + len(formula.xors)}\n")
        if model.multiplier != 1:
            # `str` refuses an integer of more than 4,300 digits.
            top, bottom = map(Decimal, model.multiplier.as_integer_ratio())
            stream.write(f"c MUST MULTIPLY BY {top}{'' if bottom == 1 else f'/{bottom}'} 0\n")
        stream.writelines(f"c {number} {name}\n" for number, name in _names(cnf, model))
        stream.write(f"c p show {' '.join(map(str, sorted(projection or {formula.true})))} 0\n")
        for number in sorted(set(map(abs, weights))):
            stream.writelines(f"c p weight {lit} {math.exp(weights.get(lit, 0.0))!r} 0\n" for lit in (number, -number))
        stream.writelines(f"{' '.join(map(str, clause))} 0\n" for clause in clauses)
        for (first, *rest), odd in formula.xors:
            stream.write(f"x {first if odd else -first} {' '.join(map(str, rest))} 0\n")


def _log_weights(cnf: Cnf, model: GroundModel, theta: Theta) -> dict[int, float]:
    parts, constant = addends(model, theta)
    formula = cnf.formula
    weights: dict[int, float] = defaultdict(float, {formula.true: constant})
    for part in parts:
        keys = [cnf.integer(key) for key in part.keys]
        # A value is its lower bound plus its binary digits.
        amounts = [(formula.true, 1.0)]
        if part.value is not None:
            value = cnf.integer(part.value)
            amounts = [(formula.true, float(value.lo)), *((bit, 2.0**at) for at, bit in enumerate(value.bits))]
        for place in np.argwhere(part.table).tolist():
            chosen = [key.equals(node.lo + at) for key, node, at in zip(keys, part.keys, place, strict=True)]
            for literal, amount in amounts:
                weights[formula.all_of([*chosen, literal])] += amount * float(part.table[tuple(place)])
    return {literal: weight for literal, weight in weights.items() if weight and literal != -formula.true}


def _names(cnf: Cnf, model: GroundModel) -> Iterator[tuple[int, str]]:
    """What each of the variables that spell a solution means. JSON's escapes keep a label on its line."""
    cells = {
        node: (name, block.kind)
        for block in model.declared.values()
        for name, node in zip(block.cell_names(), block.nodes, strict=True)
    }
    for variable, column in zip(model.variables, cnf.columns, strict=True):
        if variable not in cells:
            continue
        name, kind = cells[variable]
        if is_one_hot(variable) or len(column) == 1:
            values = list(variable.domain)[-len(column) :]
            meanings = [name if kind == "bool" else f"{name} = {model.shown(kind, value)}" for value in values]
        else:
            meanings = [f"bit {at} of {name} - {variable.lo}" for at in range(len(column))]
        for number, meaning in zip(column, meanings, strict=True):
            yield number, json.dumps(meaning, ensure_ascii=not meaning.isprintable())[1:-1]
