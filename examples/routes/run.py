"""Learn tours whose lengths follow a chosen histogram, with the paper's features and with a weight for each length."""

import argparse
import itertools
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import xcd

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent))
import fitting  # noqa: E402
import gan  # noqa: E402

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


def are_tours(drawn):
    return (np.sort(drawn) == np.arange(1, drawn.shape[1] + 1)).all(axis=1)


def distance(shares, wanted):
    return np.abs(shares - wanted).sum() / 2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stops", type=int, default=10)
    parser.add_argument("--examples", type=int, default=1000)
    parser.add_argument("--samples", type=int, default=20_000)
    parser.add_argument("--plot", type=Path, default=HERE / "lengths.png")
    fitting.add_flags(parser)
    gan.add_flags(parser)
    args = parser.parse_args()
    warnings.simplefilter("ignore", xcd.XcdWarning)

    n = args.stops
    tours, others = (training_tours(n, args.examples, np.random.default_rng(seed)) for seed in (1, 2))
    train, held_out = ([{"stop": tour} for tour in group] for group in (tours, others))
    shares = {"training set": (wanted := histogram(tours))}
    for (features, file), engine in itertools.product(MODELS.items(), ["auto", "xor"] if args.xor else ["auto"]):
        title, model = f"{features}, {fitting.LEARNERS[engine]}", xcd.load(HERE / file, data={"n": n})
        fitted, seconds, note = fitting.timed_fit(model, train, engine=engine, seed=1, time_limit=args.time_limit)
        drawn = fitted.sample(args.samples, seed=2)["stop"]
        shares[title] = histogram(drawn)
        print(
            f"{title}: {seconds:.1f} s ({note}), {are_tours(drawn).mean():.0%} valid,"
            f" total variation {distance(shares[title], wanted):.3f},"
            f" held-out log-likelihood {fitted.score(held_out).mean_log_likelihood:.3f}",
            flush=True,
        )
    if args.gan:
        start = time.process_time()
        drawn = gan.samples(tours, n, [2 * n, 5 * n, n * n], [5 * n, 2 * n, 2], args.samples, args.epochs, seed=1)
        valid = are_tours(drawn)
        print(f"GAN: {time.process_time() - start:.1f} s, {valid.mean():.1%} valid, {gan.distinct(drawn[valid])}")
        if valid.any():
            shares["GAN, valid samples"] = histogram(drawn[valid])
            print(f"GAN: total variation of the valid ones {distance(shares['GAN, valid samples'], wanted):.3f}")

    axes = Figure(figsize=(9, 4), layout="constrained").add_subplot(xlabel="tour length", ylabel="share")
    places = 2 * args.stops - 2 + 2 * np.arange(len(shares["training set"]))
    width = 1.7 / len(shares)
    for at, (title, share) in enumerate(shares.items()):
        axes.bar(places - 0.85 + (at + 0.5) * width, share, width, label=title)
    axes.set_xticks(places)
    axes.legend(fontsize="small")
    axes.figure.savefig(args.plot, dpi=100)


if __name__ == "__main__":
    main()
