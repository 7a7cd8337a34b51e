"""One-hot groups: Boolean variables of which exactly one holds are one choice in disguise."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.build import TRUE
from xcd.compiler.model import GroundModel, Term
from xcd.compiler.nodes import Node, Var

_FEWEST_TERMS = 4
_CELLS_A_TERM = 64


def one_hot_groups(model: GroundModel) -> list[tuple[Var, ...]]:
    """Disjoint groups from the model's `sum == 1` rows. Rows of neighbouring variables go first."""
    rows = [row for row in map(_members, model.required) if row]
    taken: set[Var] = set()
    groups = []
    for row in sorted(rows, key=lambda row: (row[-1].index - row[0].index) / (len(row) - 1)):
        if taken.isdisjoint(row):
            taken.update(row)
            groups.append(row)
    return groups


def _members(node: Node) -> tuple[Var, ...]:
    if not isinstance(node, n.Within) or node.allowed.intervals != ((1, 1),):
        return ()
    total = node.args[0]
    if not isinstance(total, n.Sum) or total.constant or set(total.coefficients) != {1}:
        return ()
    members = [arg for arg in total.args if isinstance(arg, Var) and (arg.lo, arg.hi) == (0, 1)]
    return tuple(sorted(members, key=lambda member: member.index)) if len(members) == len(total.args) > 1 else ()


def gather_terms(terms: Iterable[Term], places: Mapping[Node, tuple[Var, int]]) -> tuple[list[Term], list[Term]]:
    """Tables over the choices for the terms that only multiply members together, and the terms left over.

    `places` gives each member's choice, which counts from zero, and the value of it that the member stands for.
    """
    cells: dict[tuple[tuple[Var, ...], bool], list[tuple[tuple[int, ...], Term]]] = {}
    rest = []
    for term in terms:
        factors = term.value.args if isinstance(term.value, n.And) else (term.value,)
        picks = dict(places[factor] for factor in factors if factor in places)
        if term.keys or len(picks) < len(factors):
            rest.append(term)
        else:
            keys = tuple(sorted(picks, key=lambda choice: choice.index))
            cells.setdefault((keys, term.slot is None), []).append((tuple(picks[key] for key in keys), term))
    tables = []
    for (keys, fixed), entries in cells.items():
        if len(entries) < _FEWEST_TERMS or math.prod(key.width for key in keys) > _CELLS_A_TERM * len(entries):
            rest.extend(term for _, term in entries)
        else:
            tables.extend(_tables(keys, fixed, entries))
    return tables, rest


def _tables(keys: tuple[Var, ...], fixed: bool, entries: Sequence[tuple[tuple[int, ...], Term]]) -> list[Term]:
    """A cell holds one param, so terms that meet in a cell go to different tables."""
    shape = [key.width for key in keys]
    tables: list[Term] = []
    depths: dict[tuple[int, ...], int] = {}
    for cell, term in entries:
        depth = depths[cell] = depths.get(cell, -1) + 1
        if depth == len(tables):
            tables.append(Term(keys, np.zeros(shape), None if fixed else np.zeros(shape, np.intp), TRUE, term.origin))
        table = tables[depth]
        table.coefficient[cell] = term.coefficient
        if table.slot is not None and term.slot is not None:
            table.slot[cell] = term.slot
    return tables
