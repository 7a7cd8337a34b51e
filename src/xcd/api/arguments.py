"""Checks of the arguments that users pass."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from types import UnionType
from typing import Any

from xcd.dsl.errors import UsageError, did_you_mean


def whole_number(role: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise UsageError(f"{role} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def expect(role: str, value: object, kind: type | UnionType, wanted: str) -> None:
    """Refuses an argument of the wrong type."""
    if not isinstance(value, kind):
        raise UsageError(
            f"{role} must be {wanted}, not {'None' if value is None else f'of type {type(value).__name__}'}"
        )


def expect_path(path: object) -> None:
    expect("the path", path, str | os.PathLike, "text or a `pathlib.Path`")


def texts(role: str, value: Any, example: str) -> list[str]:
    """One text, or each of several. A mapping's keys are not taken for them."""
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    found = list(value) if several else [] if value is None else [value]
    for text in found:
        expect(role, text, str, f"text, such as {example!r}")
    return found


def positive(role: str, value: object, below: float = math.inf) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < below:
        raise UsageError(
            f"{role} must be above 0 and {f'below {below}' if below < math.inf else 'finite'}, not {value!r}"
        )
    return float(value)


def one_of(noun: str, word: object, known: Sequence[str]) -> None:
    """Refuses a name that is not known, with the nearest that is."""
    if word not in known:
        hint = did_you_mean(str(word), known) or f"there are {', '.join(known)}"
        raise UsageError(f"there is no {noun} `{word}`; {hint}")
