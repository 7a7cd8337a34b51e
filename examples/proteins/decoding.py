"""From a model's answers to matches between residues."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from pairs import Match

import xcd


def best_path(model: xcd.Model) -> list[Match]:
    places = model.map(engine="exact")["place"].tolist()
    return [(i, place // 2) for i, place in enumerate(places, 1) if place % 2 == 0]


def match_probabilities(model: xcd.Model, n: int, m: int) -> NDArray[np.float64]:
    marginals = model.marginals(engine="exact")
    places = (marginals[f"place[{i}]"] for i in range(1, n + 1))
    return np.array([[shares.get(2 * j, 0.0) for j in range(1, m + 1)] for shares in places])


def most_expected_matches(probabilities: NDArray[np.float64]) -> list[Match]:
    """Posterior decoding: the alignment whose matches have the largest sum of probabilities."""
    i, j = probabilities.shape
    best = np.zeros((i + 1, j + 1))
    for row in range(i):
        best[row + 1, 1:] = np.maximum.accumulate(np.maximum(best[row, 1:], best[row, :-1] + probabilities[row]))
    matches = []
    while i and j:
        if best[i, j] == best[i - 1, j]:
            i -= 1
        elif best[i, j] == best[i, j - 1]:
            j -= 1
        else:
            matches.append((i, j))
            i, j = i - 1, j - 1
    return matches[::-1]
