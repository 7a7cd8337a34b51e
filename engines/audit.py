"""Holding an estimate against solutions that its engine did not find.

Sweeps that share one look-ahead agree with each other even where it hides a mode from them all. So other means look for
heavy solutions and for unseen ones. Where one has values that the engine seldom draws, the case of those values is
counted by itself. Z is at least that of any case, and the draws must give the case its share.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
from numpy.random import SeedSequence
from numpy.typing import NDArray

from xcd.compiler.build import Builder
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import Constraint, GroundModel, Theta
from xcd.compiler.nodes import Node
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines import catalogue
from xcd.engines.base import Best, Count, Draws, Engine, Marginals, Report, Task
from xcd.engines.shared.starts import known_solutions
from xcd.engines.shared.tally import normalised

if TYPE_CHECKING:
    from xcd.engines.smc.engine import SmcEngine

# The chains look for islands themselves, but not when they count.
_AUDITED = {"smc": ("sample", "count", "marginals"), "mcmc": ("count",)}
_DRAWS, _CONFIRMING_DRAWS = 128, 200
_WIDTH = 256
# A case is counted in earnest unless one sweep finds it this many nats too light to matter.
_ROUGHNESS = 0.5
_MOST_ENTRIES = 100_000
_MOST_CASES = 8
_RARE = 0.1
# A case was missed if it holds this share of Z, and was drawn less than a tenth as often.
_MATERIAL = 0.2
# However often it was drawn, a case that holds so many times Z shows that Z is wrong.
_BEYOND_ALL = 2.0
_OWN_STREAM = 2**32 - 2

Answer = TypeVar("Answer", Count, Marginals, Best, Draws)
# Some variables' values, by index.
Case = tuple[tuple[int, int], ...]


class Miss(NamedTuple):
    """A `case` that was `counted` by itself, where the engine put the whole model's log Z at `log_seen`."""

    case: Case
    counted: Count
    log_seen: float


def open_engine(name: str, task: Task) -> Engine:
    """The engine of this name, audited if it needs that."""
    engine = catalogue.open_engine(name, task)
    return Audited(engine) if task.question in _AUDITED.get(name, ()) else engine


def compared(answer: Answer, other: Answer | None) -> Answer:
    """An answer, with a warning if another engine's count contradicts it."""
    if not (isinstance(answer, Count) and isinstance(other, Count) and answer.interval and other.interval):
        return answer
    # A doubtful count may lie far too low, which its own warning explains; it is seldom far too high.
    higher, lower = other.interval[0] > answer.interval[1], other.interval[1] < answer.interval[0]
    if not higher and not (lower and answer.report.warnings):
        return answer
    warning = (
        f"the engines disagree: log Z is {other.log_z - answer.log_z:+.3g} from this by `{other.report.engine}`;"
        " the higher is the likelier, and `--engine xor` can prove a bound"
    )
    return replace(answer, report=replace(answer.report, warnings=(*answer.report.warnings, warning)))


