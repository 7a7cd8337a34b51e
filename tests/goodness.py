"""Whether samples follow a distribution, judged by their counts."""

from collections import Counter

import numpy as np
from scipy.stats import chisquare

SIGNIFICANCE = 1e-4


def assert_follows(rows, solutions, probabilities, significance=SIGNIFICANCE):
    """Pearson's test of `rows` against a probability for each of `solutions`, with rare ones pooled."""
    counts = Counter(map(tuple, np.asarray(rows).tolist()))
    seen = np.array([counts.pop(tuple(solution), 0) for solution in np.asarray(solutions).tolist()])
    assert not counts, f"drawn, but not solutions: {list(counts)[:3]}"
    due = len(rows) * np.asarray(probabilities) / np.sum(probabilities)
    assert not seen[due == 0].any(), "a solution of probability 0 was drawn"
    bins = [[0, 0.0]]
    for at in np.argsort(due, kind="stable"):
        if bins[-1][1] >= 10:
            bins.append([0, 0.0])
        bins[-1][0] += seen[at]
        bins[-1][1] += due[at]
    if len(bins) > 1:
        p_value = chisquare(*np.array(bins).T).pvalue
        assert p_value > significance, f"counts this far off have a chance of {p_value:.2g}"
