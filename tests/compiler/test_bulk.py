"""A loop that is grounded in bulk gives the constraints, terms, order and faults that it would step by step."""

import gc
import math
import pickle
import random
import re

import numpy as np
import pytest
from hypothesis import assume, given, settings
from properties.models import models
from support import ground

from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import evaluate
from xcd.compiler.ground import grounder, variables
from xcd.compiler.ground.bulk import builder, holes, linear, loops, templates
from xcd.compiler.ground.expressions import Interpreter
from xcd.compiler.nodes import And, Or, Sum, Xor, walk
from xcd.compiler.presolve.classes import uniform_members
from xcd.dsl.errors import ModelError, OutOfBudget, Source
from xcd.dsl.parser import parse
from xcd.formats.data import Inputs

HEAD = """set S = {"a", "b", "c"}
set E: (1..6, 1..6) = {(2, 5), (1, 2), (2, 3), (4, 4), (6, 1), (1, 6)}
set R: (1..6, S) = {(3, "b"), (1, "a"), (3, "a"), (6, "c")}
set T = {(1, 2, "a"), (2, 2, "c"), (5, 1, "a")}
var x[i in 1..6]: 0..1 + (i > 4)
var y[1..6]: -2..4
var g[1..6]: {0, 2, 3, 7}
var b[1..6]: bool
var c[1..3]: S
var m[1..6, S]: bool
var e[(i, j) in E]: 0..2
var p[i in 1..6, j in 1..6 where i < j]: bool
var one[1..6]: 3..3
param w[0..2, 0..2]
param u[1..6]
data h[1..6]: real = [0.5, 0, -1.5, 2, 0.5, -0.25]
data t[S, S]: real = [[0.5, 0, 1], [0.2, 0.8, 3], [1, 2, 0]]
data partner[1..6]: int = [2, 2, 1, 6, 5, 4]
data k[1..6]: int = [2, 0, -3, 4, 1, -1]
data home[1..6]: S = ["b", "a", "b", "c", "b", "a"]
data given[1..6]: real
data flag[1..6]: bool
def on(i, s) = m[i, s] and x[i] > 0
def gap(i, j) = abs(i - j)
def first(i, j) = b[i]
"""
DATA = {"given": np.array([0.1, 0.3, -2.5, 0.1, 0, 7]), "flag": np.array([1, 0, 0, 1, 1, 0], dtype=bool)}


def outcome(text, bulk, batch_size=64, few_cases=0, **data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loops, "FEW_STEPS", 1 if bulk else math.inf)
        patch.setattr(loops, "BATCH_SIZE", batch_size)
        patch.setattr(templates, "FEWEST_COPIES", 1)
        patch.setattr(variables, "_MANY_VARIABLES", 4 if bulk else math.inf)
        patch.setattr(linear, "FEW_CASES", few_cases)
        try:
            return ground(text, **data)
        except ModelError as error:
            return str(error)


def by_origin(model, rows):
    """What each step requires of each row, in the order of the steps; a step that all rows pass is left out."""
    holds = {}
    for constraint, column in zip(model.constraints, evaluate([c.node for c in model.constraints], rows), strict=True):
        holds[str(constraint.origin)] = holds.get(str(constraint.origin), True) & (column != 0)
    return [(origin, column.tolist()) for origin, column in holds.items() if not column.all()]


def steps_of(rules):
    return list(dict.fromkeys(str(rule.origin) for rule in rules))


def assert_alike(text, **data):
    plain = outcome(text, False, **data)
    for batch_size, few_cases in (64, 0), (5, 99):
        bulk = outcome(text, True, batch_size, few_cases, **data)
        if isinstance(plain, str) or isinstance(bulk, str):
            assert bulk == plain
            continue
        rng = np.random.default_rng(0)
        rows = np.array([uniform_members(v.domain, 100, rng) for v in plain.variables], dtype=plain.dtype).T
        assert [block.shape for block in bulk.blocks] == [block.shape for block in plain.blocks]
        assert by_origin(bulk, rows) == by_origin(plain, rows)
        assert steps_of(bulk.constraints) == steps_of(plain.constraints)
        assert steps_of(bulk.terms) == steps_of(plain.terms)
        theta = np.sin(1 + np.arange(len(plain.start)))
        assert bulk.score(rows, theta) == pytest.approx(plain.score(rows, theta))
        for ours, theirs in zip(bulk.outputs.values(), plain.outputs.values(), strict=True):
            assert ours.kind == theirs.kind
            assert np.allclose(evaluate(ours.nodes, rows), evaluate(theirs.nodes, rows))
        for node in walk([c.node for c in bulk.constraints] + [node for term in bulk.terms for node in term.nodes]):
            assert not isinstance(node, Sum | And | Or | Xor) or len(set(node.args)) == len(node.args)
    return plain


