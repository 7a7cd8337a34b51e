"""How large a model may be. Each limit is checked before the work that it bounds."""

from __future__ import annotations

import math

from xcd.compiler.ground.faults import Fault

VARIABLES = 5_000_000
CELLS = 50_000_000
LOOP_STEPS = 100_000_000
NODES = 10_000_000
RULES = 10_000_000
INDICES = 32
TUPLE = 10_000
NESTED_CHOICES = 100_000
PARAM_USES = 1_000_000
CALLS = 1_000_000
CALL_DEPTH = 100
VARIABLE_BITS = 1024
INTEGER_BITS = 8192
EXPONENTS = 4096
SCORE = 1e100


def check(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        shown = f"at least {amount:,}" if amount < 10**18 else f"about 10**{round(math.log10(amount))}"
        raise Fault(f"this needs {shown} {what}; the limit is {limit:,}")
