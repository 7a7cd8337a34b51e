"""One learner for every engine: picks the rule, runs it, and keeps what was finished if it is cut short."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from xcd.compiler.model import Theta
from xcd.dsl.errors import DataError, Interrupted, OutOfBudget, Unsupported, UsageError
from xcd.engines.base import Engine, Guarantee, Report, Settings
from xcd.engines.choose import choose
from xcd.learning.baselines import open_baseline
from xcd.learning.cases import Part
from xcd.learning.expectations import Expectations
from xcd.learning.lasso import solve_lasso
from xcd.learning.lbfgs import fit_by_lbfgs
from xcd.learning.newton import Newton
from xcd.learning.paper import fit_by_paper_rule
from xcd.learning.problem import Problem
from xcd.learning.summary import Features, compare_features, undetermined
from xcd.learning.tracker import Ending, Step, Tracker

_TITLES = {
    "lbfgs": "L-BFGS on the true likelihood",
    "newton": "XOR-CD by Newton steps on reweighted samples",
    "paper": "XOR-CD by the paper's rule",
    "gibbs": "Gibbs-CD",
    "gibbs-valid": "Gibbs-CD with valid moves",
    "bp": "BP-CD",
    "bp-chain": "BPChain-CD",
}


@dataclass(frozen=True)
class Learned:
    """`features` is None if the run was cut short."""

    theta: Theta
    history: Sequence[Step]
    features: Features | None
    report: Report


def learn(tracker: Tracker, engine: str, settings: Settings, resume: bool = False) -> Learned:
    """Fits the tracker's problem. `OutOfBudget` and `Interrupted` carry a `Learned` once a step is done."""
    problem = tracker.problem
    if not len(problem.start):
        raise DataError("the model has no `param`, so there is nothing to learn; add one, and a `factor` that reads it")
    baseline = problem.plan.baseline or ("bp" if engine == "bp" else None)

    def open_engine(part: Part) -> Engine:
        if baseline:
            return open_baseline(baseline, engine, part, settings)
        return choose(engine, part.model, settings, "learn", problem.start)

    source = Expectations(problem.cases.parts, settings, open_engine, beliefs=baseline == "bp")
    tracker.rule = baseline or ("paper" if problem.plan.rule == "paper" else "newton")
    if tracker.rule == "newton" and source.exact(problem.start):
        tracker.rule = "lbfgs"
    _check_options(problem, tracker.rule)
    if resume:
        tracker.resume()
        source.drawn = tracker.history[-1].samples
    try:
        ending = _run(problem, source, tracker)
    except (OutOfBudget, KeyboardInterrupt) as stop:
        tracker.save()
        partial = None
        if tracker.history:
            report = _report(source, tracker, Ending(False, None), ())
            partial = Learned(tracker.answer, tracker.history, None, report)
        if isinstance(stop, OutOfBudget):
            raise OutOfBudget(str(stop), partial) from None
        raise Interrupted(partial) from None
    features = None
    warnings: list[str] = []
    if ending.means is not None:
        features = compare_features(problem, tracker.answer, ending.means)
        if problem.size < math.inf:
            warnings += undetermined(problem, tracker.answer, ending.means, features)
    if not ending.converged and not tracker.out_of_patience:
        warnings.append(f"the fit had not converged after {tracker.history[-1].step} steps; allow more steps")
        tracker.save()
    else:
        tracker.discard()
    return Learned(tracker.answer, tracker.history, features, _report(source, tracker, ending, warnings))


def _run(problem: Problem, source: Expectations, tracker: Tracker) -> Ending:
    if tracker.rule == "newton":
        return Newton(problem, source, tracker).run()
    if tracker.rule != "lbfgs":
        return fit_by_paper_rule(problem, source, tracker)
    solved = solve_lasso(problem, source.settings) if problem.plan.l1 and not tracker.history else None
    if solved is None:
        return fit_by_lbfgs(problem, source, tracker)
    # An interior-point solver leaves no exact zeros, and calls some unbounded fits optimal: L-BFGS settles both.
    tracker.theta = solved
    return replace(fit_by_lbfgs(problem, source, tracker), details={"solver": "cvxpy"})


def _check_options(problem: Problem, rule: str) -> None:
    plan, plain = problem.plan, rule not in ("lbfgs", "newton")
    if plan.l1 and rule != "lbfgs":
        raise Unsupported("an L1 penalty needs the exact likelihood: use the exact engine and the default rule")
    if plain and problem.held_out is not None:
        raise UsageError("validation needs the likelihood, which the paper's rule and the baselines do not follow")
    if plain and plan.tolerance is not None:
        raise UsageError("the paper's rule and the baselines run a fixed number of steps, and take no tolerance")
    if not plain and (plan.eta is not None or plan.batch is not None):
        raise UsageError("eta and batch belong to the paper's rule; select it with `--rule paper`")


def _report(source: Expectations, tracker: Tracker, ending: Ending, warnings: Sequence[str]) -> Report:
    problem, answer, exact = tracker.problem, tracker.best_step, tracker.rule == "lbfgs"
    early = tracker.out_of_patience
    guarantee: Guarantee = "exact" if exact and (ending.converged or early) else "estimate"
    details = {
        "rule": tracker.rule,
        "l2": problem.plan.l2,
        "l1": problem.plan.l1,
        "steps": len(tracker.history) - (tracker.rule in ("lbfgs", "newton")),
        "converged": ending.converged,
        **ending.details,
    }
    name = "log_likelihood" if exact else "log_likelihood_gain"
    if answer.log_likelihood is not None:
        details[name] = answer.log_likelihood
    if answer.validation is not None:
        details |= {f"validation_{name}": answer.validation, "best_step": answer.step, "stopped_early": early}
    if not exact:
        details |= {"samples": source.drawn, "dropped": source.dropped, "oracle_calls": source.oracle_calls}
    method = _TITLES[tracker.rule]
    if ending.details.get("solver"):
        method = f"a convex program through CVXPY, then {method}"
    if not source.asked:
        return Report(source.engines[0].name, guarantee, method, details, tuple(warnings))
    details["xors"] = source.report.details.get("xors", 0)
    details["expectations"] = {"method": source.report.method, **source.report.details}
    return Report(source.report.engine, guarantee, method, details, (*source.report.warnings, *warnings))
