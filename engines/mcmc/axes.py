"""The ways to cut a model's variables into slices: by an index of its arrays, by value, or by both."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from xcd.compiler.model import Block
from xcd.compiler.nodes import Var, support
from xcd.compiler.shapes import Key
from xcd.engines.mcmc.chain_model import ChainModel

_MOST_VALUES = 256


@dataclass(frozen=True)
class Axis:
    """Slice i is the variables in `members[i]`, and if there are `values`, those that now have `values[i]`."""

    members: list[list[int]]
    values: list[int] | None = None


def index_axes(problem: ChainModel) -> dict[tuple[tuple[Key, ...], int], Axis]:
    """Arrays that share an index set share its slices. An array that uses one set twice has two axes for it."""
    free, found = set(problem.free), dict[tuple[tuple[Key, ...], int], Axis]()
    for block in problem.model.declared.values():
        uses: Counter[tuple[Key, ...]] = Counter()
        axes = []
        for keys in map(tuple, block.shape.axes):
            axes.append(found.setdefault((keys, uses[keys]), Axis([[] for _ in keys])))
            uses[keys] += 1
        for cell, index in _cells(block):
            for axis, places, key in zip(axes, block.shape.places, cell, strict=True):
                axis.members[places[key]] += [index] * (index in free)
    unique = {name: Axis([list(dict.fromkeys(members)) for members in axis.members]) for name, axis in found.items()}
    return {name: axis for name, axis in unique.items() if sum(map(bool, axis.members)) > 1}


def all_axes(problem: ChainModel) -> Iterator[Axis]:
    by_index = index_axes(problem)
    yield from by_index.values()
    domains = {problem.domains[index] for index in problem.free}
    values = sorted({value for domain in domains if 2 < domain.size <= _MOST_VALUES for value in domain})
    if not values:
        return
    yield Axis([[] for _ in values], values)
    # Where the values name the slices, as an opponent names a team, the two change together.
    codes: dict[Key, int] = {label: code for code, label in enumerate(problem.model.labels)}
    for (keys, _), axis in by_index.items():
        named = [key if isinstance(key, int) else codes.get(key, -1) for key in keys]
        if set(values) <= set(named):
            yield Axis(axis.members, named)


def _cells(block: Block) -> Iterator[tuple[tuple[Key, ...], int]]:
    """Each cell with each variable that it reads, since presolve may have put an expression in its place."""
    for cell, node in zip(block.shape.cells(), block.nodes, strict=True):
        for variable in [node] if isinstance(node, Var) else support([node]):
            yield cell, variable.index
