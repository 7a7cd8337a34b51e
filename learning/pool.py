"""Samples drawn under earlier params, reweighted to stand for the model under new ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xcd.compiler.model import Theta
from xcd.engines.base import Draws
from xcd.engines.shared.tally import effective_size, normalised
from xcd.learning.cases import Part
from xcd.learning.segments import Floats, Indices, shares_within, sum_rows

BLOCKS = 8
_MOST_ROUNDS = 8
_NORMALISER_SWEEPS = 30


@dataclass(frozen=True)
class _Round:
    """`log_mass` sums to the round's effective size within each part. Noise is judged between `block`s."""

    theta: Theta
    features: Any
    part: Indices
    log_mass: Floats
    block: Indices


def weights_of(draws: Draws) -> Floats:
    return normalised(np.zeros(len(draws.rows)) if draws.log_weights is None else draws.log_weights)


def _blocks(draws: Draws) -> Indices:
    """Groups of rows that are nearly independent. A whole distribution has no noise, and is in block `BLOCKS`."""
    count = len(draws.rows)
    if draws.whole:
        return np.full(count, BLOCKS)
    # Neighbours share a chain or a sweep. A cell's members are pairwise independent, but are listed in order.
    places = np.random.default_rng(0).permutation(count) if draws.report.engine == "xor" else np.arange(count)
    return places * BLOCKS // count


class PooledSamples:
    """Treats the latest rounds as one sample from the mixture of their distributions (Vardi 1985; Geyer 1994)."""

    features: Any
    part: Indices
    block: Indices

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        self._rounds: list[_Round] = []
        self._log_z = np.zeros((0, len(parts)))
        self._log_base = np.zeros(0)

    def add(self, theta: Theta, batches: Sequence[Draws], counts: Sequence[int]) -> None:
        from scipy.sparse import vstack

        masses, blocks = [], []
        for batch, count in zip(batches, counts, strict=True):
            weights = weights_of(batch)
            masses.append(weights * max(effective_size(weights), count if batch.whole else 0))
            blocks.append(_blocks(batch))
        features = [part.model.features(batch.rows) for part, batch in zip(self._parts, batches, strict=True)]
        sizes = [len(mass) for mass in masses]
        log_mass = np.log(np.maximum(np.concatenate(masses), 1e-300))
        part = np.repeat(np.arange(len(sizes)), sizes)
        fresh = _Round(theta, vstack(features, format="csr"), part, log_mass, np.concatenate(blocks))

        guess = np.zeros(len(self._parts))
        if self._rounds:
            # Log Z changes by about the step times the mean of the expected features at its two ends.
            last = self._rounds[-1]
            guess = self._log_z[-1] + sum(self._mean_score(end, theta - last.theta) for end in (last, fresh)) / 2
        self._rounds = [*self._rounds, fresh][-_MOST_ROUNDS:]
        self._log_z = np.vstack([self._log_z, guess])[-_MOST_ROUNDS:]
        self.features = vstack([kept.features for kept in self._rounds], format="csr")
        self.part = np.concatenate([kept.part for kept in self._rounds])
        self.block = np.concatenate([kept.block for kept in self._rounds])
        self._mix()

    def reweigh(self, theta: Theta) -> tuple[Floats, Floats]:
        """Each sample's share of its part, and each part's log Z less what it was in the first round."""
        return shares_within(self._log_base + self.features @ theta, self.part, len(self._parts))

    def means(self, weights: Floats) -> Floats:
        if len(self._parts) == 1:
            return np.asarray(weights @ self.features)[None, :]
        return np.asarray(sum_rows(self.features, weights, self.part, len(self._parts)).toarray())

    def centred(self, values: Floats, weights: Floats) -> Floats:
        """A value for each sample, less its part's mean."""
        return np.asarray(values - np.bincount(self.part, weights * values, len(self._parts))[self.part])

    def gradient_errors(self, shares: Floats, weights: Floats) -> Floats:
        """Rows like the noise in the gradient: how halves of the pool differ. `shares` weigh the parts."""
        errors = []
        for pattern in range(1, BLOCKS):
            sides = np.where(self.block < BLOCKS, 1.0 - 2 * (np.bitwise_count(self.block & pattern) % 2), 0.0)
            errors.append((shares[self.part] * weights * self.centred(sides, weights)) @ self.features)
        return np.array(errors)

    def _mean_score(self, drawn: _Round, direction: Theta) -> Floats:
        shares = shares_within(drawn.log_mass, drawn.part, len(self._parts))[0]
        return np.asarray(np.bincount(drawn.part, shares * (drawn.features @ direction), len(self._parts)))

    def _mix(self) -> None:
        """Solves for each round's log Z, on which the density of the mixture depends."""
        count = len(self._parts)
        log_mass = np.concatenate([kept.log_mass for kept in self._rounds])
        log_sizes = np.array([shares_within(kept.log_mass, kept.part, count)[1] for kept in self._rounds])
        scores = np.array([self.features @ kept.theta for kept in self._rounds])
        for _ in range(_NORMALISER_SWEEPS):
            terms = scores + (log_sizes - self._log_z)[:, self.part]
            top = terms.max(axis=0)
            self._log_base = log_mass - top - np.log(np.exp(terms - top).sum(axis=0))
            before = self._log_z
            self._log_z = np.array([shares_within(self._log_base + score, self.part, count)[1] for score in scores])
            # The equations leave a constant free, and the oldest round keeps it.
            drift = self._log_z[0] - before[0]
            self._log_z, self._log_base = self._log_z - drift, self._log_base - drift[self.part]
            if abs(self._log_z - before).max() < 1e-3:
                break
