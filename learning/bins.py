"""Examples under draws. Each is fitted given its bins, and one that leaves some open is a mixture over those."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.build import Builder
from xcd.compiler.draws import Path
from xcd.compiler.evaluate import Assignments, evaluate
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, support
from xcd.dsl.errors import Unsupported
from xcd.engines.draws.tree import BinTree
from xcd.formats.absence import implied_presence

_MOST_TESTS = 20_000


def paths_with(tree: BinTree, evidence: Sequence[Node], place: str, known: Sequence[int | None] = ()) -> list[Path]:
    """Those on which some solution agrees with the evidence."""
    try:
        return tree.paths(_MOST_TESTS, evidence, known)
    except Unsupported:
        cause = "leaves too many of the draws' bins open to sum over them; give the values of what is drawn"
        raise Unsupported(f"{place}: this {cause}") from None


def paths_of_examples(
    tree: BinTree, model: GroundModel, rows: Assignments, seen: NDArray[np.bool_], places: Sequence[str]
) -> list[list[Path]]:
    """For each example, the paths that it may have taken; none if it breaks a rule in its bins alone."""
    builder, keys = Builder(), [draw.key for draw in model.draws]
    values = zip(*(column.tolist() for column in evaluate(keys, rows)), strict=True)
    told = np.stack([seen[:, [old.index for old in support([key])]].all(axis=1) for key in keys], axis=1)
    found: dict[Hashable, list[Path]] = {}
    paths = []
    for row, mask, path, is_told, place in zip(rows, seen, values, told, places, strict=True):
        if is_told.all():
            is_drawn = all(key in draw.keys for draw, key in zip(model.draws, path, strict=True))
            paths.append([path] if is_drawn and tree.holds(path) else [])
            continue
        observed = tuple(zip(np.flatnonzero(mask).tolist(), row[mask].tolist(), strict=True))
        if observed not in found:
            evidence = [builder.equals(model.variables[index], value) for index, value in observed]
            known = [key if is_known else None for key, is_known in zip(path, is_told, strict=True)]
            found[observed] = paths_with(tree, [*evidence, *implied_presence(model, mask)], place, known)
        paths.append(found[observed])
    return paths
