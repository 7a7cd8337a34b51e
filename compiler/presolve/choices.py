"""One-hot groups: Boolean variables of which exactly one holds are one choice in disguise."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.build import TRUE, Builder
from xcd.compiler.domain import Domain
from xcd.compiler.model import GroundModel, Term
from xcd.compiler.nodes import Node, Var, variable
from xcd.compiler.presolve.recoding import Recoding, recoded, retired
from xcd.compiler.presolve.usage import usage_of
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.structure.rows import Structure

_FEWEST_TERMS = 4
_CELLS_A_TERM = 64


def join_choices(model: GroundModel) -> Recoding | None:
    """A variable for each one-hot group, if most of the model's Booleans are in one.

    Where few are, as at the source of a flow, joining them would only hide what the other rows have in common.
    """
    groups = [group for group in one_hot_groups(model) if len(group) > 2]
    if groups:
        whole = usage_of(model).whole
        groups = [group for group in groups if whole.isdisjoint(group)]
    if not groups or 2 * sum(map(len, groups)) < sum(old.boolean and old.lo < old.hi for old in model.variables):
        return None
    builder, variables = Builder(), list(model.variables)
    meanings: dict[Node, Node] = {}
    places: dict[Node, tuple[Var, int]] = {}
    for group in groups:
        choice = variable(group[0].index, Domain.between(0, len(group) - 1))
        for value, member in enumerate(group):
            variables[member.index] = retired(member) if value else choice
            meanings[member], places[member] = builder.equals(choice, value), (choice, value)
    tables, rest = gather_terms(model.terms, places)
    return recoded(builder, replace(model, terms=(*tables, *rest)), variables, meanings)


def one_hot_groups(model: GroundModel) -> list[tuple[Var, ...]]:
    """Disjoint groups. Those of neighbouring variables go first."""
    structure, count = structure_of(model), len(model.variables)
    rows = [row.literals for row in structure.cardinalities if row.allowed.intervals == ((1, 1),)]
    rows = [row for row in (*rows, *_exclusive_clauses(structure)) if min(row) > 0 and max(row) <= count]
    taken: set[int] = set()
    groups = []
    for row in sorted(rows, key=lambda row: (row[-1] - row[0]) / (len(row) - 1)):
        if taken.isdisjoint(row):
            taken.update(row)
            groups.append(tuple(model.variables[literal - 1] for literal in row))
    return groups


def _exclusive_clauses(structure: Structure) -> Iterator[Sequence[int]]:
    """The clauses of positive literals of which other clauses forbid each pair."""
    clauses = structure.clauses
    if not len(clauses):
        return
    firsts, lengths = clauses.starts[:-1], np.diff(clauses.starts)
    positive = (np.minimum.reduceat(clauses.literals, firsts) > 0) & (lengths > 2)
    if not positive.any():
        return
    pairs = firsts[lengths == 2]
    forbidden = set(zip((-clauses.literals[pairs]).tolist(), (-clauses.literals[pairs + 1]).tolist(), strict=True))
    for first, length in zip(firsts[positive].tolist(), lengths[positive].tolist(), strict=True):
        row = clauses.literals[first : first + length].tolist()
        if all(pair in forbidden for pair in itertools.combinations(row, 2)):
            yield row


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
