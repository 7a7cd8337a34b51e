"""Chains and exact sampling for determinantal point processes beside DPPy, and the cost of a step at scale."""

from __future__ import annotations

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from arviz_stats.base import array_stats
from harness import MODELS, arguments, peer, run, show, xcd

ITEMS, SIZE = 200, 30

DPPY = """
import sys, time, numpy as np
from dppy.finite_dpps import FiniteDPP
kernel, size, count = np.load(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
process, rng = FiniteDPP("likelihood", L=kernel), np.random.RandomState(1)
start = time.process_time()
if sys.argv[4] == "exact":
    sets = [process.sample_exact_k_dpp(size, random_state=rng) for _ in range(count)]
else:
    process.sample_mcmc_k_dpp(size, s_init=list(range(size)), nb_iter=count, random_state=rng)
    sets = process.list_of_samples[-1][::20]
print(count / (time.process_time() - start))
np.save(sys.argv[5], sets)
"""
STEPS = """
import json, sys, time, numpy as np, xcd
from xcd.engines.base import Settings
from xcd.engines.mcmc.engine import McmcEngine
data = json.load(open(sys.argv[2])) | {"L": np.load(sys.argv[3])}
ground = xcd.load(sys.argv[1], data=data)._posed(Settings().budget).ground
engine, seed = McmcEngine(ground, Settings()), np.random.SeedSequence(1)
engine.traces(ground.start, 1, 1, seed)
start = time.process_time()
draws = engine.traces(ground.start, 10, 50_000, seed)
print(len(draws) * 500_000 / (time.process_time() - start))
assert ground.valid(np.concatenate(draws)).all()
"""
ROUTE = """data n: int
data L[1..n, 1..n]: real
var stop[1..n]: 1..n
constraint alldifferent(stop)
factor -path_length(L, stop)
"""


def kernel_of(points: np.ndarray) -> np.ndarray:
    """As the DPP example makes it, without an array of all differences."""
    varying = points[:, points.std(axis=0) > 1e-12]
    scaled = (varying - varying.mean(axis=0)) / varying.std(axis=0) / np.sqrt(2 * varying.shape[1])
    norms = (scaled**2).sum(axis=1)
    return np.exp(2 * scaled @ scaled.T - norms - norms[:, None])


def saved(folder: Path, name: str, matrix: np.ndarray, **data: object) -> tuple[Path, Path]:
    (folder / f"{name}.json").write_text(json.dumps(data))
    np.save(folder / f"{name}.npy", matrix)
    return folder / f"{name}.json", folder / f"{name}.npy"


def process(folder: Path, points: np.ndarray, size: int, groups: int = 1, quota: int = 0) -> tuple[Path, Path]:
    items = list(range(len(points)))
    data = {"Item": items, "Group": items[:groups], "group": [item % groups for item in items]}
    limits = {"least": size, "most": size, "per_group": quota or size}
    return saved(folder, f"dpp{len(points)}_{size}", kernel_of(points), **data, **limits)


def asking(files: tuple[Path, Path]) -> list[object]:
    return [MODELS / "dpp.xcd", "--data", files[0], "--data", f"L={files[1]}", "--seed", 1]


def picks_of(text: str) -> np.ndarray:
    return np.array([json.loads(line)["pick"] for line in text.splitlines()])


def effective_size(picks: np.ndarray, exact: np.ndarray, chains: int = 1) -> np.ndarray:
    """Each item's, by one measure for both sides, having checked the draws against the exact marginals."""
    series = picks[: len(picks) // chains * chains].reshape(-1, chains, picks.shape[1]).T.astype(float)
    sizes = array_stats.ess(series, method="mean")
    assert (picks.sum(axis=1) == SIZE).all()
    assert (np.abs(picks.mean(axis=0) - exact) < 6 * np.sqrt(exact * (1 - exact) / sizes)).all()
    return sizes


def ratio(task: str, ours: float, theirs: float) -> None:
    print(f"{task}: xcd {ours:,.0f}; DPPy {theirs:,.0f}; ratio {ours / theirs:.3g}", flush=True)


def main(folder: Path) -> None:
    parser = arguments(__doc__)
    parser.add_argument("table", nargs="?", help="a CSV of at least 2,000 rows of features; else they are generated")
    args = parser.parse_args()
    generated = np.random.default_rng(1).normal(size=(2000, 20))
    points = np.loadtxt(args.table, delimiter=",", skiprows=1)[:2000, :-1] if args.table else generated
    small, sets = process(folder, points[:ITEMS], SIZE), folder / "sets.npy"
    answer = json.loads(xcd("marginals", *asking(small), "--engine", "exact", "--json").output)
    exact = np.array([answer["marginals"][f"pick[{item}]"]["true"] for item in range(ITEMS)])

    def steps_a_second(model: Path, files: tuple[Path, Path]) -> float:
        return float(run([sys.executable, "-c", STEPS, model, *files]).output)

    def their_picks() -> np.ndarray:
        return np.eye(ITEMS, dtype=bool)[np.load(sets)].any(axis=1)

    theirs = peer(args.peers, DPPY, small[1], SIZE, 600_000, "chain", sets)
    rate = steps_a_second(MODELS / "dpp.xcd", small)
    ratio(f"exchange steps a second, N = {ITEMS}, k = {SIZE}", rate, float(theirs.output))
    ours = xcd("sample", *asking(small), "--engine", "mcmc", "-n", 60_000)
    assert "warning" not in ours.stderr
    sizes = effective_size(picks_of(ours.output), exact, chains=8), effective_size(their_picks()[100:], exact)
    for name, pick in ("slowest", np.min), ("median", np.median):
        task = f"effective samples a second of the {name} item, whole processes"
        ratio(task, pick(sizes[0]) / ours.seconds, pick(sizes[1]) / theirs.seconds)

    theirs = peer(args.peers, DPPY, small[1], SIZE, 5_000, "exact", sets)
    ours = xcd("sample", *asking(small), "--engine", "exact", "-n", 50_000)
    assert theirs.output
    for picks in picks_of(ours.output), their_picks():
        assert effective_size(picks, exact).min() > len(picks) / 2
    ratio("exact samples a second, whole processes", 50_000 / ours.seconds, 5_000 / theirs.seconds)

    wide = steps_a_second(MODELS / "dpp.xcd", process(folder, points, SIZE))
    print(f"exchange steps a second, N = {len(points):,}: {wide:,.0f}, {wide / rate:.2f} of those at N = {ITEMS}")
    ours = xcd("sample", *asking(process(folder, points, 50, groups=10, quota=6)), "--engine", "mcmc", "-n", 1000)
    picks = picks_of(ours.output)
    assert (picks.sum(axis=1) == 50).all() and picks.reshape(1000, -1, 10).sum(axis=1).max() <= 6
    show(f"1,000 samples, N = {len(points):,}, k = 50 under quotas", ours, ours.stderr.strip())

    (folder / "route.xcd").write_text(ROUTE)
    places, detours = np.random.default_rng(2).random((200, 2)), np.random.default_rng(3).random((200, 200))
    legs = 20 * np.linalg.norm(places[:, None] - places, axis=2) * (1 + detours / 5)
    rate = steps_a_second(folder / "route.xcd", saved(folder, "route", legs, n=200))
    print(f"steps a second on a 200-stop route with asymmetric legs: {rate:,.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
