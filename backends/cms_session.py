"""Calls to CryptoMiniSat that keep a budget and let Ctrl-C through."""

from __future__ import annotations

import _thread
import math
import os
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from xcd.compiler.budget import Budget
from xcd.compiler.cnf.formula import Formula
from xcd.dsl.errors import Unsupported

# The solver's limit is on processor time, so a wall-clock deadline is kept in slices.
_SLICE_SECONDS = 0.3
_CONFLICTS_A_SECOND = 10_000
_INTERRUPT_MARK = b"c \n"
_OPTIONS = {
    # Gaussian elimination stays on at any size: without it, long XORs are hopeless.
    "maxmatrixrows": "10000",
    "maxmatrixcols": "10000",
    "minmatrixrows": "1",
    "autodisablegauss": "0",
    # These run before each of a cell's many short searches, and know nothing of XORs.
    "sls": "0",
    "lucky": "0",
    "rephase": "0",
    "branchstr": "vsids",
}

# A search swaps the SIGINT handler, and after two have overlapped, Ctrl-C would crash the process.
_solving = threading.Lock()

# Whether there is a model (None if unknown), and its truths by variable number.
SatResult = tuple[bool | None, Any]


class Session:
    """One solver, loaded with a formula. Get one from `open_session`."""

    def __init__(self, formula: Formula, budget: Budget, printed: int | None) -> None:
        try:
            from pycryptosat import Solver
        except ImportError:
            raise Unsupported("the cms backend needs pycryptosat: pip install pycryptosat") from None
        self.solver = Solver(options=_OPTIONS)
        self._formula, self._budget, self._printed = formula, budget, printed
        self._literals_loaded = self._xors_loaded = 0
        self.catch_up()

    def catch_up(self) -> None:
        """Load what the formula has gained."""
        formula = self._formula
        if formula.variables > self.solver.nb_vars():
            self.solver.add_clause([formula.variables, -formula.variables])
        if len(formula.literals) > self._literals_loaded:
            self.solver.add_clauses(formula.literals[self._literals_loaded :])
        for variables, odd in formula.xors[self._xors_loaded :]:
            self.solver.add_xor_clause(variables, odd)
        self._literals_loaded, self._xors_loaded = len(formula.literals), len(formula.xors)

    def solve(self, assumptions: Sequence[int] = (), conflicts: int | None = None) -> SatResult:
        """Unknown once the budget's time or work is spent, or after `conflicts`."""
        if conflicts is None and self._budget.work < math.inf:
            conflicts = math.ceil(self._budget.work * _CONFLICTS_A_SECOND)
        while (left := self._budget.seconds_left) > 0:
            limits: dict[str, float] = {} if conflicts is None else {"confl_limit": conflicts}
            if left < math.inf:
                limits["time_limit"] = min(left, _SLICE_SECONDS)
            if not _solving.acquire(timeout=min(left, _SLICE_SECONDS)):
                continue
            try:
                start = time.process_time()
                found, truths = self.solver.solve(assumptions, **limits)
            finally:
                _solving.release()
            if self._printed is not None and os.lseek(self._printed, 0, os.SEEK_CUR):
                self._raise_if_marked(self._printed)
            if found is not None or conflicts is not None:
                return found, truths
            # It stopped with no limit in reach, which is all that a thread other than the main one sees of Ctrl-C.
            if left == math.inf or (left > _SLICE_SECONDS and time.process_time() - start < _SLICE_SECONDS / 2):
                if threading.current_thread() is not threading.main_thread():
                    _thread.interrupt_main()
                raise KeyboardInterrupt
        return None, None

    @staticmethod
    def _raise_if_marked(printed: int) -> None:
        if _INTERRUPT_MARK in os.pread(printed, os.fstat(printed).st_size, 0).splitlines(keepends=True):
            raise KeyboardInterrupt


@contextmanager
def open_session(formula: Formula, budget: Budget) -> Iterator[Session]:
    """While it solves, the solver takes SIGINT from Python, and forgets it if the search was about to end.

    Its handler always prints a mark, so standard output is held back: the mark is then both seen and kept out of it.
    """
    if threading.current_thread() is not threading.main_thread():
        yield Session(formula, budget, None)
        return
    with tempfile.TemporaryFile(buffering=0) as held, open(os.dup(1), "wb") as output:
        try:
            os.dup2(held.fileno(), 1)
            yield Session(formula, budget, held.fileno())
        finally:
            os.dup2(output.fileno(), 1)
            held.seek(0)
            output.writelines(line for line in held.read().splitlines(keepends=True) if line != _INTERRUPT_MARK)