class Audited(Engine):
    """Adds a warning to an estimate that missed a case, and to a count the case too. `missed` then has a row of it."""

    def __init__(self, inner: Engine) -> None:
        super().__init__(inner.model, inner.settings)
        self.name, self._inner = inner.name, inner
        self.missed: Assignments = np.zeros((0, len(self.model.variables)), dtype=self.model.dtype)

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        miss = None
        for number, draws in enumerate(self._inner.sample(theta, count, seed)):
            miss = miss if number else self._miss(draws.report, theta, seed)
            yield replace(draws, report=self._warned(draws.report, miss))

    def weighted_sample(self, theta: Theta, count: int, seed: SeedSequence) -> Draws:
        return self._inner.weighted_sample(theta, count, seed)

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        found = self._inner.marginals(theta, nodes, seed)
        return replace(found, report=self._warned(found.report, self._miss(found.report, theta, seed)))

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        found = self._inner.count(theta, seed)
        miss = self._miss(found.report, theta, seed, found.log_z)
        if miss and found.interval:
            more = miss.counted.interval or (miss.counted.log_z,) * 2
            low, high, log_z = np.logaddexp([*found.interval, found.log_z], [*more, miss.counted.log_z]).tolist()
            found = Count(log_z, None, (low, high), found.report)
        return replace(found, report=self._warned(found.report, miss))

    def _miss(self, report: Report, theta: Theta, seed: SeedSequence, log_z: float | None = None) -> Miss | None:
        """An audit that cannot be finished finds nothing, and leaves the answer as it is."""
        if report.guarantee != "estimate" or structure_of(self.model).size + len(self.model.terms) > _MOST_ENTRIES:
            return None
        seed = SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, _OWN_STREAM))
        with suppress(Unsupported, OutOfBudget):
            draws = self._inner.weighted_sample(theta, _DRAWS, seed)
            weights = normalised(np.zeros(len(draws.rows)) if draws.log_weights is None else draws.log_weights)
            for case, (row, share) in _cases(self._probes(theta, draws, seed), draws.rows, weights).items():
                log_z = self._sweeps(self.model).count(theta, seed).log_z if log_z is None else log_z
                counted = self._count_above(case, _most(log_z, share), theta, seed)
                if counted and self._is_confirmed(case, counted.log_z, log_z, theta, seed):
                    self.missed = row[None, :].astype(self.model.dtype)
                    return Miss(case, counted, log_z)
        return None

    def _is_confirmed(self, case: Case, log_z_case: float, log_z: float, theta: Theta, seed: SeedSequence) -> bool:
        """A few narrow sweeps may lack a case by chance, so it must be lacking from proper samples too."""
        if self.name != "smc" or log_z_case > _most(log_z, 1.0):
            return True
        rows = np.concatenate([draws.rows for draws in self._inner.sample(theta, _CONFIRMING_DRAWS, seed)])
        indices, values = zip(*case, strict=True)
        return log_z_case > _most(log_z, float((rows[:, indices] == values).all(axis=1).mean()))

    def _count_above(self, case: Case, most: float, theta: Theta, seed: SeedSequence) -> Count | None:
        """A case's count, if its log Z is surely more than `most`."""
        if len(case) == len(self.model.variables):
            score = float(self.model.score(np.array([[value for _, value in case]], self.model.dtype), theta)[0])
            return Count(score, None, None, Report(self.name, "exact", "one solution")) if score > most else None
        with suppress(OutOfBudget):
            sweeps = self._sweeps(_given(self.model, case))
            if sweeps.rough_log_z(theta, seed) > most - _ROUGHNESS:
                counted = sweeps.count(theta, seed)
                return counted if (counted.interval or [counted.log_z])[0] > most else None
        return None

    def _probes(self, theta: Theta, draws: Draws, seed: SeedSequence) -> list[Assignments]:
        """Groups of solutions, each from one place that the draws may lack."""
        from xcd.engines.mcmc.engine import McmcEngine
        from xcd.engines.shared.unseen import unseen_solutions

        unseen = unseen_solutions(self.model, self.settings, draws.rows).rows
        starts = np.concatenate([known_solutions(self.model, self.settings), unseen])
        if not self.model.unweighted(theta):
            with suppress(Unsupported):
                return list(McmcEngine(self.model, self.settings).probes(theta, draws.rows, starts, seed))
        return list(starts[:, None])

    def _sweeps(self, model: GroundModel) -> SmcEngine:
        from xcd.engines.smc.engine import SmcEngine

        return SmcEngine(model, self.settings, _WIDTH)

    def _warned(self, report: Report, miss: Miss | None) -> Report:
        if miss is None:
            return report
        share = min(0.99, math.exp(miss.counted.log_z - np.logaddexp(miss.counted.log_z, miss.log_seen)))
        warning = (
            f"the {self.name} engine missed solutions that hold about {share:.0%} of the weight, in which"
            f" {_described(self.model, miss.case)}, and may have missed others;"
            " ask about that case and about the rest apart, with `--given`"
        )
        return replace(report, warnings=(*report.warnings, warning))


def _most(log_z: float, share: float) -> float:
    """The greatest log Z that is believable of a case with this share of the draws."""
    return log_z + math.log(np.clip(10 * share, _MATERIAL, _BEYOND_ALL))


def _cases(
    probes: Sequence[Assignments], drawn: Assignments, weights: NDArray[np.float64]
) -> dict[Case, tuple[Assignments, float]]:
    """Of the values that a probe keeps: those never drawn, those seldom drawn, and all. With its row and the case's
    share of the draws."""
    found: dict[Case, tuple[Assignments, float]] = {}
    for probe in probes:
        row, agrees = probe[-1], drawn == probe[-1]
        kept, shares = (probe == row).all(axis=0), weights @ agrees
        choices = kept & (shares == 0), kept & (shares < _RARE), kept
        # A lone row keeps every value, most of them by chance.
        for rare in map(np.flatnonzero, choices if len(probe) > 1 else choices[:1]):
            share = float(weights @ agrees[:, rare].all(axis=1))
            if len(rare) and len(found) < _MOST_CASES:
                found.setdefault(tuple(zip(rare.tolist(), row[rare].tolist(), strict=True)), (row, share))
    return found


def _given(model: GroundModel, case: Case) -> GroundModel:
    builder = Builder()
    more = (Constraint(builder.equals(model.variables[index], value)) for index, value in case)
    return replace(model, constraints=(*model.constraints, *more))


def _described(model: GroundModel, case: Case) -> str:
    """The case's first value that is a cell of the user's."""
    values: dict[Node, int] = {model.variables[index]: value for index, value in case}
    for block in model.declared.values():
        for name, node in zip(block.cell_names(), block.nodes, strict=True):
            if node in values:
                shown = model.shown(block.kind, values[node])
                rest = f", and {len(case) - 1:,} more variables are fixed too" * (len(case) > 1)
                return f"`{name}` is {str(shown).lower() if block.kind == 'bool' else shown}{rest}"
    return "some variables are fixed"
