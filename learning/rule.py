"""What a learning rule is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xcd.dsl.errors import Unsupported, UsageError
from xcd.learning.expectations import Expectations
from xcd.learning.objective import Objective
from xcd.learning.pool import PooledSamples
from xcd.learning.segments import Floats
from xcd.learning.tracker import Tracker


@dataclass(frozen=True)
class Ending:
    """How a rule ended. `means` are the parts' expected features at the tracker's answer.

    `stalled` says that it has not converged, and that more steps would not help. `pool` has its latest samples.
    """

    converged: bool
    means: Floats | None
    details: dict[str, Any] = field(default_factory=dict)
    stalled: bool = False
    pool: PooledSamples | None = None


@dataclass(frozen=True)
class Rule:
    """A way to move the params, whichever source the expectations come from.

    An `exact` rule knows the true likelihood. One of `fixed_steps` follows no likelihood, and records no start.
    One that goes `by_decisions` asks only for best solutions.
    """

    name: str
    title: str
    fit: Callable[[Objective, Expectations, Tracker], Ending]
    exact: bool = False
    fixed_steps: bool = False
    by_decisions: bool = False

    def check(self, objective: Objective) -> None:
        """Refuses the options that this rule cannot honour."""
        options = objective.options
        if options.l1 and not (self.exact or self.by_decisions):
            raise Unsupported("an L1 penalty needs the exact likelihood: use the exact engine and the default rule")
        if self.by_decisions and options.samples is not None:
            raise UsageError("the margin rule draws no samples")
        if not self.fixed_steps:
            if options.eta is not None or (options.batch is not None and self.exact):
                raise UsageError("eta and batch belong to the paper's rule; select it with `--rule paper`")
        elif objective.held_out is not None:
            raise UsageError("validation needs the likelihood, which the paper's rule and the baselines do not follow")
        elif options.tolerance is not None:
            raise UsageError("the paper's rule and the baselines run a fixed number of steps, and take no tolerance")


class Method(NamedTuple):
    rule: Rule
    source: Expectations
