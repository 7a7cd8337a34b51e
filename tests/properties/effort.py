"""How much a property may try, and what it passes over."""

import time
from contextlib import ExitStack, contextmanager
from unittest import mock

from hypothesis import given, reject, settings

from xcd.compiler.budget import Budget
from xcd.dsl.errors import OutOfBudget, Unsupported

SECONDS = 5


def examples(count):
    """That many in the seeded profile, and proportionally more in the one that explores."""
    return settings(max_examples=count * settings().max_examples // 100)


def hold_of_some(cases, check, count):
    """Runs a property that returns whether the model put it to work, and fails if none did."""
    worked = []

    @examples(count)
    @given(cases)
    def run(case):
        worked.append(bool(check(case)))

    run()
    print(f"{sum(worked)} of {len(worked)} models put it to work")
    assert any(worked)


def budget():
    return Budget(time.time() + SECONDS, 1 << 29)


@contextmanager
def patched(values):
    """Other values for some of xcd's names, such as thresholds that let a small model take a large one's path."""
    with ExitStack() as stack:
        for name, value in values.items():
            stack.enter_context(mock.patch(f"xcd.{name}", value))
        yield


@contextmanager
def unless_refused():
    """A refusal is no wrong answer, so another model is drawn. Hypothesis fails a property that refuses them all."""
    try:
        yield
    except (Unsupported, OutOfBudget):
        reject()
