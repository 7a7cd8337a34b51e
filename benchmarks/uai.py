"""Log Z of UAI files beside pgmpy and pytoulbar2, with every answer held against the published one."""

from __future__ import annotations

import csv
import json
import re
import statistics
from pathlib import Path

from harness import Run, arguments, compare, peer, show, xcd

# A peer that would take all the machine's memory fails instead.
CAP = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
"""
# pgmpy's own UAI reader would take longer than its inference, so the tables are handed to it.
PGMPY = f"""{CAP}
import math
import numpy as np
from pgmpy.factors.discrete import DiscreteFactor
from pgmpy.factors import factor_sum_product

words = iter(open(sys.argv[1]).read().split()[1:])
sizes = [int(next(words)) for _ in range(int(next(words)))]
scopes = [[int(next(words)) for _ in range(int(next(words)))] for _ in range(int(next(words)))]
numbers = [int(word) for word in open(sys.argv[1] + ".evid").read().split()]
pairs = numbers[2 - len(numbers) % 2:]
seen = dict(zip(pairs[::2], pairs[1::2]))
factors, log_z = [], 0.0
for scope in scopes:
    table = np.array([float(next(words)) for _ in range(int(next(words)))]).reshape([sizes[v] for v in scope])
    table = table[tuple(seen.get(v, slice(None)) for v in scope)]
    log_z += math.log(table.max())
    if table.ndim:
        factors.append(DiscreteFactor([v for v in scope if v not in seen], table.shape, table / table.max()))
print(log_z + math.log(factor_sum_product([], factors).values), "<= Log(Z)")
"""
TOULBAR2 = f"""{CAP}
import pytoulbar2

problem = pytoulbar2.CFN(verbose=0, resolution=7)
option = problem.Option
option.uai, option.bayesian, option.isZ = 1, True, True
option.hbfs = option.hbfsGlobalLimit = option.DEE = 0
option.elimDegree_preprocessing, option.elimSpaceMaxMB = int(sys.argv[2]), 4096
pytoulbar2.pytoulbar2.tb2.check()
problem.Read(sys.argv[1])
problem.CFN.solve()
"""
# Each of toulbar2's two ways to eliminate wins on some files, so it gets the faster.
PEERS = {"pgmpy": (PGMPY, [0]), "pytoulbar2": (TOULBAR2, [24, -20])}
# The peers round their costs or their output.
PEER_TOLERANCE = 1e-3


def is_right(theirs: Run, log_z: float) -> bool:
    found = re.search(r"(\S+) <= Log\(Z\)", theirs.stdout)
    return bool(found and abs(float(found[1]) - log_z) < PEER_TOLERANCE)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("folder", type=Path, help="UAI files, their .evid files, and expected.csv")
    parser.add_argument("names", nargs="*", help="only the files whose names hold one of these")
    parser.add_argument("--seconds", type=float, default=5, help="how long a peer may take on a file")
    args = parser.parse_args()
    ratios: dict[str, list[float]] = {name: [] for name in PEERS}
    for row in csv.DictReader((args.folder / "expected.csv").read_text().splitlines()):
        path, task = args.folder / row["file"], f"log Z of {row['file']}"
        if args.names and not any(name in path.name for name in args.names):
            continue
        ours = xcd("count", path, "--evidence", f"{path}.evid", "--json", "--engine", "exact", "--memory-limit", "8GB")
        if ours.status:
            show(task, ours, f"refused: {ours.stderr.strip()}")
            continue
        log_z = json.loads(ours.output)["log_z"]
        assert abs(log_z - float(row["ln_z"])) <= float(row["ln_z_tolerance"]), f"{path.name} gave {log_z}"
        for name, (code, settings) in PEERS.items():
            runs = [peer(args.peers, code, path, setting, timeout=args.seconds) for setting in settings]
            if sound := [theirs for theirs in runs if theirs.timed_out or is_right(theirs, log_z)]:
                ratios[name].append(compare(task, ours, name, min(sound, key=lambda theirs: theirs.seconds)))
            else:
                show(task, ours, f"{name} {'failed' if runs[0].status else 'gave a wrong answer'}")
    for name, found in ratios.items():
        if found:
            wins, mean = sum(ratio > 1 for ratio in found), statistics.geometric_mean(found)
            print(f"beside {name}: ahead on {wins} of {len(found)} files; geometric mean ratio at least {mean:.3g}")


if __name__ == "__main__":
    main()
