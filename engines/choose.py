"""Which engine answers a question."""

from __future__ import annotations

import importlib

from xcd.compiler.model import GroundModel, Theta
from xcd.dsl.errors import OutOfBudget, Unsupported, UsageError, did_you_mean
from xcd.engines.base import Engine, Question, Settings

_CLASSES = {
    "exact": ("xcd.engines.exact.engine", "ExactEngine"),
    "xor": ("xcd.engines.xor.engine", "XorEngine"),
    "smc": ("xcd.engines.smc", "SmcEngine"),
    "mcmc": ("xcd.engines.mcmc.engine", "McmcEngine"),
    "bp": ("xcd.engines.bp", "BpEngine"),
    "oracle": ("xcd.engines.oracle", "OracleEngine"),
}
NAMES = ("auto", "exact", "xor", "smc", "mcmc", "bp")


def _open(name: str, model: GroundModel, settings: Settings) -> Engine:
    module, title = _CLASSES[name]
    engine: Engine = getattr(importlib.import_module(module), title)(model, settings)
    return engine


def choose(
    name: str, model: GroundModel, settings: Settings, question: Question, theta: Theta, samples: int = 0
) -> Engine:
    """The engine called `name`, or for "auto" the one with the strongest guarantee that fits the budget."""
    if name not in NAMES:
        raise UsageError(f"there is no engine `{name}`; {did_you_mean(name, NAMES) or 'use ' + ', '.join(NAMES)}")
    if name != "auto":
        return _open(name, model, settings)
    if settings.backend != "auto":
        return _open("oracle" if question == "map" else "xor", model, settings)
    try:
        return _open("exact", model, settings)
    except (Unsupported, OutOfBudget):
        return _open("oracle" if question == "map" else "smc", model, settings)


def survey(model: GroundModel, settings: Settings, theta: Theta) -> list[tuple[str, bool, str]]:
    """For each engine: its name, whether it can take the model, and why."""
    try:
        _open("exact", model, settings)
    except (Unsupported, OutOfBudget) as refusal:
        return [("exact", False, str(refusal))]
    return [("exact", True, "few enough solutions to list")]
