"""Batches of boxes: a range of values for each variable."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.evaluate import Assignments, Column
from xcd.compiler.model import GroundModel
from xcd.engines.exact.boxes.intervals import compact, logarithm, number, times

Indices = NDArray[np.intp]

# For each variable of a box that is kept: both ends, and the copies that answering makes.
BYTES_A_RANGE = 128


class Boxes(NamedTuple):
    """Inclusive ends, with a row for each variable and a column for each box."""

    lo: Column
    hi: Column

    @staticmethod
    def whole(model: GroundModel) -> Boxes:
        pairs = [(variable.lo, variable.hi) for variable in model.variables]
        ends: Column = np.array(pairs, dtype=model.dtype).reshape(-1, 2)
        return Boxes(ends[:, :1].copy(), ends[:, 1:].copy())

    @staticmethod
    def joined(batches: Sequence[Boxes]) -> Boxes:
        return Boxes(*(np.concatenate(ends, axis=1) for ends in zip(*batches, strict=True)))

    @property
    def size(self) -> int:
        return int(self.lo.shape[1])

    @property
    def widths(self) -> Column:
        return compact(self.hi - self.lo + 1)

    def at(self, which: Indices | NDArray[np.bool_] | slice) -> Boxes:
        # Unlike indexing, `take` keeps each variable's row contiguous.
        places = np.arange(self.size)[which]
        return Boxes(self.lo.take(places, axis=1), self.hi.take(places, axis=1))

    def log_volumes(self) -> Column:
        return np.asarray(logarithm(self.widths).sum(axis=0))

    def volume(self) -> int:
        """How many points they hold in all."""
        volumes = np.ones(self.size, dtype=np.int64)
        for row in self.widths:
            volumes = times(volumes, compact(row))
        return int(volumes.sum(dtype=object))

    def split(self, variables: Indices, most: int) -> tuple[Boxes, Indices]:
        """Each box cut along its variable into `most` near-equal parts, or into points; and each part's parent."""
        each = np.arange(self.size)
        start, width = self.lo[variables, each], compact(self.hi[variables, each] - self.lo[variables, each] + 1)
        counts = np.minimum(width, most).astype(np.intp)
        parents = np.repeat(each, counts)
        part = np.arange(len(parents)) - (np.cumsum(counts) - counts)[parents]
        step, longer = (width // counts)[parents], (width % counts)[parents]
        first = start[parents] + step * part + np.minimum(part, longer)
        parts, cut = self.at(parents), (variables[parents], np.arange(len(parents)))
        parts.lo[cut], parts.hi[cut] = first, first + step - (part >= longer)
        return parts, parents

    def points(self) -> Assignments:
        boxes = self
        for variable in range(len(self.lo)):
            boxes = boxes.split(np.full(boxes.size, variable), int(boxes.widths[variable].max(initial=1)))[0]
        return boxes.lo.T

    def drawn(self, random: np.random.Generator) -> Assignments:
        """A uniform point of each box."""
        rows = self.lo.copy()
        for variable, width in enumerate(self.widths):
            rows[variable] += _below(compact(width), random).astype(rows.dtype)
        return rows.T


def _below(limits: Column, random: np.random.Generator) -> Column:
    if limits.dtype != object:
        return random.integers(limits)
    # With 64 bits to spare, the remainder is uniform to within 2**-64.
    value = number(0).astype(object)
    for _ in range(int(limits.max()).bit_length() // 64 + 2):
        value = value << 64 | random.integers(1 << 64, size=len(limits), dtype=np.uint64).astype(object)
    return np.asarray(value % limits)
