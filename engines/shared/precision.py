"""Scores so large that doubles lose the differences between them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.bounds import to_float
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel, Theta
from xcd.dsl.errors import NoSolution, Unsupported
from xcd.engines.base import Count, Engine, Report

# Doubles of this size are 1e-4 apart.
_LARGEST_SIZE = 5e11
_PROBES = 8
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


def _reach(model: GroundModel, theta: Theta) -> float:
    """A quick bound on the size of the score, but for its real-valued terms."""
    tables = {id(term.coefficient): term.coefficient for term in model.terms}
    if not tables:
        return 0.0
    values = sum(max(-term.value.lo, term.value.hi) if not term.value.real else 1 for term in model.terms)
    largest = float(abs(np.concatenate(list(tables.values()), axis=None)).max())
    return largest * float(abs(theta).max(initial=1)) * to_float(values)
