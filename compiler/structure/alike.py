"""The rows of a batch that say the same of different variables. A model with a million rows has few such groups."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.nodes import Var
from xcd.compiler.structure.rows import Rows

Indices = NDArray[np.intp]


def alike_rows(rows: Rows, variables: Sequence[Var], longest: int) -> Iterator[tuple[Indices, Indices]]:
    """Each group's rows, and a table of their variables, which ascend in each row.

    Rows are left out if they are longer than `longest`, or have a literal that is no plain variable.
    """
    if not len(rows):
        return
    lengths, allowed = np.diff(rows.starts), _numbered(domain.intervals for domain in rows.allowed)
    domains = _numbered(variable.domain.intervals for variable in variables)
    traits = np.sign(rows.literals), _numbered(rows.coefficients), domains[rows.variables]
    for length in np.unique(lengths[lengths <= longest]).tolist():
        members = np.flatnonzero(lengths == length)
        entries = rows.starts[members, None] + np.arange(length)
        plain = (abs(rows.literals[entries]) <= len(variables)).all(axis=1)
        plain &= (np.diff(rows.variables[entries]) > 0).all(axis=1)
        members, entries = members[plain], entries[plain]
        keys = np.vstack([allowed[members], *(trait[entries.T] for trait in traits)])
        order = np.lexsort(keys)
        changes = np.flatnonzero(np.diff(keys[:, order]).any(axis=0)) + 1
        for group in np.split(order, changes) if len(order) else ():
            yield members[group], rows.variables[entries[group]]


def _numbered(values: Iterable[Hashable]) -> Indices:
    """A number for each value, the same for equal ones."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], dtype=np.intp)
