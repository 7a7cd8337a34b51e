"""From a file or a text to a `Model`."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping, Sequence
from typing import Any

from xcd.api.arguments import expect, expect_path
from xcd.api.model import Model
from xcd.api.program import Program
from xcd.dsl.errors import Source, UsageError
from xcd.dsl.text import PathLike, format_suffix
from xcd.formats.data import DataSource, from_json, from_values
from xcd.formats.weights import Weights

_DIMACS = (".cnf", ".xcnf", ".xnf", ".dimacs", ".wcnf", ".pcnf", ".wpcnf", ".pwcnf")


def load(
    path: PathLike,
    data: Mapping[str, Any] | PathLike | None = None,
    *,
    params: Weights | None = None,
    evidence: PathLike | None = None,
) -> Model:
    """Read an .xcd, UAI or DIMACS file. `data` is a mapping or a JSON file; `evidence` goes with a UAI file."""
    expect_path(path)
    expect("the evidence", evidence, str | os.PathLike | None, "a file's path")
    return _checked(_read_program(path, _sources(data), evidence), params)


def parse(text: str, data: Mapping[str, Any] | PathLike | None = None, *, params: Weights | None = None) -> Model:
    """Read a model from its text. Its imports are relative to the working directory."""
    expect("the model", text, str, "text (`xcd.load` reads a file)")
    return _checked(Program.of_text(Source("<model>", text), _sources(data)), params)


def open_model(
    path: PathLike,
    sources: Sequence[DataSource],
    evidence: PathLike | None,
    params: Weights | None,
    given: Sequence[Source],
) -> Model:
    """A model that is not yet ground: that waits for a question's budget, or for an example's data."""
    return Model(_read_program(path, sources, evidence), params, tuple(given))


def _read_program(path: PathLike, sources: Sequence[DataSource], evidence: PathLike | None) -> Program:
    suffix = format_suffix(path)
    if suffix == ".uai":
        from xcd.formats.uai import read_uai

        return Program(str(path), read_uai(path, evidence), sources)
    if evidence is not None:
        raise UsageError("an evidence file goes with a .uai model; for any other, state the evidence with --given")
    if suffix in _DIMACS:
        from xcd.formats.dimacs import read_dimacs

        return Program(str(path), read_dimacs(path), sources)
    from xcd.dsl.parser import read_source

    return Program.of_text(read_source(path), sources)


def _sources(data: Mapping[str, Any] | PathLike | None) -> list[DataSource]:
    if data is None:
        return []
    if not isinstance(data, Mapping):
        expect("the data", data, str | os.PathLike, "a mapping from names to values, or a JSON file's path")
        return [from_json(data)]
    # A model is immutable, so it must not see later changes to the caller's arrays and lists.
    kept = {name: copy.deepcopy(v) if hasattr(v, "copy") else v for name, v in data.items()}
    return [from_values(kept, "data")]


def _checked(program: Program, params: Weights | None) -> Model:
    model = Model(program)
    return model._checked() if params is None else model.with_params(params)
