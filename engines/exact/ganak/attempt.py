"""Ganak's entry in the race. It has no measure of its own work, so its cost is the time spent waiting for it."""

from __future__ import annotations

import contextlib
import math
import subprocess
import sys
import tempfile
import time
from array import array
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import IO

from numpy.random import SeedSequence

from xcd.compiler.budget import Budget
from xcd.compiler.cnf.lower import lower
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines.base import Count, Engine, Report, Task
from xcd.engines.exact.clauses.simplify import plain_clauses
from xcd.engines.shared.race import Attempt, Cost

_START_SECONDS, _SECONDS_A_LITERAL = 0.1, 2e-6
# It settles most files that the other methods' first steps leave, so for this long it goes before their later ones.
_FAVOURED_SECONDS, _FAVOURED_RISK = 20.0, 0.05
_GROWTH = 1.5
_POLL_SECONDS = 0.1


def attempt(task: Task) -> Attempt[Engine]:
    model, budget, structure = task.model, task.settings.budget, structure_of(task.model)
    if task.question != "count" or not find_spec("pyganak") or not model.unweighted(task.theta) or not _clausal(model):
        raise Unsupported("Ganak, if it is installed, counts clauses with no weights")
    seconds = _START_SECONDS + _SECONDS_A_LITERAL * structure.size
    yield Cost(seconds, risk=1.0)
    favoured, waited = min(_FAVOURED_SECONDS, budget.seconds_left / 2), 0.0
    with tempfile.TemporaryFile() as answer, _started(model, answer, 2 * task.patience, budget) as process:
        while True:
            waited += _wait(process, seconds - waited, budget)
            if process.returncode is not None:
                break
            seconds *= _GROWTH
            yield Cost(seconds, risk=_FAVOURED_RISK if seconds <= favoured else 1.0)
        if process.returncode:
            raise OutOfBudget(f"Ganak ended with status {process.returncode}, perhaps for want of time or memory")
        answer.seek(0)
        return _Counted(task, int(answer.read().split()[-1], 16))


def _clausal(model: GroundModel) -> bool:
    """Whether most of it is clauses. Two opposite ones, "some" and "not all", are read as one cardinality."""
    structure = structure_of(model)
    pairs = (row for row in structure.cardinalities if row.allowed.intervals == ((1, len(row.literals) - 1),))
    return 2 * (len(structure.clauses.literals) + sum(len(row.literals) for row in pairs)) > structure.size


@contextlib.contextmanager
def _started(
    model: GroundModel, answer: IO[bytes], seconds: float, budget: Budget
) -> Iterator[subprocess.Popen[bytes]]:
    cnf = lower(model)
    clauses = array("i", [literal for clause in plain_clauses(cnf.formula) for literal in (*clause, 0)])
    counted: list[int] = list(range(1, cnf.formula.variables + 1))
    if model.projection is not None:
        counted = sorted({cnf.formula.true, *(number for index in model.projection for number in cnf.columns[index])})
    with tempfile.TemporaryFile() as question:
        question.write((array("i", [cnf.formula.variables, *counted, 0]) + clauses).tobytes())
        question.seek(0)
        limits = str(math.ceil(seconds)), str(budget.memory)
        command = [sys.executable, "-P", str(Path(__file__).with_name("worker.py")), *limits]
        process = subprocess.Popen(command, stdin=question, stdout=answer, stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def _wait(process: subprocess.Popen[bytes], seconds: float, budget: Budget) -> float:
    """Gives the seconds that it waited."""
    start = time.monotonic()
    while process.returncode is None and time.monotonic() - start < seconds:
        budget.check_time()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_POLL_SECONDS)
    return time.monotonic() - start


class _Counted(Engine):
    name = "exact"

    def __init__(self, task: Task, count: int) -> None:
        super().__init__(task.model, task.settings)
        self._count = count

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        report = Report(self.name, "exact", "counted by Ganak", {"method": "ganak"})
        return Count(math.log(self._count) if self._count else -math.inf, self._count, None, report)
