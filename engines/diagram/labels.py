"""What the edges of a layer stand for. Edges that pick the same value and score alike share a label."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.evaluate import Column, guarded_product, positions
from xcd.compiler.model import Term, Theta
from xcd.compiler.nodes import Node
from xcd.dsl.errors import Unsupported

Reals = NDArray[np.float64]


@dataclass(slots=True)
class Labels:
    """Each label's place among the step's values, its score, and the values of the nodes that are watched.

    The score is `fixed`, plus `amount * theta[slot]` for each entry of the three arrays in `features`.
    A label stands for so many `counts` of solutions, or with none for one.
    """

    places: Column
    fixed: Reals
    features: tuple[Column, Column, Reals] | None
    watched: dict[Node, Column]
    counts: Column | None

    @staticmethod
    def of(places: Column, terms: Sequence[Term], watched: Sequence[Node], columns: Mapping[Any, Column]) -> Labels:
        fixed = np.zeros(len(places))
        entries, counts = [], None
        for term in terms:
            at = positions(term.keys, [columns[key] for key in term.keys])
            multiply = guarded_product if term.value.real else np.multiply
            amounts = multiply(term.coefficient[at], columns[term.value].astype(np.float64))
            if term.counts is not None:
                counts = (np.ones(len(places), dtype=object) if counts is None else counts) * term.counts[at]
            if term.slot is None:
                fixed += amounts
            else:
                used = amounts.nonzero()[0]
                entries.append((used, term.slot[at][used] if at else np.full(len(used), term.slot), amounts[used]))
        label, slot, amount = map(np.concatenate, zip(*entries, strict=True)) if entries else (None, None, None)
        features = None if label is None or slot is None or amount is None else (label, slot, amount)
        return Labels(places, fixed, features, {node: columns[node] for node in watched}, counts)

    @property
    def nbytes(self) -> int:
        arrays = (self.places, self.fixed, *(self.features or ()), *self.watched.values())
        return sum(array.nbytes for array in arrays)

    def scores(self, theta: Theta) -> Reals:
        scores = self.fixed
        if self.features is not None:
            label, slot, amount = self.features
            weights = theta[slot]
            scores = scores + np.bincount(label, np.where(weights, amount, 0.0) * weights, len(scores))
        if not scores.max() < np.inf:
            raise Unsupported("a factor can give a score of plus infinity")
        return scores

    def add_features(self, total: Reals, mass: Reals) -> None:
        """Add the features' means, given each label's probability."""
        if self.features is not None:
            label, slot, amount = self.features
            shares = mass[label]
            np.add.at(total, slot, np.where(shares, amount, 0.0) * shares)