RULES = [
    "constraint x[i] != x[i + 1] for i in 1..5",
    "constraint x[i] + x[partner[i]] <= 2 for i in 1..6",
    "constraint 3 * x[i] <= sum(x) for i in 1..6",
    "constraint x[i] <= x[2] + one[i] - 3 for i in 1..6",
    "constraint i < 6 -> x[i] + x[i + 1] < 3 for i in 1..6",
    "constraint any(x[i] == i for i in 1..2) or x[i] == 0 for i in 1..6",
    "constraint v < 2 or x[1] == 0 for v in x",
    "constraint x[x[i] + 1] <= x[j] for i in 1..6, j in 1..6 where i != j",
    "constraint y[i] == i or y[i] == 3 for i in 1..6",
    "constraint (y[i] == i) + (y[2] == 2) + (y[i] == k[i]) == 1 for i in 1..6",
    "constraint (b[i] >= k[i]) xor b[i] for i in 1..6",
    "constraint i > y[1] -> y[i] == 0 for i in 1..6",
    "constraint i + y[i] in 1..6 -> b[i + y[i]] for i in 1..6",
    "constraint y[i] * 2**70 + i > 0 for i in 1..6",
    "constraint y[i] < (i * 2**61 * 4) % 5 for i in 1..6",
    "constraint sum(k[j] * i * y[j] for j in 1..4) <= k[i] for i in 1..6",
    "constraint sum(m[i, :]) == 1 and count(m[i, :], true) <= k[i] for i in 1..6",
    "constraint on(i, s) -> on(partner[i], home[i]) for i in 1..6, s in S",
    "constraint e[q] > 0 or e[4, 4] == 1 for q in E",
    "constraint c[1 + i % 3] == home[i] for i in 1..6",
    "constraint alldifferent(y[i], y[partner[i]], i) for i in 1..6",
    "constraint y[i] in {i, k[i]..2} for i in 1..6",
    "constraint sum(p[min(i, j), max(i, j)] for j in 1..6 where j != i) == 2 for i in 1..6",
    'constraint sum(b[i] for i in 1..6 where home[i] == s) <= 1 for s in {"a", "b", "z"}',
    "constraint sum(k[i] * y[i] for i in 1..6 where (i, s) in R) <= 1 for s in S",
    "constraint sum(y[j] for j in 1..6 where partner[j] + i == 6) > 0 for i in 1..6",
    "constraint sum(y[j] for j in i..min(i + 2, 6)) > k[i] for i in 1..6",
    "constraint all(any(b[l] for l in j..j + 1) for j in i..i + 1) for i in 1..4",
    "constraint sum(y[i] for i in i..i + 1) > y[i] for i in 1..5",
    "constraint sum(y[l] for j in 1..6, l in i..i + 1 where j == partner[i]) > 0 for i in 1..5",
    "constraint y[i] != 0 -> sum(j // y[i] for j in 1..6) > 5 for i in 1..6",
    "constraint y[j] > i for i in 1..6, j in {partner[i], 7 - i}",
    "constraint v or b[i] for i in 1..6, v in m[i, :]",
    "constraint y[i] > 0 for i in 1..3, i in i..6",
    "constraint y[i] > y[j] for i in 1..6, j in i + 1..6 where (i, j) in E",
    "constraint y[i] > e[j, l] for (j, l) in E, i in 1..6 where i == l",
    "constraint m[i, s] or b[j] for i in 1..6, j in 1..6, s in S where (i, j, s) in T",
    "constraint y[i] + y[j] > y[l] for i in 1..6, j in 1..6, l in 1..6 where (i, j) in E and (j, l) in E",
    "factor w[x[i], x[partner[i]]] for i in 1..6",
    "factor u[i] * x[i] - u[partner[i]] * exp(y[i]) + u[2] * b[i] for i in 1..6",
    "factor -h[i] * (x[i] == x[partner[i]]) * i / 3 for i in 1..6",
    "factor given[i] * w[x[i], 1] for i in 1..6",
    "factor abs(h[i]) * log(x[i]) for i in 1..6",
    "factor log(t[c[i], c[i + 1]]) for i in 1..2",
    "factor log(h[i] ** 2) * x[i] for i in 1..6",
    "factor (if i == 3 then -1e20 else i) * (not b[i]) for i in 1..6",
    "factor if y[i] > k[i] then h[i] else sqrt(g[i]) for i in 1..6",
    "factor sum(u[i] * b[i] for i in 1..6)",
    "output o[i in 1..6] = if flag[i] then y[i] / 2 else i // -4",
    "data d[i in 1..6, s in S]: real = if home[i] == s then i else t[s, s] output o = d",
    "set P = {(i, home[j]) for (i, j) in E} var z[(i, s) in P where i > 1]: bool",
]
FAULTS = [
    "constraint x[i] or x[i + 1] for i in 1..6",
    "constraint b[i] or b[i + 1] for i in 1..6",
    "constraint first(i, k[i + 1]) for i in 1..6",
    "constraint y[i] > 6 // k[i] for i in 1..6",
    "constraint 6 // (y[i] + i) > 0 for i in 1..6",
    "constraint y[i] < 1 or b[i + 1] for i in 1..6",
    "constraint p[i, j] for i in 1..6, j in 2..6",
    'constraint c[1] == s for s in {"a", "z"}',
    "constraint b[i] for (i, j) in T",
    "constraint b[i] for i in 1..6, j in 1..6, l in 1..k[i + j] where (i, j) in E",
    "constraint b[i] for i in 1..6, j in 1..6, l in nothing where (i + 9, j) in E",
    "constraint sum(y[j + i] for j in 1..6 where j == 3) > 0 for i in 1..6",
    "factor h[i] * log(x[i]) for i in 1..6",
    "data d[i in 1..6]: int = if i < 3 then i else if i < 5 then 0.5 else k[9]",
]
CONDITIONS = [
    *("(i, j) in E", "(j, i) in E", "(i, j) not in E", "(j, j) in E", "(i, home[j]) in R", '(i, j, "a") in T'),
    *("i == j", "partner[i] == j + 1", "home[j] == home[i]", "(i, 1) == (j, k[j])", "i + j == 7", "k[j] == 1"),
    *("i < j", "flag[i]", "not flag[j]", "flag[i] == flag[j]", "given[i] <= given[j]", "given[j] == 0.1", "h[i] == j"),
    *("gap(i, j) < 2", "j in {1, 5}", "j in 2..4", "j in i..4", "i / j > 0.5", "any(k[l] == i for l in 1..j)"),
    *("k[i + 1] > 0", "k[j - 1] == i", "6 // k[j] > i", "home[i] == j", "(i, j) in R", "(i, j) in T", "b[j]", "k[i]"),
    *("home[i] < home[j]", "home[j] in 1..3", "(j, i) in S", "j in E", "(i, j) == j"),
]


