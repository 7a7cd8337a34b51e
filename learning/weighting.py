"""How much each example counts, in training and in validation."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from xcd.dsl.errors import DataError, UsageError
from xcd.formats.examples import Example
from xcd.formats.values import as_cells
from xcd.learning.segments import Floats

# The name of the field that holds each example's weight, or the weights themselves.
ExampleWeights = str | Sequence[float] | Floats | None


def example_weights(examples: Sequence[Example], weight: ExampleWeights) -> tuple[Floats, float | None]:
    """A weight for each example, the largest being 1; and how many repeats that is, if all were whole numbers."""
    if weight is None:
        return np.ones(len(examples)), 1.0
    given = [example.values.get(weight) for example in examples] if isinstance(weight, str) else list(weight)
    if len(given) != len(examples):
        raise UsageError(f"there are {len(given):,} weights for {len(examples):,} examples")
    title = f"the weight `{weight}`" if isinstance(weight, str) else "the weight"
    cells = as_cells(given, "real", lambda at: f"{examples[at].place}: {title}")
    values = np.asarray(cells.values, dtype=np.float64)
    faulty = ~cells.given | ~((values >= 0) & (values < math.inf))
    if faulty.any():
        at = int(faulty.argmax())
        fault = "must be a number from 0 up" if cells.given[at] else "is missing"
        raise DataError(f"{examples[at].place}: {title} {fault}")
    if not values.any():
        raise DataError(f"{examples[0].place}: this example has weight 0, and so has every other")
    are_counts = values.max() <= 2**53 and (values == values.round()).all()
    return np.asarray(values / values.max()), float(values.max()) if are_counts else None


def hold_out(weights: Floats, share: float) -> tuple[Floats, Floats]:
    """The weights for training and for validation. Any seed gives the same split, so that fits can be compared."""
    if not 0 < share < 1:
        raise UsageError(f"the share to hold out must be between 0 and 1, not {share:g}")
    usable = np.random.default_rng(0).permutation(np.flatnonzero(weights))
    if len(usable) < 2:
        raise UsageError("there must be two examples or more for some to be held out")
    held = np.zeros(len(weights), dtype=bool)
    held[usable[: min(max(round(share * len(usable)), 1), len(usable) - 1)]] = True
    return weights * ~held, weights * held
