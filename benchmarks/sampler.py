"""One call of a sampler on `burst.xcd` beside one of PyVSC, with and without a new window of addresses; and memory."""

from __future__ import annotations

import json
import random
import resource
import sys
import time
from pathlib import Path

from harness import MODELS, arguments, run

WINDOW = 0x2000
CALLS = {"xcd": {"plain": 1_000_000, "window": 10_000}, "pyvsc": {"plain": 1000, "window": 1000}}
PARTS = 5


def by_xcd():
    import xcd

    sampler = xcd.load(MODELS / "burst.xcd").sampler(seed=1)

    def call(low):
        item = sampler.next() if low is None else sampler.next(addr=range(low, low + WINDOW))
        return item["addr"], item["size"], item["beats"]

    return call


def by_pyvsc():
    import vsc
    from words_by_peers import by_pyvsc

    item = by_pyvsc("burst")

    def call(low):
        if low is None:
            item.randomize()
        else:
            with item.randomize_with() as it:
                it.addr.inside(vsc.rangelist((vsc.unsigned(low), vsc.unsigned(low + WINDOW - 1))))
        return item.addr, item.size, item.beats

    return call


def measure(tool: str, task: str, calls: int) -> None:
    """Prints the seconds a call, with any compiling and the check of each item; and the peak memory as it goes."""
    call, windows, peaks = by_xcd() if tool == "xcd" else by_pyvsc(), random.Random(1), []
    start = time.perf_counter()
    for _ in range(PARTS):
        for _ in range(calls // PARTS):
            low = windows.randrange(2**32 - WINDOW) if task == "window" else None
            addr, size, beats = call(low)
            assert addr % 2**size == 0 and addr % 4096 + beats * 2**size <= 4096
            assert low is None or low <= addr < low + WINDOW
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
    print(json.dumps([(time.perf_counter() - start) / calls, peaks]))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--windows", type=int, default=CALLS["xcd"]["window"], help="how many calls bring a window")
    options = parser.parse_args()
    CALLS["xcd"]["window"] = options.windows
    for task in "plain", "window":
        (ours, peaks), (theirs, _) = (
            json.loads(run([python, Path(__file__), "measure", tool, task, CALLS[tool][task]], 3600).output)
            for tool, python in (("xcd", sys.executable), ("pyvsc", options.peers))
        )
        print(f"{task}: xcd {ours * 1e6:.1f} µs a call; PyVSC {theirs * 1e6:.0f} µs; ratio {theirs / ours:.3g}")
        print(f"  peak MB after each fifth of {CALLS['xcd'][task]:,} calls: {peaks}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["measure"]:
        measure(sys.argv[2], sys.argv[3], int(sys.argv[4]))
    else:
        main()
