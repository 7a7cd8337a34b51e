"""An engine on a presolved model, seen as one on the original."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from decimal import MAX_EMAX, Context, Decimal
from typing import Any

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.domain import Domain, integer_dtype
from xcd.compiler.evaluate import Column, tabulate
from xcd.compiler.model import Theta
from xcd.compiler.nodes import Node, Var, support
from xcd.compiler.pipeline import Presolved, Step
from xcd.compiler.presolve.classes import Merging
from xcd.dsl.errors import Interrupted, OutOfBudget, Unsupported
from xcd.engines.base import Best, Count, Distribution, Draws, Engine, Marginals, Moments, Report, Task
from xcd.engines.shared.starts import known_solutions
from xcd.engines.shared.tally import MOST_VALUES, distribution, spread_evenly

# From the distributions of some nodes to those of others, given what the one value of a constant is to get.
Translation = Callable[[Sequence[Distribution], float], list[Distribution]]

# Members of classes are drawn from this child of the seed, which no engine spawns.
_OWN_STREAM = 2**32 - 1


def inner_task(task: Task, presolved: Presolved) -> Task:
    known = known_solutions(task.model, task.settings)
    settings = replace(task.settings, starts=presolved.encode(known) if len(known) else None)
    return replace(task, model=presolved.model, settings=settings, asked=_translated(presolved, task.asked)[0])


class Decoded(Engine):
    """With an `offset`, the model stands for one whose scores are all higher by that."""

    def __init__(self, task: Task, presolved: Presolved, inner: Engine, offset: float | None = None) -> None:
        super().__init__(task.model, task.settings)
        self._merged, self._task = any(isinstance(step, Merging) for step in presolved.steps), task
        self.name, self.inner = inner.name, inner
        self._presolved, self._weighted = presolved, offset is not None
        self._log_factor = math.log(presolved.multiplicity) + (offset or 0.0)

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        decode = self._decoder(seed)
        with _translating(decode):
            yield from map(decode, self.inner.sample(theta, count, seed))

    def seconds_a_sample(self) -> float:
        return max(self.inner.seconds_a_sample(), super().seconds_a_sample())

    def weighted_sample(self, theta: Theta, count: int, seed: SeedSequence) -> Draws:
        decode = self._decoder(seed)
        with _translating(decode):
            return decode(self.inner.weighted_sample(theta, count, seed))

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        def whole(found: Count) -> Count:
            log_z, interval = found.log_z + self._log_factor, found.interval
            interval = interval and (interval[0] + self._log_factor, interval[1] + self._log_factor)
            number = None if found.count is None else found.count * self._presolved.multiplicity
            if number != 0 and (self._weighted or not self.model.countable(theta)):
                number = None
            elif number is None and interval:
                number = max(round(Context(prec=15, Emax=MAX_EMAX).exp(Decimal(log_z))), 1)
            return Count(log_z, number, interval, self._told(found.report))

        with _translating(whole):
            return whole(self.inner.count(theta, seed))

    def log_z(self, theta: Theta) -> float:
        return self.inner.log_z(theta) + self._log_factor

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        if self._merged and not set(self._task.asked).issuperset(nodes):
            raise Unsupported("values were merged that these marginals may tell apart")
        asked, translate = _translated(self._presolved, nodes)

        def translated(found: Marginals) -> Marginals:
            # Where values are joined their errors add, which is the most that they can come to.
            errors = None if found.errors is None else translate(found.errors, 0.0)
            return Marginals(translate(found.distributions, 1.0), self._told(found.report), errors)

        with _translating(translated):
            return translated(self.inner.marginals(theta, asked, seed))

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        def decoded(found: Best) -> Best:
            bound = None if found.bound is None else found.bound + self._log_factor
            return replace(found, row=self._presolved.decode(found.row[None, :], None)[0], bound=bound)

        if self._merged and self._task.question != "map":
            raise Unsupported("values were merged, and their number would count as a score")
        with _translating(decoded):
            return decoded(self.inner.best(theta, seed))

    def moments(self, theta: Theta) -> Moments | None:
        found = self.inner.moments(theta)
        return found and replace(found, log_z=found.log_z + self._log_factor)

    def bethe(self, theta: Theta) -> Moments:
        found = self.inner.bethe(theta)
        return replace(found, log_z=found.log_z + self._log_factor)

    def _decoder(self, seed: SeedSequence) -> Callable[[Draws], Draws]:
        random = np.random.default_rng(SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, _OWN_STREAM)))
        return lambda draws: replace(
            draws, rows=self._presolved.decode(draws.rows, random), report=self._told(draws.report)
        )

    def _told(self, report: Report) -> Report:
        """What the method counted may be classes, and not the user's solutions."""
        return replace(report, method=f"classes of values, then {report.method}") if self._merged else report


@contextmanager
def _translating(translate: Callable[[Any], object]) -> Iterator[None]:
    """What was finished when the work was cut short is translated like a whole answer."""
    try:
        yield
    except (OutOfBudget, Interrupted) as stop:
        if stop.partial is not None:
            stop.partial = translate(stop.partial)
        raise


def _translated(presolved: Presolved, nodes: Sequence[Node]) -> tuple[Sequence[Node], Translation]:
    """The nodes to ask of the presolved model, and how their distributions give those of `nodes`."""
    translations = []
    for step in presolved.steps if nodes else ():
        nodes, translation = _through(step, nodes)
        translations.append(translation)

    def translate(found: Sequence[Distribution], certain: float) -> list[Distribution]:
        for translation in reversed(translations):
            found = translation(found, certain)
        return list(found)

    return nodes, translate


def _through(step: Step, nodes: Sequence[Node]) -> tuple[Sequence[Node], Translation]:
    """A node that has become a function of one narrow variable is read off that variable's distribution."""
    recoding = step.recoding if isinstance(step, Merging) else step
    classes = step.classes if isinstance(step, Merging) else {}
    places: dict[Node, int] = {}
    readings: list[tuple[int | None, Callable[[Distribution], Distribution]]] = []
    for node, image in zip(nodes, recoding.image(nodes), strict=True):
        read = [image] if isinstance(image, Var) else support([image])
        source: Node | None
        finish: Callable[[Distribution], Distribution]
        if isinstance(node, Var) and node.index in classes:
            source, finish = recoding.model.variables[node.index], functools.partial(_of_members, classes[node.index])
        elif image is node or isinstance(image, Var) or len(read) > 1 or any(v.domain.size > MOST_VALUES for v in read):
            source, finish = image, dict
        else:
            source, finish = next(iter(read), None), functools.partial(_of_function, image, read)
        readings.append((None if source is None else places.setdefault(source, len(places)), finish))

    def translation(found: Sequence[Distribution], certain: float) -> list[Distribution]:
        return [finish({0: certain} if at is None else found[at]) for at, finish in readings]

    return list(places), translation


def _of_members(classes: Sequence[Domain], shares: Distribution) -> Distribution:
    return spread_evenly([(members, shares.get(number, 0.0)) for number, members in enumerate(classes)])


def _of_function(node: Node, read: Sequence[Var], shares: Distribution) -> Distribution:
    axes: list[Column] = [np.array(list(shares), dtype=integer_dtype(old.lo, old.hi)) for old in read]
    return distribution(tabulate([node], read, axes)[0].ravel(), np.array(list(shares.values())))
