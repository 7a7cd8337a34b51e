"""The gates of a circuit that was written as clauses, found without a solver."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Sequence

from xcd.compiler.nodes import Var
from xcd.compiler.structure.rows import Structure

# Each variable of a clause, and the truth by which it satisfies the clause.
Clause = dict[Var, bool]

_MOST_INPUTS = 10


def gate_inputs(structure: Structure, usable: Container[Var]) -> dict[Var, Sequence[Var]]:
    """Variables that the clauses make functions of others. Inputs all lie on one side, so there is no circle."""
    variables = structure.literals.variables
    on_booleans = (row.literals for row in structure.clauses if max(map(abs, row.literals)) <= len(variables))
    clauses = [{variables[abs(literal) - 1]: literal > 0 for literal in literals} for literals in on_booleans]
    clauses = [clause for clause in clauses if all(var in usable for var in clause)]
    return max(_gates(clauses, max), _gates(clauses, min), key=len)


def _gates(clauses: Sequence[Clause], outermost: Callable[..., Var]) -> dict[Var, Sequence[Var]]:
    # Both values of an output can be right only where its clauses all hold without it.
    rests: dict[Var, list[Clause]] = {}
    for clause in clauses:
        output = outermost(clause, key=lambda var: var.index)
        rests.setdefault(output, []).append({var: truth for var, truth in clause.items() if var is not output})
    gates: dict[Var, Sequence[Var]] = {}
    for output, rest in rests.items():
        inputs = list(dict.fromkeys(var for clause in rest for var in clause))
        if len(rest) > 1 and _contradictory(rest, inputs):
            gates[output] = inputs
    return gates


def _contradictory(clauses: Sequence[Clause], variables: Sequence[Var]) -> bool:
    """By a truth table. With many variables only single literals are tried, which finds every AND and OR."""
    if len(variables) > _MOST_INPUTS:
        forced = {literal for clause in clauses if len(clause) == 1 for literal in clause.items()}
        return any(all((var, not truth) in forced for var, truth in clause.items()) for clause in clauses)
    columns = dict(zip(variables, _truth_table(len(variables)), strict=True))
    satisfying = everywhere = (1 << (1 << len(variables))) - 1
    for clause in clauses:
        holds = 0
        for var, truth in clause.items():
            holds |= columns[var] if truth else everywhere ^ columns[var]
        satisfying &= holds
    return not satisfying


@functools.cache
def _truth_table(variables: int) -> list[int]:
    """For each variable, a bit for each assignment."""
    return [sum(1 << row for row in range(1 << variables) if row >> at & 1) for at in range(variables)]
