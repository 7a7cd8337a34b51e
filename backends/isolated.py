"""A solver in a process of its own, so that a time limit and Ctrl-C stop it whatever it is doing."""

from __future__ import annotations

import contextlib
import importlib
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from dataclasses import replace
from multiprocessing.connection import Connection, Pipe
from typing import NamedTuple

from xcd.backends.solver import MilpProblem, Outcome
from xcd.compiler.budget import LONGEST_SECONDS
from xcd.dsl.errors import Unsupported

# How long after its own time limit a solver is killed.
_GRACE_SECONDS = 0.7


class _Request(NamedTuple):
    module: str
    problem: MilpProblem
    arguments: tuple[str, ...]
    deadline: float


class _Worker:
    """A new interpreter that serves requests. `multiprocessing.Process` would import the user's script again."""

    def __init__(self) -> None:
        # Solvers that are killed leave files, so they get a folder that goes with them.
        folder = tempfile.mkdtemp(prefix="xcd-")
        self._connection, theirs = Pipe()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, folder, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.stop = weakref.finalize(self, _stop, process, self._connection, folder, os.getpid())

    def ask(self, request: _Request) -> Outcome | str | None:
        """The outcome, the text of the solver's error, or None after a time-out."""
        try:
            self._connection.send(request)
            seconds = max(request.deadline - time.time(), 0) + _GRACE_SECONDS
            if not self._connection.poll(seconds if seconds < LONGEST_SECONDS else None):
                return None
            reply: Outcome | str = self._connection.recv()
        except (EOFError, OSError):
            return "its process ended"
        return reply


def _stop(process: subprocess.Popen[bytes], connection: Connection, folder: str, owner: int) -> None:
    if os.getpid() == owner:
        with contextlib.suppress(ProcessLookupError), connection, process:
            os.killpg(process.pid, signal.SIGKILL)
        shutil.rmtree(folder, ignore_errors=True)


# Importing a solver can take a second, so idle workers are kept: by the process that owns them, and by solver.
_idle: dict[tuple[int, str], list[_Worker]] = {}


class Isolated:
    """A solver that calls `solve(problem, *arguments)` of a module, in another process."""

    def __init__(self, module: str, *arguments: str) -> None:
        self._module, self._arguments = module, arguments

    def __call__(self, problem: MilpProblem) -> Outcome:
        idle = _idle.setdefault((os.getpid(), self._module), [])
        request = _Request(self._module, problem, self._arguments, time.time() + problem.seconds)
        worker = idle.pop() if idle else _Worker()
        reply = None
        try:
            reply = worker.ask(request)
        finally:
            if isinstance(reply, Outcome):
                idle.append(worker)
            else:
                worker.stop()
        if isinstance(reply, str):
            raise Unsupported(f"the solver {(self._module.rpartition('.')[2], *self._arguments)[-1]} failed: {reply}")
        return reply or Outcome("stopped")


def _serve(folder: str, connection: Connection) -> None:
    # A relative path, because a space in it would break the solvers that PuLP runs as commands.
    os.chdir(folder)
    os.environ["TMPDIR"] = os.environ["TMP"] = "."
    os.set_inheritable(connection.fileno(), False)
    requests: queue.SimpleQueue[_Request] = queue.SimpleQueue()

    def listen() -> None:
        """Runs beside the solver, to end it if the parent goes."""
        try:
            while True:
                requests.put(connection.recv())
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        request = requests.get()
        try:
            solve = importlib.import_module(request.module).solve
            # Starting and importing come off the solver's time, or it would be killed before it gave its best point.
            seconds = max(request.deadline - time.time(), 1e-3)
            reply = solve(replace(request.problem, seconds=seconds), *request.arguments)
        except Exception as error:
            reply = str(error) or repr(error)
        connection.send(reply)


if __name__ == "__main__":
    _serve(sys.argv[1], Connection(int(sys.argv[2])))
