"""Each part's solutions as the paths of a network."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.budget import Budget
from xcd.compiler.model import Theta
from xcd.dsl.errors import NoSolution
from xcd.engines.columns.cells import Cells, Indices, Reals
from xcd.engines.diagram.build import EDGES_A_SECOND, Diagram, build
from xcd.engines.diagram.prepared import PreparedModel
from xcd.engines.shared.parts import Part
from xcd.engines.shared.race import within

_MOST_SECONDS_A_PART = 1e7 / EDGES_A_SECOND

Numbers = NDArray[np.int32]


class Network(NamedTuple):
    """Its edges come after all those into their source. Paths run from node 0 to the last."""

    source: Numbers
    target: Numbers
    cell: Numbers
    score: Reals
    # The most by which a path's score can differ from 0.
    reach: float


def network(part: Part, cells: Cells, theta: Theta, budget: Budget) -> Network:
    prepared = PreparedModel(part.model, budget, recode=False)
    if not prepared.rules.impossible:
        diagram = within(build(prepared, 0.0, 1.0), lambda cost: cost.seconds <= _MOST_SECONDS_A_PART)
        if diagram.layers:
            return _reduced(diagram, part, cells, theta)
    raise NoSolution("no assignment satisfies the constraints")


def _reduced(diagram: Diagram, part: Part, cells: Cells, theta: Theta) -> Network:
    """States with the same futures become one node, and those with none go. That leaves a tenth or so."""
    layers, node_of = diagram.layers, np.zeros(1, dtype=np.int64)
    pieces: list[tuple[Indices, Indices, Indices, Reals]] = []
    # Nodes are numbered from the last at first.
    first_target, nodes, reach = 0, 1, 0.0
    for at in reversed(range(len(layers))):
        layer, step = layers[at], diagram.program.steps[at]
        places, scores = layer.labels.places, layer.labels.scores(theta)
        distinct, kind = np.unique(scores, return_inverse=True)
        futures = np.full((layers[at - 1].size if at else 1, len(step.values)), -1)
        targets = node_of[layer.target]
        futures[layer.source, places[layer.label]] = np.where(
            targets < 0, -1, targets * len(distinct) + kind[layer.label]
        )
        futures, node_of = _distinct_rows(futures)
        source, place = np.nonzero(futures >= 0)
        target, kind = np.divmod(futures[source, place], len(distinct))
        taken = cells.of_values(part.columns[step.variable], step.values) if at else np.array([cells.blank])
        pieces.append((nodes + source, first_target + target, taken[place], distinct[kind]))
        first_target, nodes, reach = nodes, nodes + len(futures), reach + float(abs(distinct[kind]).max(initial=0))
    source, target, cell, score = map(np.concatenate, zip(*pieces[::-1], strict=True))
    return Network(
        (nodes - 1 - source).astype(np.int32),
        (nodes - 1 - target).astype(np.int32),
        cell.astype(np.int32),
        score,
        reach,
    )


def _distinct_rows(futures: Indices) -> tuple[Indices, Indices]:
    """Those that lead anywhere, and each row's number among them or -1."""
    alive = np.flatnonzero(futures.max(axis=1) >= 0)
    order = alive[np.lexsort(futures[alive].T)]
    is_new = np.ones(len(order), dtype=bool)
    is_new[1:] = (futures[order[1:]] != futures[order[:-1]]).any(axis=1)
    numbers = np.full(len(futures), -1)
    numbers[order] = is_new.cumsum() - 1
    return futures[order[is_new]], numbers
