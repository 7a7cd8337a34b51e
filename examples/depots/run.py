"""From a model to CBC's own program and back; why a plan is broken; and the rents that past plans imply."""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from pulp.apis.coin_api import pulp_cbc_path

import xcd

MODEL = Path(__file__).with_name("depots.xcd")
# What the planner pays, which the fit is not told.
TRUE_RENT = [90, 110, 70, 130]


def week(rng: np.random.Generator) -> dict[str, Any]:
    return {"order": rng.integers(3, 16, 10).tolist(), "km": rng.integers(2, 40, (10, 4)).tolist()}


def shell(folder: Path, program: str, *words: str) -> str:
    """Shows a command and runs it. `cbc` is the one on the path, or else the one that PuLP ships."""
    print("\n$", program, *words, flush=True)
    start = [sys.executable, "-m", "xcd"] if program == "xcd" else [shutil.which("cbc") or pulp_cbc_path]
    done = subprocess.run([*start, *words], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr or done.stdout)
    if program == "xcd":
        print(done.stdout, end="")
    return done.stdout


def tour(folder: Path, weeks: int, seed: int) -> None:
    rng, model = np.random.default_rng(seed), ("depots.xcd", "--data", "week.json")
    shutil.copy(MODEL, folder)
    (folder / "week.json").write_text(json.dumps(week(rng)))
    shell(folder, "xcd", "compile", *model, "-o", "depots.mps")
    shell(folder, "cbc", "depots.mps", "solve", "solution", "depots.sol")
    shell(folder, "xcd", "decode", *model, "depots.sol")

    plan = {"open": {"Harbour": True}, "from": ["Harbour"] * 9 + ["Old Yard"]}
    (folder / "plan.json").write_text(json.dumps(plan))
    shell(folder, "xcd", "explain", *model, "plan.json")

    past = [week(rng) for _ in range(weeks)]
    plans = (xcd.load(MODEL, data, params={"rent": TRUE_RENT}).map(backend="cbc").assignment for data in past)
    lines = [json.dumps(data | plan) for data, plan in zip(past, plans, strict=True)]
    (folder / "past.jsonl").write_text("\n".join(lines))
    shell(folder, "xcd", "learn", "depots.xcd", "past.jsonl", "--rule", "margin", "--min", "rent=0", "-o", "rents.json")
    print("the true rents:", *TRUE_RENT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weeks", type=int, default=60, help="how many past plans to learn from")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where to leave the files")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        tour(folder, arguments.weeks, arguments.seed)


if __name__ == "__main__":
    main()
