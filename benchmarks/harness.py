"""Whole processes, timed one after another, and their figures as ratios."""

from __future__ import annotations

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

MODELS = Path(__file__).resolve().parents[1] / "tests" / "models"
RELEASED: list[str] = []
_SHORT_SECONDS, _TURNS = 3, 7


@dataclass(frozen=True)
class Run:
    """`megabytes` is the peak resident size of the process or of its largest child."""

    seconds: float
    megabytes: float
    status: int
    timed_out: bool
    stdout: str
    stderr: str

    @property
    def output(self) -> str:
        """Standard output, from a run that had to succeed."""
        if self.status:
            raise SystemExit(f"a run {'timed out' if self.timed_out else 'failed'}: {self.stderr[-500:]}")
        return self.stdout


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--peers", default=sys.executable, help="the Python that has the peers installed")
    parser.add_argument(
        "--released",
        type=RELEASED.append,
        metavar="SRC",
        help="the `src` folder of a checkout of an earlier xcd, by which every xcd command is timed too",
    )
    return parser


def run(command: Sequence[object], timeout: float = 300) -> Run:
    # A child's peak size starts at its parent's, and benchmarks hold large answers, so a small process is the parent.
    measured = subprocess.check_output([sys.executable, __file__, str(timeout), *map(str, command)])
    return Run(*json.loads(measured))


def _measure(command: Sequence[str], timeout: float) -> Run:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=err, start_new_session=True)
        killer = threading.Timer(timeout, os.killpg, (process.pid, signal.SIGKILL))
        killer.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        killer.cancel()
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        return Run(seconds, usage.ru_maxrss / 1024, process.returncode, seconds >= timeout, out.read(), err.read())


def median(runs: Iterable[Run]) -> Run:
    ordered = sorted(runs, key=lambda one: one.seconds)
    return ordered[len(ordered) // 2]


def in_turns(*commands: Callable[[], Run]) -> list[Run]:
    """A run of each command. Short ones are noisy, so they take several turns, and each gives its median."""
    runs = [[command()] for command in commands]
    if all(own[0].seconds < _SHORT_SECONDS for own in runs):
        for _ in range(_TURNS - 1):
            for own, command in zip(runs, commands, strict=True):
                own.append(command())
    return [median(own) for own in runs]


def xcd(*words: object, timeout: float = 300) -> Run:
    command = [sys.executable, "-m", "xcd", *words]
    if not RELEASED:
        return run(command, timeout)
    # The earlier xcd goes first, so that any file written is ours.
    earlier = ["env", f"PYTHONPATH={RELEASED[-1]}", *command]
    theirs, ours = in_turns(lambda: run(earlier, timeout), lambda: run(command, timeout))
    compare("  " + " ".join(Path(str(word)).name for word in words), ours, "released", theirs)
    return ours


def peer(python: str, code: str, *words: object, timeout: float = 300) -> Run:
    """Run `code` with `words` as its `sys.argv[1:]`."""
    return run([python, "-c", code, *words], timeout)


def compare(task: str, ours: Run, name: str, theirs: Run) -> float:
    """Print and return how many times faster we were; beside a peer that timed out, that is a floor."""
    ratio, over = theirs.seconds / ours.seconds, ">" if theirs.timed_out else ""
    print(
        f"{task}: xcd {ours.seconds:.2f} s, {ours.megabytes:.0f} MB; "
        f"{name} {over}{theirs.seconds:.2f} s, {theirs.megabytes:.0f} MB; ratio {over}{ratio:.3g}",
        flush=True,
    )
    return ratio


def show(task: str, ours: Run, note: str = "") -> None:
    """For a task that no peer can do."""
    print(f"{task}: xcd {ours.seconds:.2f} s, {ours.megabytes:.0f} MB{'; ' + note if note else ''}", flush=True)


if __name__ == "__main__":
    print(json.dumps(astuple(_measure(sys.argv[2:], float(sys.argv[1])))))
