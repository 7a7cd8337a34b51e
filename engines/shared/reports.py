"""One report for an answer that several engines gave parts of."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from xcd.engines.base import Guarantee, Report

_STRENGTH: tuple[Guarantee, ...] = ("exact", "bounded", "estimate")


def merged(reports: Sequence[Report]) -> Report:
    """The weakest report, with every engine's name and warnings."""
    weakest = max(reports, key=lambda report: _STRENGTH.index(report.guarantee))
    names = "+".join(dict.fromkeys(name for report in reports for name in report.engine.split("+")))
    warnings = tuple(dict.fromkeys(warning for report in reports for warning in report.warnings))
    return replace(weakest, engine=names, warnings=warnings[:3])
