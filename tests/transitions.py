"""Holding a move against its transition matrix, which a test writes out plainly."""

import numpy as np
from goodness import assert_follows
from scipy.sparse.csgraph import connected_components
from support import solutions

from xcd.compiler.budget import Budget
from xcd.engines.mcmc.walker import Leg, Walker
from xcd.engines.shared.tally import normalised


def walked(plan, move, row, steps, draws):
    walker = Walker([move], plan.problem.tables.weights(plan.problem.model.start), Budget())
    return walker(Leg(np.array(row, dtype=float), 1, [steps], draws)).draws.astype(int)


def target(model):
    states = solutions(model)
    return states, normalised(model.score(states, model.start))


def is_connected(matrix):
    return connected_components(matrix, connection="strong")[0] == 1


def assert_is_the_kernel(matrix, plan, move, draws=60_000):
    """The matrix keeps the model's distribution, and the compiled move follows it from every state."""
    states, p = target(plan.problem.model)
    assert (matrix >= 0).all() and np.diagonal(matrix).any()
    np.testing.assert_allclose(matrix.sum(axis=1), 1)
    np.testing.assert_allclose(p @ matrix, p, atol=1e-13)
    labels = connected_components(matrix, connection="strong")[1]
    for island in set(labels):
        # One unbroken run, so that what a kernel carries from step to step is under test too.
        path = walked(plan, move, states[labels == island][:1], 1, int(draws * np.mean(labels == island)))[0]
        for state, chances in zip(states[labels == island], matrix[labels == island], strict=True):
            assert_follows(path[1:][(path[:-1] == state).all(axis=1)], states, chances, 1e-3 / len(states))


def assert_equal_flow_both_ways(plan, move, draws):
    """For a move whose matrix is too intricate to write out."""
    states, p = target(plan.problem.model)
    numbers = {state: at for at, state in enumerate(map(tuple, states.tolist()))}
    path = np.array([numbers[tuple(row)] for row in walked(plan, move, states[:1], 1, draws)[0].tolist()])
    counts = np.zeros((len(p), len(p)))
    np.add.at(counts, (path[:-1], path[1:]), 1)
    assert is_connected(counts)
    # Under detailed balance, a pair's crossings split in proportion to visits over probability.
    exposure = counts.sum(axis=1) / p
    share, crossings = exposure[:, None] / (exposure[:, None] + exposure), counts + counts.T
    pairs = np.triu(crossings > 20, 1)
    z = (counts - share * crossings)[pairs] / np.sqrt(crossings * share * (1 - share))[pairs]
    assert (z**2).sum() < len(z) + 4 * np.sqrt(2 * len(z))
