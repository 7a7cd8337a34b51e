"""A strategy for models. It draws their text, so a failure shrinks to a short .xcd file.

Variables are declared as expressions come to need them, each with a planted value, and nearly every rule is made to
hold at those values. Evidence then leaves few enough assignments for brute force, however wide the model is.
"""

import itertools
import math
import re
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st
from properties import forms
from support import ground

_SLOT = re.compile(r"\$([A-Z])([0-9]?)")
_DECIMAL = re.compile(r"[0-9]+(?:\.[0-9]+|e-?[0-9]+)")
_FIRST_LETTERS = {"truth": "b", "integer": "x", "label": "c", "truths": "p", "integers": "v", "edges": "e"}
_MOST_OF_A_KIND = {"truth": 4, "integer": 4, "label": 2, "truths": 2, "integers": 2, "edges": 1}


@cache
def _below(count):
    return st.integers(0, count - 1)


class Expr(NamedTuple):
    xcd: str
    python: str


@dataclass
class Variable:
    """A scalar, or an array with an index set `over`. Cells are listed in the ground model's order."""

    name: str
    kind: str
    domain: forms.Domain
    over: str
    cells: list[str]
    planted: list
    # The cells that evidence should be the last to fix.
    favoured: list[int] = field(default_factory=list)

    @property
    def size(self):
        return (len(self.domain.values) if self.domain.values else 2**64) ** len(self.cells)

    def windows(self, room):
        """The values left to each cell, which make at most `room` assignments."""
        windows, (_, landmarks, values) = [[value] for value in self.planted], self.domain
        for at in dict.fromkeys([*self.favoured, *range(len(self.cells))]):
            if values and len(values) <= room and (len(values) <= 7 or not self.over):
                windows[at] = list(values)
            else:
                start = landmarks.index(self.planted[at])
                windows[at] = [*landmarks[start:], *landmarks[:start]][: min(room, 3 if self.over else 6)]
            room //= len(windows[at])
        return windows

    def evidence(self, windows):
        parts = []
        for cell, window in zip(self.cells, windows, strict=True):
            if self.domain.values and len(window) == len(self.domain.values):
                continue
            if self.domain is forms.TRUTHS:
                parts.append(cell if window[0] else f"not {cell}")
            else:
                listed = ", ".join(map(repr, window)).replace("'", '"')
                parts.append(f"{cell} == {listed}" if len(window) == 1 else f"{cell} in {{{listed}}}")
        return [f"constraint {' and '.join(parts)}"] if parts else []


@dataclass
class Case:
    """A drawn model. `windows` has the values that its evidence leaves to each variable of the ground model."""

    text: str
    variables: list[Variable]
    windows: list[list]
    rules: list[Expr]
    factors: list[Expr]
    outputs: list[Expr]

    def __repr__(self):
        return f'"""\n{self.text}"""'

    def _repr_pretty_(self, printer, cycle):
        printer.text(repr(self))

    @cached_property
    def _ground(self):
        return ground(self.text)

    @cached_property
    def model(self):
        """Its params start at 0, so that whatever reads them in place of `theta` goes wrong."""
        return replace(self._ground, start=np.zeros_like(self._ground.start))

    @property
    def theta(self):
        return self._ground.start

    @cached_property
    def rows(self):
        """Every assignment that the evidence allows, valid or not."""
        labels = self.model.labels
        axes = [[labels.index(v) if isinstance(v, str) else int(v) for v in window] for window in self.windows]
        rows = list(itertools.product(*map(sorted, axes)))
        return np.array(rows, dtype=self.model.dtype).reshape(len(rows), len(axes))

    @cached_property
    def solutions(self):
        return self.rows[self.model.valid(self.rows)]

    def names(self, row):
        """What each name stands for in plain Python, under an assignment."""
        names, cells = dict(forms.MEANINGS), iter(row.tolist())
        for variable in self.variables:
            values = [next(cells) for _ in variable.cells]
            if variable.domain is forms.LABELS:
                values = [self.model.labels[code] for code in values]
            names[variable.name] = values if variable.over else values[0]
        return names

    def meaning(self, row):
        """By plain Python: whether the rules hold of an assignment, its factors' values, and its outputs."""
        rules, factors, outputs = eval(self._code, self.names(row))
        return all(rules), factors, outputs

    @cached_property
    def _code(self):
        lists = (", ".join(part.python for part in parts) for parts in (self.rules, self.factors, self.outputs))
        return compile(", ".join(f"[{text}]" for text in lists), "<meaning>", "eval")


