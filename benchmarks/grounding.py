"""Grounding a million constraints: as a plain loop, under a `where` on a relation, and as a join on an equality.

The peer is an earlier xcd, at sizes that it can finish. Lastly a chain of a million constraints is checked and counted.
"""

import json
import sys
import tempfile

import harness

# Each has `n` constraints. Beside it stands the `n` at which the peer runs.
MODELS = {
    "a plain loop": ("constraint x[a - 1] != x[a] for a in 1..n", 100_000),
    "a relation": (
        "set E = {(a - 1, a) for a in 1..n}  constraint x[a] != x[b] for a in V, b in V where (a, b) in E",
        1499,
    ),
    "a join": (
        "data next[a in 1..n]: int = a // 2  constraint x[a] != x[b] for a in 1..n, b in V where next[a] == b",
        1499,
    ),
}
# A solution is a place where false turns to true.
CHAIN = "data n: int  var x[0..n]: bool  constraint x[i - 1] -> x[i] for i in 1..n"

GROUND = """
import sys
sys.path[:0] = sys.argv[2:]
from xcd.compiler.ground.grounder import Grounder
from xcd.dsl.errors import Source
from xcd.dsl.parser import parse
from xcd.formats.data import Inputs
print(len(Grounder(parse(Source("model.xcd", sys.argv[1])), Inputs()).model.constraints))
"""


def ground(rule: str, n: int, *sources: str) -> harness.Run:
    text = f"data n: int = {n}  set V = 0..n  var x[V]: 0..2  {rule}"
    run = harness.peer(sys.executable, GROUND, text, *sources, timeout=120)
    assert run.timed_out or int(run.output) == n
    return run


def chain(n: int) -> None:
    with tempfile.NamedTemporaryFile("w", suffix=".xcd") as file:
        file.write(CHAIN)
        file.flush()
        checked = harness.run([sys.executable, "-m", "xcd", "check", file.name, "-D", f"n={n}"])
        assert f"{n:,} constraints" in checked.output
        harness.show(f"check a chain of {n:,}", checked)
        counted = harness.run([sys.executable, "-m", "xcd", "count", file.name, "-D", f"n={n}", "--json"])
        assert json.loads(counted.output)["count"] == n + 2
        harness.show(f"count a chain of {n:,}", counted)


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--constraints", type=int, default=1_000_000)
    parser.add_argument("--pool", help="the data of `panel.xcd`, on which to time `xcd check`")
    options = parser.parse_args()
    for name, (rule, peer_size) in MODELS.items():
        harness.show(f"{name} of {options.constraints:,}", ground(rule, options.constraints))
        for source in harness.RELEASED:
            n = min(peer_size, options.constraints)
            harness.compare(f"{name} of {n:,}", ground(rule, n), "released", ground(rule, n, source))
    chain(options.constraints)
    if options.pool:
        checked = harness.xcd("check", harness.MODELS / "panel.xcd", "--data", options.pool)
        assert "constraints" in checked.output
        harness.show("check a panel drawn from a pool", checked)


if __name__ == "__main__":
    main()
