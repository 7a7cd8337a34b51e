"""A strategy for models with an array of variable length, soft rules and draws, and their meaning in plain Python.

The expressions are those of `models.py`. Each model is written over two files, of which one includes the other.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from hypothesis import strategies as st
from properties import forms
from properties.models import Writer

ARRAYS = {
    "var tail[1..size]: 1..2": lambda size: [i <= size for i in (1, 2)],
    "var tail[i in 1..2 where i != size]: 1..2": lambda size: [i != size for i in (1, 2)],
    "var tail[size..2 - size // 2]: 1..2": lambda size: [size <= i <= 2 - size // 2 for i in (0, 1, 2)],
}
# In Python, `tail` lists the cells that are there.
OF_THE_ARRAY = {
    "truth": [
        "sum(tail) + $T1 != 3",
        "alldifferent(tail)",
        "2 in tail or $T1",
        "any(v == $K1 for v in tail)",
        ("increasing(tail) or $T1", "tail == sorted(set(tail)) or $T1"),
        "$K1 != size",
    ],
    "integer": ["size", "len(tail)", "sum(tail) % 3", "count(tail, 2) + $T1"],
    "score": ["0.7 * sum(tail)", "w * count(tail, 1)", "log(len(tail))"],
}
BINS = [
    None,
    ("{0: 3, 1: 1, 2: 2}", [({0}, 3), ({1}, 1), ({2}, 2)]),
    ("{0..1: 0.5, 2..9: 2}", [({0, 1}, 0.5), (set(range(2, 10)), 2)]),
    ("{{0, 2}: 1, 1: 4, 3: 0}", [({0, 2}, 1), ({1}, 4), ({3}, 0)]),
    ("{v: v + 1 for v in 0..3}", [({v}, v + 1) for v in range(4)]),
    ("share", [({0}, 2), ({1}, 0), ({2}, 5)]),
]


class Draw(NamedTuple):
    """`subject` is None in Python where the draw is absent. With no `bins`, each value is one."""

    subject: str
    bins: list | None

    def bin_of(self, value):
        if value is None or self.bins is None:
            return value, 1
        return next(((at, weight) for at, (values, weight) in enumerate(self.bins) if value in values), (None, 0))


@dataclass
class Bench:
    base: object
    declaration: str
    statements: list[str]
    rules: list[str]
    factors: list[str]
    soft: list[str]
    draws: list[Draw]

    def __repr__(self):
        return f'"""\n{self.base.text}{self.text}"""'

    @property
    def text(self):
        prelude = [line for line in forms.PRELUDE.values() if line not in self.base.text]
        lines = [*prelude, "data share[0..2]: int = [2, 0, 5]", "var size: 0..2", self.declaration, *self.statements]
        return "".join(f"{line}\n" for line in lines)

    def files(self, folder):
        """The path of the model."""
        (folder / "base.xcd").write_text(self.base.text)
        (folder / "bench.xcd").write_text(f'include "base.xcd"\n{self.text}')
        return folder / "bench.xcd"

    def worlds(self):
        """Each assignment that the base allows: its row of the ground model, its base's score, and its names."""
        for row in self.base.rows:
            holds, factors, _ = self.base.meaning(row)
            for size in range(3) if holds else ():
                tails = [[]]
                for is_there in ARRAYS[self.declaration](size):
                    tails = [[*tail, value] for tail in tails for value in ((1, 2) if is_there else (None,))]
                for tail in tails:
                    names = self.base.names(row) | {"size": size, "cells": tail, "tail": [v for v in tail if v]}
                    yield (*row.tolist(), size, *(value or 1 for value in tail)), math.fsum(factors), names

    def meaning(self):
        """The score of each solution, its probability under the draws, and how many soft rules are dropped."""
        scores, named = {}, {}
        for row, score, names in self.worlds():
            score += math.fsum(eval(factor, names) for factor in self.factors)
            allowed = all(draw.bin_of(eval(draw.subject, names))[1] for draw in self.draws)
            if allowed and score > -math.inf and all(eval(rule, names) for rule in self.rules):
                scores[row], named[row] = score, names
        dropped = 0
        for rule in reversed(self.soft):
            obeying = {row: score for row, score in scores.items() if eval(rule, named[row])}
            scores, dropped = obeying or scores, dropped + (not obeying)

        def shares(rows, draws):
            if not draws:
                top = max(scores[row] for row in rows)
                total = math.fsum(math.exp(scores[row] - top) for row in rows)
                return {row: math.exp(scores[row] - top) / total for row in rows}
            bins = defaultdict(list)
            for row in rows:
                bins[draws[0].bin_of(eval(draws[0].subject, named[row]))].append(row)
            total = sum(weight for _, weight in bins)
            own = ((weight / total, shares(members, draws[1:])) for (_, weight), members in bins.items())
            return {row: share * p for share, found in own for row, p in found.items()}

        return scores, shares(list(scores), self.draws) if scores else {}, dropped


@st.composite
def benches(draw):
    writer = Writer(draw, False, forms.WEIGHTS[:6], False)
    rules = [writer.statement("truth", False)] * draw(st.booleans())

    def expression(kind):
        if writer.one_in(2):
            return writer.fill(writer.pick(OF_THE_ARRAY[kind]), 0)
        return writer.expression(writer.pick(["truth", "key"]) if kind == "integer" else kind, 1)

    statements, parts = [], {"constraint": [], "factor": [], "soft": [], "draw": []}
    is_size_drawn = False
    for word in draw(st.lists(st.sampled_from([*parts, "draw", "soft", "size", "cells"]), min_size=2, max_size=6)):
        bins = writer.pick(BINS)
        by, bins = (f" by {bins[0]}", bins[1]) if bins else ("", None)
        if word == "size" or (word == "cells" and not is_size_drawn):
            statements.append("draw size")
            parts["draw"].append(Draw("size", None))
            is_size_drawn = True
        if word == "cells":
            statements.append(f"draw v{by} for v in tail")
            parts["draw"] += [Draw(f"(cells + [None])[{at}]", bins) for at in range(3)]
        elif word == "draw":
            subject = expression("integer")
            statements.append(f"draw {subject.xcd}{by}")
            parts["draw"].append(Draw(subject.python, bins))
        elif word == "soft" and writer.one_in(3):
            value = writer.expression("key", 0)
            statements.append(f"soft v != {value.xcd} for v in tail")
            parts["soft"] += [f"(cells + [None])[{at}] != {value.python}" for at in range(3)]
        elif word != "size":
            body = expression("score" if word == "factor" else "truth")
            statements.append(f"{word} {body.xcd}")
            parts[word].append(body.python)
    if not writer.variables:
        writer.variable("truth")
    base = writer.case(rules, [], [], room=12)
    return Bench(base, writer.pick(list(ARRAYS)), statements, *parts.values())
