"""Draws from the proposal that weighted mini-buckets give.

Each value is drawn in proportion to the exponential of its gain. By Hölder's inequality those sum to at most 1 at each
depth, and the product of the sums is the draw's importance weight as a share of the bound.
"""

from __future__ import annotations

import math
from typing import Any

from xcd.compiler.tables.gains import gains
from xcd.engines.shared.jit import kernel, uniform


@kernel
def draw(
    incoming: Any,
    outgoing: Any,
    pool: Any,
    sizes: Any,
    log_floor: float,
    count: int,
    state: Any,
    scratch: Any,
    rows: Any,
    log_shares: Any,
) -> tuple[int, int, int]:
    """Makes `count` draws, or fewer if `rows` is full. Gives the numbers drawn and kept, and the steps taken.

    A draw whose share is under the floor is kept with the chance share / floor, and then has the floor as its share,
    which keeps the mean. Shares only fall, so most such draws end early. With a floor of 1, this is rejection.
    """
    totals, kept, steps = state[0], 0, 0
    for drawn in range(count):
        if kept == len(rows):
            return drawn, kept, steps
        values, log_share = rows[kept], 0.0
        least = log_floor + math.log(1.0 - uniform(totals))
        for depth in range(len(sizes)):
            size = sizes[depth]
            steps += size
            gains(incoming, outgoing, pool, depth, values, scratch, 0, size)
            top = -math.inf
            for value in range(size):
                top = max(top, scratch[value])
            if top == -math.inf:
                log_share = -math.inf
                break
            total = 0.0
            for value in range(size):
                total += math.exp(scratch[value] - top)
                scratch[value] = total
            log_share += top + math.log(total)
            if log_share < least:
                break
            target, value = (1.0 - uniform(totals)) * total, 0
            while scratch[value] < target:
                value += 1
            values[depth] = value
        if log_share >= least and log_share > -math.inf:
            log_shares[kept] = min(max(log_share, log_floor), 0.0)
            kept += 1
    return count, kept, steps
