"""DIMACS files: sampling beside pyunigen, and counting by hashing beside pyapproxmc.

The folder holds the files and `expected.csv`, with the columns `file`, `count`, `weighted_count` and `xor_clauses`.
The peers take neither weights nor XOR lines, so files with those are left out, as are those with no solution.
With no folder, a chain of a million clauses is read and counted, which needs no peer.
"""

import csv
import json
import math
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean

import harness

SAMPLES, EPSILON, DELTA = 1000, 0.8, 0.05

READ = """
import json, sys, time
def load(tool):
    shown = set()
    for words in map(str.split, open(sys.argv[1])):
        if words[:2] == ["p", "cnf"]:
            variables = int(words[2])
        elif words[:2] == ["c", "ind"] or words[:3] == ["c", "p", "show"]:
            shown.update(int(word) for word in words if word.isdigit())
        elif words and words[0][0] != "c":
            tool.add_clause([int(word) for word in words[:-1]])
    tool.add_clause([variables, -variables])
    return sorted(shown - {0}) or list(range(1, variables + 1))
"""
UNIGEN = f"""{READ}
import pyunigen
sampler = pyunigen.Sampler(seed=1)
print(json.dumps(sampler.sample(num={SAMPLES}, sampling_set=load(sampler))[2][:{SAMPLES}]))
"""
APPROXMC = f"""{READ}
import pyapproxmc
start = time.perf_counter()
counter = pyapproxmc.Counter(seed=1, epsilon={EPSILON}, delta={DELTA})
cell, xors = counter.count(load(counter))
print(json.dumps([cell << xors, time.perf_counter() - start]))
"""
INSIDE = f"""
import sys, time
import pycryptosat, xcd, xcd.api.loading, xcd.engines.xor.engine, xcd.formats.dimacs
start = time.perf_counter()
xcd.load(sys.argv[1]).count(engine="xor", epsilon={EPSILON}, delta={DELTA}, seed=1)
print(time.perf_counter() - start)
"""
LOAD = """
import sys
from xcd.formats.dimacs import read_dimacs
print(len(read_dimacs(sys.argv[1]).constraints))
"""
# In a process of its own, since a large parent would count in the peak memory of every later run.
VALID = """
import json, sys
from xcd.backends.cms_session import open_session
from xcd.compiler.budget import Budget
from xcd.compiler.cnf.lower import lower
from xcd.formats.dimacs import read_dimacs
with open_session(lower(read_dimacs(sys.argv[1])).formula, Budget()) as session:
    valid = all(session.solve(json.loads(line))[0] for line in open(sys.argv[2]))
sys.exit(not valid)
"""


def all_valid(path: Path, samples: Iterable[list[int]]) -> bool:
    """Whether there are enough lists of literals, and each extends to a model of the file."""
    with tempfile.NamedTemporaryFile("w") as file:
        written = sum(bool(file.write(f"{sample}\n")) for sample in samples)
        file.flush()
        return written == SAMPLES and not harness.peer(sys.executable, VALID, path, file.name).status


def sampling(path: Path, peers: str, seconds: float) -> float | None:
    ours = harness.xcd("sample", path, "-n", SAMPLES, "--seed", 1, "--format", "csv", timeout=60)
    rows = csv.DictReader(ours.output.splitlines())
    assert all_valid(path, ([int(name[2:-1]) * (1 if v == "true" else -1) for name, v in r.items()] for r in rows))
    theirs = harness.peer(peers, UNIGEN, path, timeout=seconds)
    if not theirs.timed_out and (theirs.status or not all_valid(path, json.loads(theirs.stdout.splitlines()[-1]))):
        harness.show(f"sample {path.name}", ours, "pyunigen failed")
        return None
    return harness.compare(f"sample {path.name}", ours, "pyunigen", theirs)


def counting(path: Path, log_count: float, peers: str, seconds: float) -> tuple[float, float] | None:
    """How many times faster we were as a whole process, and without the time that Python takes to start."""
    flags = "--engine", "xor", "--epsilon", EPSILON, "--delta", DELTA, "--seed", 1, "--time-limit", seconds
    ours = harness.xcd("count", path, "--json", *flags)
    theirs = harness.peer(peers, APPROXMC, path, timeout=seconds)
    answer = json.loads(ours.stdout if ours.status == 4 else ours.output)
    low, high = answer["interval"] or (answer["log_z"] - 1e-9, answer["log_z"] + 1e-9)
    assert low <= log_count <= high, f"{path.name}: {log_count} is outside {low}..{high}"
    count, inner = (0, 0) if theirs.status else json.loads(theirs.stdout.splitlines()[-1])
    right = count and abs(math.log(count) - log_count) <= math.log1p(EPSILON)
    if ours.status or not right:
        fault = "timed out" if theirs.timed_out else f"took {theirs.seconds:.2f} s" if right else "gave no right answer"
        harness.show(f"count {path.name}", ours, f"{'xcd timed out; ' * bool(ours.status)}pyapproxmc {fault}")
        return None
    whole = harness.compare(f"count {path.name}", ours, "pyapproxmc", theirs)
    return whole, inner / float(harness.peer(sys.executable, INSIDE, path).output)


def chain(clauses: int) -> None:
    """Each variable implies the next, so a solution is a place where false turns to true."""
    with tempfile.NamedTemporaryFile("w", suffix=".cnf") as file:
        file.write(f"p cnf {clauses + 1} {clauses}\n")
        file.writelines(f"-{number} {number + 1} 0\n" for number in range(1, clauses + 1))
        file.flush()
        read = harness.peer(sys.executable, LOAD, file.name)
        assert int(read.output) == clauses
        harness.show(f"read a chain of {clauses:,} clauses", read)
        counted = harness.xcd("count", file.name, "--json")
        assert json.loads(counted.output)["count"] == clauses + 2
        harness.show(f"count a chain of {clauses:,} clauses", counted)


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--clauses", type=int, default=1_000_000, help="the length of the chain")
    parser.add_argument("--seconds", type=float, default=10, help="when to stop a count, ours or the peer's")
    parser.add_argument("--peer-seconds", type=float, default=20, help="when to stop pyunigen")
    options = parser.parse_args()
    if options.folder is None:
        chain(options.clauses)
        return
    with open(options.folder / "expected.csv", newline="") as stream:
        files = [row for row in csv.DictReader(stream) if not row["weighted_count"] and row["xor_clauses"] == "0"]
    known = {options.folder / row["file"]: math.log(int(row["count"])) for row in files if int(row["count"])}

    ratios = [ratio for path in known if (ratio := sampling(path, options.peers, options.peer_seconds))]
    print(f"sampling: geometric mean ratio at least {geometric_mean(ratios):.3g} over {len(ratios)} files")
    pairs = [pair for path in known if (pair := counting(path, known[path], options.peers, options.seconds))]
    whole, inner = (geometric_mean(column) for column in zip(*pairs, strict=True))
    print(f"counting: geometric mean ratio {whole:.3g} over {len(pairs)} files; {inner:.3g} without start-up")


if __name__ == "__main__":
    main()
