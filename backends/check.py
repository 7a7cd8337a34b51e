"""Holding a backend against brute force on small models."""

from __future__ import annotations

import functools
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from xcd.backends.protocol import Answer, Oracle, Parities
from xcd.backends.registry import open_oracle, resolve
from xcd.compiler.budget import Budget
from xcd.compiler.build import Builder
from xcd.compiler.evaluate import Assignments, evaluate
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node
from xcd.dsl.errors import OutOfBudget, Unsupported

_SECONDS = 10
# A cell has about so many solutions.
_CELL_BITS = 3

# Between them they have every kind of row and column, and a relaxation whose optimum is no solution.
_MODELS = {
    "a knapsack": """
        data size[1..6]: int = [12, 7, 11, 8, 9, 5]  var take[1..6]: bool  param worth[1..6] = [24, 13, 23, 15, 16, 8]
        constraint sum(size[i] * take[i] for i in 1..6) <= 22  factor worth[i] * take[i] for i in 1..6""",
    "close scores": """
        data size[1..10]: int = [31, 47, 53, 29, 41, 37, 59, 43, 61, 23]  var take[1..10]: bool  param w = 1
        constraint sum(size[i] * take[i] for i in 1..10) <= 200
        factor w * (1000 * size[i] + i * i % 7 / 8) * take[i] for i in 1..10""",
    "negative integers": """
        var x: -5..4  var y: {-3, 0..2, 7}  var z: 0..6  param w = 0.5
        constraint 3 * x - 2 * y + z == 1 and (x > 0 -> z >= 4)  factor w * (x - 3 * y + abs(z - 2)) - 40""",
    "labels and tables": """
        set Shift = {"day", "night", "off", "call"}  var duty[1..4]: Shift  data load[Shift]: int = [3, 5, 0, 2]
        param w = 0.01  constraint alldifferent(duty) and duty[1] != "off"
        factor w * (load[duty[d]] * load[duty[d + 1]] + d * load[duty[d]]) for d in 1..3""",
    "parities": """
        var b[1..8]: bool  param w = 1.25
        constraint (b[1] xor b[2] xor b[5] xor b[8]) and sum(b) % 3 == 1  factor w * (i - 4.5) * b[i] for i in 1..8""",
    "no solution": "var x[1..3]: 0..3  param w = 1  constraint 6 * x[1] + 10 * x[2] + 15 * x[3] == 29  factor w * x[1]",
    "no rules": "var x: 2..5  var b: bool  param w = 2  factor w * (x - 3 * b)",
}


class Finding(NamedTuple):
    """An oracle may refuse a model or leave a question open, which is `skipped`."""

    verdict: Literal["ok", "skipped", "FAILED"]
    question: str
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.verdict:7}  {self.question}{f': {self.reason}' if self.reason else ''}"


class _Wrong(Exception):
    pass


