"""Learn 5x5 field trials from examples with a chosen histogram of spatial variance, and compare the samples' own."""

from __future__ import annotations

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

import xcd

HERE = Path(__file__).parent
GRADES = {"balanced": 0.0, "near": 1.6, "uneven": 4.0}
BASELINES = {"gibbs": "Gibbs-CD", "gibbs-valid": "Gibbs-CD, valid moves", "bp": "BP-CD", "bp-chain": "BPChain-CD"}


def histogram(samples: xcd.Samples) -> NDArray[np.float64]:
    return np.array([np.isclose(samples["spatial_variance"], value).mean() for value in GRADES.values()])


def latin_share(samples: xcd.Samples) -> float:
    """Checked here without xcd: each row and each column holds every crop."""
    cells, crops = samples["cell"], np.arange(1, 6)
    lines = np.concatenate([cells, cells.transpose(0, 2, 1)], axis=1)
    return float((np.sort(lines, axis=2) == crops).all(axis=(1, 2)).mean())


def plot(histograms: dict[str, NDArray[np.float64]], path: Path) -> None:
    figure = Figure(figsize=(8.5, 4), layout="constrained")
    axes, width = figure.subplots(), 0.8 / len(histograms)
    for at, (name, shares) in enumerate(histograms.items()):
        axes.bar(np.arange(len(GRADES)) - 0.4 + (at + 0.5) * width, shares, width, label=name)
    axes.set_xticks(range(len(GRADES)), [f"{value:g} ({grade})" for grade, value in GRADES.items()])
    axes.set(xlabel="spatial variance", ylabel="share of squares")
    figure.legend(loc="outside right upper")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shares", type=float, nargs=3, default=[0.6, 0.3, 0.1], help="of variance 0, 1.6 and 4")
    parser.add_argument("--examples", type=int, default=5000)
    parser.add_argument("--samples", type=int, default=20_000)
    parser.add_argument("--baselines", nargs="*", choices=BASELINES, help="also fit these; with no name, all of them")
    parser.add_argument("--steps", type=int, default=100, help="of each baseline")
    parser.add_argument("--plot", type=Path, default=Path("field_trials.png"))
    flags = parser.parse_args()
    warnings.simplefilter("ignore", xcd.XcdWarning)

    classes, neighbours = xcd.load(HERE / "classes.xcd"), xcd.load(HERE / "neighbours.xcd")
    teacher = classes.learn(targets={"grade": dict(zip(GRADES, flags.shares, strict=True))})
    examples = teacher.model.sample(flags.examples, seed=1)
    squares = [{"cell": cell} for cell in examples["cell"]]
    fits = [("a weight for each class", classes, None), ("the paper's features", neighbours, None)]
    for name in () if flags.baselines is None else flags.baselines or BASELINES:
        fits.append((f"the same by {BASELINES[name]}", neighbours, name))

    histograms = {"training set": histogram(examples)}
    print(f"{'':34}{'0':>7}{'1.6':>7}{'4':>7}{'distance':>10}{'valid':>7}{'fit, s':>8}{'dropped':>9}")
    print(f"{'training set':34}" + "".join(f"{share:7.3f}" for share in histograms["training set"]))
    for title, model, baseline in fits:
        started = time.perf_counter()
        fit = model.learn(squares, l2=1e-4, seed=2, baseline=baseline, steps=flags.steps if baseline else None)
        seconds = time.perf_counter() - started
        samples = fit.model.sample(flags.samples, seed=3)
        shares = histograms[title] = histogram(samples)
        distance = abs(shares - histograms["training set"]).sum() / 2
        figures = f"{distance:10.3f}{latin_share(samples):7.0%}{seconds:8.1f}{fit.report.get('dropped', 0):9,}"
        print(f"{title:34}" + "".join(f"{share:7.3f}" for share in shares) + figures, flush=True)
    plot(histograms, flags.plot)


if __name__ == "__main__":
    main()
