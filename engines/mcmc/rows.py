"""The rows over atoms as flat arrays, for compiled loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.nodes import Node
from xcd.engines.mcmc.atoms import Atoms, Inequality
from xcd.engines.mcmc.chain_model import ChainModel
from xcd.engines.mcmc.circuit import record

# An atom is in the rows of `entries[entries:entries_end]`. `links[links:links_end]` are a conjunction's parts, or the
# conjunctions that a value is a part of. A conjunction's `site` is -1.
_ATOM = record("site entries entries_end links links_end", "value")
_ENTRY = record("atom row coefficient")
_LINK = record("atom holds")
# A row's entries are `members[first:last]`. A side that no assignment can pass is not `open`.
_ROW = record("lo hi first last statement over_open under_open", "unit")


class RowArrays(NamedTuple):
    """A site is a free variable's place among those. Its atoms start at `first_atoms[site]`, or -1 if it has none."""

    first_atoms: NDArray[np.int64]
    atoms: NDArray[Any]
    entries: NDArray[Any]
    links: NDArray[Any]
    rows: NDArray[Any]
    members: NDArray[np.int64]


class LinearRules:
    """`arrays` say the same as those of the model's rules that are `covered`."""

    def __init__(self, problem: ChainModel) -> None:
        atoms = Atoms(problem.model.variables, problem.domains)
        self.covered: set[Node] = set()
        found: dict[tuple[frozenset[tuple[int, int]], int, int], tuple[Inequality, int]] = {}
        statements: dict[object, int] = {}
        for constraint in problem.model.constraints:
            if constraint.node in problem.scope and (rows := atoms.inequalities(constraint.node)) is not None:
                self.covered.add(constraint.node)
                statement = statements.setdefault(constraint.origin.span, len(statements))
                for row in rows:
                    found.setdefault((frozenset(row.coefficients.items()), row.lo, row.hi), (row, statement))
        self.arrays = _flattened(problem, atoms, [pair for pair in found.values() if any(_open_sides(pair[0]))])

    def exchange_rows(self) -> NDArray[np.int64]:
        """Each row that counts the variables with one value, as often as it has entries."""
        _, atoms, entries, _, rows, members = self.arrays
        if not len(members):
            return members
        owners, entries = entries["row"][members], entries[members]
        leading = rows["first"][owners]
        values, coefficients = atoms["value"][entries["atom"]], entries["coefficient"]
        odd = (
            (atoms["site"][entries["atom"]] < 0) | (values != values[leading]) | (coefficients != coefficients[leading])
        )
        return np.asarray(owners[np.bincount(owners, odd, len(rows))[owners] == 0])


def _open_sides(row: Inequality) -> tuple[bool, bool]:
    coefficients = row.coefficients.values()
    return sum(c for c in coefficients if c > 0) > row.hi, sum(c for c in coefficients if c < 0) < row.lo


def _flattened(problem: ChainModel, numbered: Atoms, found: Sequence[tuple[Inequality, int]]) -> RowArrays:
    first_atoms = np.array([numbered.first.get(index, -1) for index in problem.free], dtype=np.int64)
    atoms = np.zeros(numbered.count, _ATOM)
    atoms["site"] = -1
    sited = [(site, index) for site, index in enumerate(problem.free) if index in numbered.first]
    values = [(numbered.first[at] + rank, site, v) for site, at in sited for rank, v in enumerate(problem.domains[at])]
    numbers, sites, taken = np.array(values, dtype=np.int64).reshape(-1, 3).T
    atoms["site"][numbers], atoms["value"][numbers] = sites, taken

    by_row = [(atom, at, c) for at, (row, _) in enumerate(found) for atom, c in row.coefficients.items()]
    entries = np.array(by_row, dtype=_ENTRY)
    order = np.argsort(entries["atom"], kind="stable")
    atoms["entries"], atoms["entries_end"] = _spans(entries["atom"], len(atoms))

    parts = [(whole, atom, holds) for tests, whole in numbered.conjunctions.items() for atom, holds in tests]
    pairs = np.array(sorted(parts + [(atom, whole, holds) for whole, atom, holds in parts]), np.int64).reshape(-1, 3)
    links = np.zeros(len(pairs), _LINK)
    links["atom"], links["holds"] = pairs[:, 1], pairs[:, 2]
    atoms["links"], atoms["links_end"] = _spans(pairs[:, 0], len(atoms))

    described = [
        (row.lo, row.hi, 0, 0, statement, *_open_sides(row), 1 / max(map(abs, row.coefficients.values()), default=1))
        for row, statement in found
    ]
    rows = np.array(described, dtype=_ROW)
    rows["first"], rows["last"] = _spans(entries["row"], len(rows))
    return RowArrays(first_atoms, atoms, entries[order], links, rows, np.argsort(order))


def _spans(owners: NDArray[np.int64], count: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Where each owner's items start and end, once they are sorted by owner."""
    sizes = np.bincount(owners, minlength=count)
    return np.cumsum(sizes) - sizes, np.cumsum(sizes)
