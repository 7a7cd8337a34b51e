"""Branch and bound on boxes."""

from __future__ import annotations

import math

import numpy as np

from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import Theta
from xcd.engines.exact.boxes.cover import Cover
from xcd.engines.exact.boxes.judge import Judge
from xcd.engines.shared.race import Attempt

_RELATIVE_ROUNDING = 1e-12


def optimum(judge: Judge, theta: Theta) -> Attempt[Assignments | None]:
    """A solution that no other beats by more than rounding, or None if there is none."""
    yield judge.cost
    model, cover, random = judge.model, Cover(judge, theta), np.random.default_rng(0)
    best, score, tried = None, -math.inf, 0
    while cover.size:
        yield judge.cost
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
