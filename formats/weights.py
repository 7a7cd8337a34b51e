"""Weights files: each param's values, and the index sets by which they meet a model whose data has changed."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.ground.data import Cells
from xcd.compiler.model import GroundModel, Param, Theta
from xcd.compiler.shapes import Key
from xcd.dsl.errors import DataError, did_you_mean
from xcd.dsl.text import PathLike, read_text
from xcd.formats.atomic import atomic_write
from xcd.formats.data import Inputs, from_values
from xcd.formats.json_text import as_json, parse_json
from xcd.formats.layout import Layout, array_shape
from xcd.formats.values import Misfit, as_cells, describe

_FORMAT = 1

# A weights file, its content, or a mapping from params to values.
Weights = PathLike | Mapping[str, Any]


def weights_by_name(model: GroundModel, theta: Theta) -> dict[str, NDArray[np.float64]]:
    """Each param as an array over its index sets; a sparse one is flat, in the order of its cells."""
    return {name: theta[_slots(p)].reshape(array_shape(p.shape)).copy() for name, p in model.params.items()}


def labelled_weights(model: GroundModel, theta: Theta) -> dict[str, Any]:
    """What a weights file holds, less its `fit` section. `read_weights` takes it."""
    return {
        "format": _FORMAT,
        "params": {name: Layout(name, p.shape).nest(theta[_slots(p)].tolist()) for name, p in model.params.items()},
        "indices": {name: [list(axis) for axis in p.shape.axes] for name, p in model.params.items()},
    }


def write_weights(path: PathLike, model: GroundModel, theta: Theta, fit: Mapping[str, Any]) -> None:
    """`fit` says how the weights were learned."""
    if not np.isfinite(theta).all():
        raise DataError(f"{path}: not written, as some weights are not finite")
    sections = {**labelled_weights(model, theta), "fit": fit}
    with atomic_write(path) as stream:
        stream.write(f'{{\n  "format": {sections.pop("format")}')
        for title, section in sections.items():
            lines = ",".join(f"\n    {_json(name)}: {_json(value)}" for name, value in section.items())
            stream.write(f',\n  "{title}": {{{lines}\n  }}')
        stream.write("\n}\n")


def read_weights(weights: Weights, model: GroundModel) -> tuple[Theta, list[str]]:
    """From a file, a file's content, or a mapping from params to values. What is lacking takes its start value."""
    place = "params" if isinstance(weights, Mapping) else str(weights)
    document = weights if isinstance(weights, Mapping) else parse_json(read_text(weights), place)
    values, indices = _sections(document, place, model)
    for name in values:
        if name not in model.params:
            hint = did_you_mean(str(name), model.params) or f"it has {', '.join(model.params) or 'none'}"
            raise DataError(f"{place}: the model has no param `{name}`; {hint}")
    theta, warnings = model.start.copy(), []
    for name, param in model.params.items():
        if name not in values:
            warnings.append(f"{place}: there are no weights for `{name}`, which keeps its start value")
            continue
        unknown_keys: list[Key] = []
        if name in indices:
            cells = _by_label(param, values[name], indices[name], place, unknown_keys)
        else:
            cells = Inputs([from_values({name: values[name]}, place)]).cells(name, param.shape, "real")
        theta[_slots(param)][cells.given] = cells.values[cells.given]
        if not cells.given.all():
            first = Layout(name, param.shape).cell_name(int(cells.given.argmin()))
            lacking = f"{(~cells.given).sum()} of the {cells.given.size} cells of `{name}`, such as `{first}`"
            warnings.append(f"{place}: there are no weights for {lacking}; they keep their start values")
        if unknown_keys:
            warnings.append(f"{place}: `{name}` has weights for keys that the model lacks, such as `{unknown_keys[0]}`")
    return theta, warnings


def read_fit_section(path: PathLike) -> Any:
    """What a weights file says of how it was learned, or None."""
    document = parse_json(read_text(path), str(path))
    return document.get("fit") if isinstance(document, Mapping) else None


def _slots(param: Param) -> slice:
    return slice(param.offset, param.offset + param.shape.size)


def _json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError):
        return json.dumps(as_json(value), ensure_ascii=False, default=str)


def _sections(document: Any, place: str, model: GroundModel) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
    if not isinstance(document, Mapping):
        raise DataError(f"{place}: expected a JSON object of weights, found {describe(document)}")
    if not {"format", "params"} & (document.keys() - model.params.keys()):
        return document, {}
    if document.get("format", _FORMAT) != _FORMAT:
        raise DataError(f"{place}: the format is {describe(document['format'])}, and this xcd reads format {_FORMAT}")
    for section in document.keys() - {"format", "params", "indices", "fit"}:
        if hint := did_you_mean(str(section), ["params", "indices"]):
            raise DataError(f"{place}: there is no section `{section}`; {hint}")
    values, indices = document.get("params"), document.get("indices") or {}
    if not isinstance(values, Mapping) or not isinstance(indices, Mapping):
        raise DataError(f"{place}: `params`, and `indices` if present, must be objects keyed by the params' names")
    return values, indices


def _by_label(param: Param, value: Any, axes: Any, place: str, unknown_keys: list[Key]) -> Cells:
    name, count = param.name, len(param.shape.axes)
    if not isinstance(axes, list) or len(axes) != count:
        raise DataError(f"{place}: `indices` must hold {count} sets for `{name}`, as the model declares it")
    sets = [Inputs([from_values({name: axis}, f"{place}: indices")]).members(name) for axis in axes]
    layout = Layout(name, param.shape, unknown_keys=unknown_keys)
    try:
        flat = layout.flatten(_keyed(value, sets, name))
    except Misfit as error:
        raise DataError(f"{place}: {error}") from None
    return as_cells(flat, "real", lambda at: f"{place}: `{layout.cell_name(at)}`")


def _keyed(value: Any, axes: Sequence[Sequence[Key]], name: str) -> Any:
    """Nested lists as nested objects."""
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if axes and isinstance(value, Mapping):
        return {key: _keyed(item, axes[1:], name) for key, item in value.items()}
    if not axes or not isinstance(value, list):
        return value
    if len(value) != len(axes[0]):
        raise Misfit(f"`{name}` has a list of {len(value)} values where its `indices` have {len(axes[0])} keys")
    return {key: _keyed(item, axes[1:], name) for key, item in zip(axes[0], value, strict=True)}
