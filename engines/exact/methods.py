"""The exact methods in the order in which they are worth trying on a model."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines.base import Engine, Settings, Task
from xcd.engines.exact.effort import Effort
from xcd.engines.exact.listing import ListingEngine
from xcd.engines.exact.traits import Traits, traits
from xcd.engines.shared.race import within

if TYPE_CHECKING:
    from xcd.engines.exact.elimination.engine import Layout

Attempt = Callable[[], Engine]

_LISTING, _ELIMINATION = "listing its solutions", "variable elimination"
_DIAGRAM, _CLAUSES = "a layered diagram", "compiling its clauses"
_FEW_VARIABLES = 40
_SHORT_PATH, _NARROW_PATH = 200, 16
_FEW_ROWS = 1 << 14
_CHEAP_CELLS = 3e6
_CHEAP_CELLS_A_VARIABLE = 3000
# Past this length, an `alldifferent` as pairs makes a table that no machine holds.
_LONGEST_TABLED_ALLDIFFERENT = 12


@dataclass
class Methods:
    """Each method is imported when it is tried. `asked` are the nodes whose marginals will be wanted."""

    model: GroundModel
    settings: Settings
    effort: Effort
    asked: Sequence[Node] = ()
    solve_part: Callable[[GroundModel, Settings], Engine] | None = None

    def first_that_fits(self) -> tuple[str, Engine]:
        too_large, unfit = {}, ""
        for name, attempt in self._attempts():
            try:
                return name, attempt()
            except OutOfBudget as refusal:
                self.settings.budget.check_time()
                too_large[name] = str(refusal)
            except Unsupported as refusal:
                unfit = str(refusal)
        if not too_large:
            raise Unsupported(f"no exact method takes this model: {unfit}")
        raise OutOfBudget(f"too large for an exact answer: {'; '.join(list(too_large.values())[-2:])}")

    def _attempts(self) -> Iterator[tuple[str, Attempt]]:
        """First what is cheap to try, then the parts one by one, then the one or two methods that suit the model."""
        model, kind = self.model, self._traits
        if len(model.variables) <= _FEW_VARIABLES and (not kind.clausal or kind.bits <= math.log2(_FEW_ROWS)):
            yield _LISTING, partial(ListingEngine, model, self.settings, _FEW_ROWS)
        if kind.logdet:
            yield "the eigenvalues of its kernel", self._spectral
        elif kind.counting and (self._long_or_wide or not self._cheap_tables):
            yield "passes over its network of paths", self._paths
        if self._cheap_tables:
            yield _ELIMINATION, self.elimination
        if self.solve_part and kind.counting:
            from xcd.engines.exact.components import ProductEngine, split

            if pieces := split(model):
                product = partial(ProductEngine, model, self.settings, pieces, self.solve_part)
                yield f"solving its {len(pieces.parts):,} independent parts apart", product
                return
        yield from self._long_attempts()

    def _long_attempts(self) -> Iterator[tuple[str, Attempt]]:
        effort, kind = self.effort, self._traits
        if kind.logdet:
            yield _LISTING, self.listing
        elif self.model.projected:
            yield _CLAUSES, self._clauses
            if not kind.clausal:
                yield _LISTING, self.listing
        elif kind.clausal and kind.literal_weights:
            yield _CLAUSES, self._clauses
            if self._cells <= effort.cells:
                yield _ELIMINATION, self.elimination
        elif kind.counting:
            if self._cells <= effort.cells:
                yield _DIAGRAM, partial(self.diagram, Effort.of_cells(self._cells / 2))
                yield _ELIMINATION, self.elimination
            yield _DIAGRAM, self.diagram
            if effort.cells < self._cells < math.inf:
                yield _ELIMINATION, self.elimination
        else:
            yield _ELIMINATION, self.elimination
            if self.model.constraints or self._layout is None:
                yield _DIAGRAM, partial(self.diagram, Effort(effort.seconds / 4))
            if self.model.constraints:
                yield _CLAUSES, partial(self._clauses, Effort(effort.seconds / 4))

    @cached_property
    def _traits(self) -> Traits:
        return traits(self.model)

    @cached_property
    def _layout(self) -> Layout | None:
        kind = self._traits
        if kind.logdet or self.model.projected or kind.longest_alldifferent > _LONGEST_TABLED_ALLDIFFERENT:
            return None
        from xcd.engines.exact.elimination.engine import Layout

        try:
            return Layout(self.model, self.settings, self.effort.cells)
        except Unsupported:
            return None

    @property
    def _cells(self) -> float:
        return self._layout.cells if self._layout else math.inf

    @property
    def _long_or_wide(self) -> bool:
        """An alignment's tables grow with the square of its width, and its network only with the width."""
        variables = self.model.variables
        return len(variables) > _SHORT_PATH or all(variable.width > _NARROW_PATH for variable in variables)

    @property
    def _cheap_tables(self) -> bool:
        return self._cells <= _CHEAP_CELLS + _CHEAP_CELLS_A_VARIABLE * len(self.model.variables)

    def listing(self) -> Engine:
        return ListingEngine(self.model, self.settings, self.effort.rows)

    def elimination(self) -> Engine:
        from xcd.engines.exact.elimination.conditioning import eliminate

        if self._layout is None:
            raise Unsupported("the model has no form as small tables")
        return eliminate(self.model, self.settings, self._layout, self.effort.total_only)

    def diagram(self, effort: Effort | None = None) -> Engine:
        if self.model.projected:
            raise Unsupported("a layered diagram cannot count a projection")
        from xcd.engines.exact.diagram import DiagramEngine

        return DiagramEngine(self.model, self.settings, (effort or self.effort).edges)

    def _clauses(self, effort: Effort | None = None) -> Engine:
        from xcd.engines.exact.clauses.engine import ClauseEngine

        return ClauseEngine(self.model, self.settings, effort or self.effort, self.asked)

    def _paths(self) -> Engine:
        from xcd.engines.exact.paths.engine import attempt

        seconds = min(self.effort.seconds, max(1.0, Effort.of_cells(self._cells).seconds))
        task = Task(self.model, self.settings, "count", self.model.start)
        return within(attempt(task), lambda cost: cost.seconds <= seconds)

    def _spectral(self) -> Engine:
        from xcd.engines.exact.spectral import SpectralEngine

        return SpectralEngine(self.model, self.settings)
