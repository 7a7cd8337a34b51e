"""One question for many examples' models, spread over the workers."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

from xcd.api.alarm import hard_limit
from xcd.api.options import Options
from xcd.api.run import open_run
from xcd.dsl.errors import NoSolution

Answer = TypeVar("Answer")


class Case(NamedTuple):
    """An example's model, and the example's place in its file."""

    model: Any
    place: str


@dataclass(frozen=True)
class _Asker(Generic[Answer]):
    question: Callable[..., Answer]
    arguments: Mapping[str, Any]
    options: Options
    started: float

    def __call__(self, task: tuple[Case, int]) -> Answer:
        case, seed = task
        options = replace(self.options.after(time.time() - self.started), seed=seed)
        try:
            return self.question(case.model, **self.arguments, **asdict(options))
        except NoSolution as error:
            raise NoSolution(f"{case.place}: {error}") from None


def ask_each(
    question: Callable[..., Answer],
    arguments: Mapping[str, Any],
    cases: Iterable[Case],
    options: Options,
    progress: Callable[[int, int], None] | None,
) -> Iterator[Answer]:
    """The answers in order. The alarm is off between them, since the caller's own code runs then."""
    with open_run(options) as run:
        budget = run.settings.budget
        with hard_limit(budget.seconds_left):
            waiting = deque(cases)
        total = len(waiting)
        # The default limit is one job's share already.
        memory = budget.memory if options.memory_limit is None else budget.memory // options.jobs
        alone = replace(options, jobs=1, scheduler=None, memory_limit=memory)
        seeds = run.randomness().generate_state(total, "uint64").tolist()
        # Popping lets each example's ground model go once it is answered.
        tasks = ((waiting.popleft(), seed) for seed in seeds)
        answers = run.settings.executor.map(_Asker(question, arguments, alone, run.started), tasks)
        for done in range(1, total + 1):
            with hard_limit(budget.seconds_left):
                answer = next(answers)
            if progress:
                progress(done, total)
            yield answer
