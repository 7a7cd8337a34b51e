"""Counts that no exact method of xcd's own can reach: UAI files by mini-buckets, and DIMACS files beside Ganak itself.

The folder holds the files and `SOURCES.md`, with a table whose rows start with a file's name and its log Z.
"""

import json
import re
from pathlib import Path

import harness

GANAK = """
import sys
import pyganak
counter = pyganak.Counter()
for words in map(str.split, open(sys.argv[1])):
    if words[:1] == ["p"]:
        counter.new_vars(int(words[2]))
    elif words and words[0][0] != "c":
        counter.add_clause([int(word) for word in words[:-1]])
print(counter.count())
"""


def interval(path: Path, log_z: float, *flags: object) -> None:
    ours = harness.xcd("count", path, "--json", "--seed", 1, *flags, timeout=120)
    answer = json.loads(ours.stdout if ours.status == 4 else ours.output)
    low, high = answer["interval"]
    assert answer["guarantee"] == "bounded" and low <= log_z <= high, f"{path.name}: {answer}"
    task = " ".join(map(str, ["count", path.name, *flags]))
    harness.show(task, ours, f"{low:.2f} to {high:.2f}, {high - low:.2f} nats wide")


def beside_ganak(path: Path, peers: str) -> None:
    ours, theirs = harness.xcd("count", path, "--json", timeout=120), harness.peer(peers, GANAK, path, timeout=120)
    answer = json.loads(ours.output)
    assert (answer["guarantee"], answer["count"]) == ("exact", int(theirs.output.split()[-1])), path.name
    harness.compare(f"count {path.name}", ours, "pyganak", theirs)


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--limits", type=float, nargs="*", default=[], help="also narrow each interval for this long")
    options = parser.parse_args()
    table = (options.folder / "SOURCES.md").read_text(encoding="utf-8")
    for name, log_z in re.findall(r"^\| `(.+?)` \| (\S+) \|", table, re.MULTILINE):
        path = options.folder / name
        if path.suffix == ".cnf":
            beside_ganak(path, options.peers)
            continue
        interval(path, float(log_z))
        for seconds in options.limits:
            interval(path, float(log_z), "--engine", "buckets", "--epsilon", 0.001, "--time-limit", seconds)


if __name__ == "__main__":
    main()
