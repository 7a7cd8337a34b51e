"""The bounds that `min` and `max` put on the params."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.shapes import cell_name, respelt_cell
from xcd.dsl.errors import UsageError, did_you_mean
from xcd.learning.options import FitOptions
from xcd.learning.segments import Floats


@dataclass(frozen=True)
class Limits:
    """A bound for each param's cell, which is infinite where there is none."""

    lower: Floats
    upper: Floats

    def __bool__(self) -> bool:
        return bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    def clip(self, theta: Theta) -> Theta:
        return np.clip(theta, self.lower, self.upper)

    def settled(self, theta: Theta, near: float = 1e-12) -> Theta:
        """With each param that is beyond a bound, or near it, put on it."""
        return np.select([theta < self.lower + near, theta > self.upper - near], [self.lower, self.upper], theta)

    def reached(self, theta: Theta) -> NDArray[np.bool_]:
        return (theta <= self.lower) | (theta >= self.upper)

    def blocks(self, theta: Theta, direction: Floats) -> NDArray[np.bool_]:
        """Which params are at a bound that this direction would cross."""
        return ((theta <= self.lower) & (direction < 0)) | ((theta >= self.upper) & (direction > 0))

    def ahead(self, direction: Floats) -> Floats:
        """The bound that each param is heading for."""
        return np.where(direction < 0, self.lower, self.upper)

    def room(self, theta: Theta, direction: Floats) -> Floats:
        """The multiple of a direction that takes each param to its bound."""
        lengths = np.full(len(theta), np.inf)
        np.divide(self.ahead(direction) - theta, direction, out=lengths, where=direction != 0)
        return lengths


def cell_names(model: GroundModel) -> list[str]:
    return [cell_name(name, cell) for name, param in model.params.items() for cell in param.shape.cells()]


def limits_of(model: GroundModel, options: FitOptions) -> Limits:
    limits = Limits(_side(model, "min", options.min, -np.inf), _side(model, "max", options.max, np.inf))
    for at in np.flatnonzero(limits.lower > limits.upper)[:1]:
        name, lower, upper = cell_names(model)[at], limits.lower[at], limits.upper[at]
        raise UsageError(f"the min of `{name}` is {lower:g}, which is above its max of {upper:g}")
    return limits


def _side(model: GroundModel, role: str, given: Mapping[str, float] | None, default: float) -> Floats:
    """A cell's own bound wins over its param's."""
    bounds, by_cell = np.full(len(model.start), default), {}
    for name, bound in (given or {}).items():
        if param := model.params.get(name):
            bounds[param.offset : param.offset + param.shape.size] = bound
        else:
            by_cell[name] = bound
    cells = {name: at for at, name in enumerate(cell_names(model))} if by_cell else {}
    for written, bound in by_cell.items():
        name = respelt_cell(written, cells)
        if name not in cells:
            hint = did_you_mean(name, cells if "[" in name else model.params)
            hint = hint or f"its params are {', '.join(model.params) or 'none'}"
            raise UsageError(f"there is a {role} for `{written}`, but the model has no such param or cell; {hint}")
        bounds[cells[name]] = bound
    return bounds
