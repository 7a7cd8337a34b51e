"""The keywords of `Model`'s methods, for editors and type checkers. `Options` and `FitOptions` check their values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypedDict

from xcd.backends.protocol import Backend
from xcd.formats.weights import Weights


class QuestionKeywords(TypedDict, total=False):
    params: Weights
    given: str | Sequence[str]
    engine: str
    backend: str | Backend
    reuse_cells: bool
    epsilon: float
    delta: float
    seed: int | None
    time_limit: float | None
    memory_limit: int | str | None
    jobs: int
    scheduler: str | None


class LearnKeywords(QuestionKeywords, total=False):
    l2: float | None
    l1: float | None
    rule: str | None
    baseline: str | None
    steps: int | None
    samples: int | None
    batch: int | None
    eta: float | str | None
    tolerance: float | None
    patience: int | None
    min: Mapping[str, float] | None
    max: Mapping[str, float] | None