class _Trial:
    """A model and all its solutions. Each method raises `_Wrong` if an oracle's answer is."""

    def __init__(self, model: GroundModel) -> None:
        self.model = model
        rows = np.array(list(itertools.product(*(variable.domain for variable in self.model.variables))))
        self._solutions: Assignments = rows[self.model.valid(rows)]
        builder = Builder()
        offsets = [builder.linear([(1, variable)], -variable.lo) for variable in self.model.variables]
        self.bits: Sequence[Node] = [builder.bit(one, at) for one in offsets for at in range(one.hi.bit_length())]

    def any_solution(self, oracle: Oracle) -> None:
        self._check_verdict(oracle.solve(_budget()))

    def best(self, oracle: Oracle) -> None:
        """Under the opposite params too, so that an oracle which keeps its first objective is found out."""
        for theta in self.model.start, -self.model.start:
            answer = oracle.optimise(theta, _budget())
            if len(self._solutions):
                self._check_score(answer, theta)
            self._check_verdict(answer)

    def cells(self, oracle: Oracle) -> None:
        rng, xors = np.random.default_rng(0), max(len(self._solutions).bit_length() - _CELL_BITS, 1)
        truths = np.array(evaluate(self.bits, self._solutions), dtype=int).reshape(len(self.bits), -1)
        for spare in 0, 3, -1:
            parities = Parities(rng.random((xors, len(self.bits))) < 0.5, rng.random(xors) < 0.5)
            inside = (parities.matrix @ truths % 2 == parities.odd[:, None]).all(axis=0)
            members, limit = _as_set(self._solutions[inside]), max(int(inside.sum()) + spare, 1)
            cell = oracle.list_cell(parities, limit, _budget())
            listed = _as_set(cell.rows)
            if len(listed) < len(cell.rows) or not listed <= members:
                raise _Wrong("it lists an assignment twice, or one that is not a solution in the cell")
            if cell.status == "unknown":
                raise OutOfBudget("it answers unknown")
            wanted = ("complete", len(members)) if len(members) <= limit else ("overflow", limit + 1)
            if (cell.status, len(listed)) != wanted:
                said = f"it says {cell.status} with {len(listed)} solutions"
                raise _Wrong(f"{said}, of a cell that has {len(members)}, under a limit of {limit}")

    def _check_verdict(self, answer: Answer) -> None:
        self._check_row(answer)
        if answer.verdict == "no" and len(self._solutions):
            raise _Wrong(f"it proves that there is no solution, and there are {len(self._solutions)}")
        if answer.verdict == "yes" and answer.row is None:
            raise _Wrong("it says yes, and gives no solution")
        if answer.verdict not in ("yes", "no"):
            raise OutOfBudget("it answers unknown")

    def _check_row(self, answer: Answer) -> None:
        if answer.row is not None and not _as_set(answer.row[None, :]) <= _as_set(self._solutions):
            raise _Wrong(f"it gives the assignment {answer.row.tolist()}, which is no solution")

    def _check_score(self, answer: Answer, theta: Theta) -> None:
        self._check_row(answer)
        scores = self.model.score(self._solutions, theta)
        best, worst = scores.max(), scores.min()
        if answer.bound is not None and answer.bound < best - 1e-6:
            raise _Wrong(f"it proves that no score is above {answer.bound:.12g}, and the best is {best:.12g}")
        if answer.verdict == "yes" and answer.row is not None:
            score = self.model.score(answer.row[None, :], theta)[0]
            if score < best - 1e-6:
                hint = "; that is the worst, so is the sign flipped? xcd maximises" if score <= worst + 1e-6 else ""
                raise _Wrong(f"it proves a score of {score:.12g} optimal, and the best is {best:.12g}{hint}")


def findings(backend: str, ground: Callable[[str], GroundModel]) -> Iterator[Finding]:
    """One for each model and kind of question. A backend that cannot be loaded is an error."""
    for title, text in _MODELS.items():
        trial = _Trial(ground(text))
        resolve(backend, trial.model, "solve")
        opened = functools.partial(open_oracle, backend, trial.model)
        yield _finding(f"{title}, any solution", trial.any_solution, functools.partial(opened, (), "solve"))
        yield _finding(f"{title}, the best", trial.best, functools.partial(opened, (), "optimise"))
        yield _finding(f"{title}, cells", trial.cells, functools.partial(opened, trial.bits, "cells"))


def _finding(question: str, ask: Callable[[Oracle], None], opened: Callable[[], Oracle]) -> Finding:
    try:
        ask(opened())
    except _Wrong as fault:
        return Finding("FAILED", question, str(fault))
    except (Unsupported, OutOfBudget) as refusal:
        # A solver that runs in another process reports its crash as a refusal.
        return Finding("FAILED" if " failed" in str(refusal) else "skipped", question, str(refusal))
    except Exception as error:
        return Finding("FAILED", question, f"it raises {type(error).__name__}: {error}")
    return Finding("ok", question)


def _budget() -> Budget:
    return Budget(time.time() + _SECONDS)


def _as_set(rows: Assignments) -> set[tuple[int, ...]]:
    return set(map(tuple, rows.tolist()))
