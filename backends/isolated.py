"""A solver in a process of its own, so that a time limit and Ctrl-C stop it whatever it is doing."""

from __future__ import annotations

import contextlib
import importlib
import math
import os
import pickle
import queue
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import weakref

from xcd.backends.solver import Outcome, Problem
from xcd.dsl.errors import Unsupported

# How long after its own time limit a solver is killed.
_GRACE_SECONDS = 0.7


class _Worker:
    def __init__(self) -> None:
        # Solvers that are killed leave files, so they get a folder that goes with them.
        folder = tempfile.mkdtemp(prefix="xcd-")
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.stop = weakref.finalize(self, _stop, self._process, folder, os.getpid())

    def ask(self, request: object, seconds: float) -> Outcome | str | None:
        """The outcome, the text of the solver's error, or None after a time-out."""
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        try:
            pickle.dump(request, requests)
            requests.flush()
            if not select.select([replies], [], [], None if math.isinf(seconds) else seconds + _GRACE_SECONDS)[0]:
                return None
            reply: Outcome | str = pickle.load(replies)
        except (EOFError, BrokenPipeError):
            return "its process ended"
        return reply


def _stop(process: subprocess.Popen[bytes], folder: str, owner: int) -> None:
    if os.getpid() == owner:
        with contextlib.suppress(BrokenPipeError, ProcessLookupError), process:
            os.killpg(process.pid, signal.SIGKILL)
        shutil.rmtree(folder, ignore_errors=True)


# Importing a solver can take a second, so idle workers are kept: by the process that owns them, and by solver.
_idle: dict[tuple[int, str], list[_Worker]] = {}


class Isolated:
    """Calls `solve(problem, *arguments)` of a module."""

    def __init__(self, module: str, *arguments: str) -> None:
        self._module, self._arguments = module, arguments

    def __call__(self, problem: Problem) -> Outcome:
        idle = _idle.setdefault((os.getpid(), self._module), [])
        worker = idle.pop() if idle else _Worker()
        reply = None
        try:
            reply = worker.ask((self._module, problem, self._arguments), problem.seconds)
        finally:
            if isinstance(reply, Outcome):
                idle.append(worker)
            else:
                worker.stop()
        if isinstance(reply, str):
            raise Unsupported(f"the solver {(self._module.rpartition('.')[2], *self._arguments)[-1]} failed: {reply}")
        return reply or Outcome("stopped")


def _serve(folder: str) -> None:
    # A relative path, because a space in it would break the solvers that PuLP runs as commands.
    os.chdir(folder)
    os.environ["TMPDIR"] = os.environ["TMP"] = "."
    # Solvers print, so the replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests: queue.SimpleQueue[tuple[str, Problem, tuple[str, ...]]] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            # The parent has gone.
            shutil.rmtree(folder, ignore_errors=True)
            os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        module, problem, arguments = requests.get()
        try:
            reply = importlib.import_module(module).solve(problem, *arguments)
        except Exception as error:
            reply = str(error) or repr(error)
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    _serve(sys.argv[1])
