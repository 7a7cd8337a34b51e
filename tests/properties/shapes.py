"""Strategies for models of the shapes that some methods are made for, which free drawing would seldom give."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from hypothesis import strategies as st
from properties import forms
from support import assignments, ground

from xcd.dsl.errors import Source
from xcd.formats.dimacs import parse_dimacs


class Written:
    """A model's text, with what checks read of a `Case`. All its assignments are few enough to try."""

    def __init__(self, lines):
        self.text = "".join(f"{line}\n" for line in lines)

    def _repr_pretty_(self, printer, cycle):
        printer.text(f'"""\n{self.text}"""')

    @cached_property
    def _ground(self):
        return parse_dimacs(Source("drawn.cnf", self.text)) if self.text.startswith("p cnf") else ground(self.text)

    @cached_property
    def model(self):
        return replace(self._ground, start=np.zeros_like(self._ground.start))

    @property
    def theta(self):
        return self._ground.start

    @cached_property
    def rows(self):
        return assignments(self.model)

    @cached_property
    def solutions(self):
        return self.rows[self.model.valid(self.rows)]


def _table(draw, *shape):
    """Weights that repeat a short pattern, so that they take few draws."""
    pattern = draw(st.lists(st.integers(-15, 15), min_size=1, max_size=11))
    return (np.resize(pattern, shape) * draw(st.sampled_from([1, 1, 1000])) / 10).tolist()


@st.composite
def formulas(draw):
    """DIMACS files of clauses, gates and XORs, often with weights and a projection."""
    size = draw(st.integers(4, 12))
    literal = st.sampled_from([sign * number for number in range(1, size + 1) for sign in (1, -1)])

    def literals(least, most):
        return st.lists(literal, min_size=least, max_size=most, unique_by=abs)

    clauses = draw(st.lists(literals(3, 4), min_size=draw(st.integers(0, 2 * size)), max_size=2 * size))
    clauses += draw(st.lists(literals(1, 2), max_size=4))
    for gate, *inputs in draw(st.lists(literals(2, 4), max_size=4)):
        clauses += [[-gate, one] for one in inputs] + [[gate, *(-one for one in inputs)]]
    clauses += [["x", *xor] for xor in draw(st.lists(literals(2, 4), max_size=2))]
    lines = [f"p cnf {size} {len(clauses)}", *(" ".join(map(str, [*clause, 0])) for clause in clauses)]
    weight = st.sampled_from(["1", "0.3", "2", "0.75", "1e-400", "1e400", "0"])
    for one in draw(literals(0, size)) if draw(st.booleans()) else []:
        lines += [f"c p weight {one} {draw(weight)} 0", f"c p weight {-one} 0.5 0"]
    if draw(st.booleans()):
        lines.append(" ".join(["c p show", *(str(abs(one)) for one in draw(literals(1, size))), "0"]))
    return Written(lines)


@st.composite
def cliques(draw):
    """Tables on triples, which make elimination fill in."""
    lines = ["var x[0..7]: 0..2", f"param w[0..2, 0..2, 0..2] = {_table(draw, 3, 3, 3)}"]
    triples = st.lists(st.integers(0, 7), min_size=3, max_size=3, unique=True)
    for a, b, c in draw(st.lists(triples, min_size=draw(st.integers(1, 12)), max_size=12)):
        lines.append(f"factor w[x[{a}], x[{b}], x[{c}]]")
        if draw(st.booleans()):
            lines.append(f"constraint x[{a}] + x[{c}] != {draw(st.integers(0, 4))}")
    if draw(st.booleans()):
        lines.append(f"constraint sum(x) <= {draw(st.integers(3, 12))}")
    return Written([*lines, "output total = sum(x)", "output top = max(x)"])


@st.composite
def determinants(draw, weights=forms.WEIGHTS):
    """A `logdet`, with factors and rules on single items and on the size of the set."""
    size = draw(st.integers(2, 7))
    vectors = np.array(
        draw(st.lists(st.lists(st.integers(-2, 2), min_size=4, max_size=4), min_size=size, max_size=size))
    )
    kernel = vectors @ vectors.T + draw(st.sampled_from([1, 0])) * np.eye(size, dtype=int)
    lines = [f"data L[1..{size}, 1..{size}]: real = {kernel.tolist()}", f"var s[1..{size}]: bool"]
    lines += ["factor logdet(L, s)", f"param w[1..{size}] = {np.clip(_table(draw, size), -3, 3).tolist()}"]
    extras = [
        f"factor w[i] * s[i] for i in 1..{size}",
        f"factor {draw(st.sampled_from(weights))} * sum(s)",
        "constraint s[1]",
        "constraint not s[2]",
    ]
    extras += ["constraint sum(s) == 2", "constraint sum(s) <= 3", "constraint sum(s) >= 1"]
    return Written(lines + draw(st.lists(st.sampled_from(extras), max_size=3, unique=True)))


@st.composite
def chains(draw):
    """A sequence of states, with rules and weights on each step."""
    length, top = draw(st.sampled_from([(2, 5), (3, 19), (4, 7), (5, 4), (8, 2)]))
    steps = f"for i in 1..{length - 1}"
    lines = [f"var x[1..{length}]: 0..{top}", f"param w[0..{top}] = {_table(draw, top + 1)}", "param gap = -0.3"]
    rules = ["x[i] <= x[i + 1]", "x[i] == 0 or x[i + 1] == 0 or x[i] < x[i + 1]", "abs(x[i] - x[i + 1]) <= 1"]
    rules += ["x[i] != x[i + 1]", "0 <= x[i + 1] - x[i] <= 2", "x[i] == 1 -> x[i + 1] != 2"]
    lines += [f"constraint {rule} {steps}" for rule in draw(st.lists(st.sampled_from(rules), min_size=1, max_size=2))]
    extras = [f"factor w[x[i]] {steps}", f"factor gap * (x[i + 1] - x[i]) {steps}", "constraint x[1] <= 1"]
    extras += [f"factor gap * (x[i + 1] > x[i] + 1) {steps}", f"factor 0.5 * (x[i + 1] == x[i]) {steps}"]
    return Written(lines + draw(st.lists(st.sampled_from(extras), max_size=3, unique=True)))
