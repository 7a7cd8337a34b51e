"""Randomness for an engine that another engine asks."""

from __future__ import annotations

from numpy.random import Generator, SeedSequence


def seed_from(random: Generator) -> SeedSequence:
    return SeedSequence(int(random.integers(2**63)))
