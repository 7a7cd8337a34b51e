"""Making a million small objects without a million calls of `__init__`."""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Iterable
from itertools import repeat
from typing import Any, TypeVar

T = TypeVar("T")


def records(kind: type[T], count: int, *columns: Iterable[Any]) -> list[T]:
    """`count` instances of a plain dataclass with slots, from a column for each of its fields."""
    made = list(map(object.__new__, repeat(kind, count)))
    fields = dataclasses.fields(kind)  # type: ignore[arg-type]
    for field, column in zip(fields, columns, strict=True):
        deque(map(getattr(kind, field.name).__set__, made, column), maxlen=0)
    return made
