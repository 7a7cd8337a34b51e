"""Small random well-typed models, each with its meaning written a second time, in plain Python.

An expression is made as a pair of texts, one in each language. `random_model(seed)` makes a failing case again.
"""

import itertools
import math
import random
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st
from support import ground

COLOURS = ["red", "green", "blue"]
EDGES = [(1, 2), (2, 3), (1, 3)]
KERNEL = [[2, 1, 1], [1, 2, 0], [1, 0, 3]]
PRELUDE = f"""set Colour = {{"red", "green", "blue"}}
set Edge: (1..3, 1..3) = {{(1, 2), (2, 3), (1, 3)}}
data gain[0..2, 0..2]: int = [[3, -1, 0], [2, 2, 5], [-4, 1, 0]]
data price[Colour]: real = [0.1, 0.25, -1.5]
data kernel[1..3, 1..3]: real = {KERNEL}
def near(s, t) = abs(s - t) <= 1
"""
PARAMS = "param w\nparam u[Colour]\nparam m[0..2, 0..2]\n"


def _log(value):
    return math.log(value) if value else -math.inf


def _logdet(picks):
    picked = [at for at, pick in enumerate(picks) if pick]
    return math.log(np.linalg.det(np.array(KERNEL)[np.ix_(picked, picked)]))


NAMES = {
    "F": Fraction,
    "math": math,
    "log": _log,
    "logdet": _logdet,
    "Edge": EDGES,
    "gain": [[3, -1, 0], [2, 2, 5], [-4, 1, 0]],
    "price": {"red": Fraction("0.1"), "green": Fraction("0.25"), "blue": Fraction("-1.5")},
}


class Expr(NamedTuple):
    xcd: str
    python: str


class Declaration(NamedTuple):
    """`cells` are (kind, the cell as an expression, its values), in the order of the ground model's variables."""

    text: str
    cells: list


def _scalar(name, domain, kind, values):
    return Declaration(f"var {name}: {domain}", [(kind, Expr(name, name), values)])


def _array(text, kind, cells):
    return Declaration(text, [(kind, Expr(name, f"cell_{name[0]}{at}"), v) for at, (name, v) in enumerate(cells)])


TRUTHS = [False, True]
DECLARATIONS = [
    _scalar("a", "bool", "truth", TRUTHS),
    _scalar("b", "bool", "truth", TRUTHS),
    _scalar("x", "0..3", "integer", [0, 1, 2, 3]),
    _scalar("y", "-2..2", "integer", [-2, -1, 0, 1, 2]),
    _scalar("z", "{-3, 1..2, 7}", "integer", [-3, 1, 2, 7]),
    _scalar("k", "4..4", "integer", [4]),
    _scalar("c", "Colour", "label", COLOURS),
    _scalar("d", "Colour", "label", COLOURS),
    _array("var p[1..3]: bool", "truth", [(f"p[{i}]", TRUTHS) for i in (1, 2, 3)]),
    _array("var v[1..3]: 1..3", "integer", [(f"v[{i}]", [1, 2, 3]) for i in (1, 2, 3)]),
    _array("var t[i in 1..2]: 0..i", "integer", [("t[1]", [0, 1]), ("t[2]", [0, 1, 2])]),
    _array("var e[(i, j) in Edge]: bool", "truth", [(f"e[{i}, {j}]", TRUTHS) for i, j in EDGES]),
]

