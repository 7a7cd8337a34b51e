"""Building a whole diagram within a limit on its edges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from xcd.compiler.budget import Budget
from xcd.dsl.errors import OutOfBudget
from xcd.engines.diagram.prepared import PreparedModel
from xcd.engines.diagram.program import Program
from xcd.engines.diagram.step import Layer
from xcd.engines.shared.race import Attempt, Cost, race

# What the passes keep for each edge, beside the layers themselves.
_PASS_BYTES = 16
# The first order runs alone for this many edges a step, and then does this many for each edge of a rival.
_HEAD_START = 2000
_HANDICAP = 3
_GROWTH = 1.3
EDGES_A_SECOND = 7e6
# A step over wide states takes as long as an edge for each so many bytes that it works on.
_BYTES_AN_EDGE = 128
_SECONDS_A_STEP = 3e-4
_LOOK_AHEAD = 256


class TooLarge(OutOfBudget):
    """The diagram outgrew its edges or its memory; there may be time left for something else."""


class NeedsEdges(TooLarge):
    """The next layer would take the diagram past its limit, to at least `edges`. It can go on under a higher one."""

    def __init__(self, edges: float) -> None:
        super().__init__(f"the layered diagram needs more than {int(edges):,} edges")
        self.edges = edges


@dataclass(eq=False)
class Diagram:
    """Once `finished`, no `layers` means no solution. `work` is in plain edges, and keeps to `max_edges`."""

    program: Program
    budget: Budget
    max_edges: float
    layers: list[Layer] = field(default_factory=list)
    edges: int = 0
    work: int = 0
    nbytes: int = 0
    finished: bool = False

    def __post_init__(self) -> None:
        self._frontier = self.program.start()
        self._held_elsewhere = self._step_bytes = 0

    def grow(self, held_elsewhere: int = 0) -> None:
        """Add one layer."""
        at, self._held_elsewhere, self._step_bytes = len(self.layers), held_elsewhere, 0
        grown = self.program.steps[at].expand(at, self._frontier, self._guard)
        if grown is None:
            self.layers, self.finished = [], True
            return
        layer, self._frontier = grown
        self.layers.append(layer)
        self.edges += len(layer.source)
        self.work += max(len(layer.source), self._step_bytes // _BYTES_AN_EDGE)
        self.nbytes += layer.nbytes + _PASS_BYTES * len(layer.source)
        self.finished = len(self.layers) == len(self.program.steps)

    def complete(self, held_elsewhere: int = 0) -> Diagram:
        while not self.finished:
            self.grow(held_elsewhere)
        return self

    def _guard(self, edges: int, nbytes: int) -> None:
        self.budget.check_time()
        if self._held_elsewhere + self.nbytes + self._frontier.words.nbytes + nbytes > self.budget.memory:
            raise TooLarge("the layered diagram does not fit the memory limit")
        # A step cannot be interrupted, and its work is in proportion to its bytes.
        if nbytes > 3e8 * (self.budget.seconds_left + 1):
            raise TooLarge("the layered diagram cannot be built within the time limit")
        if self.edges + edges >= 2**31:
            raise TooLarge("the layered diagram has too many edges to number")
        self._step_bytes = max(self._step_bytes, nbytes)
        room, needed = self.max_edges - self.work, float(max(edges, nbytes // _BYTES_AN_EDGE))
        if edges * _LOOK_AHEAD > room:
            needed = max(needed, self._foreseen(edges))
        if needed > room:
            raise NeedsEdges(self.work + needed)

    def _foreseen(self, edges: int) -> float:
        """A low guess at the edges to come: a growing diagram stays wide for a good part of its open stretch."""
        at, bits = len(self.layers), self.program.bits
        if not at or edges <= len(self.layers[-1].source):
            return edges
        ahead = bits[at : at + _LOOK_AHEAD]
        stretch = next((steps for steps, width in enumerate(ahead) if width < bits[at - 1]), len(ahead))
        return edges * stretch / 4


def build(prepared: PreparedModel, spent: float, risk: float) -> Attempt[Diagram]:
    """Race the orders of the variables, since no measure tells beforehand how many states will really occur."""
    racing: list[Diagram] = []

    def along(order: Sequence[int], first: bool) -> Attempt[Diagram]:
        own_risk = risk if first else risk * _HANDICAP
        setup = spent + _SECONDS_A_STEP * len(order)
        edges = _HEAD_START * (len(order) + 1)
        yield Cost(setup + (0 if first else edges / EDGES_A_SECOND), risk=own_risk)
        diagram = Diagram(prepared.program(order), prepared.budget, edges // 8)
        racing.append(diagram)
        try:
            while not diagram.finished:
                try:
                    diagram.grow(sum(other.nbytes for other in racing if other is not diagram))
                except NeedsEdges as need:
                    diagram.max_edges = max(need.edges, diagram.max_edges * _GROWTH)
                    yield Cost(setup + diagram.max_edges / EDGES_A_SECOND, risk=own_risk)
        finally:
            racing.remove(diagram)
        return diagram

    entrants = {f"order {at}": along(order, at == 0) for at, order in enumerate(prepared.orders)}
    return race(entrants, prepared.budget)
