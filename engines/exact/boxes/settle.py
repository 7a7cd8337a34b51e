"""Splitting boxes until each holds only solutions, which gives an exact count."""

from __future__ import annotations

import numpy as np

from xcd.dsl.errors import OutOfBudget
from xcd.engines.exact.boxes.boxes import BYTES_A_RANGE, Boxes, Indices
from xcd.engines.exact.boxes.intervals import logarithm
from xcd.engines.exact.boxes.judge import Judge, Verdict
from xcd.engines.shared.race import Attempt

_PARTS = 16
_BOXES_AT_ONCE = 1 << 11


def settle(judge: Judge) -> Attempt[Boxes]:
    """Disjoint boxes that hold just the solutions. Depth first, so that few undecided ones wait."""
    whole = Boxes.whole(judge.model)
    inside: list[Boxes] = []
    waiting: list[tuple[Boxes, Indices]] = []
    room = judge.budget.memory // (BYTES_A_RANGE * max(len(whole.lo), 1))
    batch = whole
    while True:
        yield judge.cost
        verdict = judge.verdict(batch)
        undecided = np.asarray(verdict.undecided.any(axis=0))
        inside.append(verdict.boxes.at(~undecided))
        if (room := room - inside[-1].size) < 0:
            raise OutOfBudget("the boxes that hold its solutions outgrow the memory limit")
        if undecided.any():
            boxes, cuts = verdict.boxes.at(undecided), _cuts(judge, verdict)[undecided]
            parts = [slice(start, start + _BOXES_AT_ONCE) for start in range(0, boxes.size, _BOXES_AT_ONCE)]
            waiting += [(boxes.at(part), cuts[part]) for part in parts]
        if not waiting:
            return Boxes.joined(inside)
        boxes, cuts = waiting.pop()
        batch = boxes.split(cuts, _PARTS)[0]


def _cuts(judge: Judge, verdict: Verdict) -> Indices:
    """For each box, the narrowest open variable of the rule that is nearest to being decided.

    Shrinking mostly solves a rule for its last variable, so a rule costs the points of all but its widest.
    """
    sizes = logarithm(verdict.boxes.widths)
    least, cuts = np.full(verdict.boxes.size, np.inf), np.zeros(verdict.boxes.size, dtype=np.intp)
    for reads, undecided in zip(judge.reads, verdict.undecided, strict=True):
        if undecided.any():
            own = sizes[reads]
            alone = np.count_nonzero(own, axis=0) == 1
            cost = own.sum(axis=0) - np.where(alone, 0, own.max(axis=0))
            better = undecided & (cost < least)
            least[better] = cost[better]
            cuts[better] = np.flatnonzero(reads)[np.where(own > 0, own, np.inf).argmin(axis=0)][better]
    return cuts
