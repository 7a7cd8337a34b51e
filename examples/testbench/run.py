"""Simulates the sound memory and then the one with a planted bug, under Icarus Verilog."""

import argparse
import tempfile
from pathlib import Path

from cocotb_tools.runner import get_results, get_runner


def passes(plant_bug, seed):
    runner = get_runner("icarus")
    with tempfile.TemporaryDirectory() as folder:
        runner.build(
            sources=[Path(__file__).resolve().with_name("memory.v")],
            hdl_toplevel="memory",
            parameters={"PLANT_BUG": int(plant_bug)},
            timescale=("1ns", "1ns"),
            build_dir=folder,
        )
        tests, failed = get_results(runner.test(test_module="bench", hdl_toplevel="memory", seed=seed))
    return tests > 0 and not failed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    seed = parser.parse_args().seed
    if not passes(False, seed):
        raise SystemExit("The sound memory failed.")
    if passes(True, seed):
        raise SystemExit("The planted bug was missed.")
    print("The sound memory passed, and the planted bug was found.")


if __name__ == "__main__":
    main()
