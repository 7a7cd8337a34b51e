"""The exact marginal of a variable, when every point of some boxes is equally likely."""

from __future__ import annotations

import numpy as np

from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import as_floats
from xcd.engines.base import Distribution
from xcd.engines.exact.boxes.boxes import Boxes
from xcd.engines.shared.tally import MOST_VALUES, bins, normalised


def marginal(boxes: Boxes, variable: int) -> Distribution:
    lo, hi = boxes.lo[variable], boxes.hi[variable]
    taken = Domain.union(set(zip(lo.tolist(), hi.tolist(), strict=True)))
    few = taken.size <= MOST_VALUES
    spans = [(value, value) for value in taken] if few else bins(taken.lo, taken.hi)
    weights, widths = normalised(boxes.log_volumes()), hi - lo + 1
    found: Distribution = {}
    order = np.argsort(lo, kind="stable")
    begun = np.searchsorted(lo[order], np.array([last for _, last in spans], dtype=lo.dtype), side="right")
    meeting = order[:0]
    for (first, last), before, until in zip(spans, [0, *begun], begun, strict=False):
        meeting = np.concatenate([meeting[hi[meeting] >= first], order[before:until]])
        if len(meeting):
            overlap = np.minimum(hi[meeting], last) - np.maximum(lo[meeting], first) + 1
            found[first if few else (first, last)] = float(weights[meeting] @ as_floats(overlap / widths[meeting]))
    return found
