"""How fast the chains converge on determinantal point processes under a partition, and under a limit on size."""

import argparse
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import xcd

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent))
from convergence import plot_convergence  # noqa: E402

RANK = 5


def kernel(points):
    """A Gaussian kernel on the standardised columns that vary."""
    points = points[:, np.ptp(points, axis=0) > 0]
    points = (points - points.mean(axis=0)) / points.std(axis=0)
    return np.exp(-((points[:, None] - points) ** 2).mean(axis=2) / 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "table", nargs="?", type=Path, help="a CSV of numbers with a header; its last column is dropped"
    )
    parser.add_argument("--plot", type=Path, default=HERE / "convergence.png")
    args = parser.parse_args()
    if args.table:
        points = np.loadtxt(args.table, delimiter=",", skiprows=1)[:, :-1]
    else:
        points = np.random.default_rng(1).normal(size=(200, 15))

    figure = Figure(figsize=(10, 5.5), layout="constrained")
    partitioned, limited = figure.subplots(2, 3)
    for n in sorted({min(n, len(points)) for n in (20, 50, 100)}):
        data = {
            "n": n,
            "L": kernel(points[:n]),
            "groups": RANK,
            "group": np.arange(n) % RANK + 1,
            "least": 1,
            "most": 1,
        }
        plot_convergence(partitioned, f"partition, N = {n}", xcd.load(HERE / "diverse.xcd", data=data), "pick", thin=10)
    for n in sorted({min(n, len(points)) for n in (50, 100, 200)}):
        data = {"n": n, "L": kernel(points[:n]), "most": 30}
        plot_convergence(limited, f"at most 30, N = {n}", xcd.load(HERE / "diverse.xcd", data=data), "pick", thin=30)
    figure.savefig(args.plot, dpi=90)


if __name__ == "__main__":
    main()
