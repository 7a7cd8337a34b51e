"""The record of a run: its history, early stopping, and checkpoints."""

from __future__ import annotations

import hashlib
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from xcd.compiler.model import Theta
from xcd.dsl.errors import DataError
from xcd.dsl.text import PathLike
from xcd.formats.weights import read_fit_section, write_weights
from xcd.learning.objective import Objective

_CHECKPOINT_FORMAT = 1
_SECONDS_BETWEEN_CHECKPOINTS = 5.0


@dataclass(frozen=True)
class Step:
    """Log-likelihoods are means over examples. Where Z is not known they are estimated gains over the start.

    Under the margin rule, `validation` is the share of held-out examples that are reproduced, and `gradient_norm` is
    what the step's new rivals added to the objective.
    """

    step: int
    log_likelihood: float | None
    validation: float | None
    gradient_norm: float
    samples: int = 0


@dataclass
class Tracker:
    """A fit's history. `theta` is the latest answer, and `memory` is whatever else the rule needs to go on from it.

    `method` names the rule or the baseline, so that no other goes on from its checkpoint.
    """

    objective: Objective
    checkpoint: PathLike | None = None
    progress: Callable[[Step], None] | None = None
    history: list[Step] = field(default_factory=list)
    memory: dict[str, Any] = field(default_factory=dict)
    method: str = ""

    def __post_init__(self) -> None:
        self.theta = self.best = self.objective.start
        self._saved_at, self._on_disk = time.monotonic(), False

    @property
    def answer(self) -> Theta:
        return self.theta if self.objective.held_out is None else self.best

    @property
    def best_step(self) -> Step:
        """The step that `answer` comes from."""
        if self.objective.held_out is None:
            return self.history[-1]
        return max(self.history, key=lambda step: -math.inf if step.validation is None else step.validation)

    @property
    def out_of_patience(self) -> bool:
        return bool(self.history) and self.history[-1].step - self.best_step.step >= self.objective.options.patience

    def record(
        self,
        theta: Theta,
        train: float | None,
        held_out: float | None,
        gradient: Theta,
        samples: int = 0,
        **memory: Any,
    ) -> None:
        step = Step(len(self.history), train, held_out, float(np.linalg.norm(gradient)), samples)
        self.theta, self.memory = theta.copy(), memory
        self.history.append(step)
        if self.best_step is step:
            self.best = self.theta
        if self.progress:
            self.progress(step)
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
            self.save()

    def save(self) -> None:
        """A checkpoint is also a weights file."""
        if self.checkpoint is None or not self.history:
            return
        state = {
            "checkpoint": _CHECKPOINT_FORMAT,
            "problem": self._fingerprint(),
            "theta": self.theta,
            "best": self.best,
            "memory": self.memory,
            "history": [asdict(step) for step in self.history],
        }
        write_weights(self.checkpoint, self.objective.cases.model, self.answer, state)
        self._saved_at, self._on_disk = time.monotonic(), True

    def discard(self) -> None:
        """Removes the checkpoint that this run wrote or went on from."""
        if self.checkpoint is not None and self._on_disk and Path(self.checkpoint).is_file():
            Path(self.checkpoint).unlink()

    def resume(self) -> None:
        assert self.checkpoint is not None
        place = str(self.checkpoint)
        state = read_fit_section(place)
        try:
            if state["checkpoint"] != _CHECKPOINT_FORMAT:
                known = f"this xcd reads format {_CHECKPOINT_FORMAT}"
                raise DataError(f"{place}: this checkpoint has format {state['checkpoint']!r}, and {known}")
            if state["problem"] != self._fingerprint():
                raise DataError(f"{place}: this checkpoint is of another model, other examples, or other options")
            shape = self.objective.start.shape
            self.theta, self.best = (np.array(state[key], dtype=float).reshape(shape) for key in ("theta", "best"))
            self.memory = {name: np.array(value, dtype=float) for name, value in state["memory"].items()}
            self.history = [Step(**step) for step in state["history"]]
            if [step.step for step in self.history] != list(range(max(len(self.history), 1))):
                raise ValueError
        except (KeyError, TypeError, ValueError, AttributeError):
            raise DataError(f"{place}: this is not a checkpoint of `xcd learn`") from None
        self._on_disk = True

    def _fingerprint(self) -> str:
        objective, cases = self.objective, self.objective.cases
        sizes = [(len(part.model.variables), len(part.model.constraints)) for part in cases.parts]
        facts = self.method, objective.options.baseline, float(objective.options.l2), float(objective.options.l1), sizes
        digest = hashlib.sha256(repr((facts, list(cases.model.params), len(objective.start))).encode())
        for array in (cases.features.data, cases.features.indices.astype(np.int64), objective.train):
            digest.update(array.tobytes())
        if objective.limits:
            digest.update(objective.limits.lower.tobytes() + objective.limits.upper.tobytes())
        return digest.hexdigest()[:32]
