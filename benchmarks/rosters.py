"""`map` on nurse rosters and an exam timetable, beside CP-SAT given a hand-written model and the same time."""

from __future__ import annotations

import json
import math
import os
import sys
from pathlib import Path

import harness

import xcd

# Each instance's model, and its time limit in seconds.
INSTANCES = {
    "nurses1": ("nurses", 15),
    "nurses2": ("nurses", 20),
    "nurses4": ("nurses", 60),
    "nurses8": ("nurses", 60),
    "exams_hec": ("exams", 30),
}
PEER = Path(__file__).with_name("rosters_by_cpsat.py")
# With fewer, CP-SAT leaves out its neighbourhood searches and its strongest LP.
WORKERS = 8


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("folder", type=Path, help="holds nurses.xcd, exams.xcd and each instance's JSON file")
    parser.add_argument("names", nargs="*", default=list(INSTANCES), help="the instances; by default, all")
    args = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for name in args.names:
        kind, seconds = INSTANCES[name]
        path, data = args.folder / f"{kind}.xcd", args.folder / f"{name}.json"
        words = ["map", path, "--data", data, "--time-limit", seconds, "--seed", 1, "--json"]
        runs = {
            "xcd": harness.xcd(*words),
            "xcd --backend cpsat": harness.xcd(*words, "--backend", "cpsat"),
            "CP-SAT": harness.run([sys.executable, PEER, kind, data, seconds, WORKERS]),
        }
        answers = {who: json.loads(run.stdout) for who, run in runs.items() if run.stdout}
        check(xcd.load(path, data), list(answers.values()))
        for who, run in runs.items():
            print(
                f"{name}, {who}: {verdict(answers.get(who))}; {run.seconds:.1f} s, {run.megabytes:.0f} MB", flush=True
            )


def check(model: xcd.Model, answers: list[dict]) -> None:
    """Every solution is valid and scores as it says, and none is above anyone's bound."""
    for answer in answers:
        explained = model.explain(answer["assignment"])
        assert explained.valid and math.isclose(explained.score, answer["score"]), explained
        assert all(other["bound"] is None or answer["score"] <= other["bound"] + 1e-6 for other in answers)


def verdict(answer: dict | None) -> str:
    if answer is None:
        return "no solution"
    bound = "no bound" if answer["bound"] is None else f"at least {-answer['bound']:.6g}"
    return f"penalty {-answer['score']:.6g}, {'proven' if answer['optimal'] else bound}"


if __name__ == "__main__":
    main()
