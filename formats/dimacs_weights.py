"""What a DIMACS file says about weights: those of literals, in four dialects, and a multiplier of the count."""

from __future__ import annotations

import decimal
import math
import re
import warnings
from collections.abc import Collection, Sequence
from fractions import Fraction
from typing import NamedTuple

from xcd.compiler.ground.limits import VARIABLES
from xcd.dsl.errors import DataError, DataWarning, Span
from xcd.formats.log_weights import log_weight
from xcd.formats.values import Misfit, Text, describe

_POWER_OF_TWO = re.compile(r"2(?:\*\*|\^)([0-9]{1,18})")
_MOST_DIGITS = 100_000


class Weight(NamedTuple):
    log: float
    word: str
    line: Span


class Weights:
    """The weights of literals, gathered line by line."""

    def __init__(self) -> None:
        self.of_literal: dict[int, Weight] = {}
        # The variables that `w` lines name, with a weight or with Cachet's -1 for none.
        self.in_w_lines: set[int] = set()

    def add(self, literal: int, word: str, line: Span) -> None:
        weight = Weight(log_weight(word), word, line)
        earlier = self.of_literal.setdefault(literal, weight)
        if earlier.log != weight.log:
            raise Misfit(f"the literal {literal} has another weight on line {earlier.line.line}")

    def complete(self, counted: Collection[int], cachet: bool) -> None:
        """Keep the weights of the `counted` variables, and give a lone literal's negation what is left of 1.

        `cachet` says that `w` lines are probabilities too. In the competition of 2020 they were plain weights.
        """
        self.of_literal = {literal: weight for literal, weight in self.of_literal.items() if abs(literal) in counted}
        above_one = []
        for literal, weight in list(self.of_literal.items()):
            is_w_line = abs(literal) in self.in_w_lines
            if -literal in self.of_literal or (is_w_line and not cachet):
                continue
            rest = _rest_of_one(weight.word)
            if rest >= 0:
                self.of_literal[-literal] = Weight(log_weight(str(rest)), str(rest), weight.line)
            elif is_w_line:
                raise DataError(f"{place(weight.line)}: a `w` line gives a probability, which cannot be above 1")
            else:
                above_one.append(literal)
        if above_one:
            literal = above_one[0]
            _warn(
                f"{place(self.of_literal[literal].line)}: the literal {literal} weighs more than 1, so {-literal} "
                f"cannot have the rest of 1; it weighs 1{_others(above_one)}; give both literals a weight to be sure"
            )

    def warn_of_left_out(self, counted: Collection[int], name: str) -> None:
        left_out = sorted(
            number for number in counted if number not in self.in_w_lines and number not in self.of_literal
        )
        if left_out:
            _warn(
                f"{name}: variable {left_out[0]} has no `w` line, so both its literals weigh 1{_others(left_out)}; "
                f"Cachet would halve Z for each such variable; write `w {left_out[0]} 0.5` or `w {left_out[0]} -1`"
            )


def multiplier(words: Sequence[str]) -> Fraction:
    """The number after `c MUST MULTIPLY BY`: a decimal, a fraction or `2**k`."""
    if not words or words[1:] not in ([], ["0"]):
        raise Misfit("`c MUST MULTIPLY BY` is followed by one number or `2**k`, and perhaps a 0")
    word = words[0]
    if power := _POWER_OF_TWO.fullmatch(word):
        if int(power[1]) > VARIABLES:
            raise Misfit(f"the multiplier is beyond the limit of 2**{VARIABLES}")
        return Fraction(1 << int(power[1]))
    if log_weight(word) == -math.inf:
        return Fraction(0)
    top, bottom = _top_and_bottom(word)
    if max(len(word), abs(top.adjusted()), abs(bottom.adjusted())) > _MOST_DIGITS:
        raise Misfit(f"the multiplier {describe(Text(word))} is beyond the limit of {_MOST_DIGITS:,} digits")
    return Fraction(top) / Fraction(bottom)


def place(span: Span) -> str:
    return f"{span.source.name}:{span.line}"


def _rest_of_one(word: str) -> decimal.Decimal:
    """In decimals, since a double would take 0.99999999999999999 for 1 and leave nothing."""
    top, bottom = _top_and_bottom(word)
    with decimal.localcontext(prec=len(word) + 20, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN):
        return 1 - top / bottom


def _top_and_bottom(word: str) -> tuple[decimal.Decimal, decimal.Decimal]:
    top, _, bottom = word.partition("/")
    return decimal.Decimal(top), decimal.Decimal(bottom or 1)


def _others(cases: Sequence[int]) -> str:
    return f" (and so for {len(cases) - 1:,} more)" if len(cases) > 1 else ""


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=1)
