"""A proven interval on the share of independent draws that a rejection sampler keeps."""

from __future__ import annotations

import math
from collections.abc import Iterable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Far beyond what can be drawn, and still a number of draws that a double holds.
_FINEST_ERROR = 1e-12


class Trials(NamedTuple):
    kept: int
    drawn: int


def confidence(delta: float) -> str:
    """The phrase for a report. A percentage of many nines would be rounded up to 100."""
    return f"{100 * (1 - delta):.12g}% confidence" if delta >= 1e-9 else f"confidence 1 - {delta:g}"


def rate_interval(kept: int, drawn: int, delta: float) -> tuple[float, float]:
    """Clopper and Pearson's interval, which misses the true rate with probability at most `delta`.

    It holds if drawing stops after a set number of draws, at the k-th kept draw for a set k, or at whichever of those
    comes first. The k-th kept draw comes by draw n just when n draws keep k or more, so the tails are binomial.
    """
    from scipy.special import betainccinv, betaincinv

    lo = float(betaincinv(kept, drawn - kept + 1, delta / 2)) if kept else 0.0
    hi = float(betainccinv(kept + 1, drawn - kept, delta / 2)) if kept < drawn else 1.0
    return lo, hi


def kept_for(error: float, delta: float) -> int:
    """How many kept draws put the interval's ends within about this relative error, however low the rate."""
    return math.ceil((NormalDist().inv_cdf(delta / 2) / error) ** 2)


def kept_to_prove(epsilon: float, delta: float, least_rate: float = 0.0) -> int:
    """How many kept draws put both ends of the interval within a factor of 1 + `epsilon`."""
    error = max(math.log1p(epsilon), _FINEST_ERROR)
    # The lower end is the further, and lies beyond its normal approximation by less than these few more draws mend.
    return math.ceil(kept_for(error, delta) * (1 - least_rate) + (2 - 2 * math.log(delta)) / error)


def until_kept(wanted: int, batches: Iterable[NDArray[np.bool_]]) -> Trials:
    """The draws up to the `wanted`-th kept one, or all of them if there are too few. A batch says which were kept."""
    kept = drawn = 0
    for batch in batches:
        places = np.flatnonzero(batch)
        if kept + len(places) >= wanted:
            return Trials(wanted, drawn + int(places[wanted - kept - 1]) + 1)
        kept, drawn = kept + len(places), drawn + len(batch)
    return Trials(kept, drawn)
