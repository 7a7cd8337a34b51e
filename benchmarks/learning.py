"""Fits of real rankings, each held against the exact fit's log-likelihood, and the exact fit beside plain CVXPY."""

from __future__ import annotations

import json
import sys
import tempfile
from pathlib import Path

from harness import MODELS, Run, arguments, compare, peer, show, xcd

MODEL = MODELS / "ranking.xcd"
# Name, items, flags, and the least mean log-likelihood that the fit must reach on its training set.
FITS = [
    ("courses", 7, [], -4.6232),
    ("ballots", 9, [], -11.3869),
    ("courses", 7, ["--engine", "xor", "--backend", "cms"], -4.72),
    ("dots", 4, ["--engine", "xor", "--backend", "cbc"], -2.80),
]
CVXPY = """
import itertools, json, sys
import cvxpy as cp, numpy as np, scipy.sparse as sparse

def features(orders):
    count, n = orders.shape
    cells = np.hstack([n * np.arange(n) + orders, n * n + n * orders[:, :-1] + orders[:, 1:]])
    rows = np.repeat(np.arange(count), 2 * n - 1)
    return sparse.csr_array((np.ones(cells.size), (rows, cells.ravel())), shape=(count, 2 * n * n))

seen = np.array([json.loads(line)["choice"] for line in open(sys.argv[1])]) - 1
every = features(np.array(list(itertools.permutations(range(seen.shape[1])))))
theta = cp.Variable(every.shape[1])
likelihood = features(seen).mean(axis=0) @ theta - cp.log_sum_exp(every @ theta)
cp.Problem(cp.Maximize(likelihood - 0.005 * cp.sum_squares(theta))).solve()
print(likelihood.value)
"""


def fit(examples: Path, items: int, flags: list[str], least: float) -> tuple[Run, float]:
    with tempfile.TemporaryDirectory() as folder:
        weights, given = Path(folder) / "weights.json", (MODEL, examples, "-D", f"n={items}")
        ours = xcd("learn", *given, "-o", weights, "--seed", 1, *flags)
        assert ours.output
        reached = json.loads(xcd("score", *given, "--params", weights, "--json").output)["mean_log_likelihood"]
    assert reached >= least, f"{examples.name} reached only {reached}"
    return ours, reached


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("rankings", type=Path, help="the folder of courses.train.jsonl and the others")
    args = parser.parse_args()
    for name, items, flags, least in FITS:
        examples = args.rankings / f"{name}.train.jsonl"
        ours, reached = fit(examples, items, flags, least)
        task = f"learn {name} {' '.join(flags) or 'exactly'}, to {reached:.4f}"
        # The convex program has a cone for each order, so it is tried only where they are few.
        if flags or items > 7:
            show(task, ours)
            continue
        theirs = peer(sys.executable, CVXPY, examples, timeout=60)
        assert theirs.timed_out or abs(float(theirs.output) - reached) < 0.002
        compare(task, ours, "CVXPY on the listed orders", theirs)


if __name__ == "__main__":
    main()
