"""One learner for every engine: a rule and a source of expectations, run so that nothing finished is lost."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from xcd.compiler.model import Theta
from xcd.dsl.errors import DataError, Interrupted, OutOfBudget, Unsupported
from xcd.engines.base import Guarantee, Report, Settings
from xcd.learning.baselines import open_baseline
from xcd.learning.decisions import Decisions
from xcd.learning.exact import EXACT
from xcd.learning.expectations import Expectations, open_engines
from xcd.learning.margin import MARGIN
from xcd.learning.newton import NEWTON
from xcd.learning.objective import Objective
from xcd.learning.paper import PAPER
from xcd.learning.rule import Ending, Method, Rule
from xcd.learning.standard_errors import WeightErrors, moved_by_penalty, weight_errors
from xcd.learning.summary import Features, compare_features, undetermined
from xcd.learning.tracker import Step, Tracker

_STALLED = (
    "the fit could not be shown to be within the tolerance of the maximum, as rounding hides the way there; "
    "centre features that are large beside their spread, or raise l2 or the tolerance"
)
_OPEN_BINS = (
    "summing over the bins of a draw needs the exact fit, which is not to be had for this model with these options; "
    "give the values of what is drawn in every example"
)


@dataclass(frozen=True)
class Learned:
    """`features` and `errors` are None if the run was cut short. `stopped` says why it ended before it converged."""

    theta: Theta
    history: Sequence[Step]
    features: Features | None
    report: Report
    stopped: Literal["steps", "validation", "precision"] | None = None
    errors: WeightErrors | None = None


def learn(
    tracker: Tracker, engine: str, settings: Settings, resume: bool = False, method: Method | None = None
) -> Learned:
    """Fits the tracker's objective, by the `method` that suits it unless one is given.

    `OutOfBudget` and `Interrupted` carry a `Learned` once a step is done.
    """
    objective = tracker.objective
    if not len(objective.start):
        raise DataError("the model has no `param`, so there is nothing to learn; add one, and a `factor` that reads it")
    source = method.source if method else _source(objective, engine, settings)
    rule = method.rule if method else _rule(objective, source)
    rule.check(objective)
    if objective.cases.leader is not None and rule is not EXACT:
        raise Unsupported(_OPEN_BINS)
    tracker.method = rule.name if source.baseline is None else source.baseline.name
    if resume:
        tracker.resume()
        source.drawn = tracker.history[-1].samples
    try:
        return _finished(rule, source, tracker, rule.fit(objective, source, tracker))
    except (OutOfBudget, KeyboardInterrupt) as stop:
        tracker.save()
        partial = None
        if tracker.history:
            report = _report(rule, source, tracker, Ending(False, None), ())
            partial = Learned(tracker.answer, tracker.history, None, report)
        if isinstance(stop, OutOfBudget):
            raise OutOfBudget(str(stop), partial) from None
        raise Interrupted(partial) from None


def _source(objective: Objective, engine: str, settings: Settings) -> Expectations:
    parts, baseline = objective.cases.parts, objective.options.baseline
    if objective.options.rule == "margin":
        return Decisions(objective.cases, engine, settings)
    if baseline or engine == "bp":
        return open_baseline(baseline or "bp", engine, parts, settings)
    return open_engines(engine, parts, settings, objective.start)


def _rule(objective: Objective, source: Expectations) -> Rule:
    if objective.options.rule == "margin":
        return MARGIN
    if source.baseline or objective.options.rule == "paper":
        return PAPER
    return EXACT if source.exact(objective.start) else NEWTON


def _finished(rule: Rule, source: Expectations, tracker: Tracker, ending: Ending) -> Learned:
    objective, theta = tracker.objective, tracker.answer
    features = None
    warnings: list[str] = []
    if ending.means is not None:
        if objective.cases.leader is not None:
            objective = objective.under(theta, source.moments(theta)[0])
        features = compare_features(objective, theta, ending.means)
        if objective.size < math.inf and not rule.by_decisions:
            warnings += undetermined(objective, theta, ending.means, features)
    stopped: Literal["steps", "validation", "precision"] | None
    if tracker.out_of_patience:
        stopped = "validation"
    elif ending.converged:
        stopped = None
    elif ending.stalled:
        stopped = "precision"
        warnings.append(_STALLED)
    else:
        stopped = "steps"
        warnings.append(f"the fit had not converged after {tracker.history[-1].step} steps; allow more steps")
    # The report comes first, since it describes the engines' latest answer and the errors ask them again.
    report, errors = _report(rule, source, tracker, ending, warnings), None
    if features is not None and ending.means is not None:
        if reason := _why_no_errors(rule, source, tracker, ending):
            errors = WeightErrors.none(len(theta), reason)
        else:
            errors = weight_errors(objective, source, theta, ending.means, ending.pool)
        if objective.default_l2:
            moved = moved_by_penalty(errors, features.names, objective.options.l2)
            report = replace(report, warnings=(*report.warnings, *moved))
    if stopped == "steps":
        tracker.save()
    else:
        tracker.discard()
    return Learned(theta, tracker.history, features, report, stopped, errors)


def _why_no_errors(rule: Rule, source: Expectations, tracker: Tracker, ending: Ending) -> str | None:
    """The Fisher information gives the errors of weights that maximise the likelihood of examples, and of no others."""
    if tracker.objective.size == math.inf:
        return "targets are not a sample"
    if rule.by_decisions:
        return "the margin rule has no likelihood"
    if rule.fixed_steps:
        return "the paper's rule and the baselines are not known to reach the maximum"
    if tracker.objective.options.l1:
        return "the L1 penalty chose which weights to keep"
    if tracker.out_of_patience or not np.array_equal(tracker.answer, tracker.theta):
        return "validation kept a step short of the maximum"
    if not ending.converged:
        return "the fit has not converged"
    if ending.pool is not None and source.report.warnings:
        return "the sampler has doubts about its samples"
    return None


def _report(rule: Rule, source: Expectations, tracker: Tracker, ending: Ending, warnings: Sequence[str]) -> Report:
    options, answer, early = tracker.objective.options, tracker.best_step, tracker.out_of_patience
    doubts = tracker.objective.cases.doubts
    warnings = [*warnings, *(warning for doubt in doubts for warning in doubt.warnings)]
    proven = rule.exact and not doubts and source.report.guarantee == "exact" and (ending.converged or early)
    guarantee: Guarantee = "exact" if proven else "estimate"
    details = {
        "rule": tracker.method,
        "l2": options.l2,
        "l1": options.l1,
        "steps": len(tracker.history) if rule.fixed_steps else len(tracker.history) - 1,
        "converged": ending.converged,
        **ending.details,
    }
    for side, bounds in ("min", options.min), ("max", options.max):
        if bounds:
            details[side] = {name: float(bound) for name, bound in bounds.items()}
    name = "reproduced" if rule.by_decisions else "log_likelihood" if rule.exact else "log_likelihood_gain"
    if answer.log_likelihood is not None:
        details[name] = answer.log_likelihood
    if answer.validation is not None:
        details |= {f"validation_{name}": answer.validation, "best_step": answer.step, "stopped_early": early}
    if rule.by_decisions:
        details["oracle_calls"] = source.oracle_calls
    elif not rule.exact:
        details |= {"samples": source.drawn, "dropped": source.dropped, "oracle_calls": source.oracle_calls}
    method = rule.title if source.baseline is None else source.baseline.title
    if ending.details.get("solver"):
        method = f"a convex program through CVXPY, then {method}"
    if not source.asked:
        return Report(source.engines[0].name, guarantee, method, details, tuple(warnings))
    details["xors"] = source.report.details.get("xors", 0)
    details["expectations"] = {"method": source.report.method, **source.report.details}
    return Report(source.report.engine, guarantee, method, details, (*source.report.warnings, *warnings))
