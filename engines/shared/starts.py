"""Solutions to start from."""

from __future__ import annotations

import numpy as np

from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel
from xcd.engines.base import Settings


def known_solutions(model: GroundModel, settings: Settings) -> Assignments:
    """Those of the settings' starts that solve this model, which may be a case or a part of the one they were for."""
    rows = settings.starts
    if rows is None or rows.shape[1] != len(model.variables):
        return np.zeros((0, len(model.variables)), dtype=model.dtype)
    return rows[model.valid(rows)].astype(model.dtype)
