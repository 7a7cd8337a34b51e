"""Real processes: signals, limits and terminals."""

import io
import json
import os
import pty
import re
import signal
import subprocess
import sys

import psutil
import pytest
from support import MODELS

from xcd.cli import output
from xcd.compiler.first_run import announce_compiling

ENDLESS = ["sample", str(MODELS / "latin.xcd"), "-D", "n=4", "-n", "1000000", "--engine", "xor", "--seed", "1"]


def start_on_a_terminal(*words):
    """A run whose progress bar shows that some samples are finished."""
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "xcd", *ENDLESS, *map(str, words)]
    process = subprocess.Popen(command, stderr=terminal, start_new_session=True, env={**os.environ, "TERM": "xterm"})
    os.close(terminal)
    shown = b""
    while not re.search(rb" [1-9]\d*/1000000", shown):
        shown += os.read(screen, 4096)
    return process, screen


def drain(screen):
    shown = b""
    try:
        while part := os.read(screen, 4096):
            shown += part
    except OSError:  # How Linux says that the last writer has gone.
        pass
    os.close(screen)
    return shown.decode(errors="replace")


@pytest.mark.parametrize(
    ("flags", "send", "sent"),
    [
        (("--backend", "cms"), os.killpg, signal.SIGINT),
        (("--backend", "cbc", "--jobs", "2", "--given", "cell[1, 1] == 1"), os.killpg, signal.SIGINT),
        (("--backend", "cms", "--jobs", "2"), os.kill, signal.SIGTERM),
    ],
)
def test_a_signal_keeps_finished_samples_and_leaves_no_process(tmp_path, flags, send, sent):
    process, screen = start_on_a_terminal(*flags, "-o", tmp_path / "kept.jsonl")
    children = psutil.Process(process.pid).children(recursive=True)
    send(process.pid, sent)
    assert "Traceback" not in drain(screen)
    assert process.wait() == 128 + sent
    assert len(json.loads((tmp_path / "kept.jsonl").read_text().splitlines()[-1])["cell"]) == 4
    _, alive = psutil.wait_procs(children, timeout=5)
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []


def test_sigterm_reaches_a_solver_that_never_returns_to_python():
    pytest.importorskip("pycryptosat", "5.15", reason="older builds heed no signal, so xcd pauses their searches")
    code = """
import itertools, os, signal, threading
from pycryptosat import Solver
from xcd.cli.termination import stop_on_sigterm
stop_on_sigterm()
solver = Solver()
solver.add_clauses([[20 * pigeon + hole for hole in range(1, 21)] for pigeon in range(21)])
for a, b in itertools.combinations(range(21), 2):
    solver.add_clauses([[-20 * a - hole, -20 * b - hole] for hole in range(1, 21)])
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGTERM)).start()
try:
    print(solver.solve())
except KeyboardInterrupt:
    print("interrupted")
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert done.stdout.splitlines()[-1] in ("(None, None)", "interrupted")


@pytest.mark.parametrize("format", ["jsonl", "csv", "table"])
def test_samples_come_before_the_last_is_drawn(format):
    words = ["sample", MODELS / "budget.xcd", "-n", 10**12, "--format", format, "--memory-limit", "300MB"]
    command = [sys.executable, "-m", "xcd", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().strip()
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (0, b"")


def test_a_killed_run_leaves_the_old_output(tmp_path):
    (tmp_path / "old.jsonl").write_text("precious")
    process, screen = start_on_a_terminal("-o", tmp_path / "old.jsonl")
    process.kill()
    process.wait()
    os.close(screen)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("old.jsonl", "precious")]


def test_a_time_limit_is_status_4_and_silent_off_a_terminal():
    done = subprocess.run([sys.executable, "-m", "xcd", *ENDLESS, "--time-limit", "2"], capture_output=True, text=True)
    assert done.returncode == 4
    assert "time limit" in done.stderr
    assert "\x1b" not in done.stderr


def test_help_and_check_import_nothing_heavy():
    def imported(*words):
        done = subprocess.run([sys.executable, "-X", "importtime", "-m", "xcd", *words], capture_output=True, text=True)
        assert done.returncode == 0
        return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    assert "numpy" not in imported("--help")
    assert not {"scipy", "numba", "cvxpy", "pulp", "pandas"} & imported("check", str(MODELS / "budget.xcd"))


def test_a_terminal_is_told_while_loops_compile(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", Terminal())
    with output.progress("sampling"):
        announce_compiling(True)
    assert "compiling inner loops" in sys.stderr.getvalue()


def test_a_process_with_over_1024_open_files_can_ask_a_solver():
    code = """
import os, resource, xcd
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
files = [os.open(os.devnull, os.O_RDONLY) for _ in range(1100)]
model = xcd.parse("var x[1..2]: 0..9  constraint sum(x) <= 7  factor x[1]")
print([model.map(backend=backend, time_limit=60).score for backend in ("cbc", "highs")])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[7.0, 7.0]\n"