class Writer:
    """Draws the statements of one model, and keeps the variables that they declare."""

    def __init__(self, draw, wide, weights, logdet):
        self.draw, self.variables = draw, []
        self.domains = forms.NARROW + forms.WIDE * wide
        self.scales = forms.SCALES + forms.WIDE_SCALES * wide
        self.weights = weights
        self.forms = forms.FORMS | {"score": forms.FORMS["score"] + [forms.LOGDET] * 2 * logdet}
        self.names = forms.MEANINGS | {"i": 0}
        # The array whose indices the statement being drawn loops over.
        self.looped = None

    def pick(self, options):
        return options[self.draw(_below(len(options)))]

    def one_in(self, times):
        return self.draw(_below(times)) == times - 1

    def planted(self, expr):
        return eval(expr.python, self.names)

    def expression(self, kind, depth):
        if kind in ("weight", "scale"):
            return self.fill(self.pick(self.weights if kind == "weight" else self.scales), 0)
        if kind in self.forms and depth > 0 and self.pick([False, True, True]):
            return self.draw(_formed(self, kind, depth - 1))
        if kind in forms.LAST_FORMS:
            return self.fill(self.pick(forms.LAST_FORMS[kind]), 0)
        if self.looped and self.looped.kind == f"{kind}s" and not self.one_in(3):
            name = self.looped.name
            return self.fill(self.pick([f"{name}[i]", f"{name}[(i + 1) % len({name})]", f"{name}[i // 2]"]), 0)
        if kind == "integer" and self.one_in(8):
            return self.fill(self.pick(["0", "1", "-2", "3", *["i"] * 4 * bool(self.looped)]), 0)
        if kind in ("truth", "integer") and self.one_in(4):
            array = self.variable(f"{kind}s")
            cell = self.pick(array.cells[:6])
        else:
            cell = self.variable(kind).name
        return Expr(cell, cell)

    def fill(self, form, depth):
        xcd, python = (form, form.replace(" where ", " if ")) if isinstance(form, str) else form
        python = _DECIMAL.sub(r'F("\g<0>")', python)
        parts = {}
        for slot in _SLOT.finditer(xcd):
            if slot[0] == "$V":
                value = f"({int(self.planted(next(iter(parts.values()))))})"
                parts["$V"] = Expr(value, value)
            elif slot[0] not in parts:
                parts[slot[0]] = self.expression(forms.KINDS[slot[1]], depth)
        xcd = _SLOT.sub(lambda slot: parts[slot[0]].xcd, xcd)
        python = _SLOT.sub(lambda slot: parts[slot[0]].python, python)
        return Expr(xcd if re.fullmatch(r"[\w.\[\]]+", xcd) else f"({xcd})", f"({python})")

    def variable(self, kind):
        """One that is declared already, or a new one."""
        known = [variable for variable in self.variables if variable.kind == kind]
        if chosen := self.pick([*known, *known, None] if len(known) < _MOST_OF_A_KIND[kind] else known):
            return chosen
        name = f"{_FIRST_LETTERS[kind]}{len(known) + 1}"
        if kind.startswith("integer"):
            domain = self.pick(self.domains)
        else:
            domain = forms.LABELS if kind == "label" else forms.TRUTHS
        if kind in ("truths", "integers", "edges"):
            variable = self._array(name, kind, domain)
        else:
            variable = Variable(name, kind, domain, "", [name], [self.pick(domain.landmarks)])
        self.variables.append(variable)
        self.names[name] = variable.planted if variable.over else variable.planted[0]
        return variable

    def _array(self, name, kind, domain):
        if kind == "edges":
            over, cells = "[(a, b) in Edge]", [f"{name}[{a}, {b}]" for a, b in forms.EDGES]
        else:
            longest = [12, 18, 40, 70] if kind == "truths" else [7, 18] * (domain in forms.NARROW)
            length = self.pick([2, 3, 4, 5, *longest])
            over, cells = f"[0..{length - 1}]", [f"{name}[{at}]" for at in range(length)]
        # All alike or counting up, but for a few cells.
        landmarks, start, step = domain.landmarks, self.pick([0, 1]), self.pick([0, 1])
        planted = [landmarks[(start + at * step) % len(landmarks)] for at in range(len(cells))]
        favoured = self.draw(st.lists(_below(len(cells)), max_size=3))
        for at in favoured:
            planted[at] = self.pick(landmarks)
        return Variable(name, kind, domain, over, cells, planted, favoured)

    def statement(self, kind, in_loop):
        """A rule, which nearly always holds at the planted values, or a factor."""
        looped = self.looped = self.variable(self.pick(["truths", "integers"])) if in_loop else None
        body = self.draw(_formed(self, kind, self.pick([0, 1] if looped else [0, 1, 1, 2])))
        self.looped = None
        steps = range(len(looped.cells) if looped else 1)
        where = ""
        if kind == "truth" and not self.one_in(15):
            holding = eval(f"[i for i in {steps} if {body.python}]", self.names)
            if 2 * len(holding) < len(steps):
                body, holding = Expr(f"not {body.xcd}", f"(not {body.python})"), sorted({*steps} - {*holding})
            if len(holding) < len(steps):
                where = f" where i not in {set(steps) - set(holding)}"
        if not looped:
            return body
        python = f"*[{body.python} for i in {steps}{where.replace('where', 'if')}]"
        return Expr(f"{body.xcd} for i in 0..{len(steps) - 1}{where}", python)

    def case(self, rules, factors, outputs, room):
        windows = {}
        # The smallest go first, so that the room that they do not use passes to the rest.
        for done, variable in enumerate(sorted(self.variables, key=lambda variable: variable.size)):
            share = max(int(room ** (1 / (len(self.variables) - done))), min(room, 3))
            windows[variable.name] = variable.windows(share)
            room //= math.prod(map(len, windows[variable.name]))
        lines = [f"var {variable.name}{variable.over}: {variable.domain.text}" for variable in self.variables]
        lines += [f"constraint {rule.xcd}" for rule in rules]
        lines += [f"factor {factor.xcd}" for factor in factors]
        lines += [f"output out{at} = {output.xcd}" for at, output in enumerate(outputs)]
        lines += [line for variable in self.variables for line in variable.evidence(windows[variable.name])]
        used = set(re.findall(r"\w+", " ".join(lines)))
        text = "".join(
            f"{line}\n" for line in [*(line for name, line in forms.PRELUDE.items() if name in used), *lines]
        )
        cells = [window for variable in self.variables for window in windows[variable.name]]
        return Case(text, self.variables, cells, rules, factors, outputs)


