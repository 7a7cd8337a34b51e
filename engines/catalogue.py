"""The engines that `auto` may ask after the exact one. A new engine is a folder and a line here.

The folder's `cost.py` has `cost(task)`, which states what a good answer would cost or raises `Unsupported`, and a
`PROMISE`. It imports nothing heavy, so that asking is free. Its `engine.py` has the class.
"""

from __future__ import annotations

import importlib

from xcd.engines.base import Engine, Task
from xcd.engines.shared.race import Cost

CLASSES = {
    "xor": "XorEngine",
    "buckets": "BucketsEngine",
    "smc": "SmcEngine",
    "mcmc": "McmcEngine",
    "bp": "BpEngine",
    "oracle": "OracleEngine",
    "columns": "ColumnsEngine",
}
# Those that a user can name. The other two give only the best solution, and only `auto` asks them.
NAMED = tuple(name for name in CLASSES if name not in ("oracle", "columns"))


def cost_of(name: str, task: Task) -> Cost:
    cost: Cost = importlib.import_module(f"xcd.engines.{name}.cost").cost(task)
    return cost


def promise_of(name: str) -> str:
    return str(importlib.import_module(f"xcd.engines.{name}.cost").PROMISE)


def open_engine(name: str, task: Task) -> Engine:
    engine_class = getattr(importlib.import_module(f"xcd.engines.{name}.engine"), CLASSES[name])
    engine: Engine = engine_class(task.model, task.settings)
    return engine
