"""xcd's LP files beside those that a modeller would write in PuLP: their sizes, their bounds, and CBC's time."""

from __future__ import annotations

import argparse
import resource
import runpy
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import highspy
import numpy as np
import pulp
from classics import CLASSICS, Classic

import xcd
from xcd.backends.cbc import executable

SECONDS = 60


class Shape(NamedTuple):
    """`bound` is the relaxation's, on the cost."""

    columns: int
    nonzeros: int
    bound: float


def shape_of(path: Path) -> Shape:
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("solve_relaxation", True)
    highs.readModel(str(path))
    highs.run()
    sign = -1 if highs.getObjectiveSense()[1] == highspy.ObjSense.kMaximize else 1
    return Shape(highs.getNumCol(), highs.getNumNz(), sign * highs.getObjectiveValue())


def cbc_seconds(path: Path) -> float:
    """Processor time with CBC's defaults. The solution is written beside the file."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [executable(), path.name, "-seconds", str(SECONDS), "-solve", "-solution", f"{path.stem}.sol"]
    subprocess.run(command, cwd=path.parent, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def time_ratio(compiled: xcd.Compiled, ours: Path, plain: Path, known: dict[str, tuple[float, str]]) -> float:
    """Both must prove the same optimum. Spellings that give the same file are solved once."""
    for path in ours, plain:
        if (text := path.read_text()) not in known:
            known[text] = cbc_seconds(path), path.with_suffix(".sol").read_text()
    (seconds, solution), (plain_seconds, plain_solution) = known[ours.read_text()], known[plain.read_text()]
    ours.with_suffix(".sol").write_text(solution)
    if solution.startswith("Optimal") and plain_solution.startswith("Optimal"):
        least = float(plain_solution.partition("\n")[0].split()[-1])
        assert abs(compiled.decode(ours.with_suffix(".sol")).score + least) < 1e-4
    return seconds / plain_seconds


def in_folder(folder: Path) -> dict[str, Classic]:
    """`CASES` maps each model's name to a function like `Classic.plain`."""
    cases = runpy.run_path(str(folder / "cases.py"))["CASES"].items()
    return {name: Classic(plain, (folder / f"{name}.xcd").read_text(), {"as written": ""}) for name, plain in cases}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"by default, all of {', '.join(CLASSICS)}")
    parser.add_argument("--cases", type=Path, help="other models: a folder of NAME.xcd, and a cases.py with CASES")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--sizes-only", action="store_true")
    args, every = parser.parse_args(), []
    classics = CLASSICS if args.cases is None else in_folder(args.cases)
    with tempfile.TemporaryDirectory() as folder:
        ours, plain = Path(folder, "ours.lp"), Path(folder, "plain.lp")
        for name in args.models or classics:
            known: dict[str, tuple[float, str]] = {}
            for spelling, text in classics[name].spellings.items():
                shapes, ratios = [], []
                for seed in range(1, args.seeds + 1):
                    lp = pulp.LpProblem(name)
                    data = classics[name].plain(np.random.default_rng(seed), lp)
                    lp.writeLP(str(plain))
                    compiled = xcd.parse(f"{classics[name].head}\n{text}", data).compile()
                    compiled.write(ours)
                    shapes.append((shape_of(ours), shape_of(plain)))
                    ratios += [] if args.sizes_only else [time_ratio(compiled, ours, plain, known)]
                columns, nonzeros = (max(mine[at] / theirs[at] for mine, theirs in shapes) for at in (0, 1))
                lead = min(mine.bound - theirs.bound for mine, theirs in shapes)
                bound = "weaker" if lead < -1e-4 else "tighter" if lead > 1e-4 else "as tight"
                timed = f", CBC's time {statistics.geometric_mean(ratios):.2f}" if ratios else ""
                print(f"{name}, {spelling}: columns {columns:.2f}, nonzeros {nonzeros:.2f}, {bound}{timed}", flush=True)
                every += ratios
    if every:
        print(f"CBC's time, the geometric mean of {len(every)} ratios: {statistics.geometric_mean(every):.2f}")


if __name__ == "__main__":
    main()
