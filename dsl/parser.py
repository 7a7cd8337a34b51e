"""Text to syntax tree. Lark's types stay in this module and in `syntax_errors`."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from xcd.dsl import tree as t
from xcd.dsl.errors import DataError, ModelError, Source, Span
from xcd.dsl.syntax_errors import Word, stray_character, unexpected
from xcd.dsl.text import PathLike, read_text
from xcd.dsl.tokens import first_foreign, label_value, name_value, number_value

MOST_NESTING = 100
MOST_CHARACTERS = 2_000_000
MOST_LEVELS_OF_FILES = 32

GRAMMAR = Path(__file__).with_name("grammar.lark")
OPTIONS: dict[str, Any] = {"parser": "lalr", "lexer": "basic", "start": ["model", "expression"]}

# Rules that make no expression, and so add no level of nesting.
_PARTS = frozenset({"items", "indices", "loop", "binder", "parameters", "comparator", "whole"})
_UNRESERVED = {"soft": "_SOFT", "draw": "_DRAW", "by": "_BY", "include": "_INCLUDE"}
# No name can follow the end of an expression, so an unreserved word that does is a keyword.
_ENDS_OF_EXPRESSIONS = frozenset({"NAME", "NUMBER", "LABEL", "TRUE", "FALSE", "RPAR", "RSQB", "RBRACE"})


def read_source(path: PathLike) -> Source:
    return Source(str(path), read_text(path, MOST_CHARACTERS))


def parse(source: Source) -> tuple[t.Statement, ...]:
    """A model's statements, with those of the files that it includes in their places."""
    return tuple(_Includer().statements([source]))


def file_named(statement: t.Import | t.Include) -> Path:
    """The path that a statement names, relative to the file that it stands in."""
    path, verb = Path(statement.span.source.name).parent / statement.path, type(statement).__name__.lower()
    if "\0" in statement.path or not path.is_file():
        hint = "the path is relative to the file that names it"
        raise ModelError(statement.span, f"there is no file {str(path)!r} to {verb}", hint)
    return path


class _Includer:
    def __init__(self) -> None:
        self._characters = 0

    def statements(self, chain: Sequence[Source]) -> Iterator[t.Statement]:
        """Those of the last file of the `chain`, in which each file includes the next."""
        self._characters += len(chain[-1].text)
        for statement in _parse(chain[-1], "model"):
            if isinstance(statement, t.Include):
                yield from self.statements([*chain, self._included(statement, chain)])
            else:
                yield statement

    def _included(self, statement: t.Include, chain: Sequence[Source]) -> Source:
        path, names = file_named(statement), [source.name for source in chain]
        for at, name in enumerate(names):
            if Path(name).resolve() == path.resolve():
                cycle = " includes ".join([*names[at:], str(path)])
                raise ModelError(statement.span, f"these files include each other: {cycle}")
        if len(chain) > MOST_LEVELS_OF_FILES:
            raise ModelError(statement.span, f"files include each other more than {MOST_LEVELS_OF_FILES} levels deep")
        try:
            source = read_source(path)
        except DataError as error:
            raise ModelError(statement.span, str(error)) from None
        if self._characters + len(source.text) > MOST_CHARACTERS:
            raise ModelError(statement.span, f"with this file, the model has over {MOST_CHARACTERS:,} characters")
        return source


def parse_expression(source: Source) -> t.Expr:
    """One expression, such as the text of `--given`."""
    return cast(t.Expr, _parse(source, "expression")[0])


@functools.cache
def _lark() -> Lark:
    # The cached tables are a pickle. They live beside the bytecode, which is trusted as much, and not in Lark's
    # default, the temporary folder that every user can write to.
    cache = GRAMMAR.parent / "__pycache__" / f"grammar.{sys.implementation.cache_tag}.tables"
    with contextlib.suppress(OSError):
        cache.parent.mkdir(exist_ok=True)
    return Lark(GRAMMAR.read_text(encoding="utf-8"), propagate_positions=True, cache=str(cache), **OPTIONS)