# In a form, each capital letter after `$` stands for a random expression of one kind; the same letter and digit
# stand for the same expression. A form with one text reads alike in both languages.
KINDS = {"T": "truth", "I": "integer", "R": "rational", "L": "label", "K": "key", "S": "score"}
FORMS = {
    "truth": [
        "not $T1",
        "$T1 and $T2",
        "$T1 or $T2",
        "$T1 or $T2 or $T3",
        ("$T1 xor $T2", "$T1 != $T2"),
        ("$T1 xor $T2 xor $T3", "($T1 + $T2 + $T3) % 2 == 1"),
        ("$T1 -> $T2", "not $T1 or $T2"),
        ("$T1 <-> $T2", "$T1 == $T2"),
        ("if $T1 then $T2 else $T3", "$T2 if $T1 else $T3"),
        *(f"$I1 {op} $I2" for op in ("==", "!=", "<", "<=", ">", ">=")),
        *(f"$R1 {op} $R2" for op in ("==", "<", ">=")),
        "$I1 <= $I2 < $I3",
        "$T1 + $T2 + $T3 == 1",
        "1 <= $T1 + $T2 + $T3 <= 2",
        "2 * $I1 - 3 * $I2 + $T1 <= 2",
        ("$I1 in {-1..0, 2, 5}", "$I1 in (-1, 0, 2, 5)"),
        ("$I1 not in 1..2", "$I1 not in (1, 2)"),
        ("$I1 in $I2..$I3", "$I2 <= $I1 <= $I3"),
        "$I1 in {$I2, $I3}",
        "($I1, $I2) in Edge",
        "($I1, $L1) == ($I2, $L2)",
        "$L1 == $L2",
        '$L1 != "green"',
        '$L1 in {"red", "blue"}',
        ("alldifferent([$I1, $I2, $I3])", "len({$I1, $I2, $I3}) == 3"),
        ("alldifferent($L1, $L2)", "$L1 != $L2"),
        "all([$T1, $T2, $T3])",
        ("any($I1 == i + $I2 for i in 0..3 where i != 1)", "$I1 - $I2 in (0, 2, 3)"),
        ("[$T1, $T2, $T3][$K1 + 1]", "[$T1, $T2, $T3][$K1]"),
        ("near($I1, $I2)", "abs($I1 - $I2) <= 1"),
        ("connected(1..3, Edge, [$T1, $T2, $T3])", "$T1 + $T2 + $T3 >= 2"),
    ],
    "integer": [
        *(f"$I1 {op} $I2" for op in "+-*"),
        "-$I1",
        "3 * $I1",
        "$T1 * $I1",
        "$T1 + $T2",
        "$I1 ** 2",
        "2 ** $K1",
        *(f"$I1 {op} {divisor}" for op in ("//", "%") for divisor in ("2", "3", "-2", "($K1 + 1)")),
        *((f"if $I2 != 0 then $I1 {op} $I2 else 1", f"$I1 {op} $I2 if $I2 else 1") for op in ("//", "%")),
        ("$R1 // 0.5", "$R1 // F(1, 2)"),
        "abs($I1)",
        "min($I1, $I2)",
        "max([$I1, $I2, $I3])",
        ("if $T1 then $I1 else $I2", "$I1 if $T1 else $I2"),
        ("sum(i * $I1 + $T1 for i in 1..2)", "3 * $I1 + 2 * $T1"),
        ("gain[$K1, $K2]", "gain[$K1][$K2]"),
        ("sum(gain[$K1, :])", "sum(gain[$K1])"),
        ("[$I1, $I2, $I3][$K1 + 1]", "[$I1, $I2, $I3][$K1]"),
        ("bits($I1, 2, 1)", "$I1 >> 1 & 3"),
        ("bitand($I1, $I2)", "$I1 & $I2"),
        ("bitor($I1, $I2)", "$I1 | $I2"),
        ("bitxor($I1, $I2)", "$I1 ^ $I2"),
    ],
    "rational": [
        ("0.1 * $I1", "F(1, 10) * $I1"),
        ("$I1 / 3", "F($I1, 3)"),
        ("$I1 / ($K1 + 1)", "F($I1, $K1 + 1)"),
        "price[$L1]",
        *(f"$R1 {op} $R2" for op in "+-"),
        "$R1 * $I1",
        "abs($R1)",
        "max($R1, $R2)",
        ("if $T1 then $R1 else $I1", "$R1 if $T1 else F($I1)"),
    ],
    "label": [("if $T1 then $L1 else $L2", "$L1 if $T1 else $L2")],
    "key": ["$I1 % 3", "min(max($I1, 0), 2)", "$T1 + $T2"],
    "score": [
        ("0.7 * $T1", "0.7 * $T1"),
        "-1.25 * $T1",
        "0.25 * $I1",
        "$R1",
        "$S1 + $S2",
        ("if $T1 then $S1 else $S2", "$S1 if $T1 else $S2"),
        "log(abs($I1) + 1)",
        "log(abs($I1))",
        ("sqrt(abs($I1))", "math.sqrt(abs($I1))"),
        ("exp(-abs($R1))", "math.exp(-abs($R1))"),
    ],
}
PARAM_FORMS = [
    "w * $T1",
    "w * $R1",
    "u[$L1]",
    "u[$L1] * $T1 - w",
    ("m[$K1, $K2]", "m[$K1][$K2]"),
    ("m[$K1, 1] * $I1 / 4", "m[$K1][1] * $I1 / 4"),
]
LOGDET_FORM = ("logdet(kernel, [$T1, $T2, $T3])", "logdet([$T1, $T2, $T3])")
# What a whole array allows, by its name.
ARRAY_FORMS = {
    "p": ("truth", ("p[$K1 + 1]", "[cell_p0, cell_p1, cell_p2][$K1]")),
    "v": ("truth", ("alldifferent(v)", "len({cell_v0, cell_v1, cell_v2}) == 3")),
    "t": ("integer", ("sum(s for s in t)", "cell_t0 + cell_t1")),
    "e": ("integer", ("sum(e[1, :])", "cell_e0 + cell_e2")),
}


