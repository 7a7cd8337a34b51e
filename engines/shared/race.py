"""A race among methods, by what each says that it will cost.

Work is counted in each method's own units and stated in nominal seconds. The clock has no say, so a seed gives the
same answer under any load.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from xcd.compiler.budget import Budget
from xcd.dsl.errors import OutOfBudget, Unsupported

Result = TypeVar("Result")

_GROWTH = 3.0
USUAL_RISK = 3.0


class Cost(NamedTuple):
    """What a method will have spent in all, answering included, by its next statement; with `sure`, by its end."""

    seconds: float
    sure: bool = False
    method: str = ""
    # Unless it is sure, the work may come to nothing, and is taken to cost this many times as much.
    risk: float = USUAL_RISK

    @property
    def expected(self) -> float:
        return self.seconds if self.sure else self.risk * self.seconds

    def after(self, spent: float, times: float = 1.0) -> Cost:
        """The cost of so many `times` this work, after other work. A high risk of its own does not fall on that."""
        seconds = spent + times * self.seconds
        at_risk = min(self.risk, USUAL_RISK) * spent + self.risk * times * self.seconds
        return self._replace(seconds=seconds, risk=at_risk / seconds if 0 < seconds < math.inf else self.risk)

    def __str__(self) -> str:
        seconds = f"{self.seconds:.2g}" if not 10 <= self.seconds < 1e6 else f"{self.seconds:,.0f}"
        return f"{self.method or 'it'} would take {'about' if self.sure else 'over'} {seconds} s"


# A method at work. It states a cost before each piece of work, and is resumed only when that is the cheapest thing left
# to try. It returns what it built, or raises `Unsupported` or `OutOfBudget` to leave the race.
Attempt = Generator[Cost, None, Result]


class TooMuchWork(OutOfBudget):
    """The work that was allowed is spent; more might do."""


def race(attempts: Mapping[str, Attempt[Result]], budget: Budget) -> Attempt[Result]:
    """The result of whichever attempt ends first, when the cheapest always goes next. Ties go to the earlier.

    An attempt that is sure of its end is judged by what it has still to spend.
    """
    stated = dict.fromkeys(attempts, Cost(0.0))
    prices = dict.fromkeys(attempts, 0.0)
    refusals: dict[str, tuple[bool, str]] = {}
    while stated:
        name = min(stated, key=prices.__getitem__)
        try:
            if stated[name].seconds:
                yield stated[name]
            cost = next(attempts[name])
        except StopIteration as finished:
            result: Result = finished.value
            return result
        except (Unsupported, OutOfBudget) as refusal:
            budget.check_time()
            # Only the words are kept, because the traceback holds on to all that the method built.
            refusals[name] = isinstance(refusal, OutOfBudget), str(refusal)
            del stated[name]
        else:
            prices[name] = cost.seconds - stated[name].seconds if cost.sure else cost.expected
            stated[name] = cost._replace(method=name)
    too_large = [reason for for_size, reason in refusals.values() if for_size]
    if too_large:
        raise OutOfBudget("; ".join(too_large[-2:]))
    raise Unsupported("; ".join(dict.fromkeys(reason for _, reason in refusals.values())))


def growing(first: float) -> Iterator[float]:
    while True:
        yield first
        first *= _GROWTH


def after(spent: float, attempt: Attempt[Result], times: float = 1.0) -> Attempt[Result]:
    """An attempt that is part of a larger one, which has `spent` so much and needs so many `times` this part's work."""
    while True:
        try:
            cost = next(attempt)
        except StopIteration as finished:
            result: Result = finished.value
            return result
        yield cost.after(spent, times)


@dataclass
class Ledger:
    """The seconds `spent` by a method whose work is several attempts, one after another."""

    spent: float = 0.0

    def part(self, attempt: Attempt[Result], like_it: int = 1, last: bool = False) -> Attempt[Result]:
        """The next attempt, which with those still to come makes `like_it`. Only the `last` can be sure of the end."""
        seconds = 0.0
        try:
            while True:
                cost = next(attempt)
                seconds = cost.seconds
                if cost.sure and not last:
                    cost = cost._replace(sure=False, risk=1.0)
                yield cost.after(self.spent, like_it)
        except StopIteration as finished:
            result: Result = finished.value
            return result
        finally:
            self.spent += seconds


def within(attempt: Attempt[Result], affordable: Callable[[Cost], bool]) -> Result:
    """Runs an attempt to its end, or raises `TooMuchWork` at the first statement that is not affordable."""
    while True:
        try:
            cost = next(attempt)
        except StopIteration as finished:
            result: Result = finished.value
            return result
        if not affordable(cost):
            attempt.close()
            raise TooMuchWork(str(cost))
