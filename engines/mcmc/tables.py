"""The terms' tables, each distinct one stored once, so that new params cost little."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.model import Term, Theta


def _fingerprint(table: NDArray[Any] | None) -> object:
    if table is None:
        return None
    # A broadcast axis holds one value, however long it is.
    core = table[tuple(slice(None) if stride else slice(1) for stride in table.strides)]
    return table.shape, core.shape, hashlib.sha1(np.ascontiguousarray(core).data, usedforsecurity=False).digest()


class Tables:
    """`offset[term]` is where a term's table starts in `weights(theta)`; equal tables start at the same place."""

    def __init__(self, terms: Iterable[Term]) -> None:
        self.offset: dict[Term, int] = {}
        known: dict[object, int] = {}
        coefficients, slots, size = [np.zeros(0)], [np.zeros(0, dtype=np.intp)], 0
        for term in terms:
            self.offset[term] = known.setdefault((_fingerprint(term.coefficient), _fingerprint(term.slot)), size)
            if self.offset[term] == size:
                coefficients.append(term.coefficient.ravel())
                slots.append(np.broadcast_to(-1 if term.slot is None else term.slot, term.coefficient.shape).ravel())
                size += term.coefficient.size
        self._coefficients, self._slots = np.concatenate(coefficients), np.concatenate(slots)

    def weights(self, theta: Theta) -> NDArray[np.float64]:
        return np.asarray(self._coefficients * np.append(theta, 1.0)[self._slots])
