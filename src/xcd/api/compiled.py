"""A model in the forms that other tools take."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from xcd.api.arguments import expect_path, whole_number
from xcd.compiler.model import GroundModel, Theta
from xcd.dsl.errors import UsageError
from xcd.dsl.text import PathLike


@dataclass(frozen=True, eq=False, repr=False)
class Compiled:
    """As a MILP it maximises the score, constant included."""

    _ground: GroundModel
    _theta: Theta
    _xors: int
    _seed: int | None

    def __post_init__(self) -> None:
        whole_number("the number of parity rows", self._xors, 0)
        whole_number("the seed", 0 if self._seed is None else self._seed, 0)

    def to_pulp(self) -> Any:
        from xcd.compiler.milp.export import to_pulp

        return to_pulp(self._ground, self._theta, self._xors, self._seed)

    def to_cvxpy(self) -> Any:
        from xcd.compiler.milp.export import to_cvxpy

        return to_cvxpy(self._ground, self._theta, self._xors, self._seed)

    def write(self, path: PathLike) -> None:
        """Write LP, MPS, DIMACS or UAI, by the extension."""
        expect_path(path)
        suffix = Path(path).suffix.lower()
        if suffix in (".lp", ".mps"):
            from xcd.formats.milp_export import write_milp

            write_milp(path, self._ground, self._theta, self._xors, self._seed)
        elif suffix == ".cnf":
            from xcd.formats.dimacs_export import write_dimacs

            write_dimacs(path, self._ground, self._theta, self._xors, self._seed)
        elif suffix == ".uai":
            from xcd.formats.uai import write_uai

            if self._xors:
                raise UsageError("a UAI file cannot hold parity rows; write .lp, .mps or .cnf")
            write_uai(path, self._ground, self._theta)
        else:
            raise UsageError(f"{path}: the extension must be .lp, .mps, .cnf or .uai")
