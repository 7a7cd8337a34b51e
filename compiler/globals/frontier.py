"""What the folds over graphs share: which vertices are open at each step, and states as byte strings."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from xcd.compiler.globals.base import Column
from xcd.compiler.ground.faults import Fault
from xcd.compiler.ground.values import Value, known, spelt
from xcd.compiler.nodes import Node


class Frame(NamedTuple):
    """The `place` of each vertex in play at a step. The first `known` were open before it, and `staying` are after."""

    place: dict[int, int]
    known: int
    staying: list[int]


def frames(touched: Mapping[int, Iterable[int]], closing: Mapping[int, float]) -> dict[int, Frame]:
    """A vertex is open from the first step that touches it until its `closing` step."""
    found, waiting = {}, list[int]()
    for step, vertices in touched.items():
        place = {vertex: at for at, vertex in enumerate(dict.fromkeys([*waiting, *vertices]))}
        known, waiting = len(waiting), [vertex for vertex in place if closing[vertex] > step]
        found[step] = Frame(place, known, [place[vertex] for vertex in waiting])
    return found


def by_step(args: Sequence[Node], when: Mapping[Any, int]) -> dict[int, list[int]]:
    """The positions of the arguments that each step settles, in order. Constants go with the first that settles any."""
    first = min(when[arg] for arg in args if arg.lo != arg.hi)
    steps: dict[int, list[int]] = {}
    for at in sorted(range(len(args)), key=lambda at: when[args[at]]):
        steps.setdefault(max(when[args[at]], first), []).append(at)
    return steps


def packed(table: Column) -> Column:
    """Each row as one byte string of whole words."""
    a_word = 8 // table.itemsize
    padded = np.zeros((len(table), -(-table.shape[1] // a_word) * a_word), dtype=table.dtype)
    padded[:, : table.shape[1]] = table
    return padded.view(f"V{padded.shape[1] * padded.itemsize}")[:, 0]


def unpacked(running: Column, dtype: np.dtype[Any]) -> Column:
    return running.view(dtype).reshape(len(running), running.itemsize // dtype.itemsize)


def numbered_edges(pairs: Iterable[Value], number: Mapping[Value, int]) -> list[tuple[int, int]]:
    edges = []
    for pair in pairs:
        if type(pair) is not tuple or len(pair) != 2 or not all(known(end) and end in number for end in pair):
            raise Fault(f"each edge must be a pair of the vertices, but one is {spelt(pair)}")
        edges.append((number[pair[0]], number[pair[1]]))
    return edges
