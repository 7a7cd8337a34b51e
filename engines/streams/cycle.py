"""Samples of which none comes again until all have come."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.build import Builder
from xcd.compiler.domain import Domain
from xcd.compiler.draws import Path
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node
from xcd.dsl.errors import NoSolution
from xcd.engines.base import Draws, Report
from xcd.engines.shared.reports import merged
from xcd.engines.streams.stream import Item, Setup, Stream

# So many samples are passed over before the model is compiled anew without the values that were used.
_MOST_PASSED_OVER = 200
_LARGEST_BATCH = 4096


class Cycle:
    """The values that the `identity` nodes have had since it last began. With no nodes, nothing is ever used up."""

    def __init__(self, identity: Sequence[Node]) -> None:
        self._identity = identity
        self.used: set[tuple[int, ...]] = set()
        self.number = 0

    def take(self, item: Item) -> None:
        if self._identity:
            self.used.add(item.identity)

    def start_again(self) -> None:
        self.used, self.number = set(), self.number + 1

    def without_used(self, model: GroundModel) -> GroundModel:
        """Values that differ only in the widest node share a rule."""
        if not self.used:
            return model
        builder, nodes = Builder(), self._identity
        widest = max(range(len(nodes)), key=lambda at: nodes[at].width)
        others, groups = [*nodes[:widest], *nodes[widest + 1 :]], dict[tuple[int, ...], list[int]]()
        for values in sorted(self.used):
            groups.setdefault((*values[:widest], *values[widest + 1 :]), []).append(values[widest])
        rules = []
        for start, ends in groups.items():
            same = [*map(builder.equals, others, start), builder.within(nodes[widest], Domain.of(ends))]
            rules.append(builder.negation(builder.conjunction(same)))
        return model.requiring(rules, "no value comes twice")


class Source:
    """A model's samples that a cycle has not used. When none is left, it starts the cycle again."""

    def __init__(self, model: GroundModel, setup: Setup, seed: SeedSequence) -> None:
        self._model, self._setup, self._seed = model, setup, seed
        self._whole = self._stream = Stream(model, setup, seed.spawn(1)[0])
        self._cycle_number = 0
        # Values that were once proven to leave no other.
        self._all: set[tuple[int, ...]] | None = None

    def next(self, cycle: Cycle, path: Path = ()) -> Item:
        """With a `path`, the draws have already picked those bins, as `Stream.resumed` takes them."""
        if cycle.number != self._cycle_number:
            self._stream, self._cycle_number = self._whole, cycle.number
        if not cycle.used:
            return self._stream.resumed(path) if path else self._stream.next()
        if self._all is None or not self._all <= cycle.used:
            try:
                return self._unused(cycle, path)
            except NoSolution:
                pass
        item = self._whole.next()
        if self._all is None or len(cycle.used) < len(self._all):
            self._all = cycle.used
        cycle.start_again()
        return item

    def _unused(self, cycle: Cycle, path: Path) -> Item:
        """The bins that were drawn stay through every sample that is passed over."""
        if not path:
            item = self._stream.next()
            path = item.path
            for _ in range(_MOST_PASSED_OVER):
                if item.path == path and item.identity not in cycle.used:
                    return item
                item = self._stream.next()
        narrower = Stream(cycle.without_used(self._model), self._setup, self._seed.spawn(1)[0])
        item, self._stream = narrower.resumed(path), narrower
        return item


def without_repeats(model: GroundModel, setup: Setup, count: int, seed: SeedSequence) -> Iterator[Draws]:
    """So many samples, in batches as an engine gives them. The `setup` must read each row as itself."""
    source, cycle = Source(model, setup, seed), Cycle(setup.identity)
    reports: list[Report] = []
    done = 0
    while done < count:
        rows = []
        # Batches stay small beside what is finished, so that a time limit loses little.
        for _ in range(min(count - done, 1 + done // 8, _LARGEST_BATCH)):
            setup.settings.budget.check_time()
            cycle.take(item := source.next(cycle))
            rows.append(item.value.astype(model.dtype, copy=False))
            if not reports or item.report is not reports[-1]:
                reports = [merged([*reports, item.report]), item.report]
        done += len(rows)
        cycles = f" within each of {cycle.number + 1:,} cycles" * bool(cycle.number)
        method, details = f"{reports[0].method}; no repeat{cycles}", {**reports[0].details, "cycles": cycle.number + 1}
        yield Draws(np.stack(rows), replace(reports[0], method=method, details=details))
