"""Compiling inner loops with Numba, and their random numbers."""

from __future__ import annotations

import functools
import re
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])


@functools.cache
def _edition(module: str) -> int:
    """A checksum of a module and of those in its folder that it imports. Numba's cache watches only the first."""
    package = module.rpartition(".")[0]
    source = Path(sys.modules[module].__file__ or "").read_text(encoding="utf-8")
    names = re.findall(rf"^from {re.escape(package)}(?:\.| import )(\w+)", source, re.MULTILINE)
    imported = [] if module == __name__ else [__name__, *(f"{package}.{name}" for name in names)]
    return zlib.crc32(repr([source, *map(_edition, imported)]).encode())


def _compile(function: Function, **options: Any) -> Function:
    function.__qualname__ += f"_{_edition(function.__module__):x}"
    # The loops allocate nothing, and counting references to their arrays would cost more than a step does.
    options |= {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No folder is writable.
        return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    """A loop that Python calls."""
    return _compile(function)


def helper(function: Function) -> Function:
    """A function that only compiled code calls."""
    return _compile(function, no_cpython_wrapper=True)


def inlined(function: Function) -> Function:
    """A helper so small or so hot that handing it its arrays would cost more than running it."""
    return _compile(function, no_cpython_wrapper=True, forceinline=True)


def vectorised(function: Function) -> Function:
    """An inlined helper whose sums may be reordered."""
    return _compile(function, no_cpython_wrapper=True, forceinline=True, fastmath={"reassoc", "contract"})


@inlined
def uniform(totals: Any) -> float:
    """A number in [0, 1) from SplitMix64, whose state is `totals.random`."""
    totals.random += np.uint64(0x9E3779B97F4A7C15)
    bits = totals.random
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@inlined
def below(totals: Any, count: int) -> int:
    return int(uniform(totals) * count)