def _parse(source: Source, start: str) -> list[Any]:
    lark = _lark()
    parser: Any = lark.parse_interactive(start=start)
    seen: list[Token] = []
    try:
        for token in lark.lex(source.text):
            if token.type == "NAME" and (at := first_foreign(token)) is not None:
                raise stray_character(source, cast(int, token.start_pos) + at)
            if token.type == "NAME" and (seen[-1].type in _ENDS_OF_EXPRESSIONS if seen else start == "model"):
                token.type = _UNRESERVED.get(token, "NAME")
            parser.feed_token(token)
            seen.append(token)
        root = cast(Tree[Token], parser.feed_eof())
    except UnexpectedCharacters as error:
        raise stray_character(source, cast(int, error.pos_in_stream)) from None
    except UnexpectedToken as error:
        found, *before = (_word(source, token) for token in (error.token, *seen))
        raise unexpected(found, before, _accepted(seen, start)) from None
    maker = _Maker(source)
    return [maker.make(child, 0) for child in root.children]


def _accepted(tokens: list[Token], start: str) -> set[str]:
    """What may follow the tokens. They are fed anew, as a parser that failed has already made reductions."""
    parser: Any = _lark().parse_interactive(start=start)
    parser.parser_state.parse_conf.callbacks = dict.fromkeys(_lark().rules, lambda children: None)
    for token in tokens:
        parser.feed_token(token)
    return {_kinds()[terminal] for terminal in parser.accepts()}


@functools.cache
def _kinds() -> dict[str, str]:
    """For each of Lark's names of tokens, the kind of `Word`."""
    kinds = {t.name: t.pattern.value if t.pattern.type == "str" else t.name for t in _lark().terminals}
    return kinds | {"$END": "END"} | {name: word for word, name in _UNRESERVED.items()}


def _word(source: Source, token: Token) -> Word:
    end = len(source.text)
    span = Span(source, end, end) if token.type == "$END" else Span(source, token.start_pos or 0, token.end_pos or 0)
    return Word(_kinds()[token.type], span)


