"""Reference alignments and substitution matrices, read from their files."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from xcd import DataError
from xcd.dsl.text import read_text

# Residues are counted from 1, as in the models.
Match = tuple[int, int]


@dataclass(frozen=True)
class Matrix:
    letters: str
    scores: NDArray[np.float64]

    def between(self, first: str, second: str) -> NDArray[np.float64]:
        return self.scores[np.ix_(*([self.letters.index(letter) for letter in s] for s in (first, second)))]


@dataclass(frozen=True)
class Pair:
    """Two sequences in upper case. `trusted` are the `matches` that the file writes in upper case."""

    family: str
    first: str
    second: str
    matches: tuple[Match, ...]
    trusted: frozenset[Match]
    places: tuple[int, ...]

    def recall(self, predicted: Iterable[Match]) -> float:
        return len(self.trusted.intersection(predicted)) / len(self.trusted)


def read_matrix(path: Path) -> Matrix:
    """A table in NCBI's layout: a row of letters, then a row of scores for each, after its letter."""
    lines = [line.upper().split() for line in read_text(path).splitlines() if line.strip() and line[0] != "#"]
    letters, rows = lines[0] if lines else [], lines[1:]
    try:
        scores = np.array([row[1:] for row in rows], dtype=np.float64)
    except ValueError:
        scores = np.zeros(0)
    labelled = [row[0] for row in rows] == letters == list(dict.fromkeys("".join(letters)))
    if not labelled or scores.shape != (len(letters),) * 2 or not np.isfinite(scores).all():
        raise DataError(f"{path}: expected a row of distinct letters, then each letter with a number for each")
    return Matrix("".join(letters), scores)


def read_pairs(path: Path, matrix: Matrix) -> list[Pair]:
    """Aligned FASTA in which consecutive records make a pair. The family is the header up to its first `_` or `|`."""
    before, *texts = re.split(r"^>", read_text(path), flags=re.MULTILINE)
    records = [(header.strip(), "".join(body.split())) for header, _, body in (t.partition("\n") for t in texts)]
    if before.strip() or not records or len(records) % 2:
        raise DataError(f"{path}: expected FASTA with two records for each pair, but there are {len(records)}")
    return [
        _pair(f"{path}: >{header}", re.split(r"[_|\s]", header)[0], upper, lower, matrix)
        for (header, upper), (_, lower) in zip(records[::2], records[1::2], strict=True)
    ]


def _pair(place: str, family: str, upper: str, lower: str, matrix: Matrix) -> Pair:
    if len(upper) != len(lower):
        raise DataError(f"{place} has {len(upper)} columns and the next record {len(lower)}, so they are not aligned")
    first, second = (_residues(place, row, matrix) for row in (upper, lower))
    matches, trusted, places, j = [], [], [], 0
    for a, b in zip(upper, lower, strict=True):
        j += b not in "-."
        if a in "-.":
            continue
        places.append(2 * j + (b in "-."))
        if b not in "-.":
            matches.append((len(places), j))
            trusted += matches[-1:] if a.isupper() and b.isupper() else []
    return Pair(family, first, second, tuple(matches), frozenset(trusted), tuple(places))


def _residues(place: str, row: str, matrix: Matrix) -> str:
    """The sequence without its gaps, and with X for a letter that the matrix lacks."""
    letters = [c for c in row if c not in "-."]
    residues = [c.upper() if c.upper() in matrix.letters or not c.isalpha() else "X" for c in letters]
    for letter, residue in zip(letters, residues, strict=True):
        if residue not in list(matrix.letters):
            raise DataError(f"{place}: this pair holds {letter!r}, which is not a letter of the matrix")
    if not residues:
        raise DataError(f"{place}: a sequence of this pair is empty")
    return "".join(residues)
