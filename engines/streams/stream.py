"""A model that is compiled once, and whose samples are drawn ahead in batches."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from numpy.random import SeedSequence

from xcd.compiler.draws import Path
from xcd.compiler.evaluate import Assignments, Evaluator
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node
from xcd.engines.base import Engine, Report, Settings
from xcd.engines.draws.engine import choose_under_draws
from xcd.engines.draws.tree import BinTree, given
from xcd.engines.shared.reports import merged

# An engine is chosen for so many samples, whatever the first batch is.
_EXPECTED = 1000
_FIRST_BATCH, _GROWTH, _LARGEST_BATCH, _CELLS_A_BATCH = 64, 4, 1 << 13, 1 << 19


class Item(NamedTuple):
    """A sample as the caller wants it, the bins that it is in, and what tells it from another."""

    value: Any
    path: Path
    identity: tuple[int, ...]
    report: Report


@dataclass(frozen=True)
class Setup:
    """What all the streams of one sampler share. `read` turns rows into values, and `identity` tells them apart."""

    engine: str
    settings: Settings
    theta: Theta
    read: Callable[[Assignments], Sequence[Any]]
    identity: Sequence[Node] = ()


class Itemiser:
    """Makes items of a model's solutions. Each is checked on the way, unless it `has_passed` this very model."""

    def __init__(self, model: GroundModel, setup: Setup) -> None:
        self._model, self._setup = model, setup
        self._evaluator = Evaluator([*(draw.key for draw in model.draws), *setup.identity])

    def __call__(self, rows: Assignments, report: Report, has_passed: bool = False) -> list[Item]:
        if not has_passed and not self._model.valid(rows).all():
            raise AssertionError(f"the {report.engine} engine gave an invalid assignment, which is a bug in xcd")
        columns, draws = [column.tolist() for column in self._evaluator(rows)], len(self._model.draws)
        keys = zip(*columns, strict=True) if columns else [()] * len(rows)
        values = self._setup.read(rows)
        return [Item(value, own[:draws], own[draws:], report) for value, own in zip(values, keys, strict=True)]


class Stream:
    """Independent samples without end. Whatever interrupts it, it goes on afterwards."""

    def __init__(self, model: GroundModel, setup: Setup, seed: SeedSequence) -> None:
        self._model, self._setup, self._seed = model, setup, seed
        self._ready: list[Item] = []
        self._batches: Iterator[list[Item]] | None = None

    def next(self) -> Item:
        if not self._ready:
            batches, self._batches = self._batches or self._drawn(), None
            self._ready, self._batches = next(batches)[::-1], batches
        return self._ready.pop()

    def resumed(self, path: Path) -> Item:
        """One sample whose draws first picked `path` on a looser model, as in `BinTree.pick_again`."""
        model, setup = self._model, self._setup
        if not path:
            return self.next()
        tree = BinTree(model, setup.settings, setup.theta)
        rest = given(model, tree.longest_start(path))
        batch = next(self._engine(rest, 1).sample(setup.theta, 1, self._seed.spawn(1)[0]))
        report = replace(merged([batch.report, *tree.doubts.values()]), method=batch.report.method)
        return self._itemiser(batch.rows, report)[0]

    @cached_property
    def _itemiser(self) -> Itemiser:
        return Itemiser(self._model, self._setup)

    def _engine(self, model: GroundModel, samples: int) -> Engine:
        setup = self._setup
        return choose_under_draws(setup.engine, model, setup.settings, "sample", setup.theta, samples)

    def _drawn(self) -> Iterator[list[Item]]:
        engine, size = self._engine(self._model, _EXPECTED), _FIRST_BATCH
        largest = max(_FIRST_BATCH, min(_LARGEST_BATCH, _CELLS_A_BATCH // (len(self._model.variables) + 1)))
        while True:
            for batch in engine.sample(self._setup.theta, size, self._seed.spawn(1)[0]):
                if len(batch.rows):
                    yield self._itemiser(batch.rows, batch.report)
            size = min(_GROWTH * size, largest)
