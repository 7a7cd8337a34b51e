"""The options of a fit."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real

from xcd.dsl.errors import UsageError, did_you_mean

RULES = ("auto", "paper", "margin")
BASELINES = ("gibbs", "gibbs-valid", "bp", "bp-chain")
# The paper's rule takes this many steps by default.
PAPER_STEPS = 500


@dataclass(frozen=True)
class FitOptions:
    """Checked when it is made. None stands for the rule's own default."""

    l2: float = 0.01
    l1: float = 0.0
    rule: str = "auto"
    baseline: str | None = None
    steps: int | None = None
    samples: int | None = None
    batch: int | None = None
    eta: float | str | None = None
    tolerance: float | None = None
    patience: int = 5
    # By the name of a param or of a cell.
    min: Mapping[str, float] | None = None
    max: Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        for name, known in (("rule", RULES), ("baseline", BASELINES)):
            value = getattr(self, name)
            if value is not None and value not in known:
                hint = did_you_mean(str(value), known) or f"choose from {', '.join(known)}"
                raise UsageError(f"there is no {name} `{value}`; {hint}")
        for name in ("l2", "l1"):
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
                raise UsageError(f"{name} must be a number from 0 up, not {value!r}")
        if self.tolerance is not None and not (isinstance(self.tolerance, Real) and 0 < self.tolerance < math.inf):
            raise UsageError(f"tolerance must be a number above 0, not {self.tolerance!r}")
        for name in ("steps", "samples", "batch", "patience"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and int(value) > 0):
                raise UsageError(f"{name} must be a whole number from 1 up, not {value!r}")
        for name in ("min", "max"):
            _check_bounds(name, getattr(self, name))
        if self.rule == "margin" and self.baseline:
            raise UsageError("a baseline runs the paper's rule, so it does not go with the margin rule")
        self.schedule()

    def schedule(self) -> list[tuple[int, float]]:
        """From which step each step size holds: `0.1,100:0.01` is 0.1 for 100 steps, then 0.01."""
        try:
            pieces = [piece.rpartition(":") for piece in str(0.1 if self.eta is None else self.eta).split(",")]
            found = [(int(start or 0), float(size)) for start, _, size in pieces]
        except ValueError:
            found = []
        starts = [start for start, _ in found]
        if starts[:1] != [0] or starts != sorted(set(starts)) or not all(0 < size < math.inf for _, size in found):
            raise UsageError(f"eta must be a positive number, or a schedule such as `0.1,100:0.01`, not {self.eta!r}")
        return found


def _check_bounds(side: str, bounds: object) -> None:
    if bounds is None:
        return
    if not isinstance(bounds, Mapping) or not all(isinstance(name, str) for name in bounds):
        raise UsageError(f"{side} must map the names of params to numbers, as in {{'w': 0}}, not {bounds!r}")
    for name, bound in bounds.items():
        # An infinite one takes a param's bound off one of its cells.
        if not isinstance(bound, Real) or not (
            math.isfinite(bound) or bound == (-1 if side == "min" else 1) * math.inf
        ):
            raise UsageError(f"the {side} of `{name}` must be a finite number, not {bound!r}")
