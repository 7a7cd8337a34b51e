"""Solutions to start from."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel, Theta
from xcd.engines.base import Settings


def known_solutions(model: GroundModel, settings: Settings) -> Assignments:
    """Those of the settings' starts that solve this model, which may be a case or a part of the one they were for."""
    rows = settings.starts
    if rows is None or rows.shape[1] != len(model.variables):
        return np.zeros((0, len(model.variables)), dtype=model.dtype)
    return rows[model.valid(rows)].astype(model.dtype)


def with_start(model: GroundModel, settings: Settings, row: Assignments) -> Settings:
    """The settings, with one more solution of this model."""
    return replace(settings, starts=np.concatenate([known_solutions(model, settings), row[None, :]]))


def best_known(model: GroundModel, settings: Settings, theta: Theta) -> Assignments | None:
    """The known solution of the highest score, unless there is none of any weight."""
    rows = known_solutions(model, settings)
    scores = model.score(rows, theta) if len(rows) else np.zeros(0)
    return rows[scores.argmax()] if scores.max(initial=-np.inf) > -np.inf else None
