"""DIMACS CNF, with projection sets, literal weights and XOR lines."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from xcd.compiler.build import TRUE, Builder
from xcd.compiler.domain import BOOLEAN
from xcd.compiler.ground.limits import VARIABLES
from xcd.compiler.model import Block, Constraint, GroundModel, Origin, Term
from xcd.compiler.nodes import Node, variable
from xcd.compiler.shapes import Shape
from xcd.dsl.errors import DataError, Source, Span
from xcd.dsl.text import PathLike, read_text
from xcd.formats.log_weights import log_weight, whole_number
from xcd.formats.values import Misfit, Text, describe

_HEADER = "`p cnf VARIABLES CLAUSES`"
_LITERALS = re.compile(r"(?:-?[0-9]{1,18}(?:\s+|$))*")


def read_dimacs(path: PathLike) -> GroundModel:
    """Variable k of the file is `x[k]`. With a projection set, only its variables are shown and weighted."""
    return parse_dimacs(Source(str(path), read_text(path)))


def parse_dimacs(source: Source) -> GroundModel:
    file = _File(source)
    for span in _lines(source):
        if span.text == "%":  # SATLIB's files end so, with a stray 0 after it.
            break
        try:
            file.read(span)
        except Misfit as error:
            raise DataError(f"{_place(span)}: {error}") from None
    file.check_complete()
    return _model(file)


def _lines(source: Source) -> Iterator[Span]:
    return (Span(source, *line.span()) for line in re.finditer(r"\S(?:.*\S)?", source.text))


def _place(span: Span) -> str:
    return f"{span.source.name}:{span.line}"


class _File:
    """What the lines say. Projections and weights may come before the header, so ranges are checked at the end."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.header: tuple[int, int] | None = None
        self.clauses: list[tuple[list[int], Span]] = []
        self.xors: list[tuple[list[int], Span]] = []
        self.shown: set[int] | None = None
        self.weights: dict[int, tuple[float, Span]] = {}
        # `w 3 0.2` gives the negative literal what is left of 1, unless a line of its own weights it.
        self._remainders: dict[int, Span] = {}
        self._open: list[int] = []
        self._open_span = Span(source, 0, 0)
        self._highest = 0, self._open_span

    def read(self, line: Span) -> None:
        text = line.text
        words = text.split()
        if text[0] == "c":
            self._comment(words, line)
        elif words[0] == "p":
            self._header(words)
        elif words[0] == "w":
            self._probability(words[1:], line)
        elif self.header is None:
            raise Misfit(f"expected the header {_HEADER}, found {describe(Text(text))}")
        elif text[0] == "x":
            literals = self._literals(text[1:].lstrip(), line)
            if self._open or literals[-1:] != [0] or 0 in literals[:-1]:
                raise Misfit(
                    "the clause before this line has no final 0" if self._open else "an XOR line ends in one 0"
                )
            self.xors.append((literals[:-1], line))
        else:
            self._clause_part(self._literals(text, line), line)

    def _header(self, words: Sequence[str]) -> None:
        if len(words) != 4 or words[1] != "cnf":
            raise Misfit(f"the header must read {_HEADER}")
        header = whole_number(words[2], "the number of variables"), whole_number(words[3], "the number of clauses")
        if min(header) < 0:
            raise Misfit("the header's numbers cannot be negative")
        if header[0] > VARIABLES:
            raise Misfit(f"the header claims {header[0]:,} variables; the limit is {VARIABLES:,}")
        if self.header not in (None, header):
            raise Misfit("this header differs from an earlier one")
        self.header = header

    def _comment(self, words: Sequence[str], line: Span) -> None:
        if words[:3] == ["c", "p", "weight"]:
            self._weight(words[3:], line)
        elif words[:3] == ["c", "p", "show"]:
            self._show(words[3:], line)
        elif words[:2] == ["c", "ind"] and not "".join(words[2:3]).isalpha():
            self._show(words[2:], line)

    def _show(self, words: Sequence[str], line: Span) -> None:
        numbers = self._literals(" ".join(words), line)
        if min(numbers, default=0) < 0:
            raise Misfit("a projection lists variables, which cannot be negative")
        self.shown = self.shown or set()
        self.shown.update(filter(None, numbers))

    def _weight(self, words: Sequence[str], line: Span) -> int:
        if len(words) < 2 or words[2:] not in ([], ["0"]):
            raise Misfit("a weight line holds a literal, its weight, and perhaps a 0")
        (literal,) = self._literals(words[0], line)
        if not literal:
            raise Misfit("there is no variable 0: they are numbered from 1")
        weight = log_weight(words[1])
        earlier, where = self.weights.setdefault(literal, (weight, line))
        if earlier != weight:
            raise Misfit(f"the literal {literal} has another weight on line {where.line}")
        return literal

    def _probability(self, words: Sequence[str], line: Span) -> None:
        if words[1:2] not in (["-1"], ["-1.0"]):  # Cachet's mark for a variable without a weight.
            self._remainders[-self._weight(words, line)] = line

    def _literals(self, text: str, line: Span) -> list[int]:
        if _LITERALS.fullmatch(text):
            literals = list(map(int, text.split()))
        else:
            literals = [whole_number(word, "a literal") for word in text.split()]
        highest = max(map(abs, literals), default=0)
        if highest > self._highest[0]:
            self._highest = highest, line
        return literals

    def _clause_part(self, literals: Sequence[int], line: Span) -> None:
        self._open_span = Span(self.source, self._open_span.start, line.end) if self._open else line
        for literal in literals:
            if literal:
                self._open.append(literal)
            else:
                self.clauses.append((self._open, self._open_span))
                self._open, self._open_span = [], line

    def check_complete(self) -> None:
        if self.header is None:
            raise DataError(f"{self.source.name}: the header {_HEADER} is missing")
        variables, promised = self.header
        highest, where = self._highest
        if highest > variables:
            raise DataError(f"{_place(where)}: variable {highest} is beyond the header's {variables:,} variables")
        if self._open:
            raise DataError(f"{_place(self._open_span)}: the last clause has no final 0; is the file cut short?")
        found = len(self.clauses) + len(self.xors)
        if found < promised:
            cause = f"the header promises {promised:,} clauses, but there are {found:,}"
            raise DataError(f"{self.source.name}: {cause}; if the file is not cut short, mend the header")
        # A stray 0 would otherwise read as the empty clause, and leave no solution.
        for literals, span in self.clauses if found > promised else ():
            if not literals:
                raise DataError(f"{_place(span)}: this 0 ends no clause, and the header does not count it as one")
        for literal, span in self._remainders.items():
            if literal not in self.weights:
                given = self.weights[-literal][0]
                if given > 0:
                    raise DataError(f"{_place(span)}: a `w` line gives a probability, which cannot be above 1")
                self.weights[literal] = math.log(-math.expm1(given)) if given else -math.inf, span


