"""Exact marginals, when every point of some boxes is equally likely."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import as_floats
from xcd.compiler.nodes import Node, Var
from xcd.dsl.errors import Unsupported
from xcd.engines.base import Distribution
from xcd.engines.exact.boxes.boxes import Boxes
from xcd.engines.shared.tally import MOST_VALUES, bins, normalised


def marginal(boxes: Boxes, node: Node) -> Distribution:
    """Of a variable, of one that presolve has scaled, or of a test of one."""
    match node:
        case n.Const():
            return {float(node.value) if node.real else int(node.value): 1.0}
        case Var():
            return _scaled(boxes, node, 1, 0)
        case n.Sum(args=(Var() as variable,), coefficients=(scale,)) if not node.real and scale > 0:
            return _scaled(boxes, variable, int(scale), int(node.constant))
        case n.Within(args=(Var() as variable,)):
            sides = variable.domain - node.allowed, variable.domain & node.allowed
            shares = [sum(_shares(boxes, variable, side.intervals)) for side in sides]
            return {truth: share for truth, share in enumerate(shares) if share}
    raise Unsupported("boxes give the marginals of variables only")


def _scaled(boxes: Boxes, variable: Var, scale: int, shift: int) -> Distribution:
    ends = zip(boxes.lo[variable.index].tolist(), boxes.hi[variable.index].tolist(), strict=True)
    taken = Domain.union(set(ends))
    spans: dict[int | tuple[int, int], tuple[int, int]] = {}
    if taken.size <= MOST_VALUES:
        for value in taken:
            spans[scale * value + shift] = value, value
    else:
        for first, last in bins(scale * taken.lo + shift, scale * taken.hi + shift):
            spans[first, last] = -((shift - first) // scale), (last - shift) // scale
    shares = _shares(boxes, variable, list(spans.values()))
    return {label: share for label, share in zip(spans, shares, strict=True) if share}


def _shares(boxes: Boxes, variable: Var, spans: Sequence[tuple[int, int]]) -> list[float]:
    """The probability of each of some ascending ranges."""
    lo, hi = boxes.lo[variable.index], boxes.hi[variable.index]
    weights, widths = normalised(boxes.log_volumes()), hi - lo + 1
    order = np.argsort(lo, kind="stable")
    begun = np.searchsorted(lo[order], np.array([last for _, last in spans], dtype=lo.dtype), side="right")
    shares, meeting = [], order[:0]
    for (first, last), before, until in zip(spans, [0, *begun], begun, strict=False):
        meeting = np.concatenate([meeting, order[before:until]])
        meeting = meeting[hi[meeting] >= first]
        overlap = np.minimum(hi[meeting], last) - np.maximum(lo[meeting], first) + 1
        shares.append(float(weights[meeting] @ as_floats(overlap / widths[meeting])))
    return shares
