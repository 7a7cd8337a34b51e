"""The numbers of UAI and DIMACS files: whole numbers, and weights read as their logarithms."""

from __future__ import annotations

import math
import re
import sys

from xcd.formats.values import Misfit, Text, describe

_WEIGHT = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?(?:[eE]([+-]?[0-9]{1,9}))?")
_WHOLE = re.compile(r"[+-]?[0-9]{1,18}")


def whole_number(word: str, what: str) -> int:
    if not _WHOLE.fullmatch(word):
        raise Misfit(f"expected {what}, found {describe(Text(word))}")
    return int(word)


def log_weight(word: str) -> float:
    """The logarithm of a decimal or a fraction, even of one like `1e-400` that a double cannot hold."""
    top, slash, bottom = word.partition("/")
    divisor = _log_decimal(bottom, word) if slash else 0.0
    if divisor == -math.inf:
        raise Misfit(f"the weight {describe(Text(word))} divides by zero")
    return _log_decimal(top, word) - divisor


def _log_decimal(text: str, word: str) -> float:
    match = _WEIGHT.fullmatch(text)
    if not match or not (match[2] or match[3]):
        hint = "; the decimal mark is a point" if "," in word else ""
        raise Misfit(f"expected a weight, found {describe(Text(word))}{hint}")
    sign, whole, fraction, exponent = match.groups("")
    digits = (whole + fraction).lstrip("0")
    if not digits:
        return -math.inf
    if sign == "-":
        raise Misfit(f"the weight {describe(Text(word))} is negative; weights are plain, not logarithms")
    if sys.float_info.min <= float(text) < math.inf:
        return math.log(float(text))
    return math.log(float(f"0.{digits}")) + (len(digits) - len(fraction) + int(exponent or 0)) * math.log(10)
