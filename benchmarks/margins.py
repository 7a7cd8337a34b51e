"""Graphs with given degrees and matrices with given margins: the general chain beside igraph's rewiring."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import numpy as np
from arviz_stats.base import array_stats
from harness import arguments, peer, run, show, xcd

CHAINS = 8
# Each side writes its draws by chain, draw and cell, and prints the processor time that drawing them took.
OURS = """
import sys, time, numpy as np, xcd
from xcd.engines.base import Settings
from xcd.engines.mcmc.engine import McmcEngine
ground = xcd.load(sys.argv[1], data=sys.argv[2])._posed(Settings().budget).ground
chains = McmcEngine(ground, Settings())._start(ground.start, np.random.SeedSequence(1))
draws, chains.thin = int(sys.argv[3]), int(sys.argv[4])
chains.advance(32)
start = time.process_time()
rows = chains.advance(draws)
print(time.process_time() - start)
assert ground.valid(rows[:, -1]).all()
np.save(sys.argv[5], rows)
"""
IGRAPH = """
import json, sys, time, igraph, numpy as np
data, draws, swaps = json.load(open(sys.argv[1])), int(sys.argv[2]), int(sys.argv[3])
if "degree" in data:
    graph, size = igraph.Graph.Realize_Degree_Sequence(data["degree"]), data["n"]
    cells = np.triu_indices(size, 1)
else:
    rows, columns = data["rows"], data["cols"]
    graph = igraph.Graph.Realize_Degree_Sequence(data["row_sum"] + [0] * columns, [0] * rows + data["col_sum"])
    size, cells = rows + columns, tuple(np.mgrid[:rows, rows : rows + columns].reshape(2, -1))
graph.rewire(32 * swaps)
found, seconds = np.zeros((draws, len(cells[0])), dtype=np.int8), 0.0
for draw in range(draws):
    start = time.process_time()
    graph.rewire(swaps)
    edges = graph.get_edgelist()
    seconds += time.process_time() - start
    matrix = np.zeros((size, size), dtype=np.int8)
    matrix[tuple(np.array(edges).T)] = 1
    found[draw] = matrix[cells]
print(seconds)
np.save(sys.argv[4], found)
"""
# The model, its data, draws by chain, and steps between draws for xcd and for igraph. Both are thinned to about one
# autocorrelation time of the slowest cell.
CASES = [("graph", "karate", 4096, 75, 150), ("matrix", "matrix100", 512, 1200, 6000)]


def effective_sizes(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's mean and effective size, by one measure for both sides."""
    draws = np.load(path)
    series = draws.reshape(CHAINS, -1, draws.shape[-1]).transpose(2, 0, 1)
    parts = np.array_split(series, 1 + series.size // 4_000_000)
    return series.mean(axis=(1, 2)), np.concatenate([array_stats.ess(1.0 * part, method="mean") for part in parts])


def main(scratch: Path) -> None:
    parser = arguments(__doc__)
    parser.add_argument("folder", type=Path, help="holds graph.xcd, karate.json, matrix.xcd and matrix100.json")
    args, saved = parser.parse_args(), scratch / "draws.npy"
    for model, name, draws, steps, swaps in CASES:
        files = args.folder / f"{model}.xcd", args.folder / f"{name}.json"
        our_seconds = float(run([sys.executable, "-c", OURS, *files, draws, steps, saved]).output)
        our_means, ours = effective_sizes(saved)
        their_seconds = float(peer(args.peers, IGRAPH, files[1], CHAINS * draws, swaps, saved).output)
        their_means, theirs = effective_sizes(saved)
        common = (their_means > 0.01) & (their_means < 0.99)
        errors = np.sqrt(their_means * (1 - their_means) * (1 / ours + 1 / theirs))
        assert (abs(our_means - their_means) < 6 * errors)[common].all()
        for which, pick in ("slowest", np.min), ("median", np.median):
            own, other = pick(ours[common]) / our_seconds, pick(theirs[common]) / their_seconds
            task = f"{name}, effective samples a second of the {which} cell"
            print(f"{task}: xcd {own:,.0f}; igraph {other:,.0f}; ratio {own / other:.3g}", flush=True)
        whole = xcd("sample", files[0], "--data", files[1], "-n", 1000, "--seed", 1)
        assert len(set(whole.output.splitlines())) == 1000
        show(f"{name}, 1,000 samples by the command", whole, whole.stderr.strip())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
