import os
from dataclasses import dataclass

import pytest

# Tests run side by side, so more threads would only contend.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command in this process, from an empty folder."""
    from click.testing import CliRunner

    from xcd.cli.app import app

    monkeypatch.chdir(tmp_path)

    def run(*words):
        result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
        return Outcome(result.exit_code, result.stdout, result.stderr)

    return run
