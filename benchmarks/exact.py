"""The default engine on Latin squares, routes, cliques and long chains: its speed, and how its cost grows."""

from __future__ import annotations

import json
import math
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import MODELS, Run, arguments, compare, peer, run, show, xcd

LATIN = MODELS / "latin.xcd"
SQUARES = {
    5: 161280,
    6: 812851200,
    7: 61479419904000,
    8: 108776032459082956800,
    11: 776966836171770144107444346734230682311065600000,
}
SAMPLES = 100_000
CLAUSES = """
import itertools, sys
def load(tool, n=5):
    for a, b in itertools.product(range(n), repeat=2):
        for line in ([(a, b, k) for k in range(n)], [(a, k, b) for k in range(n)], [(k, a, b) for k in range(n)]):
            literals = [1 + (row * n + column) * n + crop for row, column, crop in line]
            tool.add_clause(literals)
            for x, y in itertools.combinations(literals, 2):
                tool.add_clause([-x, -y])
    return tool
"""
GANAK = f"""{CLAUSES}
import pyganak
print(load(pyganak.Counter()).count())
"""
CMSGEN = f"""{CLAUSES}
import pycmsgen
solver = load(pycmsgen.Solver(seed=1))
for _ in range(int(sys.argv[1])):
    solver.solve()
    print([(literal - 1) % 5 + 1 for literal in solver.get_model() if literal > 0])
"""
GRADIENT = """
import sys, time, xcd
from xcd.engines.base import Settings
from xcd.engines.choose import choose
problem = xcd.load(sys.argv[1], data=sys.argv[2], params=sys.argv[3])._posed(Settings().budget)
start = time.perf_counter()
moments = choose("exact", problem.ground, Settings(), "learn", problem.theta).moments(problem.theta)
print(moments.log_z, time.perf_counter() - start)
"""
CHAIN = """
data n: int
var x[1..n]: bool
constraint not (x[i] and x[i + 1]) for i in 1..n - 1
factor 0.5 * x[i] for i in 1..n
"""


def are_latin(squares: list[object], n: int) -> bool:
    cells, crops = np.array(squares).reshape(-1, n, n), np.arange(1, n + 1)
    return bool((np.sort(cells, axis=2) == crops).all() and (np.sort(cells, axis=1) == crops[:, None]).all())


def column(ours: Run, name: str) -> list[object]:
    return [json.loads(line)[name] for line in ours.output.splitlines()]


def count_squares(n: int) -> tuple[Run, str]:
    ours = xcd("count", LATIN, "-D", f"n={n}", "--json", "--seed", 1)
    found = json.loads(ours.output)
    error = abs(found["count"] - SQUARES[n]) / SQUARES[n]
    assert error == 0 if n <= 6 else error < 0.05, f"order {n} gave {found['count']}"
    return ours, f"{found['engine']}, off by {error:.2%}"


def beside_peers(peers: str, seconds: float) -> None:
    theirs = peer(peers, GANAK, timeout=seconds)
    assert theirs.timed_out or int(theirs.output.split()[-1]) == SQUARES[5]
    compare("count 5x5 Latin squares", count_squares(5)[0], "pyganak", theirs)
    ours = xcd("sample", LATIN, "-D", "n=5", "-n", SAMPLES, "--seed", 1)
    squares = column(ours, "cell")
    assert len(squares) == SAMPLES and are_latin(squares, 5)
    theirs = peer(peers, CMSGEN, SAMPLES, timeout=seconds)
    assert theirs.timed_out or are_latin(list(map(json.loads, theirs.output.splitlines())), 5)
    compare(f"{SAMPLES:,} samples of them", ours, "pycmsgen", theirs)


def alone(folder: Path) -> None:
    ours = xcd("sample", MODELS / "budget.xcd", "-n", 1000, "--seed", 1)
    assert (np.sum(column(ours, "spend"), axis=1) == 100).all()
    show("1,000 samples of budget.xcd", ours)
    for n in 6, 7, 8, 11:
        show(f"count {n}x{n} Latin squares", *count_squares(n))
    ours = xcd("sample", LATIN, "-D", "n=10", "-n", 1000, "--seed", 1)
    squares = column(ours, "cell")
    assert are_latin(squares, 10)
    show("1,000 10x10 Latin squares", ours, f"{len(set(map(str, squares)))} distinct")
    legs, weights = np.random.default_rng(1).normal(size=(49, 50, 50)).round(2), folder / "route50.json"
    weights.write_text(json.dumps({"format": 1, "params": {"visit": [[0] * 50] * 50, "leg": legs.tolist()}}))
    ours = xcd("sample", MODELS / "route.xcd", "-D", "n=50", "--params", weights, "-n", 1000, "--seed", 1)
    routes = column(ours, "stop")
    assert (np.sort(routes, axis=1) == np.arange(1, 51)).all()
    show("1,000 routes of 50 stops", ours, f"{len(set(map(str, routes)))} distinct")


def gradients(acceptance: Path) -> None:
    cases, models = json.loads((acceptance / "expected.json").read_text()), acceptance / "models"
    for name in "cliques31", "cliques31_flat":
        files = (models / file for file in ("cliques.xcd", "cliques31.json", f"{name}.params.json"))
        ours = run([sys.executable, "-c", GRADIENT, *files])
        log_z, seconds = map(float, ours.output.split())
        assert math.isclose(log_z, cases[name]["log_z"], rel_tol=1e-9)
        show(f"an exact gradient on {name}", ours, f"{seconds:.2f} s of it to compile and differentiate")


def growth(folder: Path) -> None:
    def tenfold(task: str, small: Run, large: Run) -> None:
        times = f"{large.seconds / small.seconds:.1f} times the time"
        show(task, large, f"{times} and {large.megabytes / small.megabytes:.1f} times the memory of a tenth")

    def count_chain(n: int) -> Run:
        ours = xcd("count", chain, "-D", f"n={n}", "--json")
        rate = (1 + math.sqrt(1 + 4 * math.exp(0.5))) / 2
        assert math.isclose(json.loads(ours.output)["log_z"], (n + 2) * math.log(rate) - math.log(2 * rate - 1))
        return ours

    def draw(model: Path, size: int, count: int) -> Run:
        ours = xcd("sample", model, "-D", f"n={size}", "-n", count, "--seed", 1, "-o", folder / "samples.jsonl")
        with (folder / "samples.jsonl").open() as lines:
            assert not ours.output and sum(1 for _ in lines) == count
        return ours

    (chain := folder / "chain.xcd").write_text(CHAIN)
    tenfold("count a chain of 100,000", count_chain(10_000), count_chain(100_000))
    tenfold("100 samples of a chain of 100,000", draw(chain, 10_000, 100), draw(chain, 100_000, 100))
    tenfold("1,000,000 5x5 Latin squares", draw(LATIN, 5, SAMPLES), draw(LATIN, 5, 10 * SAMPLES))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("acceptance", type=Path, help="the folder of expected.json and models/cliques31.json")
    parser.add_argument("--seconds", type=float, default=45, help="how long a peer may take")
    parser.add_argument("--only", choices=["peers", "alone", "gradients", "growth"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts = {
            "peers": lambda: beside_peers(args.peers, args.seconds),
            "alone": lambda: alone(Path(folder)),
            "gradients": lambda: gradients(args.acceptance),
            "growth": lambda: growth(Path(folder)),
        }
        for name in [args.only] if args.only else parts:
            parts[name]()


if __name__ == "__main__":
    main()
