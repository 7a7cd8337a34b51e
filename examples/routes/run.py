"""Learn tours whose lengths follow a chosen histogram, with the paper's features and with a weight for each length."""

import argparse
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import xcd

HERE = Path(__file__).parent
MODELS = {"the paper's features": "route.xcd", "a weight for each length": "route_by_length.xcd"}


def lengths(tours):
    return np.abs(tours - np.roll(tours, 1, axis=1)).sum(axis=1)


def training_tours(n, count, random):
    """Two humps, one of short tours and one of long ones; among tours of one length each is as likely."""
    pool = random.permuted(np.tile(np.arange(1, n + 1), (400 * count, 1)), axis=1)
    values, which, seen = np.unique(lengths(pool), return_inverse=True, return_counts=True)
    where = (values - values.min()) / np.ptp(values)
    wanted = np.exp(-(((where - 0.2) / 0.12) ** 2)) + 0.7 * np.exp(-(((where - 0.8) / 0.12) ** 2))
    chances = (wanted / seen)[which]
    return pool[random.choice(len(pool), count, p=chances / chances.sum())]


def histogram(tours):
    n = tours.shape[1]
    return np.bincount(lengths(tours), minlength=n * n // 2 + 1)[2 * n - 2 :: 2] / len(tours)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stops", type=int, default=10)
    parser.add_argument("--examples", type=int, default=1000)
    parser.add_argument("--samples", type=int, default=20_000)
    parser.add_argument("--plot", type=Path, default=HERE / "lengths.png")
    args = parser.parse_args()

    tours = training_tours(args.stops, args.examples, np.random.default_rng(1))
    shares = {"training set": histogram(tours)}
    for title, file in MODELS.items():
        start = time.perf_counter()
        fit = xcd.load(HERE / file, data={"n": args.stops}).learn([{"stop": tour} for tour in tours], l2=1e-4, seed=1)
        seconds = time.perf_counter() - start
        drawn = fit.model.sample(args.samples, seed=2)["stop"]
        shares[title] = histogram(drawn)
        valid = (np.sort(drawn) == np.arange(1, args.stops + 1)).all(axis=1).mean()
        distance = np.abs(shares[title] - shares["training set"]).sum() / 2
        print(f"{title}: fit in {seconds:.1f} s ({fit.guarantee}), {valid:.0%} valid, total variation {distance:.3f}")

    axes = Figure(figsize=(7, 3.5), layout="constrained").add_subplot(xlabel="tour length", ylabel="share")
    places = 2 * args.stops - 2 + 2 * np.arange(len(shares["training set"]))
    for at, (title, share) in enumerate(shares.items()):
        axes.bar(places + 0.55 * (at - 1), share, 0.55, label=title)
    axes.set_xticks(places)
    axes.legend()
    axes.figure.savefig(args.plot, dpi=100)


if __name__ == "__main__":
    main()
