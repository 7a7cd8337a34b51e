"""xcd: probability over structures that must obey hard rules."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from xcd.dsl.errors import (
    DataError,
    Interrupted,
    ModelError,
    NoSolution,
    OutOfBudget,
    Unsupported,
    UsageError,
    XcdError,
    XcdWarning,
)

if TYPE_CHECKING:
    from xcd.api.compiled import Compiled
    from xcd.api.explaining import Explanation
    from xcd.api.fit import Score
    from xcd.api.loading import load, parse
    from xcd.api.model import Fit, Model
    from xcd.api.results import Count, Marginals, Samples, Solution
    from xcd.api.sampler import Sampler

__all__ = [
    "Compiled",
    "Count",
    "DataError",
    "Explanation",
    "Fit",
    "Interrupted",
    "Marginals",
    "Model",
    "ModelError",
    "NoSolution",
    "OutOfBudget",
    "Sampler",
    "Samples",
    "Score",
    "Solution",
    "Unsupported",
    "UsageError",
    "XcdError",
    "XcdWarning",
    "load",
    "parse",
]

# Imported on first use, so that `xcd --help` does not wait for NumPy.
_HOMES = {
    "Compiled": "compiled",
    "Count": "results",
    "Explanation": "explaining",
    "Fit": "model",
    "Marginals": "results",
    "Model": "model",
    "Sampler": "sampler",
    "Samples": "results",
    "Score": "fit",
    "Solution": "results",
    "load": "loading",
    "parse": "loading",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'xcd' has no attribute {name!r}")
    return getattr(importlib.import_module(f"xcd.api.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
