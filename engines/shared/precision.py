"""Scores so large that doubles lose the differences between them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.bounds import to_float
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel, Theta
from xcd.dsl.errors import NoSolution, Unsupported
from xcd.engines.base import Best, Count, Engine, Report

# Doubles of this size are 1e-4 apart.
_LARGEST_SIZE = 5e11
_PROBES = 8
_MARGIN = 16
_RELATIVE_ERROR = 1e-12


def lost_nats(engine: Engine, theta: Theta, rows: Assignments | None = None) -> float:
    """About how far rounding moves a likely solution's score; 0 if that is too little to matter.

    Only likely solutions count: a huge penalty that none of them pays does no harm. They are `rows`, or
    else a few samples.
    """
    if _reach(engine.model, theta) <= _LARGEST_SIZE:
        return 0.0
    try:
        rows = next(engine.sample(theta, _PROBES, SeedSequence(0))).rows if rows is None else rows[:_PROBES]
    except (NoSolution, Unsupported):
        return 0.0
    size = float(engine.model.score_size(rows, theta).max())
    return size * float(np.finfo(float).eps) if size > _LARGEST_SIZE else 0.0


def doubted(report: Report, lost: float) -> Report:
    if not lost:
        return report
    warning = (
        f"the factors are so large that rounding can move a score by about {lost:.1g};"
        " subtract their common part within one factor, or write a certainty as a constraint"
    )
    return replace(report, guarantee="estimate", warnings=(*report.warnings, warning))


def doubted_count(found: Count, lost: float) -> Count:
    """A log Z that is itself huge is as right as a double can be."""
    if lost <= _RELATIVE_ERROR * abs(found.log_z):
        return found
    return replace(found, interval=(found.log_z - lost, found.log_z + lost), report=doubted(found.report, lost))


def doubted_best(engine: Engine, theta: Theta, found: Best) -> Best:
    """A best solution is not proven where rounding could hide a better one."""
    lost = lost_nats(engine, theta, found.row[None, :]) if found.optimal else 0.0
    if not lost or lost * _MARGIN < _least_step(engine.model, theta):
        return found
    return Best(found.row, False, doubted(found.report, lost))


def _least_step(model: GroundModel, theta: Theta) -> float:
    """The least by which one term's weights differ from each other or from 0."""
    steps = [np.diff(np.unique(np.append(term.weights(theta), 0.0))) for term in model.terms]
    return 0.0 if any(term.value.real for term in model.terms) else float(np.concatenate(steps).min(initial=np.inf))


def _reach(model: GroundModel, theta: Theta) -> float:
    """A quick bound on the size of the score, but for its real-valued terms."""
    values = sum(max(-term.value.lo, term.value.hi) if not term.value.real else 1 for term in model.terms)
    return model.largest_coefficient * float(abs(theta).max(initial=1)) * to_float(values)
