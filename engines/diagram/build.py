"""Building a whole diagram within a limit on its edges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from xcd.compiler.budget import Budget
from xcd.dsl.errors import OutOfBudget
from xcd.engines.diagram.problem import Problem
from xcd.engines.diagram.program import Program
from xcd.engines.diagram.step import Layer

# What the passes keep for each edge, beside the layers themselves.
_PASS_BYTES = 16
# The first order runs alone for this many edges a step, and then does this many for each edge of a rival.
_HEAD_START = 2000
_HANDICAP = 3
_LOOK_AHEAD = 256


class TooLarge(OutOfBudget):
    """The diagram outgrew its edges or its memory; there may be time left for something else."""


@dataclass(eq=False)
class Diagram:
    """Once `finished`, no `layers` means no solution."""

    program: Program
    budget: Budget
    max_edges: float
    layers: list[Layer] = field(default_factory=list)
    edges: int = 0
    nbytes: int = 0
    finished: bool = False

    def __post_init__(self) -> None:
        self._frontier = self.program.start()
        self._held_elsewhere = 0

    def grow(self, held_elsewhere: int = 0) -> None:
        """Add one layer."""
        at, self._held_elsewhere = len(self.layers), held_elsewhere
        grown = self.program.steps[at].expand(at, self._frontier, self._guard)
        if grown is None:
            self.layers, self.finished = [], True
            return
        layer, self._frontier = grown
        self.layers.append(layer)
        self.edges += len(layer.source)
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
        room = min(self.max_edges, 2**31 - 1) - self.edges
        if max(edges, nbytes // 2000) > room or (edges * _LOOK_AHEAD > room and self._foreseen(edges) > room):
            raise TooLarge(f"the layered diagram needs more than {int(room) + self.edges:,} edges")

    def _foreseen(self, edges: int) -> float:
        """A low guess at the edges to come: a growing diagram stays wide for a good part of its open stretch."""
        at, bits = len(self.layers), self.program.bits
        if not at or edges <= len(self.layers[-1].source):
            return edges
        ahead = bits[at : at + _LOOK_AHEAD]
        stretch = next((steps for steps, width in enumerate(ahead) if width < bits[at - 1]), len(ahead))
        return edges * stretch / 4


def build(problem: Problem, max_edges: float) -> Diagram:
    """Race the problem's orders, since no measure tells beforehand how many states will really occur."""
    waiting = list(problem.orders)
    racing: list[Diagram] = []
    favourite = None
    while True:
        if waiting and (not racing or racing[0].edges > _HEAD_START * len(racing[0].program.steps)):
            racing.append(Diagram(problem.program(waiting.pop(0)), problem.budget, max_edges))
            favourite = favourite or racing[0].program
        diagram = min(racing, key=lambda one: one.edges * (1 if one.program is favourite else _HANDICAP))
        try:
            diagram.grow(_bytes(racing) - diagram.nbytes)
        except TooLarge:
            racing.remove(diagram)
            if not racing and not waiting:
                raise
        if diagram.finished:
            return diagram


def _bytes(diagrams: Sequence[Diagram]) -> int:
    return sum(diagram.nbytes for diagram in diagrams)
