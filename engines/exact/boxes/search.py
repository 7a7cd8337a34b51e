"""Work on a cover: tightening it until rejection is cheap, and branch and bound for the best solution."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import Theta
from xcd.compiler.nodes import walk
from xcd.dsl.errors import Unsupported
from xcd.engines.exact.boxes.cover import Cover
from xcd.engines.exact.boxes.judge import Judge
from xcd.engines.shared.race import Attempt, Cost

_PILOT_DRAWS, _PILOT_KEPT = 1 << 12, 8
_ROUNDS_A_PILOT = 8
# Nominal seconds for each node and variable of one draw, in int64 and in Python's integers.
_A_NODE, _A_WIDE_NODE = 2e-8, 1e-7
_RELATIVE_ROUNDING = 1e-12


class Proposal(NamedTuple):
    """A cover, and about what share of its draws are kept. If it has a box, the model has a solution."""

    cover: Cover
    rate: float
    seconds_a_draw: float


def proposal(judge: Judge, theta: Theta, wanted: int) -> Attempt[Proposal]:
    """Tightens a cover until drawing `wanted` solutions costs less than the tightening has."""
    model = judge.model
    nodes = [*model.variables, *walk([*model.required, *(node for term in model.terms for node in term.nodes)])]
    a_draw = sum(_A_WIDE_NODE if not node.real and node.width >> 62 else _A_NODE for node in nodes)
    # Pilots have their own seed, so that no answer rests on the draws that chose the cover.
    random = np.random.default_rng(0)
    cover = Cover(judge, theta)
    tightened = True
    while cover.size:
        draws = max(_PILOT_DRAWS, cover.size)
        kept = int(cover.draw(draws, random)[1].sum())
        judge.spent += draws * a_draw
        if kept >= _PILOT_KEPT:
            seconds = wanted * draws / kept * a_draw
            if seconds <= judge.spent or 2 * kept >= draws or not tightened:
                yield Cost(judge.spent + seconds, sure=True)
                return Proposal(cover, kept / draws, a_draw)
        elif not tightened:
            raise Unsupported("rounding leaves the bounds on its factors too loose")
        for _ in range(_ROUNDS_A_PILOT):
            yield Cost(judge.spent)
            tightened = cover.tighten()
    return Proposal(cover, 0.0, a_draw)


def optimum(judge: Judge, theta: Theta) -> Attempt[Assignments | None]:
    """A solution that no other beats by more than rounding, or None if there is none."""
    model, cover, random = judge.model, Cover(judge, theta), np.random.default_rng(0)
    best, score, tried = None, -math.inf, 0
    while cover.size:
        yield Cost(judge.spent)
        boxes = cover.held.boxes.at(slice(tried, None))
        rows = np.concatenate([boxes.lo.T, boxes.hi.T, boxes.drawn(random)])
        rows = rows[model.valid(rows)]
        scores = model.score(rows, theta)
        if scores.max(initial=-math.inf) > score:
            best, score = rows[scores.argmax()], float(scores.max())
        bar = score if best is None else score + _RELATIVE_ROUNDING * max(1.0, abs(score))
        cover.held = cover.held.at((cover.held.ceiling > bar) & cover.held.loose.any(axis=0))
        tried = cover.halve(cover.held.ceiling)
    return best
