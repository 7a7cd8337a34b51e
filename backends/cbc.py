"""CBC, as PuLP ships it.

A cell takes a call for each solution, so the rows' text is kept between calls and the program is run directly.
"""

from __future__ import annotations

import functools
import math
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from xcd.backends.solver import Outcome, Problem
from xcd.compiler.milp.linear import Row
from xcd.compiler.milp.text import lp_declarations, lp_sum, sides
from xcd.dsl.errors import Unsupported

# Preprocessing is off throughout: it gives false proofs on rows with carries and parities.
_ALWAYS = "-log 0 -preprocess off"
_HASHED = "-presolve off -cuts off -heuristics off -strong 0"
_OPTIMISING = "-ratioGap 0 -allowableGap 0 -increment 1e-7"
# How long after its own time limit CBC is killed.
_GRACE_SECONDS = 0.7


@functools.cache
def executable() -> str:
    from pulp.apis.coin_api import pulp_cbc_path

    return str(pulp_cbc_path)


@functools.cache
def check() -> None:
    """Raises `Unsupported` where PuLP's CBC cannot start."""
    try:
        subprocess.run([executable(), "-quit"], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise Unsupported(f"the CBC that PuLP ships cannot start here ({error}); use `--backend highs`") from None


class Cbc:
    def __init__(self) -> None:
        self._written: list[tuple[Row, str]] = []

    def __call__(self, problem: Problem) -> Outcome:
        options = [_ALWAYS, _HASHED if problem.hashed else "", "" if problem.objective is None else _OPTIMISING]
        limited = math.isfinite(problem.seconds)
        if limited:
            options.append(f"-timeMode elapsed -seconds {problem.seconds}")
        # Relative paths, because CBC cannot read a path with a space in it.
        command = [executable(), "problem.lp", *" ".join(options).split(), "-solve", "-solution", "point"]
        with tempfile.TemporaryDirectory(prefix="xcd-") as folder:
            Path(folder, "problem.lp").write_text(self._text(problem), encoding="ascii")
            try:
                subprocess.run(
                    command,
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    check=True,
                    timeout=problem.seconds + _GRACE_SECONDS if limited else None,
                )
                return _read(Path(folder, "point").read_text(encoding="ascii"), len(problem.program.columns))
            except subprocess.TimeoutExpired:
                return Outcome("stopped")
            except (OSError, subprocess.CalledProcessError) as error:
                raise Unsupported(f"CBC failed on this model ({error}); try `--backend highs`") from None

    def _text(self, problem: Problem) -> str:
        columns, rows = problem.program.columns, problem.program.rows
        names = [f"x{at}" for at in range(len(columns))]
        kept = next((at for at, (row, _) in enumerate(self._written) if at == len(rows) or row is not rows[at]), None)
        self._written = self._written[:kept]
        for row in rows[len(self._written) :]:
            terms = lp_sum(row.terms.items(), names)
            self._written.append((row, "\n".join(f" {terms} {sense} {bound}" for sense, bound in sides(row))))
        costs = [0] * len(columns) if problem.objective is None else (-problem.objective).tolist()
        head = ["Minimize", f" cost: {lp_sum(enumerate(costs), names)}", "Subject To", " x0 = 1"]
        return "\n".join([*head, *(text for _, text in self._written), *lp_declarations(columns, names), ""])


def _read(solution: str, columns: int) -> Outcome:
    verdict, *lines = solution.splitlines()
    if verdict.startswith(("Infeasible", "Integer infeasible")):
        return Outcome("exhausted")
    if "no integer solution" in verdict:
        return Outcome("stopped")
    point = np.zeros(columns)
    for line in lines:
        name, value = line.split()[-3:-1]
        point[int(name[1:])] = float(value)
    return Outcome("solved" if verdict.startswith("Optimal") else "stopped", [point])
