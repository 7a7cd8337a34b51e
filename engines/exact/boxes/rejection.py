"""Rejection within boxes: a cover is tightened until the draws would cost less than the tightening has."""

from __future__ import annotations

from functools import partial

import numpy as np

from xcd.compiler.model import Theta
from xcd.dsl.errors import Unsupported
from xcd.engines.base import Engine, Task
from xcd.engines.exact.boxes.cover import Cover
from xcd.engines.exact.boxes.judge import Judge
from xcd.engines.exact.proposals import PILOT_KEPT, Piloted, attempt_by, seconds_to_test
from xcd.engines.shared.race import Attempt, Cost

_PILOT_DRAWS = 1 << 12
_ROUNDS_A_PILOT = 8
_SECONDS_TO_PICK_A_BOX = 1e-7


def attempt(task: Task) -> Attempt[Engine]:
    return attempt_by(task, partial(_tightened, task))


def _tightened(task: Task, theta: Theta, wanted: int) -> Attempt[Piloted]:
    judge = Judge(task.model, task.settings.budget)
    yield judge.cost
    a_draw = _SECONDS_TO_PICK_A_BOX + seconds_to_test(task.model)
    cover, random, tightened = Cover(judge, theta), np.random.default_rng(0), True
    while cover.size:
        draws = max(_PILOT_DRAWS, cover.size)
        kept = int(cover.draw(draws, random)[1].sum())
        judge.spent += draws * a_draw
        if kept >= PILOT_KEPT:
            a_sample = draws / kept * a_draw
            if wanted * a_sample <= judge.spent or 2 * kept >= draws or not tightened:
                yield Cost(judge.spent + wanted * a_sample, sure=True)
                boxes = "one box" if cover.size == 1 else f"{cover.size:,} boxes"
                return Piloted(cover, f"rejection within {boxes}", draws / kept, a_sample)
        elif not tightened:
            raise Unsupported("rounding leaves the bounds on its factors too loose")
        for _ in range(_ROUNDS_A_PILOT):
            yield judge.cost
            tightened = cover.tighten()
    return Piloted(cover, "interval arithmetic", 1.0, a_draw)
