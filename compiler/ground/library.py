"""Where functions come from: a model's `def`s, its imports and the standard library."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from pathlib import Path

from xcd import stdlib
from xcd.compiler.ground import limits
from xcd.compiler.ground.builtins import BUILTINS
from xcd.compiler.ground.faults import Fault, located
from xcd.compiler.ground.values import Function, Value
from xcd.dsl import tree
from xcd.dsl.errors import DataError, Source, Span
from xcd.dsl.parser import MOST_LEVELS_OF_FILES, file_named, parse, read_source


def _calls_in(root: tree.Expr) -> Iterator[tree.Call]:
    stack = [root]
    while stack:
        expr = stack.pop()
        stack.extend(tree.children(expr))
        if isinstance(expr, tree.Call):
            yield expr


def define(definition: tree.Definition, scope: dict[str, Value]) -> Function:
    parameters = [parameter.name for parameter in definition.parameters]
    for parameter in definition.parameters:
        if parameters.count(parameter.name) > 1:
            raise Fault(f"`{parameter.name}` names two parameters").at(parameter.span)
    called = (scope.get(call.function.name) for call in _calls_in(definition.body))
    calls = 1 + sum(function.calls for function in called if isinstance(function, Function))
    with located(definition.name.span):
        limits.check(calls, limits.CALLS, "calls to unfold")
    return Function(definition, dict(scope), calls)


@functools.cache
def _library() -> dict[str, Source]:
    """The file of each function of the standard library. A file is parsed only once a model reaches into it."""
    files = sorted(Path(stdlib.__file__).parent.glob("*.xcd"))
    sources = [Source(f"stdlib/{file.name}", file.read_text(encoding="utf-8")) for file in files]
    return {name: source for source in sources for name in re.findall(r"^def\s+(\w+)", source.text, re.MULTILINE)}


@functools.cache
def _functions_of(source: Source) -> dict[str, Value]:
    """They reach each other as a model does, through `always_in_scope`."""
    return {d.name.name: define(d, {}) for d in parse(source) if isinstance(d, tree.Definition)}


def library_names() -> list[str]:
    """Those of the built-in functions too."""
    return [name for name in (*BUILTINS, *_library()) if not name.startswith("_")]


def always_in_scope(name: str) -> Value | None:
    if name in BUILTINS or name not in _library():
        return BUILTINS.get(name)
    return _functions_of(_library()[name])[name]


def in_library(span: Span) -> bool:
    return span.source in _library().values()


class Importer:
    """Reads each imported file once."""

    def __init__(self) -> None:
        self._done: dict[Path, dict[str, Value]] = {}
        self._open: list[Path] = []

    def functions(self, statement: tree.Import) -> dict[str, Value]:
        shown = file_named(statement)
        with located(statement.span):
            path = shown.resolve()
            if path in self._open:
                raise Fault(f"{shown} imports itself, through this line")
            limits.check(len(self._open) + 1, MOST_LEVELS_OF_FILES, "levels of imports")
            if path not in self._done:
                self._open.append(path)
                self._done[path] = self._read(shown)
                self._open.pop()
        return self._done[path]

    def _read(self, path: Path) -> dict[str, Value]:
        try:
            source = read_source(path)
        except DataError as error:
            raise Fault(str(error)) from None
        scope: dict[str, Value] = {}
        for statement in parse(source):
            if isinstance(statement, tree.Import):
                scope |= self.functions(statement)
            elif isinstance(statement, tree.Definition):
                scope[statement.name.name] = define(statement, scope)
        return scope
