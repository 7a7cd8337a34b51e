"""What drawn models are made of: domains, data, and forms of expression with their meaning in plain Python.

In a form, `$` and a letter stand for an expression of the kind that `KINDS` gives, and the same letter and digit for
the same expression. `$V` is the value of the form's first expression at the planted solution. A form is one text
where the two languages read alike, and else a pair. Simple things come first, since that is where shrinking heads.
"""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np


class Domain(NamedTuple):
    """`landmarks` are the values worth trying, and `values` all of them, unless they are too many to list."""

    text: str
    landmarks: Sequence
    values: Sequence | None


def _small(text, values):
    return Domain(text, list(values), list(values))


def _range(lo, hi):
    span = hi - lo
    half = lo + (1 << span.bit_length() - 1)
    landmarks = [lo, hi, lo + 1, half, half - 1, lo + span // 3, hi - 1, lo + span * 5 // 7, max(lo, 0), lo + 17]
    return Domain(f"{lo}..{hi}", list(dict.fromkeys(landmarks)), range(lo, hi + 1) if span <= 5000 else None)


COLOURS = ["red", "green", "blue"]
EDGES = [(1, 2), (2, 3), (3, 4), (1, 4), (1, 3)]
STEPS = [(0, 0, 0), (0, 1, 1), (1, 1, 1), (1, 2, 2), (2, 0, 0), (2, 2, 1)]
KERNEL = [[2, 1, 1], [1, 2, 0], [1, 0, 3]]
GAIN = [[3, -1, 0], [2, 2, 5], [-4, 1, 0]]

TRUTHS, LABELS = _small("bool", [False, True]), _small("Colour", COLOURS)
NARROW = [
    _small("0..2", range(3)),
    _small("0..1", range(2)),
    _small("1..4", range(1, 5)),
    _small("-2..2", range(-2, 3)),
    _small("{-3, 1..2, 7}", [-3, 1, 2, 7]),
    _small("{5, 9}", [5, 9]),
    _small("4..4", [4]),
    _small("1..7", range(1, 8)),
]
# These pass, one by one, the sizes at which the lowerings leave pairs for ladders, one-hot for binary, tables for
# circuits, totalizers for adders, one column for digits with carries, and machine integers for Python's.
WIDE = [
    _small("0..19", range(20)),
    _range(-9, 40),
    _range(-150, 150),
    _small("{-900, 0..3, 64, 1000}", [-900, 0, 1, 2, 3, 64, 1000]),
    _range(0, 5000),
    _range(10**6, 10**6 + 100),
    _range(-70_000, 70_000),
    _small("{-2**33, -1, 0, 2**40}", [-(2**33), -1, 0, 2**40]),
    Domain("{0..99, 10**9..10**9 + 99}", [0, 10**9, 99, 10**9 + 99, 1, 64], None),
    _range(0, 2**32 - 1),
    _range(-(2**63), 2**63 - 1),
    _range(0, 2**64 - 1)._replace(text="unsigned(64)"),
    _range(-(2**79), 2**79 - 1)._replace(text="signed(80)"),
]

WEIGHTS = ["1", "0.7", "-1.25", "0.3", "-0.5", "2", "1e-12", "-1e-300"]
# The exponential of these is beyond a double.
LARGE_WEIGHTS = ["-800", "750", "-1e6"]
# Added to one of these, an ordinary weight is lost.
HUGE_WEIGHTS = ["-1e20", "-1e15", "1e18", "-1e60"]
ALL_WEIGHTS = WEIGHTS + LARGE_WEIGHTS + HUGE_WEIGHTS
SCALES = ["1", "2", "-3", "37", "1009"]
WIDE_SCALES = ["70001", "-10**11", "10**21"]

# A model has those of these lines that it needs.
PRELUDE = {
    "Colour": 'set Colour = {"red", "green", "blue"}',
    "Edge": f"set Edge: (1..4, 1..4) = {{{str(EDGES)[1:-1]}}}",
    "gain": f"data gain[0..2, 0..2]: int = {GAIN}",
    "price": "data price[Colour]: real = [0.1, 0.25, -1.5]",
    "kernel": f"data kernel[1..3, 1..3]: real = {KERNEL}",
    "Step": f"set Step: (0..2, 0..2, 0..2) = {{{str(STEPS)[1:-1]}}}",
    "near": "def near(s, t) = abs(s - t) <= 1",
    "w": "param w = 0.4",
    "u": "param u[Colour] = [0.3, -0.8, 0.1]",
    "m": "param m[0..2, 0..2] = [[0.5, -0.2, 0], [0.9, 0.1, -0.7], [-0.4, 0.6, 0.2]]",
}


def _alldifferent(values):
    return len(set(values)) == len(values)


def _connected(picks):
    reached = {1}
    for _ in EDGES:
        reached |= {end for edge, pick in zip(EDGES, picks, strict=True) if pick and reached & {*edge} for end in edge}
    return len(reached) == 4


def _reached(start, edges):
    reached = {start}
    for _ in edges:
        reached |= {b for a, b in edges if a in reached}
    return reached


def _joined(members, picks=(True,) * 5):
    among = [edge for edge, pick in zip(EDGES, picks, strict=True) if pick and {*edge} <= {*members}]
    return not members or _reached(members[0], among + [edge[::-1] for edge in among]) == {*members}


def _reachable(picks, start, end):
    return end in _reached(start, [edge for edge, pick in zip(EDGES, picks, strict=True) if pick])


def _accepted(values):
    state = 0
    for value in values:
        state = next((after for before, on, after in STEPS if (before, on) == (state, value)), None)
    return state in (0, 1)


def _no_overlap(starts, sizes):
    pairs = itertools.combinations([(a, a + size) for a, size in zip(starts, sizes, strict=True) if size > 0], 2)
    return all(max(a, c) >= min(b, d) for (a, b), (c, d) in pairs)


def _runs_at_least(least, truths):
    return all(len(run) >= least for run in "".join("01"[truth] for truth in truths).split("0")[1:-1] if run)


def _logdet(kernel, picks):
    picked = [at for at, pick in enumerate(picks) if pick]
    return math.log(np.linalg.det(np.array(kernel)[np.ix_(picked, picked)]))


MEANINGS = {
    "F": Fraction,
    "Edge": EDGES,
    "gain": GAIN,
    "price": {"red": Fraction("0.1"), "green": Fraction("0.25"), "blue": Fraction("-1.5")},
    "kernel": KERNEL,
    "near": lambda s, t: abs(s - t) <= 1,
    "w": 0.4,
    "u": {"red": 0.3, "green": -0.8, "blue": 0.1},
    "m": [[0.5, -0.2, 0], [0.9, 0.1, -0.7], [-0.4, 0.6, 0.2]],
    "log": lambda value: math.log(value) if value else -math.inf,
    "exp": math.exp,
    "sqrt": math.sqrt,
    "indices": lambda array, _: range(len(array)),
    "count": lambda array, value: array.count(value),
    "alldifferent": _alldifferent,
    "connected": _connected,
    "joined": _joined,
    "reachable": _reachable,
    "accepted": _accepted,
    "no_overlap": _no_overlap,
    "runs_at_least": _runs_at_least,
    "popcount": lambda value: int(value).bit_count(),
    "wrap": lambda value, bits: value % 2**bits,
    "logdet": _logdet,
}

KINDS = {
    "T": "truth",
    "I": "integer",
    "R": "rational",
    "L": "label",
    "K": "key",
    "N": "total",
    "S": "score",
    "F": "real",
    "B": "truths",
    "A": "integers",
    "E": "edges",
    "W": "weight",
    "C": "scale",
}
FORMS = {
    "truth": [
        "not $T1",
        "$T1 and $T2",
        "$T1 or $T2",
        "$T1 or $T2 or $T3",
        ("$T1 xor $T2", "$T1 != $T2"),
        ("$T1 xor $T2 xor $T3 xor $T4", "($T1 + $T2 + $T3 + $T4) % 2 == 1"),
        ("$T1 -> $T2", "not $T1 or $T2"),
        ("$T1 <-> $T2", "$T1 == $T2"),
        ("if $T1 then $T2 else $T3", "$T2 if $T1 else $T3"),
        *(f"$I1 {op} $I2" for op in ("==", "!=", "<", "<=", ">", ">=")),
        *(f"$I1 {op} $V" for op in ("==", "==", "<=", "<=", ">=", ">=")),
        *(f"$N1 {op} $V" for op in ("==", "==", "==", "<=", "<=", ">=")),
        "$N1 % 3 == $V % 3",
        *(f"$R1 {op} $R2" for op in ("==", "<", ">=")),
        "$I1 <= $I2 < $I3",
        "$T1 + $T2 + $T3 == 1",
        "1 <= $T1 + $T2 + $T3 <= 2",
        "2 * $I1 - 3 * $I2 + $T1 <= 2",
        ("$I1 in {$V - 2..$V, $V + 2, 5}", "$I1 in ($V - 2, $V - 1, $V, $V + 2, 5)"),
        ("$I1 not in 1..2", "$I1 not in (1, 2)"),
        ("$I1 in $I2..$I3", "$I2 <= $I1 <= $I3"),
        "$I1 in {$I2, $I3}",
        "($I1, $I2) in Edge",
        "($I1, $L1) == ($I2, $L2)",
        "$L1 == $L2",
        '$L1 != "green"',
        '$L1 in {"red", "blue"}',
        "alldifferent([$I1, $I2, $I3])",
        ("alldifferent($L1, $L2)", "$L1 != $L2"),
        "alldifferent($A1)",
        "alldifferent([$A1[j] + j for j in indices($A1, 1)])",
        "all([$T1, $T2, $T3])",
        "any($B1)",
        "sum($B1) <= 1",
        "sum($B1) == 1",
        "sum($B1) % 2 == 1",
        "all($A1[j - 1] <= $A1[j] for j in indices($A1, 1) where j > 0)",
        ("any($I1 == j + $I2 for j in 0..3 where j != 1)", "$I1 - $I2 in (0, 2, 3)"),
        ("[$T1, $T2, $T3][$K1 + 1]", "[$T1, $T2, $T3][$K1]"),
        "$B1[$I1 % len($B1)]",
        "near($I1, $I2)",
        ("connected(1..4, Edge, $E1)", "connected($E1)"),
        ("connected(1..4, Edge, [$T1, $T2, $T3, $T4, true])", "connected([$T1, $T2, $T3, $T4, True])"),
        (
            "connected({v for v in 1..4 where [$T1, $T2, $T3, $T4][v]}, Edge)",
            "joined([v for v in (1, 2, 3, 4) if [$T1, $T2, $T3, $T4][v - 1]])",
        ),
        (
            "connected({v for v in 1..4 where v != $K1}, Edge, $E1)",
            "joined([v for v in (1, 2, 3, 4) if v != $K1], $E1)",
        ),
        ("reachable(1..4, Edge, $E1, 1, 4)", "reachable($E1, 1, 4)"),
        (
            "reachable(1..4, Edge, [$T1, $T2, $T3, true, $T4], $K1 + 1, 4)",
            "reachable([$T1, $T2, $T3, 1, $T4], $K1 + 1, 4)",
        ),
        ("regular([$K1, $I1, $K2], Step, 0, 0..1)", "accepted([$K1, $I1, $K2])"),
        ("regular([v for v in $A1 where v != $K1], Step, 0, 0..1)", "accepted([v for v in $A1 if v != $K1])"),
        "no_overlap([$I1, $I2, $I3], [2, $K1, 1])",
        "runs_at_least(2, $B1)",
        "alldifferent([v for v in [$I1, $I2, $I3] where v != $K1])",
        "$I1 in [v + 1 for v in [$I2, $I3] where v > 0]",
        ("all($B1[j % len($B1)] for j in 1..$K1)", "all($B1[j % len($B1)] for j in range(1, $K1 + 1))"),
    ],
    "integer": [
        *(f"$I1 {op} $I2" for op in "+-**"),
        "-$I1",
        "$C1 * $I1",
        "$T1 * $I1",
        "$T1 + $T2",
        "$N1",
        "$I1 ** 2",
        "2 ** $K1",
        *(f"$I1 {op} {divisor}" for op in ("//", "%") for divisor in ("2", "3", "-4", "$C1", "($K1 + 1)")),
        *((f"if $I2 != 0 then $I1 {op} $I2 else 1", f"$I1 {op} $I2 if $I2 else 1") for op in ("//", "%")),
        "$R1 // 0.5",
        "abs($I1)",
        "min($I1, $I2)",
        "max([$I1, $I2, $I3])",
        "max($A1)",
        ("if $T1 then $I1 else $I2", "$I1 if $T1 else $I2"),
        ("gain[$K1, $K2]", "gain[$K1][$K2]"),
        ("sum(gain[$K1, :])", "sum(gain[$K1])"),
        ("[$I1, $I2, $I3][$K1 + 1]", "[$I1, $I2, $I3][$K1]"),
        "$A1[$I1 % len($A1)]",
        ("bits($I1, 2, 1)", "$I1 >> 1 & 3"),
        ("bits($I1, 18, 15)", "$I1 >> 15 & 15"),
        ("bitand($I1, $I2)", "$I1 & $I2"),
        ("bitor($I1, $I2)", "$I1 | $I2"),
        "$I1 | 4 & ~$I2",
        "$I1 << $K1",
        "$I1 + 1 >> $K1",
        "popcount(wrap($I1, 5))",
        "len([v for v in [$I1, $I2, $I3] where v > $K1])",
        "max([0, max([v for v in [1, $I1, $I2] where v != 2])])",
        ("[v for v in [$I1, $I2, 5] where v > 1][1]", "[v for v in [$I1, $I2, 5] if v > 1][0]"),
        ("bitxor($I1, $I2)", "$I1 ^ $I2"),
    ],
    "total": [
        "sum($B1)",
        "sum($A1)",
        "sum((j * j % 11 - 3) * $B1[j] for j in indices($B1, 1))",
        "sum(($C1 * (j + 1) + j * j) * $B1[j] for j in indices($B1, 1))",
        "sum(($C1 + j) * $A1[j] for j in indices($A1, 1))",
        "sum($A1[j - 1] < $A1[j] for j in indices($A1, 1) where j > 0)",
        "$C1 * $I1 + $C2 * $I2 + $C3 * $I3 + $T1",
        "sum(v for v in $A1 where v != $K1)",
        ("sum($E1[1, :])", "$E1[0] + $E1[3] + $E1[4]"),
    ],
    "rational": [
        "0.1 * $I1",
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
    "real": ["sqrt(abs($I1))", "log(abs($I1) + 1)", "exp(-abs($I1))", "1 / (1 + $F1)", "($F1 < 0.777) * $F2"],
    "score": [
        "$W1 * $T1",
        "$W1 * $T1",
        "$W1 * $I1",
        "$W1 * $N1",
        "$R1",
        "$F1",
        "w * $T1",
        "w * $R1",
        "u[$L1]",
        "u[$L1] * $T1 - w",
        ("m[$K1, $K2]", "m[$K1][$K2]"),
        ("m[$K1, 1] * $I1 / 4", "m[$K1][1] * $I1 / 4"),
        "$S1 + $S2",
        ("if $T1 then $S1 else $S2", "$S1 if $T1 else $S2"),
        "log(abs($I1))",
        ("sum(m[j, 1] + log(j + 1) for j in 0..$K1)", "sum(m[j][1] + log(j + 1) for j in range($K1 + 1))"),
        "$W1 * ($F1 < 0.777)",
    ],
}
# The forms that end a branch, for the kinds that no variable has.
LAST_FORMS = {
    "total": FORMS["total"][:2],
    "rational": FORMS["rational"][:4],
    "key": FORMS["key"],
    "real": FORMS["real"][:3],
    "score": FORMS["score"][:1],
}
LOGDET = "logdet(kernel, [$T1, $T2, $T3])"