def _model(file: _File) -> GroundModel:
    assert file.header is not None
    builder, count = Builder(), file.header[0]
    variables = tuple(variable(index, BOOLEAN) for index in range(count))

    def node(literal: int) -> Node:
        return variables[literal - 1] if literal > 0 else builder.negation(variables[-literal - 1])

    rules = [(builder.disjunction(map(node, literals)), span) for literals, span in file.clauses]
    rules += [(builder.parity(map(node, literals)), span) for literals, span in file.xors]
    weights = {lit: weight for lit, weight in file.weights.items() if file.shown is None or abs(lit) in file.shown}
    rules += [(node(-literal), span) for literal, (weight, span) in weights.items() if weight == -math.inf]
    terms = []
    for number, span in sorted({abs(literal): span for literal, (_, span) in weights.items()}.items()):
        table = np.array([weights.get(literal, (0.0,))[0] for literal in (-number, number)])
        table[table == -np.inf] = 0
        if table.any():
            terms.append(Term((node(number),), table, None, TRUE, Origin(None, span)))
    projected = file.shown is not None and len(file.shown) < count
    shown = tuple(sorted(file.shown or ())) if projected else range(1, count + 1)
    return GroundModel(
        variables,
        tuple(Constraint(rule, Origin(None, span)) for rule, span in rules if rule is not TRUE),
        tuple(terms),
        {"x": Block("x", Shape((shown,)), "bool", tuple(map(node, shown)))},
        projection=tuple(number - 1 for number in shown) if projected else None,
    )
