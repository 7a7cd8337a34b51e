"""Growing batches of examples, so that a sampled fit of many distinct models steps before it has sampled them all."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xcd.learning.objective import Objective
from xcd.learning.segments import Indices

_FIRST_SIZE, _GROWTH = 8, 1.5
# Up to so many distinct models are all sampled from the first step on.
_FEW_MODELS = 32


class Batch(NamedTuple):
    """The objective of some examples, and the places of its parts among all the parts."""

    objective: Objective
    parts: Indices


def whole(objective: Objective) -> Batch:
    return Batch(objective, np.arange(len(objective.cases.parts)))


def minibatches(objective: Objective) -> Iterator[Batch]:
    """Each holds the one before, and none has every example. Early stopping has to watch a fit of all of them."""
    cases, first = objective.cases, objective.options.batch
    contexts = np.unique(cases.context[objective.train > 0])
    if objective.held_out is not None or (first is None and len(contexts) <= _FEW_MODELS):
        return
    # The order is the same under any seed, so that a resumed fit goes on with the same batches.
    contexts, size = np.random.default_rng(0).permutation(contexts), first or _FIRST_SIZE
    while size * math.sqrt(_GROWTH) < len(contexts):
        yield _restricted(objective, np.flatnonzero(np.isin(cases.context, contexts[:size])))
        size = math.ceil(size * _GROWTH)


def _restricted(objective: Objective, kept: Indices) -> Batch:
    cases = objective.cases
    context, clamped, rows = cases.context[kept], cases.clamped[kept], np.flatnonzero(np.isin(cases.owner, kept))
    parts = np.union1d(context, clamped[clamped >= 0])
    some = replace(
        cases,
        parts=[cases.parts[at] for at in parts],
        context=np.searchsorted(parts, context),
        clamped=np.where(clamped < 0, -1, np.searchsorted(parts, clamped)),
        features=cases.features[rows],
        fixed=cases.fixed[rows],
        owner=np.searchsorted(kept, cases.owner[rows]),
        of_example=np.arange(len(kept)),
    )
    share = float(objective.train[kept].sum())
    return Batch(
        replace(objective, cases=some, train=objective.train[kept] / share, size=objective.size * share), parts
    )
