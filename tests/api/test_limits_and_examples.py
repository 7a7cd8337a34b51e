"""What the API shares with the command line: many examples at once, the hard time limit, and why work stopped."""

import dataclasses
import signal
import threading
import time

import numpy as np
import pytest
from support import MODELS

import xcd
from xcd.api import alarm, keywords
from xcd.api.options import OPTION_NAMES, Options
from xcd.engines.base import Best, Draws, Engine, Report, Settings
from xcd.learning.options import FitOptions

pytestmark = pytest.mark.filterwarnings("ignore::xcd.XcdWarning")

RANKING = xcd.load(MODELS / "ranking.xcd")
COIN = xcd.parse("var s: bool  param w  factor w * s")
SIZES = [{"n": 3}, {"n": 4}, {"n": 5}]


@pytest.fixture
def stuck(monkeypatch):
    """An engine that draws one sample and then never looks at the clock, or gives up on proving its best."""

    class Stuck(Engine):
        def sample(self, theta, count, seed):
            yield Draws(np.array([[1]]), Report("exact", "exact", "scripted"))
            threading.Event().wait(60)

        def best(self, theta, seed):
            return Best(np.array([1]), False, Report("oracle", "estimate", "scripted"))

    monkeypatch.setattr(alarm, "_GRACE_SECONDS", 0.2)
    monkeypatch.setattr("xcd.api.run.choose", lambda name, model, settings, *_: Stuck(model, settings))


def test_each_example_gets_its_answer_whatever_the_number_of_jobs():
    seen = []
    counts = RANKING.ask_each(xcd.Model.count, SIZES, given="choice[1] == 1", progress=lambda *done: seen.append(done))
    assert ([found.count for found in counts], seen) == ([2, 6, 24], [(1, 3), (2, 3), (3, 3)])
    alone, spread = (list(map(list, RANKING.ask_each(xcd.Model.sample, SIZES, n=4, seed=1, jobs=j))) for j in (1, 2))
    assert alone == spread
    assert [len(samples) for samples in alone] == [4, 4, 4]


def test_an_impossible_example_is_named_after_the_answers_before_it():
    answers = RANKING.ask_each(xcd.Model.map, [{"n": 2}, {"n": 3, "choice": [1, 1, None]}])
    assert next(answers).optimal
    with pytest.raises(xcd.NoSolution, match="example 2: there is no solution"):
        next(answers)


def test_the_alarm_is_off_while_the_caller_holds_an_answer():
    for _ in RANKING.ask_each(xcd.Model.count, SIZES, time_limit=600):
        assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


@pytest.mark.parametrize(
    "ask",
    [
        lambda: COIN.sample(5, time_limit=0.1),
        lambda: list(COIN.ask_each(xcd.Model.sample, [{"s": True}], time_limit=0.1)),
    ],
)
def test_a_step_that_overruns_is_stopped(stuck, ask):
    with pytest.raises(xcd.OutOfBudget, match="time limit") as stop:
        ask()
    assert (len(stop.value.partial), stop.value.partial.stopped) == (1, "time_limit")
    assert signal.getsignal(signal.SIGALRM) == signal.SIG_DFL


def test_the_alarm_lets_an_import_finish(stuck, tmp_path, monkeypatch):
    (tmp_path / "slow_library.py").write_text("import time\ntime.sleep(0.4)\nwhole = True")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(xcd.OutOfBudget), alarm.hard_limit(0):
        import slow_library

        time.sleep(60)
    assert slow_library.whole


def test_a_programs_own_alarm_is_left_alone():
    before = signal.signal(signal.SIGALRM, print)
    try:
        seen = []
        COIN.sample(time_limit=600, progress=lambda _: seen.append(signal.getsignal(signal.SIGALRM)))
        assert seen == [print]
    finally:
        signal.signal(signal.SIGALRM, before)


def test_a_result_says_why_it_stopped(stuck):
    assert (COIN.map().stopped, COIN.map(time_limit=0.5).stopped) == (None, "time_limit")

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(xcd.Interrupted) as stop:
        COIN.sample(5, progress=interrupt)
    assert stop.value.partial.report["stopped"] == "interrupt"
    tosses = [{"s": at < 3} for at in range(4)]
    assert (COIN.learn(tosses).stopped, COIN.learn(tosses, steps=1).stopped) == (None, "steps")


def test_the_keywords_are_the_options():
    own = [field.name for field in dataclasses.fields(FitOptions)]
    assert set(keywords.LearnKeywords.__annotations__) == {"params", "given", *OPTION_NAMES, *own}
    assert (Options.epsilon, Options.delta, Options.backend) == (Settings.epsilon, Settings.delta, Settings.backend)
