"""Random models with enough variables for a diagram to keep running values, and a check against the evaluator."""

import random

import numpy as np
import pytest
from support import ground

from xcd.engines.shared.tally import tally

PRELUDE = """set Edge: (1..4, 1..4) = {(1, 2), (2, 3), (3, 4), (1, 4), (1, 3)}
var x[1..4]: -1..2
var b[1..5]: bool
param w[-1..2, -1..2]
param v
"""
PICKS = "[b[1], b[2], b[3], b[4], b[5]]"


def _integer(rng, depth):
    x, b = (lambda: f"x[{rng.randint(1, 4)}]"), (lambda: f"b[{rng.randint(1, 5)}]")
    if not depth:
        return rng.choice([x, x, b])()
    parts = [_integer(rng, rng.choice([0, 0, depth - 1])) for _ in range(rng.randint(3, 5))]
    scale = rng.choice([1, 1, 1, 10**11, 10**21])
    total = " + ".join(f"{rng.choice([-3, -1, 1, 1, 2]) * rng.choice([1, scale])} * {part}" for part in parts)
    forms = [f"({total})", f"({total})", f"(({total}) % {rng.randint(2, 5)})", f"(({total}) // 3)"]
    forms += [f"max({', '.join(parts)})", f"min({', '.join(parts)})", f"({parts[0]} * {parts[1]})"]
    return rng.choice([*forms, f"(if {_truth(rng, depth - 1)} then {parts[0]} else {parts[1]})", f"x[{x()} + 2]"])


def _truth(rng, depth):
    if not depth:
        return rng.choice(
            [f"b[{rng.randint(1, 5)}]", f"(x[{rng.randint(1, 4)}] {rng.choice('<>')} {rng.randint(0, 1)})"]
        )
    parts = [rng.choice(["{}", "{}", "(not {})"]).format(_truth(rng, rng.choice([0, 0, depth - 1]))) for _ in range(4)]
    comparison = f"({_integer(rng, depth)} {rng.choice(['<=', '>=', '==', '!='])} {rng.randint(0, 2)})"
    distinct = ", ".join(f"{_integer(rng, rng.choice([0, 0, 0, 1]))} + {rng.randint(0, 1)}" for _ in range(3))
    forms = [comparison, comparison, f"({_integer(rng, depth)} in {{-2, 0, 1, 3}})", f"alldifferent([{distinct}])"]
    forms += [f"({f' {word} '.join(parts)})" for word in ("or", "or", "xor")]
    forms += [f"({' + '.join(parts)} {test})" for test in ("== 1", "<= 1", "== 2", ">= 3")]
    forms += ["(b[1] + b[2] + b[4] == 1)", "alldifferent(x)", f"connected(1..4, Edge, {PICKS})"]
    forms += [f"(sum(b) {rng.choice(['==', '<='])} {rng.randint(3, 4)} and connected(1..4, Edge, {PICKS}))"]
    return rng.choice([*forms, f"(not ({' and '.join(parts)}))"])


def wide_model(seed):
    """A model of 8,192 assignments, and params for it."""
    rng = random.Random(seed)
    lines = [f"constraint {_truth(rng, rng.randint(1, 2))}" for _ in range(rng.randint(1, 4))]
    for _ in range(rng.randint(0, 3)):
        a, b = rng.sample(range(1, 5), 2)
        forms = [f"w[x[{a}], x[{b}]]", f"v * {_truth(rng, 2)}", f"0.4 * {_truth(rng, 1)}", "0.3 * b[1] * b[5]"]
        lines.append(f"factor {rng.choice([*forms, f'sqrt(3 + x[{a}] + x[{b}] + b[2])', 'v * sum(b)'])}")
    lines += [f"output number = {_integer(rng, 2)}", f"output truth = {_truth(rng, 2)}"]
    model = ground(PRELUDE + "\n".join(lines))
    return model, np.random.default_rng(seed).normal(size=len(model.start))


def shown_nodes(model):
    return [node for block in model.blocks for node in block.nodes]


def assert_marginals(found, nodes, rows, chances, tolerance):
    for got, want in zip(found.distributions, tally(nodes, rows, chances), strict=True):
        values = [*got, *want]
        assert [got.get(v, 0) for v in values] == pytest.approx([want.get(v, 0) for v in values], abs=tolerance)
