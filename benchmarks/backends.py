"""Each backend on the tasks that `auto` chooses for, beside CBC. Every answer is checked."""

from __future__ import annotations

import json

import harness

BACKENDS = ["cbc", "cms", "highs", "cpsat"]
SECONDS = 20
LATIN = [harness.MODELS / "latin.xcd", "-D", "n=4"]


def main() -> None:
    harness.arguments(__doc__).parse_args()
    tasks = {
        "best weighted 4x4 Latin square": ["map", *LATIN, "--params", harness.MODELS / "latin4.params.json", "--json"],
        "200 Latin squares from cells": ["sample", *LATIN, "-n", 200, "--engine", "xor", "--reuse-cells", "--seed", 1],
    }
    for task, words in tasks.items():
        runs = {backend: harness.xcd(*words, "--backend", backend, timeout=SECONDS) for backend in BACKENDS}
        for backend, run in runs.items():
            if not run.timed_out:
                (check_best if words[0] == "map" else check_squares)(run.output)
            ratio = f"{'>' if run.timed_out else ''}{run.seconds / runs['cbc'].seconds:.2g}"
            harness.show(f"{task}, {backend}", run, f"{ratio} times CBC's time")


def check_best(output: str) -> None:
    best = json.loads(output)
    assert best["optimal"] and abs(best["score"] - 3.69) < 1e-6, best


def check_squares(output: str) -> None:
    squares = [json.loads(line)["cell"] for line in output.splitlines()]
    lines = (line for square in squares for line in (*square, *zip(*square, strict=True)))
    assert len(squares) == 200 and all(sorted(line) == [1, 2, 3, 4] for line in lines)


if __name__ == "__main__":
    main()
