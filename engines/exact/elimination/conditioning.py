"""Elimination in less memory: once for each assignment of a few variables that lie in the largest tables."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from dataclasses import replace

from xcd.compiler.build import Builder
from xcd.compiler.model import Constraint, GroundModel
from xcd.engines.base import Engine, Report, Settings
from xcd.engines.exact.elimination.engine import EliminationEngine, Layout, TablesTooLarge, require_room
from xcd.engines.exact.elimination.plan import Schedule
from xcd.engines.exact.mixture import Mixture

_MOST_CASES = 64


def eliminate(model: GroundModel, settings: Settings, layout: Layout, total_only: bool) -> Engine:
    try:
        return EliminationEngine(model, settings, layout, total_only)
    except TablesTooLarge:
        if not (cutset := _cutset(model, settings, layout, total_only)):
            raise
    # Only one case has its tables in memory at a time.
    builder, cases = Builder(), []
    for values in itertools.product(*(layout.graph.values(index).tolist() for index in cutset)):
        pins = [builder.equals(model.variables[index], value) for index, value in zip(cutset, values, strict=True)]
        case = replace(model, constraints=(*model.constraints, *map(Constraint, pins)))
        own = Layout(case, settings, layout.most_cells, hint=layout.search.best.variables)
        # The order was searched for once, and the cases together get little more.
        own.search.most_steps //= _MOST_CASES
        cases.append(EliminationEngine(case, settings, own, total_only))
    method, details = f"variable elimination in {len(cases)} cases", {"method": "elimination", "cases": len(cases)}
    return Mixture(model, settings, cases, Report("exact", "exact", method, details))


def _cutset(model: GroundModel, settings: Settings, layout: Layout, total_only: bool) -> list[int]:
    """Variables whose values, once fixed, let the tables fit; none if there would be too many cases or cells."""
    graph, order = layout.graph, layout.search.best.variables
    sizes, cutset, cases = list(graph.sizes), list[int](), 1
    while cases <= _MOST_CASES:
        plan = Schedule(graph.offsets, graph.cells, sizes, order, settings.budget)
        cliques = [(math.prod(batch.clique), row) for batch in plan.batches for row in batch.variables.tolist()]
        if cases * sum(cells for cells, _ in cliques) > 2 * layout.most_cells:
            break
        try:
            require_room(plan, cases * graph.cells, not total_only, settings.budget)
        except TablesTooLarge:
            load: Counter[int] = Counter()
            for cells, variables in cliques:
                load.update({index: cells for index in variables if index < len(model.variables) and sizes[index] > 1})
            if not load:
                break
            cutset.append(load.most_common(1)[0][0])
            cases, sizes[cutset[-1]] = cases * sizes[cutset[-1]], 1
        else:
            return cutset
    return []
