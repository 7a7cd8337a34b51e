"""Writing a model's MILP as an LP or MPS file."""

from __future__ import annotations

from pathlib import Path

from xcd.compiler.milp.export import milp_lines
from xcd.compiler.model import GroundModel, Theta
from xcd.dsl.text import PathLike
from xcd.formats.atomic import atomic_write


def write_milp(path: PathLike, model: GroundModel, theta: Theta, xors: int = 0, seed: int | None = None) -> None:
    lines = milp_lines(Path(path).suffix.lower(), model, theta, xors, seed)
    with atomic_write(path) as stream:
        stream.writelines(f"{line}\n" for line in lines)
