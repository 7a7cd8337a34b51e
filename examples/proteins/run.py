"""Learn to align proteins from reference alignments, and compare the recall with Needleman-Wunsch's."""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from decoding import best_path, match_probabilities, most_expected_matches
from numpy.typing import NDArray
from pairs import Matrix, Pair, read_matrix, read_pairs
from signals import model_data

import xcd

Weights = dict[str, NDArray[np.float64]]

# A fit is surer of itself on its own families than it should be on new ones, so posteriors use smaller weights.
SOFTENING = 0.85


@dataclass(frozen=True)
class Outcome:
    pair: Pair
    recalls: dict[str, float]
    probabilities: NDArray[np.float64]


def learn(model: xcd.Model, pairs: Sequence[Pair], matrix: Matrix) -> xcd.Fit:
    examples = [model_data(pair.first, pair.second, matrix) | {"place": pair.places} for pair in pairs]
    with warnings.catch_warnings():
        # Rare pairs of letters keep the matrix's score, as they should.
        warnings.filterwarnings("ignore", "no example shows .* of `substitution`")
        fit = model.learn(examples, engine="exact", l2=0.1, tolerance=1e-3)
    print(f"learned from {len(pairs)} pairs: {fit!r}", file=sys.stderr)
    return fit


def needleman_wunsch(like: Weights) -> Weights:
    """11 for a gap's first residue and 1 for each further one: a match spares two residues their cost of 1."""
    own = {"evidence": np.array([2.0, 1, 0, 0, 0, 0]), "opening": np.array([-10.0, -10, 0, 0])}
    return {name: own.get(name, 0 * values) for name, values in like.items()}


def predict(model: xcd.Model, weights: Weights, pairs: Sequence[Pair], matrix: Matrix) -> Iterator[Outcome]:
    softened = {name: SOFTENING * values for name, values in weights.items()}
    for pair in (pair for pair in pairs if pair.trusted):
        (own,) = model.each([model_data(pair.first, pair.second, matrix)])
        probabilities = match_probabilities(own.with_params(softened), len(pair.first), len(pair.second))
        predictions = {
            "posterior": most_expected_matches(probabilities),
            "best": best_path(own.with_params(weights)),
            "baseline": best_path(own.with_params(needleman_wunsch(weights))),
        }
        yield Outcome(pair, {name: pair.recall(matches) for name, matches in predictions.items()}, probabilities)


def folds_by_family(pairs: Sequence[Pair], count: int) -> Iterator[tuple[list[Pair], list[Pair]]]:
    families = sorted({pair.family for pair in pairs})
    if not 2 <= count <= len(families):
        raise xcd.UsageError(f"--folds must be at least 2, and at most the number of families, {len(families)}")
    for fold in range(count):
        held = families[fold::count]
        yield [pair for pair in pairs if pair.family not in held], [pair for pair in pairs if pair.family in held]


def mean_recall(outcomes: Sequence[Outcome], method: str) -> float:
    return float(np.mean([outcome.recalls[method] for outcome in outcomes]))


def plot(outcomes: Sequence[Outcome], method: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    left.scatter(*([o.recalls[name] for o in outcomes] for name in ("baseline", method)), s=18, alpha=0.7)
    left.set(
        xlabel=f"Needleman-Wunsch (mean {mean_recall(outcomes, 'baseline'):.3f})",
        ylabel=f"learned model (mean {mean_recall(outcomes, method):.3f})",
        title="Recall on each pair left out of training",
    )
    shown = sorted(outcomes, key=lambda outcome: outcome.recalls[method])[len(outcomes) // 4]
    n, m = shown.probabilities.shape
    image = right.imshow(shown.probabilities, cmap="Blues", vmin=0, vmax=1, extent=(0.5, m + 0.5, n + 0.5, 0.5))
    rows, columns = zip(*shown.pair.trusted, strict=True)
    right.scatter(columns, rows, s=2, color="orangered", label="trusted reference match")
    right.set(xlabel="second sequence", ylabel="first sequence", title=f"The lower-quartile pair ({shown.pair.family})")
    right.legend(loc="upper right", markerscale=3)
    figure.colorbar(image, label="probability of a match")
    figure.savefig(path, dpi=110)


def run(options: argparse.Namespace) -> None:
    matrix = read_matrix(options.matrix)
    pairs = read_pairs(options.train, matrix)
    splits = (
        [(pairs, read_pairs(options.test, matrix))] if options.test else list(folds_by_family(pairs, options.folds))
    )
    if not any(pair.trusted for _, test in splits for pair in test):
        raise xcd.DataError(f"{options.test or options.train}: no pair has an upper-case match to be scored on")
    model = xcd.load(Path(__file__).with_name("alignment.xcd"), data={"Letter": list(matrix.letters)})
    outcomes: list[Outcome] = []
    for train, test in splits:
        outcomes += predict(model, learn(model, train, matrix).params, test, matrix)
    print(f"{'family':12} pairs posterior best path baseline")
    for family in sorted({outcome.pair.family for outcome in outcomes}):
        own = [outcome for outcome in outcomes if outcome.pair.family == family]
        print(_row(family, own))
    print(_row("all", outcomes))
    print(f"recall {mean_recall(outcomes, options.decode):.4f} baseline {mean_recall(outcomes, 'baseline'):.4f}")
    if options.plot:
        plot(outcomes, options.decode, options.plot)


def _row(title: str, outcomes: Sequence[Outcome]) -> str:
    posterior, best, baseline = (mean_recall(outcomes, method) for method in ("posterior", "best", "baseline"))
    return f"{title:12} {len(outcomes):5} {posterior:9.3f} {best:9.3f} {baseline:8.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=Path, required=True, help="aligned FASTA, two records a pair")
    held_out = parser.add_mutually_exclusive_group(required=True)
    held_out.add_argument("--test", type=Path, help="the pairs to predict and score")
    held_out.add_argument("--folds", type=int, help="cross-validate on the training file, split by family")
    parser.add_argument("--matrix", type=Path, required=True, help="a substitution matrix in NCBI's layout")
    parser.add_argument(
        "--decode", choices=["posterior", "best"], default="posterior", help="whose recall ends the output"
    )
    parser.add_argument("--plot", type=Path, help="write a figure here")
    try:
        run(parser.parse_args())
    except (xcd.XcdError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
