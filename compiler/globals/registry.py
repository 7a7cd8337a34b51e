"""The functions of the language that the files of this folder define."""

from __future__ import annotations

import importlib
import pkgutil

from xcd.compiler import globals as folder
from xcd.compiler.ground.values import Builtin


def functions() -> list[Builtin]:
    """Each file lists its own in `FUNCTIONS`."""
    names = sorted(module.name for module in pkgutil.iter_modules(folder.__path__))
    modules = [importlib.import_module(f"{folder.__name__}.{name}") for name in names]
    return [function for module in modules for function in getattr(module, "FUNCTIONS", ())]
