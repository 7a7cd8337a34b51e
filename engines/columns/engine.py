"""Column generation as an engine. It keeps its work from one turn to the next."""

from __future__ import annotations

from functools import cached_property

from numpy.random import SeedSequence, default_rng

from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import Interrupted, NoSolution, OutOfBudget, Unsupported
from xcd.engines.base import Best, Engine, Report, Settings
from xcd.engines.columns.cells import Cells
from xcd.engines.columns.neighbourhoods import Neighbourhoods
from xcd.engines.columns.networks import Network, network
from xcd.engines.columns.pricing import Pricing
from xcd.engines.columns.search import Search
from xcd.engines.columns.split import split
from xcd.engines.columns.ties import Ties
from xcd.engines.shared.parts import Part, parts_of
from xcd.engines.shared.starts import best_known

_MOST_EDGES = 2e7
_BYTES_AN_EDGE = 64


class ColumnsEngine(Engine):
    """It may be asked under one `theta` only."""

    name = "columns"

    def __init__(self, model: GroundModel, settings: Settings) -> None:
        super().__init__(model, settings)
        self._cut, self._cells = split(model), Cells(structure_of(model).domains)
        self._networks: list[Network] = []
        self._search: Search | None = None

    def resumed(self, settings: Settings) -> Engine:
        self.settings = settings
        return self

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        search = self._search = self._search or self._prepared(theta, seed)
        if (start := best_known(self.model, self.settings, theta)) is not None:
            search.offer(self._cells.of_row(start), float(self.model.score(start[None], theta)[0]))
        try:
            search.run(self.settings.budget)
        except OutOfBudget:
            pass  # The best so far is the answer.
        except KeyboardInterrupt:
            raise Interrupted(None if search.taken is None else self._answer(search)) from None
        return self._answer(search)

    def _answer(self, search: Search) -> Best:
        if search.taken is None:
            if search.finished:
                raise NoSolution("no assignment satisfies the constraints")
            raise OutOfBudget("column generation found no solution in its time")
        row: Assignments = self._cells.row(search.taken).astype(self.model.dtype)
        method = f"column generation over {len(self._parts):,} parts"
        details = {"parts": len(self._parts), "branches": search.branches}
        if search.finished:
            return Best(row, True, Report(self.name, "exact", f"proved best by {method}", details))
        return Best(row, False, Report(self.name, "estimate", f"the best that {method} found", details), search.bound)

    @cached_property
    def _parts(self) -> list[Part]:
        return parts_of(self._cut.inside, self._cut.groups)

    def _prepared(self, theta: Theta, seed: SeedSequence) -> Search:
        budget, networks = self.settings.budget, self._networks
        for part in self._parts[len(networks) :]:
            try:
                networks.append(network(part, self._cells, theta, budget))
            except OutOfBudget as refusal:
                budget.check_time()
                raise Unsupported(f"a part is too large for column generation: {refusal}") from None
            if sum(len(one.source) for one in networks) > min(_MOST_EDGES, budget.memory / _BYTES_AN_EDGE):
                raise Unsupported("the parts together are too large for column generation")
        pricing = Pricing(networks, max(map(len, self._cut.groups)), self._cells.blank)
        ties = Ties(self._cut, structure_of(self.model), self._cells, theta, budget)
        return Search(self._cells, pricing, ties, Neighbourhoods(self._cells, self._cut.groups, default_rng(seed)))
