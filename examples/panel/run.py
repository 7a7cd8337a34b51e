"""Draw a citizens' panel from a skewed synthetic pool, after evening out the volunteers' chances."""

import argparse
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import xcd

HERE = Path(__file__).parent
# Each group's percentage of the population, and of those who volunteer.
TRAITS = {
    "gender": {"female": (51, 44), "male": (49, 56)},
    "age": {"16-29": (22, 12), "30-44": (25, 20), "45-64": (31, 38), "65+": (22, 30)},
    "education": {"school": (38, 22), "college": (28, 28), "degree": (34, 50)},
    "area": {"city": (45, 54), "town": (35, 32), "rural": (20, 14)},
}
SHARES_A_HOME = 0.15


def pool(people, seats, slack, seed):
    """The model's data. A quota is the group's share of the seats by population, give or take `slack`."""
    rng = np.random.default_rng(seed)
    labels = [f"p{number}" for number in range(1, people + 1)]
    belongs, least, most = [], {}, {}
    for trait, groups in TRAITS.items():
        names = [f"{trait} {group}" for group in groups]
        population, volunteers = np.array(list(groups.values())).T
        belongs += zip(labels, rng.choice(names, people, p=volunteers / 100).tolist(), strict=True)
        for name, percent in zip(names, population, strict=True):
            share = round(seats * percent / 100)
            least[name], most[name] = max(0, share - slack), share + slack
    home = np.cumsum(rng.random(people) >= SHARES_A_HOME).tolist()
    return {
        "Person": labels,
        "Group": list(least),
        "Household": sorted(set(home)),
        "Belongs": belongs,
        "home": home,
        "seats": seats,
        "least": least,
        "most": most,
    }


def members(data, group):
    return {person for person, joined in data["Belongs"] if joined == group}


def ceiling_on_lowest_chance(data):
    """A group's members share at most its upper quota, so no lottery gives them all more than an equal part of it."""
    return min((most / len(members(data, g)), g) for g, most in data["most"].items() if members(data, g))


def chances(model, people, seed):
    """Each person's chance of a seat, and its standard error, which is 0 if the answer is exact."""
    marginals = model.marginals("pick", seed=seed)
    print(f"  {marginals.summary}")
    cells, errors = [f"pick[{person}]" for person in people], marginals.errors
    return (
        np.array([marginals[cell].get(True, 0) for cell in cells]),
        np.array([errors[cell].get(True, 0) if errors else 0 for cell in cells]),
    )


def describe(chance, error):
    low, high = chance.argmin(), chance.argmax()
    return (
        f"lowest {chance[low]:.3f} ± {error[low]:.3f}, median {np.median(chance):.3f}, "
        f"highest {chance[high]:.3f} ± {error[high]:.3f}; standard deviation {chance.std():.3f}"
    )


def plot(lotteries, equal, path):
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    axes = figure.subplots()
    for title, (chance, error) in lotteries.items():
        order, rank = chance.argsort(), np.arange(1, len(chance) + 1)
        axes.plot(rank, chance[order], label=title)
        axes.fill_between(rank, (chance - 2 * error)[order], (chance + 2 * error)[order], alpha=0.25)
    axes.axhline(equal, color="grey", linestyle="--", label="equal chances")
    axes.set(xlabel="volunteers, sorted by chance in each lottery", ylabel="chance of a seat, ± 2 standard errors")
    axes.set_ylim(bottom=0)
    axes.legend()
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=300)
    parser.add_argument("--seats", type=int, default=30)
    parser.add_argument("--slack", type=int, default=2, help="seats by which a group may miss its share")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--plot", type=Path, default=HERE / "chances.png")
    args = parser.parse_args()

    data = pool(args.people, args.seats, args.slack, args.seed)
    people, equal = data["Person"], args.seats / args.people
    model = xcd.load(HERE / "panel.xcd", data=data)
    ceiling, crowded = ceiling_on_lowest_chance(data)
    print(f"{len(people)} volunteers in {len(data['Household'])} households; an equal chance is {equal:.3f}")
    print(f"The quota on {crowded} holds the lowest chance in any lottery to {ceiling:.3f} or less")

    print("The uniform lottery")
    started = time.perf_counter()
    before = chances(model, people, args.seed)
    print(f"  {describe(*before)}; {time.perf_counter() - started:.1f} s")

    print("The fit to equal chances")
    started = time.perf_counter()
    targets = {f"pick[{person}]": {True: equal} for person in people}
    fit = model.learn(targets=targets, seed=args.seed)
    print(f"  {fit.summary}; {time.perf_counter() - started:.1f} s")

    print("The fitted lottery")
    started = time.perf_counter()
    after = chances(fit.model, people, args.seed + 1)
    print(f"  {describe(*after)}; {time.perf_counter() - started:.1f} s")

    started = time.perf_counter()
    picked = fit.model.sample(1, seed=args.seed + 2)["pick"][0]
    panel = [person for person, seated in zip(people, picked, strict=True) if seated]
    print(f"One panel, in {time.perf_counter() - started:.1f} s:", *panel)
    print(f"{'':20}{'pool':>6}{'quota':>8}{'panel':>7}")
    for group in data["Group"]:
        volunteers, quota = members(data, group), f"{data['least'][group]}-{data['most'][group]}"
        print(f"{group:20}{len(volunteers):6}{quota:>8}{len(volunteers.intersection(panel)):7}")
    plot({"uniform lottery": before, "fitted lottery": after}, equal, args.plot)


if __name__ == "__main__":
    main()
