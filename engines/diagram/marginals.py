"""Distributions of nodes over a whole diagram."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.evaluate import Assignments, Column, Evaluator, compute
from xcd.compiler.model import Theta
from xcd.compiler.nodes import Node
from xcd.engines.base import Distribution
from xcd.engines.diagram.build import Diagram, TooLarge
from xcd.engines.diagram.labels import Reals
from xcd.engines.diagram.passes import Weighted
from xcd.engines.diagram.prepared import PreparedModel
from xcd.engines.diagram.program import Program
from xcd.engines.shared.tally import distribution

# Values with their probabilities; a value may come more than once.
Masses = tuple[Column, Reals]

_SPARE_EDGES = 6_000_000
_FEW_BITS = 8


def place_masses(weighted: Weighted, program: Program) -> list[Reals]:
    """For each step, the probability of each of its values."""
    found = zip(weighted.layers, weighted.masses(), program.steps, strict=True)
    return [np.asarray(np.bincount(layer.labels.places, mass, len(step.values)), float) for layer, mass, step in found]


def beyond_single_variables(prepared: PreparedModel, nodes: Sequence[Node]) -> list[Node]:
    local, images = prepared.rules.local, prepared.recoded.image(nodes)
    local.add(images)
    pairs = zip(nodes, images, strict=True)
    return [node for node, image in pairs if image not in local.variable and not isinstance(image, n.Const)]


def of_single_variables(
    prepared: PreparedModel, order: Sequence[int], masses: Sequence[Reals], nodes: Sequence[Node]
) -> dict[Node, Distribution]:
    """The distributions of those of the model's `nodes` that a single step settles."""
    local, images = prepared.rules.local, prepared.recoded.image(nodes)
    local.add(images)
    by_variable = dict(zip(order, masses[1:], strict=True))
    found = {}
    for node, image in zip(nodes, images, strict=True):
        if image in local.variable:
            found[node] = distribution(local.columns[image], by_variable[local.variable[image]])
        elif isinstance(image, n.Const):
            found[node] = distribution(compute(image, (), 1), np.ones(1))
    return found


def of_rows(nodes: Sequence[Node], batches: Iterable[tuple[Assignments, Reals]]) -> dict[Node, Distribution]:
    """Distributions over batches of rows whose weights sum to 1 in all."""
    evaluator = Evaluator(nodes)
    parts: dict[Node, list[Masses]] = {node: [] for node in nodes}
    for rows, weights in batches:
        for node, column in evaluator.stream(rows):
            if node in parts:
                values, which = np.unique(column, return_inverse=True)
                parts[node].append((values, np.asarray(np.bincount(which, weights), float)))
    return {node: distribution(*map(np.concatenate, zip(*found, strict=True))) for node, found in parts.items()}


def by_carrying(
    prepared: PreparedModel, diagram: Diagram, theta: Theta, nodes: Sequence[Node]
) -> dict[Node, Distribution]:
    """The distributions of as many of `nodes` as can be carried in the states of a diagram that is built again."""
    images = dict(zip(nodes, prepared.recoded.image(nodes), strict=True))
    found: dict[Node, Distribution] = {}
    waiting, failures = [list(nodes)], 0
    while waiting and failures < 3:
        batch = waiting.pop()
        program = prepared.program(diagram.program.order, [images[node] for node in batch])
        extra = max(new - old for new, old in zip(program.bits, diagram.program.bits, strict=True))
        # Many nodes at once are cheap if they are short-lived; else they multiply each other's states.
        limit = 8 * diagram.work if extra <= _FEW_BITS or len(batch) > 1 else 0
        limit += _SPARE_EDGES if len(batch) == 1 else 100 * len(program.steps)
        try:
            if len(batch) > 1 and extra > 4 * _FEW_BITS:
                raise TooLarge("too many nodes at once")
            wider = Diagram(program, prepared.budget, limit).complete(diagram.nbytes)
        except TooLarge:
            failures += len(batch) == 1
            waiting += [batch[len(batch) // 2 :], batch[: len(batch) // 2]] if len(batch) > 1 else []
            continue
        masses = Weighted.of(wider.layers, theta, prepared.budget).masses()
        seen = {
            image: distribution(column, mass)
            for layer, mass in zip(wider.layers, masses, strict=True)
            for image, column in layer.labels.watched.items()
        }
        found.update({node: seen[images[node]] for node in batch})
    return found
