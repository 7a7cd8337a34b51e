"""The data that alignment.xcd asks for. It comes from the two sequences alone, never from their reference."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pairs import Matrix

Reals = NDArray[np.float64]

# How far each residue is buried in a protein's core, and how far it favours loops.
HYDROPHOBIC = dict.fromkeys("ILVFMWYC", 1.0) | {"A": 0.5}
TURN = dict.fromkeys("GP", 1.0) | dict.fromkeys("DNS", 0.6)
_AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"


def model_data(first: str, second: str, matrix: Matrix) -> dict[str, Any]:
    scores = matrix.between(first, second)
    centred = (scores - scores.mean()) / 2
    stretch = np.maximum(_along_diagonal(centred, range(-5, 6)), 0)
    agreement = centred * _along_diagonal(centred, [-4, -3, -2, -1, 1, 2, 3, 4]) / 2
    traits = [np.add.outer(_trait(first, scale), _trait(second, scale)) for scale in (HYDROPHOBIC, TURN)]
    return {
        "n": len(first),
        "m": len(second),
        "first": first,
        "second": second,
        "signal": np.stack([np.ones_like(scores), scores, stretch, agreement, *traits], axis=-1),
        "first_context": _gap_contexts(first),
        "second_context": _gap_contexts(second),
    }


def _along_diagonal(table: Reals, offsets: Sequence[int]) -> Reals:
    """The sum over neighbouring pairs that the same ungapped stretch would match, scaled to keep its variance."""
    (n, m), reach = table.shape, max(offsets)
    padded = np.pad(table, reach)
    shifted = [padded[reach + by : reach + by + n, reach + by : reach + by + m] for by in offsets]
    return np.asarray(np.sum(shifted, axis=0) / np.sqrt(len(offsets)))


def _trait(sequence: str, scale: dict[str, float]) -> Reals:
    """Each residue's value, in standard deviations from the mean of the amino acids."""
    everyone, own = (np.array([scale.get(letter, 0.0) for letter in s]) for s in (_AMINO_ACIDS, sequence))
    return np.asarray((own - everyone.mean()) / everyone.std())


def _gap_contexts(sequence: str) -> Reals:
    """A row for each place that a gap can take in the sequence, from before it to after it."""
    flanks = [(values[:-1] + values[1:]) / np.sqrt(2) for values in (_trait(sequence, s) for s in (HYDROPHOBIC, TURN))]
    inside = np.column_stack([np.ones(len(sequence) - 1), np.zeros(len(sequence) - 1), *flanks])
    return np.vstack([[0, 1, 0, 0], inside, [0, 1, 0, 0]])
