"""CBC, as PuLP ships it.

A cell takes a call for each solution, so the rows' text is kept between calls and the program is run directly.
"""

from __future__ import annotations

import functools
import math
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from xcd.backends.solver import MilpProblem, Outcome
from xcd.compiler.milp.linear import Row
from xcd.compiler.milp.text import lp_declarations, lp_sum, sides
from xcd.dsl.errors import Unsupported

# Preprocessing is off throughout: cut short by the time limit, it calls a feasible problem infeasible.
_ALWAYS = "-preprocess off -ratioGap 0 -allowableGap 0 -increment 1e-7 -timeMode elapsed"
_HASHED = "-presolve off -cuts off -heuristics off -strong 0 -perturbation off -costStrategy length"
_PLAIN = "-cuts off -heuristics off -strong 0 -maxNodes"
_SHORT_NODES = 2000
_SECONDS_A_NODE, _SECONDS_A_NODE_AND_ENTRY = 1e-4, 2e-7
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

    def __call__(self, problem: MilpProblem) -> Outcome:
        deadline = time.monotonic() + problem.seconds
        with tempfile.TemporaryDirectory(prefix="xcd-") as name:
            Path(name, "problem.lp").write_text(self._text(problem), encoding="ascii")
            attempt = functools.partial(_attempt, Path(name), len(problem.program.columns), deadline)
            if problem.hashed:
                return attempt(_HASHED)
            if problem.work < math.inf:
                entries = sum(len(row.terms) for row in problem.program.rows)
                return attempt(
                    f"{_PLAIN} {int(problem.work / (_SECONDS_A_NODE + _SECONDS_A_NODE_AND_ENTRY * entries))}"
                )
            # Tight encodings mostly fall to a short plain search, in which cuts and heuristics only cost time.
            first = attempt(f"{_PLAIN} {_SHORT_NODES}", problem.seconds / 3)
            if first.status != "stopped":
                return first
            second = attempt("")
        points, objective = [*first.points, *second.points], problem.objective
        if second.status == "stopped" and objective is not None:
            return Outcome("stopped", sorted(points, key=lambda point: float(objective @ point))[-1:])
        return second

    def _text(self, problem: MilpProblem) -> str:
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


def _attempt(folder: Path, columns: int, deadline: float, options: str, at_most: float = math.inf) -> Outcome:
    start = time.monotonic()
    seconds = min(deadline - start, at_most)
    if seconds <= 0:
        return Outcome("stopped")
    limit, timeout = (f"-seconds {seconds}", seconds + _GRACE_SECONDS) if math.isfinite(seconds) else ("", None)
    # Relative paths, because CBC cannot read a path with a space in it.
    command = [executable(), *f"problem.lp {_ALWAYS} {options} {limit} -solve".split()]
    run = functools.partial(
        subprocess.run, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=timeout
    )
    try:
        status = run([*command, "-solution", "point"]).returncode
        if status == 0 and (folder / "point").exists():
            outcome = _read((folder / "point").read_text(encoding="ascii"), columns)
            return outcome if time.monotonic() - start < 0.95 * seconds else Outcome("stopped", outcome.points)
        # When the bounds alone refute a problem, CBC crashes on writing the solution, and its log is lost.
        if status == -signal.SIGSEGV and "Problem is infeasible - tighten" in run(command).stdout:
            return Outcome("exhausted")
    except subprocess.TimeoutExpired:
        return Outcome("stopped")
    raise Unsupported(f"CBC failed on this model, with status {status}; try `--backend highs`")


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
