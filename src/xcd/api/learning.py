"""Fitting a model's params to examples or to wanted marginals, and scoring examples."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from xcd.api.fit import Fit, Score, as_fit
from xcd.api.options import Options, QuestionOptions, Run, expect, running
from xcd.api.questions import Problem as Posed
from xcd.compiler.model import GroundModel
from xcd.dsl.errors import DataError, Interrupted, OutOfBudget, UsageError, did_you_mean
from xcd.dsl.text import PathLike, read_text
from xcd.formats.data import DataSource
from xcd.formats.examples import Example, read_examples
from xcd.formats.json_text import parse_json
from xcd.formats.values import as_cells
from xcd.learning import learner, targets
from xcd.learning.cases import Cases, gather
from xcd.learning.problem import Plan, Problem, weigh
from xcd.learning.scoring import likelihood
from xcd.learning.segments import Floats
from xcd.learning.tracker import Step, Tracker

if TYPE_CHECKING:
    from xcd.api.model import Model

ExampleWeights = str | Sequence[float] | Floats | None

# Wanted shares are not noisy, so the penalty is there only to keep the weights finite.
_TARGETS_L2 = 1e-6
_EXACT_MISS, _SAMPLED_MISS = 0.002, 0.03


class LearnOptions(QuestionOptions, total=False):
    l2: float | None
    l1: float | None
    rule: str | None
    baseline: str | None
    steps: int | None
    samples: int | None
    batch: int | None
    eta: float | str | None
    tolerance: float | None
    patience: int | None


def learn(
    model: Model,
    examples: Any,
    wanted: PathLike | Mapping[str, Any] | None,
    weight: ExampleWeights,
    validation: Any,
    checkpoint: PathLike | None,
    resume: bool,
    progress: Callable[[Step], None] | None,
    options: Options,
) -> Fit:
    if (examples is None) == (wanted is None):
        raise UsageError("give either examples or targets to learn from")
    if wanted is not None and (weight is not None or validation is not None):
        raise UsageError("targets have no examples to weigh or to hold out")
    if resume and checkpoint is None:
        raise UsageError("there is no checkpoint to resume from; name one")
    rest: dict[str, Any] = dict(options)
    chosen = {field.name: value for field in fields(Plan) if (value := rest.pop(field.name, None)) is not None}
    for name in rest.keys() - Options.__annotations__.keys():
        if hint := did_you_mean(name, [*LearnOptions.__annotations__, "targets", "weight", "validation"]):
            raise UsageError(f"there is no option `{name}`; {hint}")
    plan = Plan(**chosen) if wanted is None else Plan(**{"l2": _TARGETS_L2, **chosen})

    def fitted(problem: Problem, posed: Posed, run: Run) -> learner.Learned:
        try:
            return learner.learn(Tracker(problem, checkpoint, progress), run.engine, run.settings, resume)
        except (OutOfBudget, Interrupted) as stop:
            finished = stop.partial
            stop.partial = as_fit(model, posed, finished, run) if isinstance(finished, learner.Learned) else None
            raise

    with running(cast(Options, rest)) as run:
        if wanted is not None:
            return _learn_targets(model, wanted, plan, run, fitted)
        found = read_examples(examples)
        weights, held_out = _weights(found, weight), None
        if isinstance(validation, numbers.Real):
            weights, held_out = _split(weights, float(validation))
        elif validation is not None:
            more = read_examples(validation)
            held_out = np.concatenate([0 * weights, _weights(more, weight if isinstance(weight, str) else None)])
            found, weights = [*found, *more], np.concatenate([weights, np.zeros(len(more))])
        cases, posed = _cases(model, found, weight, run)
        learned = fitted(weigh(cases, weights, held_out, posed.theta, plan, run.randomness()), posed, run)
        return as_fit(model, posed, learned, run, examples=int(np.count_nonzero(weights)))


def score(model: Model, examples: Any, weight: ExampleWeights, options: Options) -> Score:
    with running(options) as run:
        found = read_examples(examples)
        weights = _weights(found, weight)
        cases, posed = _cases(model, found, weight, run)
        try:
            result = likelihood(cases, weights, posed.theta, run.engine, run.settings, run.randomness())
        except (OutOfBudget, Interrupted) as stop:
            stop.partial = None
            raise
        return Score(run.record(result.report, posed.warnings), result.mean, len(found), result.interval, result.each)


def _cases(model: Model, examples: Sequence[Example], weight: ExampleWeights, run: Run) -> tuple[Cases, Posed]:
    first: list[Posed] = []

    def ground(source: DataSource) -> GroundModel:
        if not first:
            own = replace(model, _program=model._program.with_data(source)) if source else model
            first.append(own._posed(run.settings.budget))
            return first[0].ground
        return (
            replace(model, _program=model._program.with_data(source), _weights=None)._posed(run.settings.budget).ground
        )

    extras = [weight] if isinstance(weight, str) else []
    return gather(examples, ground, model._program.data_names, extras, run.settings.budget), first[0]


def _weights(examples: Sequence[Example], weight: ExampleWeights) -> Floats:
    if weight is None:
        return np.ones(len(examples))
    expect("the weight", weight, Iterable, "a field's name, or a number for each example")
    given = [example.values.get(weight) for example in examples] if isinstance(weight, str) else list(weight)
    if len(given) != len(examples):
        raise UsageError(f"there are {len(given):,} weights for {len(examples):,} examples")
    title = f"the weight `{weight}`" if isinstance(weight, str) else "the weight"
    cells = as_cells(given, "real", lambda at: f"{examples[at].place}: {title}")
    values = np.asarray(cells.values, dtype=np.float64)
    for at in np.flatnonzero(~cells.given | ~((values >= 0) & (values < math.inf)))[:1]:
        raise DataError(
            f"{examples[at].place}: {title} {'must be a number from 0 up' if cells.given[at] else 'is missing'}"
        )
    if not values.any():
        raise DataError(f"{examples[0].place}: this example has weight 0, and so has every other")
    return np.asarray(values / values.max())


def _split(weights: Floats, share: float) -> tuple[Floats, Floats]:
    """The split takes no notice of the seed, so that fits with other options, or resumed, hold out the same."""
    if not 0 < share < 1:
        raise UsageError(f"the share to hold out must be between 0 and 1, not {share:g}")
    usable = np.random.default_rng(0).permutation(np.flatnonzero(weights))
    if len(usable) < 2:
        raise UsageError("there must be two examples or more for some to be held out")
    held = np.zeros(len(weights), dtype=bool)
    held[usable[: min(max(round(share * len(usable)), 1), len(usable) - 1)]] = True
    return weights * ~held, weights * held


def _learn_targets(
    model: Model,
    document: PathLike | Mapping[str, Any],
    plan: Plan,
    run: Run,
    fitted: Callable[[Problem, Posed, Run], learner.Learned],
) -> Fit:
    place = "targets" if isinstance(document, Mapping) else str(document)
    posed = model._posed(run.settings.budget)
    content = document if isinstance(document, Mapping) else parse_json(read_text(document), place)
    wanted = targets.read_targets(content, place, posed.ground, run.settings)
    cases, shares = targets.as_cases(posed.ground, wanted, run.settings)
    problem = replace(weigh(cases, shares, None, posed.theta, plan, run.randomness()), size=math.inf)
    learned = fitted(problem, posed, run)
    reached = targets.achieved(posed.ground, wanted, learned.theta, run.engine, run.settings, run.randomness(0, 0, 0))
    exact = learned.report.guarantee == "exact"
    miss, worst, got = max(zip(abs(reached - [t.share for t in wanted]), range(len(wanted)), reached, strict=True))
    met, report = bool(miss <= (_EXACT_MISS if exact else _SAMPLED_MISS)), learned.report
    if not met:
        verdict = "cannot be met" if exact and plan.l2 <= _TARGETS_L2 and not plan.l1 else "were not met"
        caution = (
            f"the targets {verdict} with these constraints and params: "
            f"{wanted[worst].name} should have {wanted[worst].share:.4g}, and the nearest fit gives it {got:.4g}"
        )
        report = replace(report, warnings=(*report.warnings, caution))
    table = {t.name: {"wanted": float(t.share), "model": float(p)} for t, p in zip(wanted, reached, strict=True)}
    return as_fit(model, posed, replace(learned, report=report), run, targets_met=met, targets=table)
