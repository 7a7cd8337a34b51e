import math

import numpy as np
import pytest
from goodness import assert_follows
from numpy.random import SeedSequence
from support import ground, solutions

import xcd
from xcd.dsl.errors import DataError, Unsupported
from xcd.engines.base import Settings
from xcd.engines.exact.spectral import SpectralEngine
from xcd.engines.shared.tally import normalised, tally

POINTS = np.random.default_rng(3).normal(size=(7, 9))
KERNELS = {
    "regular": POINTS @ POINTS.T / 6,
    "singular": POINTS[:, :4] @ POINTS[:, :4].T,
    "tiny": POINTS @ POINTS.T * 1e-200,
    "graded": POINTS @ POINTS.T * np.outer(*[10.0 ** np.array([3, -20, 0, 25, -20, 0, -9])] * 2),
}
DPP = "data L[1..7, 1..7]: real\nvar x[1..7]: bool\nfactor logdet(L, x)\noutput large = sum(x) > 2\n"


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    "rest",
    [
        "",
        "constraint sum(x) == 4",
        "constraint sum(x) in {1, 3, 6}\nparam w[1..7] = 0.5\nfactor w[i] * x[i] * (i - 3) - 1 for i in 1..7",
        "constraint x[2] and not x[5] and sum(x) <= 3",
    ],
)
def test_every_answer_matches_listing(kernel, rest):
    model = ground(DPP + rest, L=KERNELS[kernel])
    engine, states, theta = SpectralEngine(model, Settings()), solutions(model), model.start
    scores = model.score(states, theta)
    p, nodes = normalised(scores), [*model.variables, *model.outputs["large"].nodes]
    assert engine.count(theta, SeedSequence(0)).log_z == pytest.approx(np.logaddexp.reduce(scores), abs=1e-8)
    found = engine.marginals(theta, nodes, SeedSequence(0)).distributions
    assert [d.get(1, 0) for d in found] == pytest.approx([d.get(1, 0) for d in tally(nodes, states, p)], abs=1e-8)
    assert engine.moments(theta).features == pytest.approx(p @ model.features(states), abs=1e-8)
    assert_follows(np.concatenate([draws.rows for draws in engine.sample(theta, 3000, SeedSequence(0))]), states, p)


@pytest.mark.parametrize(
    "rest", ["constraint x[1] or x[2]", "factor x[1] * x[2]", "factor logdet(L, x)", "var y: 1..3"]
)
def test_other_models_are_refused(rest):
    with pytest.raises(Unsupported):
        SpectralEngine(ground(DPP + rest, L=KERNELS["regular"]), Settings())


def test_a_size_above_the_rank_is_named():
    with pytest.raises(DataError, match="has rank 4, but at least 5"):
        xcd.parse(DPP + "constraint sum(x) == 5", data={"L": KERNELS["singular"]}).sample(1)


def test_auto_takes_eigenvalues_for_a_plain_process_and_chains_under_tight_quotas():
    text = "data L[1..120, 1..120]: real\nvar x[1..120]: bool\nconstraint sum(x) == 20\nfactor logdet(L, x)"
    model = xcd.parse(text, data={"L": 2 * np.eye(120)})
    assert model.count().log_z == pytest.approx(math.log(math.comb(120, 20) * 2**20))
    assert model.given("sum(x[i] for i in 1..60) <= 8").sample(10, seed=1).guarantee == "exact"
    assert model.given("sum(x[i] for i in 1..60) <= 1").sample(10, seed=1).engine == "mcmc"
