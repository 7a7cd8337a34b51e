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


def acceptance(case):
    """Scratch only: a case of the shared acceptance folder."""
    import json

    from xcd.dsl.parser import read_source
    from xcd.formats.data import from_definition, from_json
    from xcd.formats.weights import read_weights

    folder = Path(__file__).parents[2] / "shared" / "acceptance"
    name, *flags = json.loads((folder / "expected.json").read_text())[case]["args"].split()
    pairs = list(zip(flags[::2], flags[1::2], strict=True))
    sources = [
        from_json(folder / "models" / v) if k == "--data" else from_definition(v) for k, v in pairs if k != "--params"
    ]
    model = Grounder(parse(read_source(folder / "models" / name)), Inputs(sources)).model
    weights = dict(pairs).get("--params")
    return model, read_weights(folder / "models" / weights, model)[0] if weights else model.start
