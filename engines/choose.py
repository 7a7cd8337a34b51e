"""Which engine answers a question: the one named, or the strongest guarantee that fits the budget."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from numpy.random import SeedSequence

from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines.base import Best, Count, Draws, Engine, Marginals, Question, Report, Settings
from xcd.engines.exact.effort import Effort
from xcd.engines.exact.engine import ExactEngine
from xcd.engines.ranking import beyond_exact, exact_effort

NAMES = ("auto", "exact", "xor", "smc", "mcmc", "bp")
_CLASSES = {
    "xor": ("xcd.engines.xor.engine", "XorEngine"),
    "smc": ("xcd.engines.smc.engine", "SmcEngine"),
    "mcmc": ("xcd.engines.mcmc.engine", "McmcEngine"),
    "bp": ("xcd.engines.bp.engine", "BpEngine"),
    "oracle": ("xcd.engines.oracle.engine", "OracleEngine"),
}
# The exact engine, when it is asked for by name, works for about this many seconds before it refuses.
_PATIENCE = 600.0

Answer = TypeVar("Answer", Count, Marginals, Best, Draws)


def choose(
    name: str, model: GroundModel, settings: Settings, question: Question, theta: Theta, samples: int = 0
) -> Engine:
    """Unless the question is "learn", the engine may be asked under this `theta` only."""
    if name == "auto" and settings.backend != "auto":
        name = "oracle" if question == "map" else "xor"
    if name not in ("auto", "exact"):
        return _open(name, model, settings)
    if question != "learn":
        model = _without_idle_terms(model, theta)
    if name == "exact":
        return _exact(model, settings, question, Effort(_PATIENCE))
    auto = Auto(model, settings, question, theta, samples)
    return auto.first() if question == "learn" else auto


class Auto(Engine):
    """Asks one engine after another until one answers. An estimate with warnings gets a second opinion."""

    name = "auto"

    def __init__(self, model: GroundModel, settings: Settings, question: Question, theta: Theta, samples: int) -> None:
        super().__init__(model, settings)
        self._question, self._theta, self._samples = question, theta, samples
        self._opened: dict[str, Engine] = {}
        self._passed_over: dict[str, Unsupported | OutOfBudget] = {}

    def first(self) -> Engine:
        """The first engine that takes the model."""
        for _, engine in self._engines():
            return engine
        raise self._refusal()

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        streams: dict[str, Iterator[Draws]] = {}

        def start(engine: Engine) -> Draws:
            streams[engine.name] = engine.sample(theta, count, seed)
            return next(streams[engine.name])

        if count:
            first = self._ask(start)
            yield first
            yield from map(self._explained, streams[first.report.engine])

    def weighted_sample(self, theta: Theta, count: int, seed: SeedSequence) -> Draws:
        return self._ask(lambda engine: engine.weighted_sample(theta, count, seed))

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        return self._ask(lambda engine: engine.count(theta, seed))

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        return self._ask(lambda engine: engine.marginals(theta, nodes, seed))

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        return self._ask(lambda engine: engine.best(theta, seed))

    def _ask(self, ask: Callable[[Engine], Answer]) -> Answer:
        doubtful: Answer | None = None
        for name, engine in self._engines():
            if doubtful and name not in ("smc", "mcmc"):
                continue
            try:
                answer = ask(engine)
            except (Unsupported, OutOfBudget) as refusal:
                if doubtful and self.settings.budget.seconds_left <= 0:
                    break
                self._pass_over(name, refusal)
                continue
            if name not in ("smc", "mcmc") or not answer.report.warnings:
                return self._explained(answer)
            doubtful = answer if doubtful is None or _worth(answer.report) > _worth(doubtful.report) else doubtful
        if doubtful is None:
            raise self._refusal()
        return self._explained(doubtful)

    def _engines(self) -> Iterator[tuple[str, Engine]]:
        for name in self._names():
            if name not in self._opened and name not in self._passed_over:
                try:
                    self._opened[name] = self._build(name)
                except (Unsupported, OutOfBudget) as refusal:
                    self._pass_over(name, refusal)
            if name in self._opened:
                yield name, self._opened[name]

    def _names(self) -> Iterator[str]:
        yield "exact"
        yield from beyond_exact(self.model, self._question, self._theta, self._samples)

    def _build(self, name: str) -> Engine:
        if name != "exact":
            return _open(name, self.model, self.settings)
        effort = exact_effort(self.model, self.settings.budget, self._question)
        return _exact(self.model, self.settings, self._question, effort)

    def _pass_over(self, name: str, refusal: Unsupported | OutOfBudget) -> None:
        if self.settings.budget.seconds_left <= 0 or getattr(refusal, "partial", None) is not None:
            raise refusal
        self._opened.pop(name, None)
        # A copy, because the traceback holds on to all that the engine built.
        self._passed_over[name] = (Unsupported if isinstance(refusal, Unsupported) else OutOfBudget)(str(refusal))

    def _explained(self, answer: Answer) -> Answer:
        if not self._passed_over:
            return answer
        reasons = {name: str(refusal) for name, refusal in self._passed_over.items()}
        return replace(answer, report=replace(answer.report, details={**answer.report.details, "passed_over": reasons}))

    def _refusal(self) -> Unsupported | OutOfBudget:
        refusals = self._passed_over
        kind = OutOfBudget if any(isinstance(refusal, OutOfBudget) for refusal in refusals.values()) else Unsupported
        return kind("\n".join(["no engine could answer", *(f"  {name}: {why}" for name, why in refusals.items())]))


def survey(model: GroundModel, settings: Settings, theta: Theta) -> list[tuple[str, bool, str]]:
    """For each engine: its name, whether it can take the model, and why. The last row is what `auto` would do."""
    from xcd.engines.verdicts import verdicts

    model = _without_idle_terms(model, theta)
    try:
        engine = _exact(model, settings, "sample", exact_effort(model, settings.budget, "sample"))
        exact = True, f"by {engine.method}"
    except (Unsupported, OutOfBudget) as refusal:
        settings.budget.check_time()
        exact = False, str(refusal)
    rows = [("exact", *exact), *verdicts(model, settings)]
    usable = {name for name, takes, _ in rows if takes} | {"oracle"}
    picks: dict[str, list[str]] = {}
    questions: tuple[Question, ...] = ("count", "marginals", "sample", "map", "learn")
    for question in () if exact[0] else questions:
        if name := next((name for name in beyond_exact(model, question, theta, 0) if name in usable), None):
            picks.setdefault("an oracle" if name == "oracle" else name, []).append(question)
    plan = "; ".join(f"{name} for {', '.join(asked)}" for name, asked in picks.items())
    return [*rows, ("auto", exact[0] or bool(picks), "takes exact" if exact[0] else f"takes {plan or 'none'}")]


def _open(name: str, model: GroundModel, settings: Settings) -> Engine:
    module, title = _CLASSES[name]
    engine: Engine = getattr(importlib.import_module(module), title)(model, settings)
    return engine


def _exact(model: GroundModel, settings: Settings, question: Question, effort: Effort) -> ExactEngine:
    counted = model.variables if model.projection is None else [model.variables[at] for at in model.projection]
    shown = counted if question == "marginals" else ()
    return ExactEngine(model, settings, replace(effort, total_only=question == "count"), shown)


def _without_idle_terms(model: GroundModel, theta: Theta) -> GroundModel:
    """A factor whose weights are all zero would tie variables together for nothing."""
    active = tuple(term for term in model.terms if term.value.real or term.weights(theta).any())
    return model if len(active) == len(model.terms) else replace(model, terms=active)


def _worth(report: Report) -> float:
    return float(report.details.get("effective_size") or 0)
