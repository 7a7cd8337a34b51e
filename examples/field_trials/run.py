"""Learn 5x5 field trials from examples with a chosen histogram of spatial variance, and compare the samples' own."""

from __future__ import annotations

import argparse
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

import xcd

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent))
import fitting  # noqa: E402
import gan  # noqa: E402

GRADES = ("balanced", "near", "uneven")
SIDE = 5
# The variance is 0, 1.6 or 4, and these lie between.
CUTS = (1, 2)
BASELINES = {"gibbs": "Gibbs-CD", "gibbs-valid": "Gibbs-CD, valid moves", "bp": "BP-CD", "bp-chain": "BPChain-CD"}


def histogram(squares: NDArray[np.int64]) -> NDArray[np.float64]:
    """The share of each grade among Latin squares."""
    columns = np.argsort(squares, axis=2)
    first, second = np.triu_indices(SIDE, 1)
    variances = abs(columns[:, :, first] - columns[:, :, second]).sum(axis=1).var(axis=1)
    return np.bincount(np.digitize(variances, CUTS), minlength=len(GRADES)) / len(squares)


def are_latin(squares: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Checked here without xcd: each row and each column holds every crop."""
    lines = np.concatenate([squares, squares.transpose(0, 2, 1)], axis=1)
    return (np.sort(lines, axis=2) == np.arange(1, SIDE + 1)).all(axis=(1, 2))


def plot(histograms: dict[str, NDArray[np.float64]], path: Path) -> None:
    figure = Figure(figsize=(8.5, 4), layout="constrained")
    axes, width = figure.subplots(), 0.8 / len(histograms)
    for at, (name, shares) in enumerate(histograms.items()):
        axes.bar(np.arange(len(GRADES)) - 0.4 + (at + 0.5) * width, shares, width, label=name)
    axes.set_xticks(range(len(GRADES)), GRADES)
    axes.set(xlabel="spatial variance", ylabel="share of squares")
    figure.legend(loc="outside right upper")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shares", type=float, nargs=3, default=[0.6, 0.3, 0.1], help="of the three grades")
    parser.add_argument("--examples", type=int, default=5000)
    parser.add_argument("--samples", type=int, default=20_000)
    parser.add_argument("--baselines", nargs="*", choices=BASELINES, help="also fit these; with no name, all of them")
    parser.add_argument("--steps", type=int, default=100, help="of each baseline")
    parser.add_argument("--plot", type=Path, default=Path("field_trials.png"))
    fitting.add_flags(parser)
    gan.add_flags(parser)
    flags = parser.parse_args()
    warnings.simplefilter("ignore", xcd.XcdWarning)

    classes, neighbours = xcd.load(HERE / "classes.xcd"), xcd.load(HERE / "neighbours.xcd")
    teacher = classes.learn(targets={"grade": dict(zip(GRADES, flags.shares, strict=True))}, seed=1)
    examples = teacher.model.sample(flags.examples, seed=1)["cell"]
    squares = [{"cell": cell} for cell in examples]
    fits: list[tuple[str, xcd.Model, dict[str, Any]]] = []
    for features, model in ("a weight for each class", classes), ("the paper's features", neighbours):
        for engine in ["auto", "xor"] if flags.xor else ["auto"]:
            fits.append((f"{features}, {fitting.LEARNERS[engine]}", model, {"engine": engine}))
    for name in () if flags.baselines is None else flags.baselines or BASELINES:
        fits.append((f"the same by {BASELINES[name]}", neighbours, {"baseline": name, "steps": flags.steps}))

    histograms = {"training set": (wanted := histogram(examples))}

    def show(title: str, drawn: NDArray[np.int64], seconds: float, note: str) -> None:
        valid = are_latin(drawn)
        shares = histograms[title] = histogram(drawn[valid]) if valid.any() else np.full(len(GRADES), np.nan)
        figures = f"{abs(shares - wanted).sum() / 2:10.3f}{valid.mean():8.1%}{seconds:8.1f}  {note}"
        print(f"{title:36}" + "".join(f"{share:9.3f}" for share in shares) + figures, flush=True)

    print(f"{'':36}" + "".join(f"{grade:>9}" for grade in GRADES) + f"{'distance':>10}{'valid':>8}{'fit, s':>8}")
    print(f"{'training set':36}" + "".join(f"{share:9.3f}" for share in wanted), flush=True)
    for title, model, options in fits:
        fitted, seconds, note = fitting.timed_fit(model, squares, seed=2, time_limit=flags.time_limit, **options)
        show(title, fitted.sample(flags.samples, seed=3)["cell"], seconds, note)
    if flags.gan:
        n = SIDE
        started, widths = time.process_time(), ([2 * n, n**2, n**3 // 2, n**3], [n**3 // 2, n**2, n, 2])
        drawn = gan.samples(examples, n, *widths, flags.samples, flags.epochs, seed=1)
        show("GAN", drawn, time.process_time() - started, gan.distinct(drawn[are_latin(drawn)]))
    plot(histograms, flags.plot)


if __name__ == "__main__":
    main()