class _Maker:
    """One method for each rule of the grammar, given the rule's span and its children."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def make(self, node: Tree[Token] | Token | None, depth: int) -> Any:
        if not isinstance(node, Tree):
            return None if node is None else str(node)
        span = Span(self._source, node.meta.start_pos, node.meta.end_pos)
        if depth > MOST_NESTING + 1:
            hint = "name its parts with `def`, or put a long run of cases in a list or in data"
            raise ModelError(span, f"this expression is nested more than {MOST_NESTING} levels deep", hint)
        below = depth + (node.data not in _PARTS)
        children = []
        for child in node.children:  # A comprehension would take a second stack frame a level in Python 3.11.
            children.append(self.make(child, below))
        return _PLAIN[node.data](span, *children) if node.data in _PLAIN else getattr(self, node.data)(span, *children)

    def indices(self, span: Span, *parts: Any) -> t.Loop:
        return t.Loop(parts[:-1], parts[-1])

    def loop(self, span: Span, *parts: Any) -> t.Loop:
        for binder in parts[:-1]:
            if not binder.names:
                raise ModelError(binder.span, "each part of a `for` needs a name and a set", "write it as `i in S`")
        return t.Loop(parts[:-1], parts[-1])

    def binder(self, span: Span, first: t.Expr, over: t.Expr | None) -> t.Binder:
        if over is None:
            return t.Binder(span, (), first)
        names = first.items if isinstance(first, t.TupleOf) else (first,)
        for name in names:
            if not isinstance(name, t.Name):
                raise ModelError(name.span, "only a name, or names in brackets such as `(a, b)`, can stand before `in`")
        return t.Binder(span, cast(tuple[t.Name, ...], names), over)

    def equivalence(self, span: Span, left: t.Expr, right: t.Expr, *more: t.Expr) -> t.Expr:
        if more:
            raise ModelError(span, "`<->` does not chain", "write `(a <-> b) and (b <-> c)`, or add brackets")
        return t.Binary(span, "<->", left, right)

    def comparison(self, span: Span, *parts: Any) -> t.Expr:
        ops = parts[1::2]
        for op in ops if len(ops) > 1 else ():
            if op in ("!=", "in", "not in"):
                hint = "for values that all differ, write `alldifferent([a, b, c])`"
                raise ModelError(span, f"`{op}` does not chain", hint if set(ops) == {"!="} else "join with `and`")
        for middle in parts[2:-1:2]:
            if _joins_comparisons(middle, ops):
                hint = "write `and` or `or` between two comparisons; for bits, put this part in brackets"
                raise ModelError(middle.span, f"`{middle.ops[0]}` binds more tightly than a comparison", hint)
        return t.Comparison(span, ops, parts[::2])

    def call_over(self, span: Span, function: t.Name, item: t.Expr, loop: t.Loop) -> t.Expr:
        inside = Span(self._source, item.span.start, (loop.where or loop.binders[-1]).span.end)
        return t.Call(span, function, (t.ListOf(inside, (item,), loop),))

    def group(self, span: Span, inner: t.Expr) -> t.Expr:
        return replace(inner, span=span)


def _joins_comparisons(middle: t.Expr, ops: Sequence[str]) -> bool:
    """Whether a chain looks like `x == 1 & y == 2`, which would quietly mean `x == (1 & y) == 2`."""
    if not isinstance(middle, t.Bitwise) or middle.ops[0] not in ("&", "|"):
        return False
    is_between = set(ops) <= {"<", "<="} or set(ops) <= {">", ">="}
    first = middle.operands[0]
    return not is_between and isinstance(first, t.Literal) and first.span.start == middle.span.start


_PLAIN: dict[str, Any] = {
    "set_declaration": t.SetDeclaration,
    "data_declaration": t.DataDeclaration,
    "var_declaration": t.VarDeclaration,
    "param_declaration": t.ParamDeclaration,
    "constraint_statement": t.ConstraintStatement,
    "factor_statement": t.FactorStatement,
    "soft_statement": t.SoftStatement,
    "draw_statement": t.DrawStatement,
    "output_declaration": t.OutputDeclaration,
    "bin": t.Bin,
    "bins": lambda span, *items: t.Bins(span, items, None),
    "bins_over": lambda span, item, loop: t.Bins(span, (item,), loop),
    "include_statement": lambda span, label: t.Include(span, label.value),
    "conditional": t.If,
    "definition": lambda span, name, parameters, body: t.Definition(span, name, parameters or (), body),
    "import_statement": lambda span, label: t.Import(span, label.value),
    "parameters": lambda span, *names: names,
    "items": lambda span, *items: items,
    "implication": lambda span, left, right: t.Binary(span, "->", left, right),
    "range": lambda span, left, right: t.Binary(span, "..", left, right),
    "power": lambda span, left, right: t.Binary(span, "**", left, right),
    "disjunction": lambda span, *operands: t.Logic(span, "or", operands),
    "parity": lambda span, *operands: t.Logic(span, "xor", operands),
    "conjunction": lambda span, *operands: t.Logic(span, "and", operands),
    "denial": lambda span, operand: t.Unary(span, "not", operand),
    "minus": lambda span, operand: t.Unary(span, "-", operand),
    "complement": lambda span, operand: t.Unary(span, "~", operand),
    "bit_or": lambda span, *operands: t.Bitwise(span, ("|",) * (len(operands) - 1), operands),
    "bit_and": lambda span, *operands: t.Bitwise(span, ("&",) * (len(operands) - 1), operands),
    "shift": lambda span, *parts: t.Bitwise(span, parts[1::2], parts[::2]),
    "comparator": lambda span, *words: " ".join(words),
    "sum": lambda span, *parts: t.Arithmetic(span, parts[1::2], parts[::2]),
    "product": lambda span, *parts: t.Arithmetic(span, parts[1::2], parts[::2]),
    "index": lambda span, array, *indices: t.Index(span, array, indices),
    "whole": lambda span: None,
    "tuple_of": lambda span, *items: t.TupleOf(span, items),
    "call": lambda span, function, arguments: t.Call(span, function, arguments or ()),
    "list_of": lambda span, items: t.ListOf(span, items or (), None),
    "list_over": lambda span, item, loop: t.ListOf(span, (item,), loop),
    "set_of": lambda span, items: t.SetOf(span, items or (), None),
    "set_over": lambda span, item, loop: t.SetOf(span, (item,), loop),
    "name": lambda span, token: t.Name(span, name_value(span)),
    "label": lambda span, token: t.Literal(span, label_value(span)),
    "number": lambda span, token: t.Literal(span, number_value(span)),
    "true": lambda span: t.Literal(span, True),
    "false": lambda span: t.Literal(span, False),
}
