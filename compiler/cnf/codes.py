"""Binary codes that tell a variable's values apart."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xcd.compiler.build import Builder
from xcd.compiler.nodes import Const, Node, Var

_WIDEST_RANKED = 4096


class Rank(NamedTuple):
    """How many of a variable's values lie below its own and are taken by no rival, which is a constant or a variable.

    In some list of bits, the `length` from `first` on are its binary digits, lowest first.
    """

    variable: Var
    rivals: Sequence[Node]
    first: int
    length: int


def code_bits(builder: Builder, variable: Var) -> list[Node]:
    """Truth values that together fix the variable, lowest digit first."""
    if variable.lo == variable.hi:
        return []
    length = (variable.domain.size - 1).bit_length()
    if length == 1:
        return [builder.equals(variable, variable.hi)]
    if length < (variable.width - 1).bit_length() and variable.width <= _WIDEST_RANKED:
        places = [value - variable.lo for value in variable.domain]
        ranks = np.searchsorted(places, np.arange(variable.width))
        digits = [builder.lookup(ranks >> place & 1, [variable], [variable.lo]) for place in range(length)]
    else:
        offset = builder.linear([(1, variable)], -variable.lo)
        digits = [builder.bit(offset, place) for place in range((variable.width - 1).bit_length())]
    return [digit for digit in digits if not isinstance(digit, Const)]
