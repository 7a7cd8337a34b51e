"""A model's counting rules as one integer matrix. Every solution of the model is a point of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from xcd.compiler.model import Constraint
from xcd.compiler.structure.literals import is_bit
from xcd.compiler.structure.rows import Rows, Structure

Integers = NDArray[np.int64]

# A row with a larger coefficient or value is left out, so that no sum here can overflow.
_LARGEST = 1 << 20
_MOST_INDICATORS = 256


@dataclass(frozen=True)
class Relaxation:
    """`row_lo <= matrix @ x <= row_hi`, for integers `x` within `lo..hi`.

    The first rows stand for `rules`. Each later one says that a variable takes one value.
    """

    matrix: Any
    row_lo: Integers
    row_hi: Integers
    lo: Integers
    hi: Integers
    rules: Sequence[Constraint]


def relaxation(structure: Structure) -> Relaxation:
    """Of the clauses, cardinalities and linear rows."""
    batches = structure.clauses, structure.cardinalities, structure.linear
    columns = _Columns(structure, np.unique(abs(np.concatenate([batch.literals for batch in batches]))))
    blocks, row_lo, row_hi, rules = [], [], [], []
    for batch in batches:
        matrix, constants, usable = columns.rewritten(batch)
        blocks.append(matrix[usable])
        for at in usable.tolist():
            row_lo.append(batch.allowed[at].lo - constants[at])
            row_hi.append(batch.allowed[at].hi - constants[at])
            rules.append(batch.constraints[at])
    ones = [1] * columns.choices.shape[0]
    whole = vstack([*blocks, columns.choices], format="csr")
    return Relaxation(whole, _integers(row_lo + ones), _integers(row_hi + ones), columns.lo, columns.hi, rules)


class _Columns:
    """One for a variable that is read only as a number, and otherwise an indicator for each of its values."""

    def __init__(self, structure: Structure, atoms: NDArray[np.intp]) -> None:
        literals, variables = structure.literals, structure.literals.variables
        self._atoms = atoms
        owners = literals.variables_of(atoms)
        tested = dict.fromkeys(owners[atoms > len(variables)].tolist())
        bounds: list[tuple[int, int]] = []
        choices: dict[int, range] = {}
        for index in tested:
            if (size := structure.domains[index].size) <= _MOST_INDICATORS:
                choices[index] = range(len(bounds), len(bounds) + size)
                bounds += [(0, 1)] * size
        entries: list[tuple[int, int, int]] = []
        self._too_large = np.zeros(len(atoms), dtype=bool)
        for at, (atom, index) in enumerate(zip(atoms.tolist(), owners.tolist(), strict=True)):
            domain, is_number = structure.domains[index], atom <= len(variables)
            if is_number and max(-domain.lo, domain.hi) > _LARGEST:
                self._too_large[at] = True
            elif index in choices and not is_bit(variables[index]):
                amounts = domain.values() if is_number else literals.values(atom).mask(domain.values())
                entries += [(at, column, int(n)) for column, n in zip(choices[index], amounts, strict=True) if n]
            else:
                entries.append((at, len(bounds), 1))
                bounds.append((domain.lo, domain.hi) if is_number else (0, 1))
        self.lo, self.hi = _integers(bounds).reshape(-1, 2).T
        self._of_atoms = _sparse(entries, len(atoms), len(bounds))
        taken = [(at, column, 1) for at, own in enumerate(choices.values()) for column in own]
        self.choices = _sparse(taken, len(choices), len(bounds))

    def rewritten(self, batch: Rows) -> tuple[Any, list[int], NDArray[np.intp]]:
        """Each row as a sum of columns and a constant, and the rows for which that holds."""
        row = np.repeat(np.arange(len(batch)), np.diff(batch.starts))
        atom = self._atoms.searchsorted(abs(batch.literals))
        scales = _integers([scale if abs(scale) <= _LARGEST else 0 for scale in batch.coefficients])
        usable = np.array([bool(own) and max(-own.lo, own.hi) <= _LARGEST**2 for own in batch.allowed], dtype=bool)
        usable[row[(scales == 0) | self._too_large[atom]]] = False
        negated, constants = batch.literals < 0, np.zeros(len(batch), dtype=np.int64)
        np.add.at(constants, row[negated], scales[negated])
        signed = csr_array((np.where(negated, -scales, scales), (row, atom)), shape=(len(batch), len(self._atoms)))
        return signed @ self._of_atoms, constants.tolist(), np.flatnonzero(usable)


def _integers(values: Sequence[Any]) -> Integers:
    return np.array(values, dtype=np.int64)


def _sparse(entries: Sequence[tuple[int, int, int]], rows: int, columns: int) -> Any:
    row, column, value = _integers(entries).reshape(-1, 3).T
    return csr_array((value, (row, column)), shape=(rows, columns))