class Writer:
    """Random expressions over some declarations."""

    def __init__(self, rng, declarations, params, logdet):
        self.rng = rng
        self.cells = {kind: [] for kind in FORMS}
        self.forms = {kind: list(forms) for kind, forms in FORMS.items()}
        self.forms["score"] += PARAM_FORMS * params + [LOGDET_FORM] * 3 * logdet
        for declaration in declarations:
            for kind, cell, _ in declaration.cells:
                self.cells[kind].append(cell)
            if len(declaration.cells) > 1:
                kind, form = ARRAY_FORMS[declaration.cells[0][1].xcd[0]]
                self.forms[kind] += [form] * 4

    def make(self, kind, depth):
        if depth > 0 and self.rng.random() < (0.15 if kind == "label" else 0.85):
            return self.fill(self.rng.choice(self.forms[kind]), depth - 1)
        if kind == "integer" and self.rng.random() < 0.15:
            return self.fill(str(self.rng.randint(-2, 4)), 0)
        if self.cells[kind]:
            return self.rng.choice(self.cells[kind])
        leaves = {
            "truth": ["$I1 <= 1", "$I1 == 2"],
            "key": FORMS["key"][:2],
            "rational": FORMS["rational"][:4],
            "score": ["0.5 * $T1"],
        }
        if kind == "label":  # A literal label must be one that the expression can be, so this takes all three.
            subject = self.rng.choice([cell for cell in self.cells["integer"] if cell.xcd not in ("k", "t[1]")])
            form = ('["blue", "red", "green"][$I1 % 3 + 1]', '["blue", "red", "green"][$I1 % 3]')
            return self.fill(form, 0, I1=subject)
        return self.fill(self.rng.choice(leaves[kind]), 0)

    def fill(self, form, depth, **parts):
        xcd, python = (form, form) if isinstance(form, str) else form
        for slot in (letter + digit for letter in KINDS for digit in "123"):
            if f"${slot}" in xcd:
                part = parts.get(slot) or self.make(KINDS[slot[0]], self.rng.randint(0, depth) if depth else 0)
                xcd, python = xcd.replace(f"${slot}", part.xcd), python.replace(f"${slot}", part.python)
        return Expr(f"({xcd})", f"({python})")

    def rule(self):
        """A truth value at the top level, negated, or in a disjunction."""
        inner = self.fill(self.rng.choice(self.forms["truth"]), self.rng.randint(0, 2))
        return self.fill(self.rng.choice(["$T1", "$T1", "not $T1", "$T1 or $T2"]), 0, T1=inner)


