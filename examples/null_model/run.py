"""Test two synthetic species-by-site tables for segregation, against all the tables with the same margins."""

import argparse
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import xcd

HERE = Path(__file__).parent


def survey(species, sites, preference, seed):
    """A synthetic table. The first half of the species gain `preference` in log odds on the first half of the sites
    and lose it on the others; the second half do the opposite."""
    rng = np.random.default_rng(seed)
    commonness, fertility = rng.normal(-0.4, 0.8, (species, 1)), rng.normal(0, 0.5, sites)
    at_home = (np.arange(species)[:, None] < species // 2) == (np.arange(sites) < sites // 2)
    return rng.logistic(size=(species, sites)) < commonness + fertility + np.where(at_home, preference, -preference)


def same_margins(table):
    species, sites = table.shape
    data = {
        "Species": list(range(1, species + 1)),
        "Site": list(range(1, sites + 1)),
        "sites_of": table.sum(axis=1),
        "species_at": table.sum(axis=0),
    }
    return xcd.load(HERE / "margins.xcd", data=data)


def c_score(table):
    """The mean, over pairs of species, of the pairs of sites at which they form a checkerboard."""
    table = table.astype(int)
    one_without_other = table @ (1 - table).T
    return (one_without_other * one_without_other.T)[np.triu_indices(len(table), 1)].mean()


def p_value(observed, null_scores):
    """The observed table counts as one more draw, so the value is never 0."""
    return (1 + np.count_nonzero(null_scores >= observed)) / (1 + len(null_scores))


def plot(picture, histogram, title, table, null_scores):
    observed = c_score(table)
    picture.imshow(table, cmap="Greys", vmax=1.2)
    picture.set(title=title, xlabel="sites", ylabel="species", xticks=[], yticks=[])
    histogram.hist(null_scores, bins=25, color="tab:blue", label="same margins")
    histogram.axvline(observed, color="tab:red", label="observed")
    histogram.set(title=f"p = {p_value(observed, null_scores):.3f}", xlabel="C-score", ylabel="tables")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--species", type=int, default=20)
    parser.add_argument("--sites", type=int, default=30)
    parser.add_argument("--preference", type=float, default=1.0, help="the planted effect, in log odds")
    parser.add_argument("--samples", type=int, default=999)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--plot", type=Path, default=HERE / "null_model.png")
    args = parser.parse_args()

    figure = Figure(figsize=(8.5, 5.5), layout="constrained")
    cases = {"two habitats planted": args.preference, "nothing planted": 0}
    for (title, preference), (picture, histogram) in zip(cases.items(), figure.subplots(2, 2), strict=True):
        table = survey(args.species, args.sites, preference, args.seed)
        started = time.perf_counter()
        samples = same_margins(table).sample(args.samples, seed=args.seed)
        print(f"{title}: {len(samples)} tables in {time.perf_counter() - started:.1f} s; {samples.summary}")
        observed, null_scores = c_score(table), np.array([c_score(drawn) for drawn in samples["present"]])
        print(
            f"  C-score {observed:.2f}; null mean {null_scores.mean():.2f}, standard deviation {null_scores.std():.2f};"
            f" p = {p_value(observed, null_scores):.3f}"
        )
        plot(picture, histogram, title, table, null_scores)
    figure.legend(*histogram.get_legend_handles_labels(), loc="outside lower right", ncols=2)
    figure.savefig(args.plot, dpi=90)


if __name__ == "__main__":
    main()
