"""The oracles by name."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Literal

from xcd.backends.protocol import Backend, Oracle
from xcd.compiler import nodes as n
from xcd.compiler.globals.base import Global
from xcd.compiler.milp.program import WIDEST_TRUSTED
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, walk
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import Unsupported, UsageError, did_you_mean

Purpose = Literal["solve", "optimise", "cells"]

ENTRY_POINTS = "xcd.backends"
# Each built-in backend's package, what installs it, and what it is.
_BUILT_IN = {
    "cms": ("pycryptosat", "pycryptosat", "CryptoMiniSat, with native XORs"),
    "cbc": ("pulp", "'pulp<4'", "CBC, as PuLP ships it"),
    "highs": ("highspy", "highspy", "HiGHS"),
    "cpsat": ("ortools", "ortools", "CP-SAT, from OR-Tools"),
    "bnb": ("numba", "numba", "branch and bound under mini-buckets, for weighted cells"),
}
_FAMILIES = ("cvxpy", "pulp")
_SAT_FIRST = ("cms", "cpsat", "cbc")
_LP_FIRST = ("cbc",)


def open_oracle(
    name: str | Backend, model: GroundModel, bits: Sequence[Node] = (), purpose: Purpose = "solve"
) -> Oracle:
    backend = resolve(name, model, purpose)
    if isinstance(backend, str):
        return _backend(backend)(model, bits)
    wanted = "a backend takes `(model, bits)` and returns an oracle, as `MilpOracle(solve, model, bits)` is one"
    try:
        inspect.signature(backend).bind(model, bits)
    except (TypeError, ValueError):
        raise UsageError(f"`{name_of(backend)}` takes other arguments; {wanted}") from None
    oracle = backend(model, bits)
    if not hasattr(oracle, "calls"):
        raise UsageError(f"`{name_of(backend)}` returned a `{type(oracle).__name__}` with no `calls`; {wanted}")
    return oracle


def name_of(backend: str | Backend) -> str:
    """What reports and messages call a backend."""
    if isinstance(backend, functools.partial):
        return name_of(backend.func)
    return backend if isinstance(backend, str) else getattr(backend, "__name__", type(backend).__name__)


def resolve(name: str | Backend, model: GroundModel, purpose: Purpose) -> str | Backend:
    """The backend that `name` stands for. One that the user named or gave is never swapped for another."""
    if not isinstance(name, str):
        return name
    if name == "auto":
        name = next((name for name in _preferred(model, purpose) if _fault(name) is None), "highs")
    _backend(name)
    if purpose == "optimise" and (name in ("cbc", "highs", "cpsat") or name.partition(":")[0] in _FAMILIES):
        from xcd.compiler.milp.lower import check_terms

        check_terms(model)
    return name


def for_long_search(model: GroundModel) -> str:
    """The MILP backend for a best solution that a plain search does not settle.

    CP-SAT learns from conflicts, which pays under logic. Tables and subtour cuts live on the LP, where HiGHS is faster.
    """
    structure = structure_of(model)
    tables = len(structure.tables) + sum(len(term.keys) > 1 for term in model.terms)
    logic = len(structure.clauses) + len(structure.xors) + len(structure.others)
    logic += sum(bool(term.value.args) for term in model.terms)
    suits = logic > tables and len(structure.all_different) == len(structure.globals)
    return "cpsat" if suits and _fault("cpsat") is None else "highs"


def installed() -> list[tuple[str, bool, str]]:
    """Each backend's name, whether it can be used, and what it is or why not."""
    notes = {name: note for name, (_, _, note) in _BUILT_IN.items()}
    for family in _FAMILIES:
        notes |= {f"{family}:{solver}": f"through {family}" for solver in _solvers_of(family)}
    notes |= {name: "a plug-in" for name in _plug_ins() if name not in notes}
    return [(name, (fault := _fault(name)) is None, fault or note) for name, note in notes.items()]


def _preferred(model: GroundModel, purpose: Purpose) -> tuple[str, ...]:
    if purpose == "cells":
        return _SAT_FIRST
    roots = [constraint.node for constraint in model.constraints]
    scored = [node for term in model.terms for node in term.nodes] if purpose == "optimise" else []
    nodes = walk([*model.variables, *roots, *scored])
    if any(not node.real and node.width > WIDEST_TRUSTED for node in nodes):
        return _SAT_FIRST
    if purpose == "optimise" and model.terms:
        return _LP_FIRST
    # Counting arguments, such as n + 1 values in n places, are at once plain to an LP and very hard for SAT.
    counts = any(isinstance(node, n.Sum | Global) for node in nodes)
    return (
        _LP_FIRST if counts and not any(isinstance(node, n.Xor | n.Bit | n.Product) for node in nodes) else _SAT_FIRST
    )


def _fault(name: str) -> str | None:
    try:
        _backend(name)
    except Unsupported as error:
        return str(error)
    return None


def _backend(name: str) -> Backend:
    family, _, solver = name.partition(":")
    if family in _FAMILIES:
        known = {candidate.casefold(): candidate for candidate in _solvers_of(family)}
        if solver.casefold() not in known:
            choices = ", ".join(f"{family}:{candidate}" for candidate in known.values())
            raise Unsupported(f"the backend `{name}` is not an installed MILP solver; these are: {choices}")
        return _milp(f"via_{family}", known[solver.casefold()])
    if name not in _BUILT_IN:
        return _plug_in(name)
    package, requirement, _ = _BUILT_IN[name]
    if find_spec(package) is None:
        raise Unsupported(f"the backend `{name}` is not installed: pip install {requirement}")
    if name == "cms":
        from xcd.backends.cms import CmsOracle

        return CmsOracle
    if name == "bnb":
        return _branch_and_bound
    return _milp(name)


def _branch_and_bound(model: GroundModel, bits: Sequence[Node] = ()) -> Oracle:
    # Only now, since Numba takes half a second to import.
    from xcd.backends.bnb import BranchAndBound

    return BranchAndBound(model, bits)


def _milp(module: str, *options: str) -> Backend:
    from xcd.backends import cbc
    from xcd.backends.isolated import Isolated
    from xcd.backends.milp import MilpOracle

    if module == "cbc":
        cbc.check()
        return functools.partial(MilpOracle, cbc.Cbc())
    return functools.partial(MilpOracle, Isolated(f"xcd.backends.{module}", *options))


@functools.cache
def _solvers_of(family: str) -> list[str]:
    return list(importlib.import_module(f"xcd.backends.via_{family}").solvers())


def _plug_ins() -> list[str]:
    from importlib.metadata import entry_points

    return sorted(entry_points(group=ENTRY_POINTS).names)


def _plug_in(name: str) -> Backend:
    from importlib.metadata import entry_points

    if name not in _plug_ins():
        known = ["auto", *_BUILT_IN, *(f"{family}:SOLVER" for family in _FAMILIES), *_plug_ins()]
        raise UsageError(f"there is no backend `{name}`; {did_you_mean(name, known) or 'use ' + ', '.join(known)}")
    try:
        backend: Backend = entry_points(group=ENTRY_POINTS)[name].load()
    except Exception as error:
        raise Unsupported(f"the plug-in `{name}` cannot be loaded: {error}") from error
    return backend
