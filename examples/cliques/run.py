"""Learn random clique models from their own samples: the exact fit, XOR-CD and three baselines, side by side."""

from __future__ import annotations

import argparse
import time
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import xcd

HERE = Path(__file__).parent
KINDS = ("mild", "paper")
LEARNERS: dict[str, dict[str, Any]] = {
    "exact": {"engine": "exact"},
    "XOR-CD": {"engine": "xor"},
    "Gibbs-CD": {"baseline": "gibbs"},
    "BP-CD": {"baseline": "bp"},
    "BPChain-CD": {"baseline": "bp-chain"},
}


def random_model(bits: int, kind: str, random: np.random.Generator) -> tuple[xcd.Model, xcd.Model]:
    """A model with its params at zero, and the same model with the true ones."""
    count = int(random.integers(bits, 2 * bits + 1))
    data = {
        "n": bits,
        "Clique": list(range(1, count + 1)),
        "size": random.integers(1, 7, count),
        "member": np.array([random.permutation(bits)[:6] + 1 for _ in range(count)]),
    }
    theta = random.random((count, 64))
    if kind == "paper":
        theta += (random.random(theta.shape) < 0.5) * random.uniform(10, 1000, theta.shape)
    model = xcd.load(HERE / "cliques.xcd", data)
    return model, model.with_params({"theta": theta})


def trial(bits: int, kind: str, seed: int, flags: argparse.Namespace) -> dict[str, list[float]]:
    """For each learner: the held-out log-likelihood, seconds, the share of valid samples, and whether it finished."""
    model, truth = random_model(bits, kind, np.random.default_rng([seed, bits]))
    train, test = (list(truth.sample(flags.examples, seed=2 * seed + half)) for half in range(2))
    results = {}
    for name in flags.learners:
        options = LEARNERS[name]
        if "baseline" in options:
            options = {**options, "steps": flags.steps, "samples": flags.samples}
        started, finished = time.process_time(), True
        try:
            fit = model.learn(train, seed=seed, time_limit=flags.time_limit, **options)
        except xcd.OutOfBudget as stop:
            fit, finished = stop.partial, False
        seconds = time.process_time() - started
        kept, dropped = (fit.report.get(key, 0) if fit else 0 for key in ("samples", "dropped"))
        held_out = (fit.model if fit else model).score(test, engine="exact").mean_log_likelihood
        results[name] = [held_out, seconds, kept / (kept + dropped) if kept + dropped else np.nan, finished]
    return results


def plot(table: dict[tuple[str, str], list[list[float]]], bits: list[int], path: Path) -> None:
    figure = Figure(figsize=(9.5, 6), layout="constrained")
    panels = figure.subplots(2, len(KINDS), sharex=True, sharey="row")
    for (kind, name), rows in table.items():
        held_out, seconds, _, finished = np.array(rows).T
        above, below = panels[:, KINDS.index(kind)]
        shortfall = np.array(table[kind, "exact"])[:, 0] - held_out
        for axes, values in (above, shortfall), (below, seconds):
            (line,) = axes.plot(bits, values, marker=".", label=name)
            cut = finished < 1
            axes.plot(np.array(bits)[cut], values[cut], "x", color=line.get_color(), markersize=9)
        above.set(title=f"{kind} weights")
        above.set_yscale("symlog", linthresh=0.1)
        below.set(xlabel="bits (x: stopped by the time limit)", xticks=bits, yscale="log")
    panels[0, 0].set(ylabel="held-out nats below the exact fit")
    panels[1, 0].set(ylabel="seconds")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside right upper")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bits", type=int, nargs="+", default=[10, 13], help="sizes, from 6 up")
    parser.add_argument("--models", type=int, default=1, help="random models for each size and kind")
    parser.add_argument("--examples", type=int, default=1000)
    parser.add_argument("--learners", nargs="+", choices=list(LEARNERS)[1:], default=list(LEARNERS)[1:])
    parser.add_argument("--steps", type=int, default=500, help="of each baseline")
    parser.add_argument("--samples", type=int, default=30, help="for each step of a baseline")
    parser.add_argument("--time-limit", type=float, default=60, help="seconds for each fit")
    parser.add_argument("--plot", type=Path, default=Path("cliques.png"))
    flags = parser.parse_args()
    flags.learners = ["exact", *flags.learners]
    warnings.simplefilter("ignore", xcd.XcdWarning)

    table: dict[tuple[str, str], list[list[float]]] = defaultdict(list)
    print(f"{'weights':8}{'bits':>4}  {'learner':11}{'held-out':>9}{'vs exact':>10}{'seconds':>9}{'valid':>7}")
    for kind in KINDS:
        for bits in flags.bits:
            trials = [trial(bits, kind, seed, flags) for seed in range(flags.models)]
            for name in flags.learners:
                held_out, seconds, valid, finished = row = np.mean([found[name] for found in trials], axis=0).tolist()
                table[kind, name].append(row)
                gap, share = held_out - table[kind, "exact"][-1][0], "-" if np.isnan(valid) else f"{valid:.0%}"
                note = "" if finished == 1 else "  stopped by the time limit"
                print(
                    f"{kind:8}{bits:4}  {name:11}{held_out:9.3f}{gap:+10.3f}{seconds:9.1f}{share:>7}{note}", flush=True
                )
    plot(table, flags.bits, flags.plot)


if __name__ == "__main__":
    main()
