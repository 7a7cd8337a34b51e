"""What an engine is asked and what it answers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.random import SeedSequence
from numpy.typing import NDArray

from xcd.backends.protocol import Backend
from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node
from xcd.dsl.errors import Unsupported
from xcd.engines.shared.executor import Executor, InProcess

Guarantee = Literal["exact", "bounded", "estimate"]
Question = Literal["sample", "count", "marginals", "map", "learn"]
# A node's values, or for a very wide one inclusive bins of them, with their probabilities.
Distribution = dict[int | float | tuple[int, int], float]

_SECONDS_TO_DRAW_A_VALUE = 2e-8


@dataclass(frozen=True)
class Settings:
    """`starts` are solutions that are known beforehand; an engine reads them by `known_solutions`."""

    backend: str | Backend = "auto"
    reuse_cells: bool = False
    epsilon: float = 0.8
    delta: float = 0.05
    budget: Budget = field(default_factory=Budget)
    executor: Executor = field(default_factory=InProcess)
    starts: Assignments | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Task:
    """A question as a method sees it when it states its cost.

    Unless the question is "learn", it will be asked under this `theta` only. `samples` is how many will be drawn, and
    `asked` are the nodes whose marginals are wanted. With `only_exact`, Z must be exact and not `bounded`. No method
    will be let work for more than `patience` seconds. With `must_prove`, only a proven best solution is of use.
    """

    model: GroundModel
    settings: Settings
    question: Question
    theta: Theta
    samples: int = 0
    asked: Sequence[Node] = ()
    only_exact: bool = False
    patience: float = 40.0
    must_prove: bool = False


@dataclass(frozen=True)
class Report:
    """How an answer was reached. `method` is a phrase for the user's one line; `details` is plain JSON."""

    engine: str
    guarantee: Guarantee
    method: str
    details: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Draws:
    """Valid assignments. With `log_weights` they follow the model only once weighted by those.

    `whole` says that they are no sample, but every solution of any weight to speak of.
    """

    rows: Assignments
    report: Report
    log_weights: NDArray[np.float64] | None = None
    whole: bool = False


@dataclass(frozen=True)
class Count:
    """`log_z` is minus infinity only when it is proven that there is no solution. `interval` is None when exact."""

    log_z: float
    count: int | None
    interval: tuple[float, float] | None
    report: Report


@dataclass(frozen=True)
class Marginals:
    """`errors` has the standard error of each probability, from an engine that estimates them by drawing."""

    distributions: Sequence[Distribution]
    report: Report
    errors: Sequence[Distribution] | None = None

    def by_node(self, nodes: Iterable[Node]) -> dict[Node, Marginals]:
        """Each node's own answer."""
        errors = [None] * len(self.distributions) if self.errors is None else [[one] for one in self.errors]
        triples = zip(nodes, self.distributions, errors, strict=True)
        return {node: Marginals([shares], self.report, own) for node, shares, own in triples}

    @staticmethod
    def joined(answers: Sequence[Marginals], report: Report) -> Marginals:
        """Several in a row. Beside an estimate, an exact probability has an error of 0."""
        distributions = [shares for answer in answers for shares in answer.distributions]
        if all(answer.errors is None for answer in answers):
            return Marginals(distributions, report)
        errors: list[Distribution] = []
        for answer in answers:
            errors += answer.errors or [dict.fromkeys(shares, 0.0) for shares in answer.distributions]
        return Marginals(distributions, report, errors)


@dataclass(frozen=True)
class Best:
    """Unless the row is proven `optimal`, there may be a `bound`: it is proven that no solution scores higher."""

    row: Assignments
    optimal: bool
    report: Report
    bound: float | None = None


@dataclass(frozen=True)
class Moments:
    """Log Z and its gradient in the params, which is the expected features."""

    log_z: float
    features: NDArray[np.float64]
    report: Report


class Engine:
    """A model's structure, compiled once and then asked under any params.

    An engine raises `Unsupported` for a model or question that it cannot take, `NoSolution` only on proof, and
    `OutOfBudget` when time or memory runs out. All its randomness comes from the seed that it is handed.
    """

    name: str

    def __init__(self, model: GroundModel, settings: Settings) -> None:
        self.model = model
        self.settings = settings

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        """`count` unweighted rows, in batches as they are finished. Each report covers all the batches so far."""
        raise self._cannot("draw samples")

    def seconds_a_sample(self) -> float:
        """What each of very many samples costs, in the race's nominal seconds."""
        return _SECONDS_TO_DRAW_A_VALUE * (len(self.model.variables) + 4) * (20 if self.model.dtype is object else 1)

    def weighted_sample(self, theta: Theta, count: int, seed: SeedSequence) -> Draws:
        """Rows worth about `count` samples for estimating means, by the cheapest way that the engine has."""
        batches = list(self.sample(theta, count, seed))
        return Draws(np.concatenate([batch.rows for batch in batches]), batches[-1].report)

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        raise self._cannot("count")

    def log_z(self, theta: Theta) -> float:
        """The exact log Z, which may cost less than a count in whole numbers."""
        found = self.count(theta, SeedSequence(0))
        if found.report.guarantee != "exact":
            raise self._cannot("give the exact Z")
        return found.log_z

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        raise self._cannot("give marginals")

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        raise self._cannot("find the best solution")

    def resumed(self, settings: Settings) -> Engine:
        """The engine for another turn at `best`, with a new budget and starts. It may keep its work so far."""
        return type(self)(self.model, settings)

    def moments(self, theta: Theta) -> Moments | None:
        """Exact moments, or None from an engine that can only sample them."""
        return None

    def bethe(self, theta: Theta) -> Moments:
        """The Bethe approximation to the moments."""
        raise self._cannot("give beliefs")

    def _cannot(self, task: str) -> Unsupported:
        return Unsupported(f"the {self.name} engine cannot {task}")
