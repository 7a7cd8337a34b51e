"""Bus transactions beside PyVSC and constrainedrandom, and a balanced trial beside a NumPy rejection loop.

A tool's distance from uniform is the total variation between its frequencies of a few narrow fields and their true
probabilities, which are counted here from the rules. Independent uniform samples are that far off too, by chance.
"""

from __future__ import annotations

import csv
import itertools
import json
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import MODELS, Run, arguments, compare, in_turns, peer, xcd

SAMPLES, TRIALS = 10_000, 1000
TOOLS = "pyvsc", "constrainedrandom"
PEERS = Path(__file__).with_name("words_by_peers.py")
FIXED, INCR, WRAP = BURSTS = range(3)
CODES = {"false": 0, "true": 1, "FIXED": FIXED, "INCR": INCR, "WRAP": WRAP}
REJECTION = """
import json, sys
import numpy as np
data, wanted = json.load(open(sys.argv[1])), int(sys.argv[2])
z, random, kept = np.array(data["z"]), np.random.default_rng(1), []
signs = np.tile(np.repeat([1.0, -1.0], len(z) // 2), (20_000, 1))
while len(kept) < wanted:
    drawn = random.permuted(signs, axis=1)
    kept += list(drawn[(abs(drawn @ z) <= data["caliper"] * len(z) / 2).all(axis=1)] > 0)
np.savetxt(sys.stdout, kept[:wanted], fmt="%d", delimiter=",")
"""


def burst_holds(addr: np.ndarray, size: int, beats: int, write: int) -> np.ndarray:
    return (addr % 2**size == 0) & (addr % 4096 + beats * 2**size <= 4096)


def axi_holds(addr: np.ndarray, length: int, size: int, burst: int, lock: int) -> np.ndarray:
    step, total = 2**size, (length + 1) * 2**size
    by_burst = {
        FIXED: length <= 15,
        INCR: addr % 4096 // step * step + total <= 4096,
        WRAP: (length in (1, 3, 7, 15)) & (addr % step == 0),
    }
    exclusive = (length in (0, 1, 3, 7, 15) and total <= 128) & (addr % total == 0)
    return by_burst[burst] & (exclusive | (not lock))


class Bus(NamedTuple):
    """`holds` takes an address and then the `fields`. The distance is measured on those that are `watched`."""

    holds: Callable[..., np.ndarray]
    fields: dict[str, Sequence[int]]
    watched: tuple[str, ...]


BUSES = {
    "burst": Bus(burst_holds, {"size": range(4), "beats": range(1, 17), "write": (0, 1)}, ("size", "beats")),
    "axi": Bus(axi_holds, {"len": range(256), "size": range(4), "burst": BURSTS, "lock": (0, 1)}, ("size", "burst")),
}


def true_shares(bus: Bus) -> dict[tuple[int, ...], float]:
    # The rules read only an address's place within its page.
    page, counts = np.arange(4096), Counter()
    for values in itertools.product(*bus.fields.values()):
        named = dict(zip(bus.fields, values, strict=True))
        counts[tuple(named[field] for field in bus.watched)] += int(bus.holds(page, *values).sum())
    return {key: count / counts.total() for key, count in counts.items()}


def distance(bus: Bus, run: Run) -> float:
    rows = [
        {name: CODES[text] if text in CODES else int(text) for name, text in row.items()}
        for row in csv.DictReader(run.output.splitlines())
    ]
    assert len(rows) == SAMPLES
    assert all(bus.holds(row["addr"] % 4096, *(row[field] for field in bus.fields)) for row in rows)
    seen = Counter(tuple(row[field] for field in bus.watched) for row in rows)
    return sum(abs(seen[key] / SAMPLES - share) for key, share in true_shares(bus).items()) / 2


def transactions(name: str, peers: str, tools: Sequence[str]) -> None:
    bus = BUSES[name]
    shares = np.array(list(true_shares(bus).values()))
    by_chance = abs(np.random.default_rng(1).multinomial(SAMPLES, shares, 200) / SAMPLES - shares).sum(axis=1) / 2

    def by_xcd(count: int) -> Run:
        return xcd("sample", MODELS / f"{name}.xcd", "-n", count, "--format", "csv", "--seed", 1)

    def by_peer(tool: str, count: int) -> Run:
        return peer(peers, PEERS.read_text(), tool, name, count, timeout=1200)

    for tool in tools:
        ours, theirs = in_turns(partial(by_xcd, SAMPLES), partial(by_peer, tool, SAMPLES))
        compare(f"{SAMPLES:,} samples of {name}", ours, tool, theirs)
        distances = f"xcd {distance(bus, ours):.3f}; {tool} {distance(bus, theirs):.3f}"
        print(f"  distance from uniform: {distances}; by chance {by_chance.mean():.3f}", flush=True)
    # Starting takes most of our time above, so a longer run shows the speed of the draws.
    ours, theirs = by_xcd(10 * SAMPLES), by_peer("constrainedrandom", 10 * SAMPLES)
    assert len(ours.output.splitlines()) == len(theirs.output.splitlines())
    compare(f"{10 * SAMPLES:,} samples of {name}", ours, "constrainedrandom", theirs)


def trial(path: Path) -> None:
    data = json.loads(path.read_text())
    ours, theirs = in_turns(
        lambda: xcd("sample", MODELS / "caliper.xcd", "--data", path, "-n", TRIALS, "--seed", 1),
        lambda: peer(sys.executable, REJECTION, path, TRIALS),
    )
    arms = [json.loads(line)["treated"] for line in ours.output.splitlines()]
    for treated in np.array(arms), np.loadtxt(theirs.output.splitlines(), delimiter=","):
        signs = 2 * treated - 1
        assert len(signs) == TRIALS and not signs.sum(axis=1).any()
        assert (abs(signs @ np.array(data["z"])) <= data["caliper"] * data["n"] / 2 + 1e-9).all()
    compare(f"{TRIALS:,} balanced trials", ours, "a NumPy loop", theirs)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("trial", type=Path, help="the data of `caliper.xcd`")
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    options = parser.parse_args()
    trial(options.trial)
    for name in BUSES:
        transactions(name, options.peers, options.tools)


if __name__ == "__main__":
    main()
