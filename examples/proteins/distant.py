"""Learn terms between distant matches from samples, on short fragments cut from reference alignments."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pairs import Match, Matrix, Pair, read_matrix, read_pairs

import xcd

MATCH, DOWN, RIGHT = range(3)


def moves(matches: Sequence[Match], n: int, m: int) -> NDArray[np.bool_]:
    """The path that makes these matches, and between them goes down before it goes right."""
    z = np.zeros((n + 2, m + 2, 3), dtype=bool)
    for (i, j), (next_i, next_j) in zip([(0, 0), *matches], [*matches, (n + 1, m + 1)], strict=True):
        z[i, j, MATCH] = z[i + 1 : next_i, j, DOWN] = z[next_i - 1, j + 1 : next_j, RIGHT] = True
    return z[:-1, :-1]


def fragments(pair: Pair, matrix: Matrix, length: int) -> list[dict[str, Any]]:
    """An example for each stretch between two trusted matches in which the longer side has `length` residues."""
    examples = []
    for i, j in sorted(pair.trusted):
        inside = [(a - i, b - j) for a, b in pair.matches if i < a <= i + length + 1 and j < b <= j + length + 1]
        if len(inside) > 1 and max(inside[-1]) > length and (inside[-1][0] + i, inside[-1][1] + j) in pair.trusted:
            n, m = (end - 1 for end in inside.pop())
            score = matrix.between(pair.first[i : i + n], pair.second[j : j + m])
            examples.append({"n": n, "m": m, "score": score, "z": moves(inside, n, m)})
    return examples


def some_fragments(pairs: Sequence[Pair], matrix: Matrix, length: int, count: int) -> list[dict[str, Any]]:
    """Fragments whose sides differ in length: the others are nearly all aligned without a gap."""
    found = [example for pair in pairs for example in fragments(pair, matrix, length) if example["n"] != example["m"]]
    if not found:
        raise xcd.DataError(f"half of the families have no fragment of {length} residues with a gap; give more pairs")
    return [found[at] for at in np.random.default_rng(0).permutation(len(found))[:count]]


def run(options: argparse.Namespace) -> None:
    matrix = read_matrix(options.matrix)
    pairs = read_pairs(options.pairs, matrix)
    held = sorted({pair.family for pair in pairs})[::2]
    train, test = (
        some_fragments([p for p in pairs if (p.family in held) == side], matrix, options.length, options.fragments)
        for side in (False, True)
    )
    model = xcd.load(Path(__file__).with_name("fragments.xcd"))
    fit = model.learn(train, engine=options.engine, samples=options.samples, steps=options.steps, l2=0.1, seed=1)
    print(repr(fit), fit, sep="\n")
    local = xcd.load(Path(__file__).with_name("fragments.xcd"), data={"distant": False})
    for title, fitted in ("with", fit), ("without", local.learn(train, engine="exact", l2=0.1)):
        print(f"left out, {title} the distant terms: {fitted.model.score(test, seed=1)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=Path, required=True, help="aligned FASTA; half of the families are left out")
    parser.add_argument("--matrix", type=Path, required=True, help="a substitution matrix in NCBI's layout")
    parser.add_argument("--engine", choices=["smc", "xor"], default="smc")
    parser.add_argument("--length", type=int, default=8, help="residues on a fragment's longer side")
    parser.add_argument("--fragments", type=int, default=12, help="how many to learn from, and to score")
    parser.add_argument("--samples", type=int, help="for each step of the fit")
    parser.add_argument("--steps", type=int)
    try:
        run(parser.parse_args())
    except xcd.XcdError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
