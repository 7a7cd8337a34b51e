"""Calls to CryptoMiniSat that keep a budget and let Ctrl-C through."""

from __future__ import annotations

import _thread
import math
import os
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, Any

from xcd.compiler.budget import Budget
from xcd.compiler.cnf.formula import Formula
from xcd.dsl.errors import Unsupported

# The solver's limit is on processor time, so a wall-clock deadline is kept in slices.
_SLICE_SECONDS = 0.3
_CONFLICTS_A_SECOND = 10_000
_INTERRUPT_MARK = b"c \n"
# Gaussian elimination stays on at any size: without it, long XORs are hopeless.
_GAUSS = {"maxmatrixrows": "10000", "maxmatrixcols": "10000", "minmatrixrows": "1", "autodisablegauss": "0"}
# Local search can decide one long search. But it runs before each of many short ones, and knows nothing of XORs.
_NO_LOCAL_SEARCH = {"sls": "0", "lucky": "0", "rephase": "0", "branchstr": "vsids"}

# A search swaps the SIGINT handler, and after two have overlapped, Ctrl-C would crash the process.
_solving = threading.RLock()

# Whether there is a model (None if unknown), and its truths by variable number.
SatResult = tuple[bool | None, Any]


class Session:
    """One solver, loaded with a formula. Get one from `open_session`."""

    def __init__(self, formula: Formula, budget: Budget, held: IO[bytes], local_search: bool) -> None:
        try:
            import pycryptosat
        except ImportError:
            raise Unsupported("the cms backend needs pycryptosat: pip install pycryptosat") from None
        # The build for glibc 2.28 takes no options, and heeds no signal.
        self._is_old = not hasattr(pycryptosat, "get_option_names")
        if self._is_old:
            self.solver = pycryptosat.Solver()
        else:
            self.solver = pycryptosat.Solver(options=_GAUSS if local_search else _GAUSS | _NO_LOCAL_SEARCH)
        self._formula, self._budget, self._held = formula, budget, held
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
        # Pauses let Ctrl-C through to an old build, and let out what the program prints beside a thread's search.
        needs_pauses = self._is_old or not _is_main_thread()
        is_sliced = self._budget.deadline < math.inf or (needs_pauses and conflicts is None)
        while (left := self._budget.seconds_left) > 0:
            limits: dict[str, float] = {} if conflicts is None else {"confl_limit": conflicts}
            if is_sliced:
                limits["time_limit"] = min(left, _SLICE_SECONDS)
            if not _solving.acquire(timeout=min(left, _SLICE_SECONDS)):
                continue
            try:
                found, truths = self._search(assumptions, limits)
            finally:
                _solving.release()
            if found is not None or conflicts is not None:
                return found, truths
        return None, None

    def _search(self, assumptions: Sequence[int], limits: Mapping[str, float]) -> SatResult:
        """While it solves, the solver takes SIGINT from Python, and forgets it if the search was about to end.

        Its handler always prints a mark, so standard output is held back: the mark is both seen and kept out of it.
        """
        output = os.dup(1)
        try:
            os.dup2(self._held.fileno(), 1)
            result: SatResult = self.solver.solve(assumptions, **limits)
        finally:  # No context manager, since a signal could come between its call and this line.
            os.dup2(output, 1)
            os.close(output)
        if self._held.tell() and _INTERRUPT_MARK in self._pass_on_output():
            if not _is_main_thread():
                _thread.interrupt_main()
            raise KeyboardInterrupt
        return result

    def _pass_on_output(self) -> list[bytes]:
        """Write what other threads printed during a search, and return all the lines that were held."""
        self._held.seek(0)
        lines = self._held.read().splitlines(keepends=True)
        self._held.seek(0)
        self._held.truncate()
        with open(1, "wb", closefd=False) as output:
            output.writelines(line for line in lines if line != _INTERRUPT_MARK)
        return lines


@contextmanager
def open_session(formula: Formula, budget: Budget, local_search: bool = False) -> Iterator[Session]:
    with tempfile.TemporaryFile(buffering=0) as held:
        yield Session(formula, budget, held, local_search)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
