"""A short seeded run of each fuzzing target, without atheris."""

import random

import pytest
from fuzz import targets


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::xcd.XcdWarning")
@pytest.mark.parametrize("name", targets.TARGETS)
def test_damaged_inputs_raise_only_our_errors(name, monkeypatch):
    targets.lower_limits(monkeypatch.setattr)
    rng, seeds = random.Random(1), targets.TARGETS[name][1]
    for _ in range(100):
        data = bytearray(rng.choice(seeds))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data) + 1)
            data[at : at + rng.randint(0, 2)] = rng.choices(rng.choice(seeds), k=rng.randint(0, 2))
        targets.run(name, bytes(data))
