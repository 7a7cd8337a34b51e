"""Writing a model's MILP as an LP or MPS file."""

from __future__ import annotations

from pathlib import Path

from xcd.compiler.milp.export import Export
from xcd.dsl.text import PathLike
from xcd.formats.atomic import atomic_write


def write_milp(path: PathLike, export: Export) -> None:
    with atomic_write(path) as stream:
        stream.writelines(f"{line}\n" for line in export.lines(Path(path).suffix.lower()))
