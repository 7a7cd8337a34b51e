"""Find the best roster for a synthetic ward, and then draw different good ones."""

import argparse
import time
from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

import xcd

HERE = Path(__file__).parent
COLOURS = {"early": "#f6d365", "late": "#f0985c", "night": "#8da0e0", "off": "white"}
LETTERS = {"early": "E", "late": "L", "night": "N", "off": "."}
WEEKDAY_NEED, WEEKEND_NEED = [3, 3, 2], [2, 2, 1]
REQUESTS_EACH = 4


def ward(nurses, days, seed):
    """The model's data. Each nurse has a day of leave and some requests, and every fourth works part time."""
    rng = np.random.default_rng(seed)
    labels = [f"N{number}" for number in range(1, nurses + 1)]
    leave, requests = [], []
    for nurse in labels:
        away, *asked = rng.choice(np.arange(1, days + 1), 1 + REQUESTS_EACH, replace=False).tolist()
        leave.append((nurse, away))
        requests += [(nurse, day, str(rng.choice(list(LETTERS), p=[0.25, 0.15, 0.1, 0.5]))) for day in asked]
    most_shifts = np.array([days // 2 if number % 4 == 3 else days * 5 // 7 for number in range(nurses)])
    return {
        "days": days,
        "Nurse": labels,
        "Leave": leave,
        "Request": requests,
        "need": [WEEKEND_NEED if day % 7 >= 5 else WEEKDAY_NEED for day in range(days)],
        "least_shifts": most_shifts - 2,
        "most_shifts": most_shifts,
    }


def differences(rosters):
    """For each pair of rosters, the number of cells in which they differ."""
    return np.concatenate([(rosters[at + 1 :] != roster).sum(axis=(1, 2)) for at, roster in enumerate(rosters)])


def describe(roster):
    return "penalty {penalty}: {short} short, {spare} spare, {refused} refused".format_map(roster)


def plot(data, best, samples, unweighted, path):
    figure = Figure(figsize=(10, 6.5), layout="constrained")
    (grid, agreement), (penalties, distances) = figure.subplots(2, 2, height_ratios=[2, 1])
    duty = best["duty"]
    codes = np.vectorize(list(COLOURS).index)(duty)
    grid.imshow(codes, cmap=ListedColormap(list(COLOURS.values())), vmin=0, vmax=len(COLOURS) - 1, aspect="auto")
    for (row, column), value in np.ndenumerate(duty):
        grid.text(column, row, LETTERS[value], ha="center", va="center")
    for nurse, day, wanted in data["Request"]:
        row = data["Nurse"].index(nurse)
        if duty[row, day - 1] != wanted:
            grid.plot(day - 1, row, "o", markersize=17, fillstyle="none", color="tab:red")
    grid.set_title("The best roster; refused requests are ringed")

    shares = (samples["duty"] == duty).mean(axis=0)
    figure.colorbar(agreement.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto"))
    agreement.set_title("Share of samples that agree with it")
    for axes in (grid, agreement):
        axes.set_xticks(range(data["days"]), ["MTWTFSS"[day % 7] for day in range(data["days"])])
        axes.set_yticks(range(len(duty)), data["Nurse"])

    penalties.bar(*np.unique(samples["penalty"], return_counts=True), width=1, label="samples")
    penalties.bar(*np.unique(unweighted["penalty"], return_counts=True), width=1, color="grey", label="strictness 0")
    penalties.axvline(best["penalty"], color="tab:red", label="best")
    penalties.set(xlabel="penalty", ylabel="rosters")
    penalties.legend()
    distances.bar(*np.unique(differences(samples["duty"]), return_counts=True), width=1)
    distances.set(xlabel=f"cells that differ, of {duty.size}", ylabel="pairs of samples", xlim=(0, duty.size))
    figure.savefig(path, dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--strictness", type=float, default=1)
    parser.add_argument("--samples", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--plot", type=Path, default=HERE / "roster.png")
    args = parser.parse_args()
    data = ward(nurses=12, days=14, seed=args.seed)

    started = time.perf_counter()
    best = xcd.load(HERE / "ward.xcd", data=data).map(seed=args.seed)
    print(f"The best roster, in {time.perf_counter() - started:.1f} s; {best.summary}")
    print(f"  score {best.score:g}, bound {best.bound}, gap {best.gap}; {describe(best.assignment)}")

    started = time.perf_counter()
    model = xcd.load(HERE / "ward.xcd", data=data | {"strictness": args.strictness})
    samples = model.sample(args.samples, seed=args.seed)
    print(f"{len(samples)} samples, in {time.perf_counter() - started:.1f} s; {samples.summary}")
    penalty, apart = samples["penalty"], differences(samples["duty"])
    print(f"  penalties from {penalty.min()} to {penalty.max()}, mean {penalty.mean():.1f}")
    print(f"  two samples differ in {apart.mean():.0f} of {best['duty'].size} cells on average, {apart.min()} at least")

    unweighted = xcd.load(HERE / "ward.xcd", data=data | {"strictness": 0}).sample(args.samples, seed=args.seed)
    print(f"At strictness 0 the mean penalty is {unweighted['penalty'].mean():.1f}; {unweighted.summary}")

    lowest = penalty.argsort(kind="stable")[:3]
    grids, costs = [best["duty"], *samples["duty"][lowest]], [best["penalty"], *penalty[lowest]]
    print("The best roster, and the samples of lowest penalty")
    print(" " * 4, *(f"penalty {cost}".ljust(data["days"]) for cost in costs), sep="   ")
    for row, nurse in enumerate(data["Nurse"]):
        print(f"{nurse:4}", *("".join(LETTERS[value] for value in grid[row]) for grid in grids), sep="   ")
    plot(data, best, samples, unweighted, args.plot)


if __name__ == "__main__":
    main()
