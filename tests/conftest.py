import os
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS

# Tests run side by side, so more threads would only contend.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Under its own name, Hypothesis's backend follows each model with some five near copies. Under another it does not.
AVAILABLE_PROVIDERS["fresh"] = AVAILABLE_PROVIDERS["hypothesis"]
# A property's own number of examples is a share of `max_examples`. `make explore` takes the second profile.
settings.register_profile(
    "explore",
    backend="fresh",
    max_examples=2000,
    derandomize=False,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit, Phase.reuse, Phase.generate, Phase.shrink],
)
settings.register_profile("seeded", settings.get_profile("explore"), max_examples=100, derandomize=True, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def without_ganak(request, monkeypatch):
    """It races by the clock, so with it the winner of a count would depend on the machine's load."""
    if "ganak" not in request.node.nodeid.lower():
        monkeypatch.setattr("xcd.engines.exact.ganak.attempt.find_spec", lambda name: None)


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
