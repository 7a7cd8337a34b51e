"""The test that samplers must pass has to fail a biased one."""

import numpy as np
import pytest
from goodness import assert_follows
from support import MODELS, ground, solutions

MODEL = ground((MODELS / "route.xcd").read_text(), n=4)
ROWS = solutions(MODEL)
UNIFORM = np.ones(len(ROWS))


def drawn(weights):
    return ROWS[np.random.default_rng(1).choice(len(ROWS), 4000, p=weights / weights.sum())]


def test_a_fair_sampler_passes():
    assert_follows(drawn(UNIFORM), ROWS, UNIFORM)


@pytest.mark.parametrize("weights", [np.where(ROWS[:, 0] == 1, 1.4, 1.0), np.arange(len(ROWS)) > 0])
def test_a_biased_sampler_fails(weights):
    with pytest.raises(AssertionError, match="far off"):
        assert_follows(drawn(weights), ROWS, UNIFORM)


def test_an_invalid_sample_fails():
    with pytest.raises(AssertionError, match="not solutions"):
        assert_follows(np.vstack([drawn(UNIFORM), [1, 1, 1, 1]]), ROWS, UNIFORM)