@pytest.mark.parametrize("rule", RULES)
def test_rules(rule):
    assert not isinstance(assert_alike(HEAD + rule, **DATA), str)


@pytest.mark.parametrize("rule", FAULTS)
def test_faults(rule):
    assert isinstance(assert_alike(HEAD + rule, **DATA), str)


@pytest.mark.parametrize("condition", CONDITIONS)
def test_conditions(condition):
    rng = random.Random(condition)
    other, third = rng.sample(CONDITIONS[:25], 2)
    wheres = f"({other} or {third}) and {condition}", f"{condition} and {other}", condition
    rules = [f"constraint y[i] > y[j] for i in 1..6, j in 1..6 where {where}" for where in wheres]
    rules += [f"constraint sum(y[j] for j in 1..6 where {condition} or {other}) > 0 for i in 1..6"]
    if isinstance(assert_alike(HEAD + " ".join(rules), **DATA), str):
        assert_alike(HEAD + rules[1], **DATA)
        assert_alike(HEAD + rules[3], **DATA)


@pytest.mark.parametrize("op", ["==", "!=", "<", "<=", ">", ">="])
def test_linear_comparisons_are_the_very_nodes_that_single_steps_make(op):
    sides = ["y[i]", "b[i]", "g[i]", "k[j] * y[i] - 2 * x[j]", "4 * y[i] + 6 * y[j]", "given[j] * b[i] - h[i] * b[j]"]
    rules = [f"{side} {op} j - 3" for side in sides] + [f"k[i] {op} -2 * y[j]"]
    rules += [f"k[i] {op} y[i] + b[j] {op} k[j]"] if op not in ("==", "!=") else []
    for rule in rules:
        assert_alike(f"{HEAD} constraint {rule} for i in 1..6, j in 1..6", **DATA)
    steps = [f"constraint y[{i}] + 2 * x[{i}] {op} {i} constraint y[{i}] {op} {i}" for i in range(1, 7)]
    loop = f"constraint y[i] + 2 * x[i] {op} i for i in 1..6 constraint y[i] {op} i for i in 1..6"
    nodes = [constraint.node for constraint in outcome(HEAD + loop + " " + " ".join(steps), True, **DATA).constraints]
    assert len(set(nodes[: len(nodes) // 2])) == len(set(nodes))


@settings(max_examples=25, deadline=None)
@given(models())
def test_random_rules_with_variables_for_holes(case):
    lines = case.text.splitlines()
    rules = [line for line in lines if line.startswith(("constraint", "factor")) and " for " not in line]
    kept = [line for line in lines if not line.startswith(("constraint", "factor", "output"))]
    declared = [found.groups() for line in kept if (found := re.fullmatch(r"var (\w+): (.*)", line))][:2]
    kept += [f"var spare_{name}[1..2]: {domain}" for name, domain in declared]
    loop = ", ".join(f"{name} in [spare_{name}[1], spare_{name}[2], {name}]" for name, _ in declared)
    assume(loop and rules)
    assert_alike("\n".join([*kept, *(f"{rule} for {loop}" for rule in rules)]))


@pytest.mark.parametrize(
    ("rule", "count"),
    [
        ("x[a] != x[b] for a in V, b in V where (a, b) in E", 19_999),
        ("x[a] != x[b] for a in V, b in V where a != b and ((a, b) in E or (b, a) in E)", 39_998),
        ("x[a] != x[b] for a in V, b in a + 1..20_000 where b == 2 * a", 10_000),
        ("w[a] * x[a] != 3 * a for a in V", 20_000),
        ("sum(x[a] for a in V where (a - 1) // 2 == h) < 9 for h in 0..99", 100),
    ],
)
def test_long_loops_are_not_walked(rule, count, monkeypatch):
    calls, plain = [], Interpreter.evaluate
    monkeypatch.setattr(Interpreter, "evaluate", lambda *arguments: calls.append(1) or plain(*arguments))
    head = "set V = 1..20_000 set E = {(a, a + 1) for a in 1..19_999} data w[a in V]: int = a var x[V]: 0..9"
    assert len(ground(f"{head} constraint {rule}").constraints) == count
    assert len(calls) < 5000


@pytest.mark.parametrize("budget", [Budget(deadline=0), Budget(memory=1 << 20)])
@pytest.mark.parametrize(
    "text",
    [
        "var x[1..200]: 1..3 constraint x[i] != x[j] for i in 1..200, j in 1..200",
        "var x: bool constraint x for i in 1..50_000",
        "set E = {(i, i + 1) for i in 1..50_000}",
        "var x[i in 1..200, j in 1..200 where i < j]: bool",
    ],
)
def test_long_loops_keep_to_the_budget(text, budget):
    with pytest.raises(OutOfBudget, match="time limit" if budget.deadline == 0 else "memory limit"):
        grounder.Grounder(parse(Source("model.xcd", text)), Inputs(), budget)


def test_forgetting_nodes_loses_only_sharing(monkeypatch):
    monkeypatch.setattr(builder, "_MOST_REMEMBERED", 2)
    assert_alike(HEAD + " ".join(RULES[:12]), **DATA)


def test_a_batch_is_freed_without_the_collector():
    gc.collect()
    gc.disable()
    try:
        ground("var x[0..100]: 1..3 constraint x[i] != x[i - 1] for i in 1..100")
        assert not any(type(found) is holes.Hole for found in gc.get_objects())
    finally:
        gc.enable()


def test_origins_of_a_long_loop_compare_and_pickle():
    model = ground('var x[1..100]: bool constraint c: x[i] for i in 1..100, s in {"p"}')
    origin = model.constraints[41].origin
    assert origin.loop == (("i", 42), ("s", '"p"'))
    assert pickle.loads(pickle.dumps(model)).constraints[41].origin == origin != model.constraints[40].origin


def test_steps_share_one_table():
    model = ground("var x[1..100]: 1..3 param w[1..3, 1..3] factor w[x[i], x[i + 1]] for i in 1..99")
    assert len({id(term.slot) for term in model.terms}) == 1
