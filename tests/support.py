"""Helpers shared by the tests."""

from pathlib import Path

import numpy as np

from xcd.compiler.evaluate import grid
from xcd.compiler.ground.grounder import Grounder
from xcd.dsl.errors import Source
from xcd.dsl.parser import parse
from xcd.formats.data import Inputs, from_values

MODELS = Path(__file__).parent / "models"


def ground(text, **data):
    return Grounder(parse(Source("model.xcd", text)), Inputs([from_values(data, "data")])).model


def assignments(model):
    """Every assignment from the domains, valid or not."""
    if not model.variables:
        return np.zeros((1, 0), dtype=np.int64)
    return np.stack(grid([variable.domain.values() for variable in model.variables]), axis=1).astype(model.dtype)


def solutions(model):
    rows = assignments(model)
    return rows[model.valid(rows)]
