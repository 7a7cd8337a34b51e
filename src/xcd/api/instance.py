"""A ground model under some params: what a question is put to."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from xcd.compiler.model import GroundModel, Theta
from xcd.engines.base import Settings

if TYPE_CHECKING:
    from xcd.engines.queries.soft import Dropped


@dataclass(frozen=True)
class Instance:
    """The `warnings` are from reading the params. If the model has soft rules, `dropped` says which gave way."""

    ground: GroundModel
    theta: Theta
    warnings: tuple[str, ...] = ()
    dropped: Dropped | None = None

    def settled(self, settings: Settings) -> Instance:
        """With each soft rule made a constraint, or dropped."""
        if not self.ground.soft:
            return self
        from xcd.engines.queries.soft import settle

        ground, dropped = settle(self.ground, settings, self.theta)
        return replace(self, ground=ground, dropped=dropped)
