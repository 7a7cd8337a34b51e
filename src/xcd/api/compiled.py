"""A model in the forms that other tools take."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xcd.api.arguments import expect, expect_path, whole_number
from xcd.api.instance import Instance
from xcd.api.options import Options
from xcd.api.program import Program
from xcd.api.results import Solution
from xcd.api.run import open_run
from xcd.compiler.budget import Budget
from xcd.dsl.errors import DataError, OutOfBudget, UsageError, XcdWarning
from xcd.dsl.text import PathLike, read_text
from xcd.engines.base import Report

if TYPE_CHECKING:
    from xcd.compiler.milp.export import Export
    from xcd.formats.solutions import Assigned
    from xcd.formats.solver_files import Point

MILP_SUFFIXES = (".lp", ".mps")
# A row holds half of the bits, and has a name and a column of its own.
_BYTES_AN_ENTRY, _ENTRIES_A_ROW = 50, 20
_OTHER_MILP = "it solves the MILP of another model, or of other data, params or evidence"


@dataclass(frozen=True, eq=False, repr=False)
class Compiled:
    """As a MILP it maximises the score, constant included. An MPS file minimises the negated score."""

    _program: Program
    _instance: Instance
    _xors: int
    _seed: int | None
    # By the number of parity rows.
    _exports: dict[int, Export] = field(default_factory=dict)

    def __post_init__(self) -> None:
        whole_number("the number of parity rows", self._xors, 0)
        whole_number("the seed", 0 if self._seed is None else self._seed, 0)
        bits = sum((old.domain.size - 1).bit_length() for old in self._instance.ground.variables) if self._xors else 0
        if self._xors * (bits + _ENTRIES_A_ROW) * _BYTES_AN_ENTRY > (memory := Budget().memory):
            raise OutOfBudget(
                f"{self._xors:,} parity rows on {bits:,} bits do not fit in the memory limit of {memory >> 20:,} MB"
            )

    def to_pulp(self) -> Any:
        return self._handed_over().to_pulp()

    def to_cvxpy(self) -> Any:
        return self._handed_over().to_cvxpy()

    def write(self, path: PathLike) -> None:
        """Write LP, MPS, DIMACS or UAI, by the extension."""
        expect_path(path)
        suffix, ground, theta = Path(path).suffix.lower(), self._instance.ground, self._instance.theta
        if suffix in MILP_SUFFIXES:
            from xcd.formats.milp_export import write_milp

            write_milp(path, self._handed_over())
        elif suffix == ".cnf":
            from xcd.formats.dimacs_export import write_dimacs

            write_dimacs(path, ground, theta, self._xors, self._seed)
        elif suffix == ".uai":
            from xcd.formats.uai import write_uai

            if self._xors:
                raise UsageError("a UAI file cannot hold parity rows; write .lp, .mps or .cnf")
            write_uai(path, ground, theta)
        else:
            raise UsageError(f"{path}: the extension must be .lp, .mps, .cnf or .uai")

    def decode(self, point: Mapping[str, Any] | PathLike) -> Solution:
        """The solution at a point of the MILP: a mapping from columns' names to values, or a solver's file.

        Its rules are rechecked and its score is computed anew. A solver's word that it is optimal is not taken over.
        """
        from xcd.api.explaining import require_valid
        from xcd.compiler.milp.export import Stamp
        from xcd.formats.solver_files import point_in, point_of

        expect("the point", point, Mapping | str | os.PathLike, "a mapping from columns' names to values, or a path")
        found = point_of(point) if isinstance(point, Mapping) else point_in(read_text(point), str(point))
        assigned, stamp = self._assigned(found), Stamp.among(found.values)
        is_foreign = stamp is not None and stamp != self._milp_of(found).stamp
        try:
            require_valid(self._program, self._instance, assigned)
        except DataError as error:
            raise DataError(f"{error}\n  {_OTHER_MILP}" if is_foreign else str(error)) from None
        if is_foreign:
            raise DataError(f"{found.place}: {_OTHER_MILP}; decode it with those that it was compiled with")
        ground = self._instance.ground
        report = Report("decode", "estimate", "a solver's point, rechecked against every rule")
        with open_run(Options(seed=0)) as run:
            record = run.record(report, self._instance)
        return Solution(
            record, ground, assigned.rows, float(ground.score(assigned.rows, self._instance.theta)[0]), False
        )

    def _assigned(self, point: Point) -> Assigned:
        """A point's assignment, valid or not. The MILP that it is of needs only to have the same variables."""
        from xcd.compiler.milp.points import assignment_at
        from xcd.formats.solutions import Assigned

        return Assigned(assignment_at(self._milp_of(point), point.values, point.place)[None, :], [point.place])

    def _milp_of(self, point: Point) -> Export:
        """With parity rows, whichever they are, integers are written in digits."""
        from xcd.compiler.milp.export import Stamp

        stamp = Stamp.among(point.values)
        return self._milp(self._xors if stamp is None or stamp.hashed == bool(self._xors) else int(stamp.hashed))

    def _handed_over(self) -> Export:
        export = self._milp(self._xors)
        for caution in export.warnings:
            warnings.warn(caution, XcdWarning, stacklevel=3)
        return export

    def _milp(self, xors: int) -> Export:
        from xcd.compiler.milp.export import exported

        if xors not in self._exports:
            self._exports[xors] = exported(self._instance.ground, self._instance.theta, xors, self._seed)
        return self._exports[xors]


def milp_outline(compiled: Compiled) -> tuple[str, list[str]]:
    """The MILP's size in words, and the warnings about it."""
    export = compiled._milp(compiled._xors)
    return export.sizes(), export.warnings
