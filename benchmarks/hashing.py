"""XOR-sampling beside pyunigen on 5x5 Latin squares, on two processes, and with CBC on a sharply weighted model."""

import csv
import io
import json
import tempfile
from pathlib import Path

import harness

SIDE, SAMPLES = 5, 100

UNIGEN = """
import itertools, json, sys
import pyunigen
side, count = map(int, sys.argv[1:])
span = range(side)
number = lambda row, column, value: (row * side + column) * side + value + 1
sampler = pyunigen.Sampler(seed=1)
for a, b in itertools.product(span, span):
    for line in [number(a, b, k) for k in span], [number(a, k, b) for k in span], [number(k, a, b) for k in span]:
        sampler.add_clause(line)
        for x, y in itertools.combinations(line, 2):
            sampler.add_clause([-x, -y])
for sample in sampler.sample(num=count)[2][:count]:
    held = set(sample)
    cell = [[next(k + 1 for k in span if number(r, c, k) in held) for c in span] for r in span]
    print(json.dumps({"cell": cell}))
"""


def check_squares(text: str) -> None:
    squares = [json.loads(line)["cell"] for line in text.splitlines() if line.startswith("{")]
    lines = [sorted(line) for square in squares for line in (*square, *zip(*square, strict=True))]
    assert len(squares) == SAMPLES and all(line == list(range(1, SIDE + 1)) for line in lines)
    assert len({str(square) for square in squares}) > 0.9 * SAMPLES


def squares(*flags: object, count: int = SAMPLES) -> harness.Run:
    model = harness.MODELS / "latin.xcd", "-D", f"n={SIDE}"
    return harness.xcd("sample", *model, "-n", count, "--seed", 1, "--engine", "xor", "--format", "jsonl", *flags)


def cliques(folder: Path) -> None:
    model = [harness.MODELS / "cliques.xcd", "--data", folder / "cliques31.json"]
    model += ["--params", folder / "cliques31.params.json"]
    ours = harness.xcd("sample", *model, "-n", SAMPLES, "--engine", "xor", "--backend", "cbc", "--format", "csv")
    with tempfile.TemporaryDirectory() as scratch:
        drawn = Path(scratch) / "drawn.csv"
        drawn.write_text(ours.output)
        score = json.loads(harness.xcd("score", model[0], drawn, *model[1:], "--json").output)
    # The model is nearly a point mass, so a sample from anywhere else would sink the mean.
    assert len(list(csv.DictReader(io.StringIO(ours.output)))) == SAMPLES and score["mean_log_likelihood"] > -1
    harness.show(f"{SAMPLES} samples of 31 bits under cliques, with CBC", ours)


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--cliques", type=Path, help="a folder with cliques31.json and cliques31.params.json")
    parser.add_argument("--peer-seconds", type=float, default=90, help="when to stop pyunigen")
    options = parser.parse_args()

    independent, reused = squares(), squares("--reuse-cells")
    theirs = harness.peer(options.peers, UNIGEN, SIDE, SAMPLES, timeout=options.peer_seconds)
    for run in (independent, reused) if theirs.timed_out else (independent, reused, theirs):
        check_squares(run.output)
    harness.compare(f"{SAMPLES} independent Latin squares", independent, "pyunigen", theirs)
    harness.compare(f"{SAMPLES} Latin squares with --reuse-cells", reused, "pyunigen", theirs)

    alone, shared = (squares("--jobs", jobs, count=3 * SAMPLES) for jobs in (1, 2))
    assert alone.output == shared.output
    harness.compare(f"{3 * SAMPLES} independent Latin squares with --jobs 2", shared, "--jobs 1", alone)
    if options.cliques:
        cliques(options.cliques)


if __name__ == "__main__":
    main()