# As strategies of their own, these let Hypothesis drop a statement, or put a part in the place of its whole.
@st.composite
def _formed(draw, writer, kind, depth):
    return writer.fill(draw(st.sampled_from(writer.forms[kind])), depth)


@st.composite
def _statement(draw, writer, kind):
    return writer.statement(kind, draw(st.sampled_from([False] * 4 + [True])))


@st.composite
def models(draw, room=256, wide=True, weights=(*forms.WEIGHTS, *forms.LARGE_WEIGHTS), factors=3, logdet=False):
    """Models whose evidence leaves at most `room` assignments. `logdet` lets in the one thing with no linear form.

    Every number drawn is below 100. Hypothesis mixes constants from whatever source is imported into larger draws,
    and the seeded profile would then draw other models after any edit.
    """
    writer = Writer(draw, wide and draw(st.booleans()), weights, logdet)
    rules = draw(st.lists(_statement(writer, "truth"), min_size=1, max_size=3))
    scores = draw(st.lists(_statement(writer, "score"), max_size=factors)) if factors and not writer.one_in(4) else []
    kinds = draw(st.lists(st.sampled_from(["truth", "integer", "label", "real", "real"]), max_size=2))
    outputs = [writer.expression(kind, 2) for kind in kinds]
    if not writer.variables:
        writer.variable("truth")
    return writer.case(rules, scores, outputs, room)