@dataclass
class RandomModel:
    """`meaning` maps each solution, as the values that a user sees, to its score and its outputs."""

    seed: int
    text: str
    theta: np.ndarray
    meaning: dict = field(repr=False)

    @cached_property
    def model(self):
        return ground(self.text)

    def __repr__(self):
        return f"random_model({self.seed})\n{self.text}"

    def _repr_pretty_(self, printer, cycle):
        printer.text(repr(self))


def _declarations(rng):
    chosen = [rng.choice([d for d in DECLARATIONS if d.cells[0][0] == "integer" and len(d.cells[0][2]) > 1])]
    room = rng.choice([24, 100, 250])
    for declaration in rng.sample(DECLARATIONS, len(DECLARATIONS)):
        size = math.prod(len(values) for d in [*chosen, declaration] for _, _, values in d.cells)
        if declaration not in chosen and size <= room:
            chosen.append(declaration)
    return rng.sample(chosen, len(chosen))


def random_model(seed, logdet=False):
    rng = random.Random(seed)
    declarations, params = _declarations(rng), rng.random() < 0.5
    writer = Writer(rng, declarations, params, logdet)
    theta = [round(rng.uniform(-1, 1), 2) for _ in range(13)]
    names = NAMES | {"w": theta[0], "u": dict(zip(COLOURS, theta[1:4], strict=True))}
    names["m"] = [theta[4:7], theta[7:10], theta[10:]]
    cells = [cell for declaration in declarations for cell in declaration.cells]
    arguments = ", ".join(cell.python for _, cell, _ in cells)

    def meaning_of(expr):
        return eval(f"lambda {arguments}: {expr.python}", names)

    lines = [declaration.text for declaration in declarations]
    scores = dict.fromkeys(itertools.product(*(values for _, _, values in cells)), 0.0)
    wanted = rng.randint(1, 3) if rng.random() < 0.95 else 0
    while wanted:
        rule = writer.rule()
        holds = meaning_of(rule)
        kept = {row: 0.0 for row in scores if holds(*row)}
        # Most rules should cut some solutions and leave some.
        if 1 < len(kept) < len(scores) or rng.random() < (0.03 if len(scores) > 2 else 0.5):
            lines.append(f"constraint {rule.xcd}")
            scores, wanted = kept, wanted - 1 if len(kept) > 2 else 0
    for _ in range(rng.randint(0, 2) + params):
        factor = writer.fill(rng.choice(writer.forms["score"]), rng.randint(1, 2))
        score = meaning_of(factor)
        added = {row: float(score(*row)) for row in scores}
        if all(value == -math.inf or abs(value) < 8 for value in added.values()):
            lines.append(f"factor {factor.xcd}")
            scores = {row: scores[row] + value for row, value in added.items() if value > -math.inf}
    outputs = [writer.make(rng.choice(["truth", "integer", "rational", "label"]), 2) for _ in range(rng.randint(0, 2))]
    lines += [f"output out{at} = {output.xcd}" for at, output in enumerate(outputs)]
    readers = list(map(meaning_of, outputs))
    meaning = {row: (score, [read(*row) for read in readers]) for row, score in scores.items()}
    text = PRELUDE + PARAMS * params + "\n".join(lines) + "\n"
    return RandomModel(seed, text, np.array(theta if params else [], dtype=float), meaning)


def random_models(logdet=False):
    """Models of at most 250 assignments. `logdet` lets in the one construct that has no linear form."""
    return st.integers(0, 2**32).map(lambda seed: random_model(seed, logdet))
