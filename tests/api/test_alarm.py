"""Where the hard time limit holds back."""

import signal

import pytest

from xcd.api.alarm import hard_limit, held_back
from xcd.dsl.errors import OutOfBudget

RING = "import signal; signal.raise_signal(signal.SIGALRM)"


def test_the_alarm_waits_while_llvm_calls_back_and_while_an_answer_is_finished():
    finished = []
    with pytest.raises(OutOfBudget), hard_limit(1000):
        exec(RING, {"__name__": "llvmlite.binding.executionengine"})
        with held_back():
            signal.raise_signal(signal.SIGALRM)
        finished.append(True)
        signal.raise_signal(signal.SIGALRM)
    assert finished
