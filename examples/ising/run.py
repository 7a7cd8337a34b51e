"""How fast the exchange chain converges on an Ising chain under a partition matroid."""

import argparse
import sys
from pathlib import Path

from matplotlib.figure import Figure

import xcd

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent))
from convergence import plot_convergence  # noqa: E402

SETTINGS = [[(3, 0.2), (3, 0.5), (3, 0.8)], [(0.5, 1), (2, 1), (3, 1)]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, default=HERE / "convergence.png")
    args = parser.parse_args()

    figure = Figure(figsize=(10, 5.5), layout="constrained")
    for panels, settings in zip(figure.subplots(2, 3), SETTINGS, strict=True):
        for beta, delta in settings:
            model = xcd.load(HERE / "ising.xcd", data={"beta": beta, "delta": delta})
            plot_convergence(panels, f"beta = {beta}, delta = {delta}", model, "s", thin=5)
    figure.savefig(args.plot, dpi=90)


if __name__ == "__main__":
    main()
