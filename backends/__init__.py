"""NP oracles: one thin file a solver, behind one protocol. The names here are all that a plug-in needs."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xcd.backends.isolated import Isolated
    from xcd.backends.milp import MilpOracle
    from xcd.backends.protocol import Answer, Cell, Oracle, Parities
    from xcd.backends.solver import MilpProblem, Outcome

__all__ = ["Answer", "Cell", "Isolated", "MilpOracle", "MilpProblem", "Oracle", "Outcome", "Parities"]

# Imported on first use, so that a SAT solver does not wait for the MILP's lowering.
_HOMES = {
    "Answer": "protocol",
    "Cell": "protocol",
    "Isolated": "isolated",
    "MilpOracle": "milp",
    "MilpProblem": "solver",
    "Oracle": "protocol",
    "Outcome": "solver",
    "Parities": "protocol",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
