"""What a global constraint is: a truth value over many arguments that stays whole, because some methods exploit it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.build import TRUE, Builder
from xcd.compiler.domain import Domain
from xcd.compiler.milp.linear import Linear
from xcd.compiler.milp.parity import Equations
from xcd.compiler.milp.program import Program
from xcd.compiler.nodes import Node

Column = NDArray[Any]


class Total(NamedTuple):
    """A rule beside a global: its arguments, times these `weights`, add up to a value that is `allowed`."""

    weights: list[int]
    allowed: Domain


class Fold:
    """An operation that takes in its arguments a few at a time, so that a diagram's state holds one running value.

    `reads[t]` are the nodes needed at step t. Between steps the running value is in `range(size)`; with no `size` it
    is any value that sorts. A fold with no `node` is a constraint.
    """

    node: Node | None
    reads: dict[int, list[Node]]
    size: int | None
    # About how many columns of machine words a step works on.
    columns = 3

    def advance(self, step: int, before: Column | None, columns: Mapping[Any, Column], places: Column) -> Column:
        """The running value after this step, or the node's value after the last. `places` index the step's values."""
        raise NotImplementedError

    def holds(self, running: Column) -> Column:
        """Where the fold can still come out true."""
        return np.asarray(running != 0)


class LazyRows(Protocol):
    """A required global in a MILP: written all at once, or cut by cut as points break it."""

    def add_all(self, program: Program) -> None: ...

    def add_cuts(self, program: Program, point: list[int], equations: Equations) -> bool:
        """False if the point obeys the constraint."""


@dataclass(eq=False, slots=True, repr=False)
class Global(Node):
    """A subclass gives the first three methods, and then works in every engine and lowering.

    The rest are native forms. Each is optional, and only makes some method faster.
    """

    # Whether it compares its arguments value by value, so that an indicator for each value suits them.
    by_value: ClassVar[bool] = False
    # Whether it says just that no two of its arguments are equal.
    distinct: ClassVar[bool] = False

    def value(self, args: Sequence[Column]) -> Column:
        """Whether it holds, for many values of the arguments at once."""
        raise NotImplementedError

    def rebuilt(self, builder: Builder, args: Sequence[Node]) -> Node:
        """The same constraint on other arguments."""
        raise NotImplementedError

    def decomposed(self, builder: Builder) -> Node:
        """The same truth value in plain nodes."""
        raise NotImplementedError

    @property
    def added_entries(self) -> int:
        """About how many arguments the nodes of its decomposition have, if those are far more than its own."""
        return 0

    def linearised(self, builder: Builder) -> Node:
        """The same truth value in the plain nodes that suit a MILP."""
        return self.decomposed(builder)

    def milp_rows(self, value_of: Callable[[Node], Linear]) -> LazyRows | None:
        """Rows that require it to hold."""
        return None

    def implied_on(self, builder: Builder, known: Callable[[Node], bool]) -> Node:
        """What it implies about its `known` arguments alone, by which a listing drops partial solutions."""
        return TRUE

    def fold(self, when: Mapping[Any, int], required: bool, totals: Sequence[Total]) -> Fold | None:
        """Its state machine, given the step that settles each argument, and any rules on their `totals`."""
        return None

    def neighbourhoods(self) -> Sequence[Sequence[Node]]:
        """Groups of arguments that its fold should meet close together."""
        return ()
