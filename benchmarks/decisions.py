"""Learning what items are worth from choices under two budgets: the margin rule beside an averaged perceptron."""

from __future__ import annotations

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from harness import MODELS, arguments, compare, peer, show, xcd
from scipy.optimize import milp

MODEL = MODELS / "choices.xcd"
WORTH = np.array([3, 2, 1, 0.5, -1, 0])
PERCEPTRON = """
import json, sys
import numpy as np
from scipy.optimize import milp

examples = [{name: np.array(value) for name, value in json.loads(line).items()} for line in open(sys.argv[1])]
worth, total = np.zeros(6), np.zeros(6)
for one in examples * 3:
    rows = one["price"], -np.inf, one["budget"]
    found = milp(-one["feature"] @ worth, integrality=1, bounds=(0, 1), constraints=rows, options={"mip_rel_gap": 0})
    worth = worth + (one["take"] - found.x.round()) @ one["feature"]
    total += worth
json.dump({"params": {"worth": total.tolist()}}, open(sys.argv[2], "w"))
"""


def choice(values: Any, case: dict[str, Any]) -> Any:
    rows = case["price"], -np.inf, case["budget"]
    return milp(-values, integrality=1, bounds=(0, 1), constraints=rows, options={"mip_rel_gap": 0}).x > 0.5


def situations(items: int, count: int, rng: np.random.Generator) -> list[dict[str, Any]]:
    prices = rng.integers(5, 41, (count, 2, items))
    features = rng.random((count, items, len(WORTH))).round(3)
    pairs = zip(features, prices, strict=True)
    return [{"n": items, "feature": own, "price": price, "budget": price.sum(axis=1) * 2 // 5} for own, price in pairs]


def write_examples(path: Path, items: int, rng: np.random.Generator) -> None:
    """Each item's worth is blurred by a tenth before the best choice is made."""
    with path.open("w") as file:
        for case in situations(items, 200, rng):
            case["take"] = choice(case["feature"] @ WORTH + rng.normal(0, 0.1, items), case)
            print(json.dumps({name: np.asarray(value).tolist() for name, value in case.items()}), file=file)


def worth_reached(cases: list[dict[str, Any]], believed: Any) -> float:
    return sum((case["feature"] @ WORTH) @ choice(case["feature"] @ believed, case) for case in cases)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--seed", type=int, default=1)
    rng = np.random.default_rng(parser.parse_args().seed)
    with tempfile.TemporaryDirectory() as folder:
        examples, ours, theirs = (Path(folder, name) for name in ("examples.jsonl", "ours.json", "theirs.json"))
        write_examples(examples, 30, rng)
        fit = xcd("learn", MODEL, examples, "--rule", "margin", "-o", ours, "--json")
        compare("200 choices of 30 items", fit, "perceptron", peer(sys.executable, PERCEPTRON, examples, theirs))
        fresh = situations(30, 200, rng)
        best = worth_reached(fresh, WORTH)
        for name, weights in ("xcd", ours), ("perceptron", theirs):
            lost = 1 - worth_reached(fresh, json.loads(weights.read_text())["params"]["worth"]) / best
            print(f"  {name} loses {lost:.4%} of the best worth on 200 fresh choices")
        print(f"  xcd reproduces {json.loads(fit.output)['reproduced']:.1%} of the examples")

        write_examples(examples, 8, rng)
        flags = "--engine", "xor", "--backend", "cbc", "--time-limit", 50, "--seed", 1
        sampled = xcd("learn", MODEL, examples, *flags, "-o", ours, "--json")
        show("200 choices of 8 items, by hashing with CBC", sampled, f"{json.loads(sampled.stdout)['steps']} steps")


if __name__ == "__main__":
    main()
