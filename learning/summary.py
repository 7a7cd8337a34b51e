"""What a fit says of each feature, and which params its examples cannot determine."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from xcd.compiler.model import Theta
from xcd.learning.limits import cell_names
from xcd.learning.objective import Objective
from xcd.learning.segments import Floats

_MOST_COMPARED = 64
_MOST_CELLS = 1 << 24


@dataclass(frozen=True)
class Features:
    """For each param's cell: its feature's mean in the examples and in the model, and the former's standard error."""

    names: list[str]
    data: Floats
    model: Floats
    standard_error: Floats


def compare_features(objective: Objective, theta: Theta, means: Floats) -> Features:
    cases, weights = objective.cases, objective.train
    data = weights @ cases.observed(theta, means)
    model = np.bincount(cases.context, weights, len(cases.parts)) @ means
    variance = cases.scatter(theta, means, weights) - (data - model) ** 2
    variance[variance <= 1e-12 * np.maximum(data**2, model**2)] = 0
    return Features(cell_names(cases.model), data, model, np.sqrt(variance / max(objective.count - 1, 1)))


def undetermined(objective: Objective, theta: Theta, means: Floats, features: Features) -> Iterator[str]:
    """Warnings. Cells of a table that nothing reads, and a constant added to a whole table, are harmless."""
    cases, options = objective.cases, objective.options
    size = abs(objective.train @ abs(cases.observed(theta, means)))
    unseen = (size == 0) & (abs(features.model) > 0)
    inert = ~unseen & (cases.scatter(theta, means, objective.train) <= 1e-12 * size**2)
    held = "only the penalty keeps" if options.l2 or options.l1 else "with no penalty nothing keeps"
    for name, param in cases.model.params.items():
        cells = slice(param.offset, param.offset + param.shape.size)
        if param.shape.size and inert[cells].all():
            yield f"the examples cannot determine `{name}`: its features do not vary"
        elif unseen[cells].any():
            first = features.names[param.offset + int(unseen[cells].argmax())]
            some = f"{unseen[cells].sum():,} of the {param.shape.size:,} cells of `{name}`, such as `{first}`"
            which = some if param.shape.size > 1 else f"`{first}`"
            yield f"no example shows {which}; {held} such a weight finite"
    if collinear := _collinear(objective, theta, means, np.flatnonzero(~unseen & ~inert)):
        listed = " or ".join(f"`{name}`" for name in collinear)
        yield f"the examples cannot determine {listed}: in them, other params' features add up to the same"


def _collinear(objective: Objective, theta: Theta, means: Floats, active: np.ndarray) -> list[str]:
    """The params whose features are all linear in the other params' features."""
    cases, used = objective.cases, np.flatnonzero(objective.train)
    params = cases.model.params
    if len(params) < 2 or not 1 < len(active) <= _MOST_COMPARED or len(used) * len(active) > _MOST_CELLS:
        return []
    residuals = cases.observed(theta, means)[used][:, active].toarray() - means[:, active][cases.context[used]]
    residuals /= np.maximum(np.linalg.norm(residuals, axis=0), 1e-300)

    def rank(columns: np.ndarray) -> int:
        return int(np.linalg.matrix_rank(residuals[:, columns], tol=1e-6)) if columns.any() else 0

    whole = rank(np.ones(len(active), dtype=bool))
    if objective.size < whole + 2:  # So few examples make any features look linear in each other.
        return []
    owns = {name: (active >= p.offset) & (active < p.offset + p.shape.size) for name, p in params.items()}
    return [name for name, own in owns.items() if own.any() and rank(~own) == whole]
