"""Random cells of a set of solutions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from xcd.backends.protocol import Backend, Oracle, Parities
from xcd.backends.registry import open_oracle
from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import Assignments, Evaluator
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node
from xcd.dsl.errors import OutOfBudget


class Request(NamedTuple):
    """Requests with one `key` share their first XORs, so their cells nest."""

    key: tuple[int, ...]
    xors: int
    limit: int


class Listed(NamedTuple):
    """The `rows` of a complete cell are in an order that no solver has a say in."""

    rows: Assignments
    status: str
    calls: int


class Cells(Protocol):
    """Lists the cells of a set whose members are told apart by `width` bits."""

    @property
    def width(self) -> int: ...

    @property
    def backend(self) -> str | Backend: ...

    @property
    def budget(self) -> Budget: ...

    def __call__(self, request: Request) -> Listed: ...


@dataclass
class Hasher:
    """Lists the cells of a model. It pickles without its oracle, which each process opens for itself."""

    model: GroundModel
    bits: Sequence[Node]
    backend: str | Backend
    budget: Budget

    @property
    def width(self) -> int:
        return len(self.bits)

    def __call__(self, request: Request) -> Listed:
        self.budget.check_time()
        parities = random_parities(np.random.default_rng(request.key), request.xors, len(self.bits))
        if parities is None:
            return Listed(np.zeros((0, len(self.model.variables)), dtype=self.model.dtype), "complete", 0)
        before = self._oracle.calls
        cell = self._oracle.list_cell(parities, request.limit, self.budget)
        rows = cell.rows
        if len(rows) > 1:
            rows = rows[np.lexsort(self._codes(rows))]
        return Listed(rows, cell.status, self._oracle.calls - before)

    @cached_property
    def _oracle(self) -> Oracle:
        return open_oracle(self.backend, self.model, self.bits, "cells")

    @cached_property
    def _codes(self) -> Evaluator:
        return Evaluator(self.bits)

    def __reduce__(self) -> tuple[Any, ...]:
        return Hasher, (self.model, self.bits, self.backend, self.budget)


@dataclass
class Spent:
    """What one question has cost so far."""

    calls: int = 0
    cells: int = 0
    overflowed: int = 0
    unknown: int = 0

    def note(self, cell: Listed, budget: Budget, needed: bool = True) -> Listed:
        """Count a cell. One with no answer ends the question if it is `needed`, or if the cause is the time limit."""
        self.calls += cell.calls
        self.cells += 1
        self.unknown += cell.status == "unknown"
        if cell.status == "unknown" and (needed or budget.deadline < math.inf or self.unknown > 10 + self.cells / 2):
            raise gave_up(budget)
        return cell


def gave_up(budget: Budget) -> OutOfBudget:
    return OutOfBudget("the time limit was reached" if budget.deadline < math.inf else "the solver gave no answer")


def requests(rng: Generator, xors: int, limit: int) -> Iterator[Request]:
    """Independent cells without end. `rng` is used at once, so it does not matter how far an executor reads ahead."""
    key = fresh_key(rng)
    return (Request((*key, number), xors, limit) for number in itertools.count())


def fresh_key(rng: Generator) -> tuple[int, ...]:
    return tuple(rng.integers(1 << 32, size=4).tolist())


def random_parities(rng: Generator, xors: int, bits: int) -> Parities | None:
    """Each bit is in each row with chance 1/2. The rows come reduced; None if they contradict each other."""
    rows: NDArray[np.bool_] = rng.random((xors, bits + 1)) < 0.5
    rank = 0
    # Pivots are the last bits, which are the levels' if there are any: the solver then need not branch on them.
    for column in reversed(range(bits)):
        holders = np.flatnonzero(rows[:, column])
        if len(holders) and holders[-1] >= rank:
            pivot = holders[-1]
            rows[holders[:-1]] ^= rows[pivot]
            rows[[rank, pivot]] = rows[[pivot, rank]]
            rank += 1
    return None if rows[rank:, -1].any() else Parities(rows[:rank, :-1], rows[:rank, -1])
