"""From the arguments of `learn` and `score` to the learner, and back. The model comes as a way to ground it."""

from __future__ import annotations

import numbers
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from xcd.api.arguments import expect
from xcd.api.fit import Score
from xcd.api.instance import Instance
from xcd.api.options import OPTION_NAMES, Options
from xcd.api.run import Run, running
from xcd.compiler.budget import Budget
from xcd.compiler.model import GroundModel
from xcd.dsl.errors import Interrupted, OutOfBudget, UsageError, did_you_mean
from xcd.dsl.text import PathLike, read_text
from xcd.formats.data import DataSource
from xcd.formats.examples import Example
from xcd.formats.json_text import parse_json
from xcd.learning import learner, margin, targets
from xcd.learning.cases import Cases, gather
from xcd.learning.learner import Learned
from xcd.learning.objective import Objective, weigh
from xcd.learning.options import FitOptions
from xcd.learning.scoring import score_examples
from xcd.learning.segments import Floats
from xcd.learning.tracker import Step, Tracker
from xcd.learning.weighting import ExampleWeights, example_weights, hold_out

Fitted = TypeVar("Fitted")


class Family(NamedTuple):
    """A model under any example's data. `instance` reads the weights too, and `ground` does not."""

    data_names: Sequence[str]
    examples: Callable[[Any, ExampleWeights], list[Example]]
    instance: Callable[[DataSource | None, Budget], Instance]
    ground: Callable[[DataSource, Budget], GroundModel]


@dataclass(frozen=True)
class Request:
    """The arguments of `Model.learn` that are not options. Checked when it is made."""

    examples: Any
    targets: PathLike | Mapping[str, Any] | None
    weight: ExampleWeights
    validation: Any
    checkpoint: PathLike | None
    resume: bool
    progress: Callable[[Step], None] | None

    def __post_init__(self) -> None:
        expect("the targets", self.targets, Mapping | str | os.PathLike | None, "a mapping or a path")
        expect("the checkpoint", self.checkpoint, str | os.PathLike | None, "a path")
        expect("progress", self.progress, Callable | None, "a function")  # type: ignore[arg-type]
        if (self.examples is None) == (self.targets is None):
            raise UsageError("give either examples or targets to learn from")
        if self.targets is not None and (self.weight is not None or self.validation is not None):
            raise UsageError("targets have no examples to weigh or to hold out")
        if self.resume and self.checkpoint is None:
            raise UsageError("there is no checkpoint to resume from; name one")


def learn(
    family: Family,
    request: Request,
    keywords: Mapping[str, Any],
    as_fit: Callable[[dict[str, Any], Instance, Learned], Fitted],
) -> Fitted:
    """`as_fit` makes the result from its record, for a finished fit and for one that is cut short."""
    fit_options, options = _options(keywords, for_targets=request.targets is not None)
    with running(options) as run:
        wanted: list[targets.Target] = []
        facts, method = {}, None
        if request.targets is None:
            instance, objective, facts["examples"] = _from_examples(family, request, fit_options, run)
            objective = replace(objective, default_l2=keywords.get("l2") is None)
        else:
            instance = family.instance(None, run.settings.budget)
            wanted = _read_targets(request.targets, instance, run)
            objective, method = targets.as_objective(
                instance.ground, wanted, instance.theta, fit_options, run.engine, run.settings, run.randomness()
            )

        def result(learned: Learned) -> Fitted:
            return as_fit(run.record(learned.report, instance, learned.stopped) | facts, instance, learned)

        try:
            tracker = Tracker(objective, request.checkpoint, request.progress)
            learned = learner.learn(tracker, run.engine, run.settings, request.resume, method)
        except (OutOfBudget, Interrupted) as stop:
            stop.partial = result(stop.partial) if isinstance(stop.partial, Learned) else None
            raise
        if wanted:
            seed = run.randomness(0, 0, 0)
            shares = targets.achieved(instance.ground, wanted, learned.theta, run.engine, run.settings, seed)
            learned = replace(learned, report=targets.with_verdict(learned.report, wanted, shares, fit_options))
        return result(learned)


def score(family: Family, examples: Any, weight: ExampleWeights, options: Options) -> Score:
    with running(options) as run:
        found = family.examples(examples, weight)
        weights = _weights(found, weight)[0]
        cases, instance = _cases(family, found, weight, run.settings.budget)
        scores = score_examples(cases, weights, instance.theta, run.engine, run.settings, run.randomness())
        return Score(run.record(scores.report, instance), scores.mean, len(found), scores.interval, scores.each)


def _options(keywords: Mapping[str, Any], for_targets: bool) -> tuple[FitOptions, Options]:
    own = [field.name for field in fields(FitOptions)]
    rest = {name: value for name, value in keywords.items() if name not in own}
    for name in rest.keys() - OPTION_NAMES:
        if hint := did_you_mean(name, [*own, *OPTION_NAMES, "params", "given", "targets", "weight", "validation"]):
            raise UsageError(f"there is no option `{name}`; {hint}")
    chosen = {name: keywords[name] for name in own if keywords.get(name) is not None}
    if for_targets and chosen.get("rule") == "margin":
        raise UsageError("the margin rule learns from examples, and takes no targets")
    if for_targets:
        chosen.setdefault("l2", targets.DEFAULT_L2)
    elif chosen.get("rule") == "margin":
        chosen.setdefault("l2", margin.DEFAULT_L2)
    return FitOptions(**chosen), Options.of(rest)


def _from_examples(family: Family, request: Request, options: FitOptions, run: Run) -> tuple[Instance, Objective, int]:
    """The first example's instance, the objective, and how many examples it is trained on."""
    examples, weight = family.examples(request.examples, request.weight), request.weight
    (weights, most_repeats), held_out = _weights(examples, weight), None
    if isinstance(request.validation, numbers.Real):
        weights, held_out = hold_out(weights, float(request.validation))
    elif request.validation is not None:
        more = family.examples(request.validation, weight)
        held_out = np.concatenate([0 * weights, _weights(more, weight if isinstance(weight, str) else None)[0]])
        examples, weights = [*examples, *more], np.concatenate([weights, np.zeros(len(more))])
    cases, instance = _cases(family, examples, weight, run.settings.budget)
    objective = weigh(cases, weights, held_out, instance.theta, options, run.randomness())
    if most_repeats is not None:
        objective = replace(objective, repeats=float(np.round(most_repeats * weights.sum())))
    return instance, objective, int(np.count_nonzero(weights))


def _read_targets(document: PathLike | Mapping[str, Any], instance: Instance, run: Run) -> list[targets.Target]:
    place = "targets" if isinstance(document, Mapping) else str(document)
    content = document if isinstance(document, Mapping) else parse_json(read_text(document), place)
    return targets.read_targets(content, place, instance.ground, run.settings)


def _cases(
    family: Family, examples: Sequence[Example], weight: ExampleWeights, budget: Budget
) -> tuple[Cases, Instance]:
    """The examples share their params, so the weights are read for the first alone."""
    first: list[Instance] = []

    def ground(source: DataSource) -> GroundModel:
        if first:
            return family.ground(source, budget)
        first.append(family.instance(source, budget))
        return first[0].ground

    extras = [weight] if isinstance(weight, str) else []
    return gather(examples, ground, family.data_names, extras, budget), first[0]


def _weights(examples: Sequence[Example], weight: ExampleWeights) -> tuple[Floats, float | None]:
    expect("the weight", weight, Iterable | None, "a field's name, or a number for each example")
    return example_weights(examples, weight)
