"""DIMACS CNF, with projection sets, literal weights and XOR lines."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from fractions import Fraction
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from xcd.compiler.build import FALSE, TRUE, Builder
from xcd.compiler.collector import collector_paused
from xcd.compiler.domain import BOOLEAN
from xcd.compiler.ground.limits import VARIABLES
from xcd.compiler.model import Block, Constraint, GroundModel, Origin, Term
from xcd.compiler.nodes import Node, Not, Or, Var, variable
from xcd.compiler.shapes import Shape
from xcd.dsl.errors import DataError, Source, Span
from xcd.dsl.text import PathLike, read_text
from xcd.formats.dimacs_weights import Weights, multiplier, place
from xcd.formats.log_weights import whole_number
from xcd.formats.values import Misfit, Text, describe

_HEADER = "`p cnf VARIABLES CLAUSES`"
_KINDS = ("cnf", "wcnf", "pcnf", "wpcnf", "pwcnf")
_LINE = re.compile(r"\S(?:.*\S)?")
# Nearly all of a file is runs of lines that hold one whole clause each, and a run is read at once.
_CLAUSE_LINES = re.compile(r"(?:[ \t]*+(?:-?[1-9][0-9]{0,17}+[ \t]++)++0[ \t]*+\n){16,20000}+")


def read_dimacs(path: PathLike) -> GroundModel:
    """Variable k of the file is `x[k]`. With a projection set, only its variables are shown and weighted."""
    return parse_dimacs(Source(str(path), read_text(path)))


def parse_dimacs(source: Source) -> GroundModel:
    if _is_maxsat(source):
        raise DataError(
            f"{source.name}: this is a MaxSAT file, where a clause starts with its weight; xcd reads formulas for "
            f"counting, which weigh literals; if these are plain clauses, head them {_HEADER}"
        )
    file = _File(source)
    with collector_paused():
        file.read()
        file.check_complete()
        return _model(file)


def _is_maxsat(source: Source) -> bool:
    """MaxSAT shares `p wcnf` with the counting competition of 2020, and since 2022 has no header."""

    def has_line(start: str) -> bool:
        return re.search(rf"^[ \t]*+(?:{start})", source.text, re.MULTILINE) is not None

    if has_line(r"p\s+cnf"):
        return False
    if not has_line(r"p\s"):
        return has_line(r"h\s") or (".wcnf" in Path(source.name).suffixes and has_line("[0-9]"))
    if not has_line(r"p\s+wcnf") or has_line(r"w\s|c\s+p\s+weight\s"):
        return False
    # A clause's weight is positive, and some literal follows it.
    return has_line("[0-9]") and not has_line(r"-|[0-9]+[ \t]+0\b")


class _Header(NamedTuple):
    kind: str
    variables: int
    clauses: int
    projected: int = 0


class _File:
    """What the lines say. Projections and weights may come before the header, so their range is checked at the end."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.header: _Header | None = None
        self.variables: tuple[Var, ...] = ()
        self.constraints: list[Constraint] = []
        self.shown: set[int] | None = None
        self.weights = Weights()
        self.multiplier = Fraction(1)
        self._multiplier_line: Span | None = None
        self._weight_list: tuple[int, Span] | None = None
        self._builder = Builder()
        # Literal k stands at k, and so -k stands k from the end. Negations are made when first met.
        self._nodes: list[Node | None] = []
        self._rules = 0
        self._empty_clause: Span | None = None
        self._open: list[int] = []
        self._open_span = Span(source, 0, 0)
        self._highest = 0, self._open_span

    def read(self) -> None:
        text, at = self.source.text, 0
        while (line := _LINE.search(text, at)) and line[0] != "%":  # SATLIB's files end so, before a stray 0.
            run = _CLAUSE_LINES.match(text, line.start()) if self.header and not self._open else None
            span = Span(self.source, *line.span())
            try:
                if run:
                    self._clause_lines(run[0], run.start())
                else:
                    self._line(line[0], span)
            except Misfit as error:
                raise DataError(f"{place(span)}: {error}") from None
            at = (run or line).end()

    def node(self, literal: int) -> Node:
        if abs(literal) > len(self.variables):
            raise Misfit(self._beyond(abs(literal)))
        node = self._nodes[literal]
        if node is None:
            node = self._nodes[literal] = Not((self.variables[-literal - 1],), 0, 1, False)
        return node

    def require(self, rule: Node, line: Span) -> None:
        if rule is not TRUE:
            self.constraints.append(Constraint(rule, Origin(None, line)))

    def _line(self, text: str, line: Span) -> None:
        words = text.split()
        if text[0] == "c":
            self._comment(words, line)
        elif words[0] == "p":
            self._header(words)
        elif words[0] == "w":
            self._w_line(words[1:], line)
        elif words[0] == "vp":
            self._show(words[1:], line)
        elif self.header is None:
            raise Misfit(f"expected the header {_HEADER}, found {describe(Text(text))}")
        elif text[0] == "x":
            self._xor(self._literals(text[1:].split(), line), line)
        else:
            self._clause_part(self._literals(words, line), line)

    def _header(self, words: Sequence[str]) -> None:
        if len(words) not in (4, 5) or words[1] not in _KINDS:
            raise Misfit(f"the header must read {_HEADER}")
        meanings = "the number of variables", "the number of clauses", "the number of projected variables"
        numbers = list(map(whole_number, words[2:], meanings))
        if min(numbers) < 0:
            raise Misfit("the header's numbers cannot be negative")
        header = _Header(words[1], *numbers)
        if header.variables > VARIABLES:
            raise Misfit(f"the header claims {header.variables:,} variables; the limit is {VARIABLES:,}")
        if self.header is None:
            self.header = header
            self.variables = tuple([variable(index, BOOLEAN) for index in range(header.variables)])
            self._nodes = [None, *self.variables, *[None] * header.variables]
        elif header != self.header:
            raise Misfit("this header differs from an earlier one")

    def _comment(self, words: Sequence[str], line: Span) -> None:
        if words[:3] == ["c", "p", "weight"]:
            self.weights.add(self._weighted_literal(words[3:], line), words[4], line)
        elif words[:3] == ["c", "p", "show"]:
            self._show(words[3:], line)
        elif words[:2] == ["c", "ind"] and not "".join(words[2:3]).isalpha():
            self._show(words[2:], line)
        elif words[:2] == ["c", "weights"] and _are_numbers(words[2:]):
            self._weights_in_order(words[2:], line)
        elif words[:4] == ["c", "MUST", "MULTIPLY", "BY"]:
            if self._multiplier_line:
                raise Misfit(f"line {self._multiplier_line.line} has a multiplier too; give one, for the whole file")
            self.multiplier, self._multiplier_line = multiplier(words[4:]), line
            if not self.multiplier:
                self.require(FALSE, line)

    def _show(self, words: Sequence[str], line: Span) -> None:
        numbers = self._literals(words, line)
        if min(numbers, default=0) < 0:
            raise Misfit("a projection lists variables, which cannot be negative")
        self.shown = self.shown or set()
        self.shown.update(filter(None, numbers))

    def _weighted_literal(self, words: Sequence[str], line: Span) -> int:
        if len(words) < 2 or words[2:] not in ([], ["0"]):
            raise Misfit("a weight line holds a literal, its weight, and perhaps a 0")
        (literal,) = self._literals(words[:1], line)
        if not literal:
            raise Misfit("there is no variable 0: they are numbered from 1")
        return literal

    def _w_line(self, words: Sequence[str], line: Span) -> None:
        literal = self._weighted_literal(words, line)
        self.weights.in_w_lines.add(abs(literal))
        if words[1] not in ("-1", "-1.0"):  # Cachet's mark for a variable without a weight.
            self.weights.add(literal, words[1], line)

    def _weights_in_order(self, words: Sequence[str], line: Span) -> None:
        """miniC2D's line: the weights of 1, -1, 2, -2 and so on, and perhaps a final 0."""
        if len(words) % 2 and words[-1] == "0":
            words = words[:-1]
        self._weight_list = len(words), line
        for number, (positive, negative) in enumerate(zip(words[::2], words[1::2], strict=False), 1):
            self.weights.add(number, positive, line)
            self.weights.add(-number, negative, line)

    def _literals(self, words: Sequence[str], line: Span) -> list[int]:
        literals = [whole_number(word, "a literal") for word in words]
        highest = max(map(abs, literals), default=0)
        if highest > self._highest[0]:
            self._highest = highest, line
        return literals

    def _xor(self, literals: Sequence[int], line: Span) -> None:
        if self._open:
            raise Misfit("the clause before this line has no final 0")
        if literals[-1:] != [0] or 0 in literals[:-1]:
            raise Misfit("an XOR line ends in one 0")
        self._rules += 1
        self.require(self._builder.parity(map(self.node, literals[:-1])), line)

    def _clause_part(self, literals: Sequence[int], line: Span) -> None:
        self._open_span = Span(self.source, self._open_span.start, line.end) if self._open else line
        for literal in literals:
            if literal:
                self._open.append(literal)
            else:
                self._clause(self._open, self._open_span)
                self._open, self._open_span = [], line

    def _clause(self, literals: Sequence[int], span: Span) -> None:
        self._rules += 1
        self.require(self._builder.disjunction(map(self.node, literals)), span)
        if not literals:
            self._empty_clause = self._empty_clause or span

    def _clause_lines(self, text: str, offset: int) -> None:
        """Lines of one clause each, which stand at `offset` in the file."""
        literals = np.fromstring(text, dtype=np.int64, sep=" ")
        zeros = np.flatnonzero(literals == 0)
        clause_of = np.searchsorted(zeros, np.arange(len(literals)))
        line_ends = offset + np.flatnonzero(np.frombuffer(text.encode(), dtype=np.uint8) == ord("\n"))
        spans = list(map(Span, repeat(self.source), [offset, *(line_ends[:-1] + 1).tolist()], line_ends.tolist()))
        numbers, widest = np.abs(literals), len(self.variables)
        if numbers.max() > widest:
            first = int(np.argmax(numbers > widest))
            raise DataError(f"{place(spans[clause_of[first]])}: {self._beyond(numbers[first])}")

        for literal in np.unique(literals[literals < 0]).tolist():
            self.node(literal)
        nodes: tuple[Any, ...] = tuple(map(self._nodes.__getitem__, literals.tolist()))
        clauses = [nodes[start:end] for start, end in zip([0, *(zeros[:-1] + 1).tolist()], zeros.tolist(), strict=True)]
        # The builder's table would cost as much as the nodes, so it sees only what it can fold: units and repeats.
        keys = np.sort(clause_of * (widest + 1) + numbers)
        repeating = set((keys[1:][keys[1:] == keys[:-1]] // (widest + 1)).tolist())
        for at, (args, span) in enumerate(zip(clauses, spans, strict=True)):
            plain = len(args) > 1 and at not in repeating
            self.require(Or(args, 0, 1, False) if plain else self._builder.disjunction(args), span)
        self._rules += len(clauses)

    def _beyond(self, number: int) -> str:
        return f"variable {number} is beyond the header's {len(self.variables):,} variables"

    def check_complete(self) -> None:
        name, header = self.source.name, self.header
        if header is None:
            raise DataError(f"{name}: the header {_HEADER} is missing")
        highest, where = self._highest
        if highest > header.variables:
            raise DataError(f"{place(where)}: {self._beyond(highest)}")
        if self._open:
            raise DataError(f"{place(self._open_span)}: the last clause has no final 0; is the file cut short?")
        if self._rules < header.clauses:
            cause = f"the header promises {header.clauses:,} clauses, but there are {self._rules:,}"
            raise DataError(f"{name}: {cause}; if the file is not cut short, mend the header")
        # A stray 0 would otherwise read as the empty clause, and leave no solution.
        if self._empty_clause and self._rules > header.clauses:
            cause = "this 0 ends no clause, and the header does not count it as one"
            raise DataError(f"{place(self._empty_clause)}: {cause}")
        if "p" in header.kind and self.shown is None and 0 < header.projected < header.variables:
            raise DataError(f"{name}: the header promises a projection, but no `vp` line gives it; is it cut short?")
        if self._weight_list and self._weight_list[0] != 2 * header.variables:
            listed, line = self._weight_list
            cause = f"`c weights` lists two weights for each variable, so {2 * header.variables:,}, not {listed:,}"
            raise DataError(f"{place(line)}: {cause}")


def _are_numbers(words: Sequence[str]) -> bool:
    """As against a comment in words."""
    return bool(words) and not any(word.isalpha() for word in words[:2]) and words[0][0] in "0123456789.+-"


def _model(file: _File) -> GroundModel:
    assert file.header is not None
    everything = range(1, file.header.variables + 1)
    counted = everything if file.shown is None else file.shown
    cachet = file.header.kind == "cnf"
    file.weights.complete(counted, cachet)
    if cachet and file.weights.in_w_lines:
        file.weights.warn_of_left_out(counted, file.source.name)
    weights, terms = file.weights.of_literal, []
    for literal, weight in weights.items():
        if weight.log == -math.inf:
            file.require(file.node(-literal), weight.line)
    for number, line in sorted({abs(literal): weight.line for literal, weight in weights.items()}.items()):
        table = np.array([weights[literal].log if literal in weights else 0.0 for literal in (-number, number)])
        table[table == -np.inf] = 0
        if table.any():
            terms.append(Term((file.node(number),), table, None, TRUE, Origin(None, line)))
    projected = len(counted) < len(everything)
    shown = tuple(sorted(counted)) if projected else everything
    return GroundModel(
        file.variables,
        tuple(file.constraints),
        tuple(terms),
        {"x": Block("x", Shape((shown,)), "bool", tuple(map(file.node, shown)) if projected else file.variables)},
        projection=tuple(number - 1 for number in shown) if projected else None,
        multiplier=file.multiplier or Fraction(1),
    )
