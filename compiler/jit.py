"""Compiling inner loops with Numba."""

from __future__ import annotations

import functools
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from xcd.compiler.first_run import announce_compiling

Function = TypeVar("Function", bound=Callable[..., Any])


class _Announcer(event.Listener):  # type: ignore[misc]
    """Numba sends these events only for what is not in its cache. A loop's helpers compile while it does."""

    def __init__(self) -> None:
        self._depth = 0

    def on_start(self, _: object) -> None:
        self._depth += 1
        announce_compiling(True)

    def on_end(self, _: object) -> None:
        self._depth -= 1
        announce_compiling(self._depth > 0)


event.register("numba:compile", _Announcer())


@functools.cache
def _source(module: str) -> str:
    return Path(sys.modules[module].__file__ or "").read_text(encoding="utf-8")


@functools.cache
def _edition(module: str) -> int:
    """A checksum of a module, and of those that it imports from its folder or that hold compiled code.

    Numba's cache watches only the first.
    """
    package, source = module.rpartition(".")[0], _source(module)
    beside = re.findall(rf"^from {re.escape(package)}(?:\.| import )(\w+)", source, re.MULTILINE)
    others = re.findall(r"^from (xcd[\w.]*) import", source, re.MULTILINE)
    compiled = [name for name in others if ".jit import" in _source(name)]
    imported = [] if module == __name__ else [__name__, *compiled, *(f"{package}.{name}" for name in beside)]
    return zlib.crc32(repr([source, *map(_edition, imported)]).encode())


def _compile(function: Function, **options: Any) -> Function:
    function.__qualname__ += f"_{_edition(function.__module__):x}"
    # The loops allocate nothing, and counting references to their arrays would cost more than a step does.
    options |= {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        compiled = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No folder is writable.
        return cast(Function, numba.njit(**options)(function))
    if numba.extending.is_jitted(compiled):
        _remove_empty_files(compiled.stats.cache_path)
    return cast(Function, compiled)


@functools.cache
def _remove_empty_files(folder: str) -> None:
    """A crash or a full disk leaves these in the cache, and Numba fails on them in every later run."""
    for file in Path(folder).glob("*.nb[ic]"):
        with suppress(OSError):
            if not file.stat().st_size:
                file.unlink()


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
