"""The wording of syntax errors: what is wrong in the user's terms, and the likely mend."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from xcd.dsl.errors import ModelError, Source, Span, did_you_mean

STATEMENTS = (
    *("set", "data", "var", "param", "def"),
    *("constraint", "soft", "draw", "factor", "output", "import", "include"),
)

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_COMMENT = "a comment starts with `#`"
_QUOTES = 'a label takes straight double quotes: "text"'
# How other languages and word processors spell things.
_FOREIGN = {
    **dict.fromkeys(("&&", "/\\", "\u2227"), "write `and`"),
    **dict.fromkeys(("||", "\\/", "\u2228"), "write `or`"),
    **dict.fromkeys(("<=>", "\u2194", "\u21d4"), "write `<->`"),
    **dict.fromkeys(("=>", "-->", "\u2192", "\u21d2"), "write `->`"),
    **dict.fromkeys(("!==", "<>", "/=", "~=", "\u2260"), "write `!=`"),
    **dict.fromkeys(("=<", "\u2264"), "write `<=`"),
    **dict.fromkeys(("!", "\u00ac"), "write `not`"),
    **dict.fromkeys(("<<<", ">>>"), "write `<<` or `>>`; `>>` keeps the sign"),
    **dict.fromkeys(("\u2212", "\u2013", "\u2014"), "write `-`, the plain hyphen"),
    **dict.fromkeys(("\u00d7", "\u00b7"), "write `*`"),
    **dict.fromkeys(("...", "\u2026"), "a range has two dots: `1..n`"),
    **dict.fromkeys("'\u2018\u2019\u201c\u201d\u201e", _QUOTES),
    "===": "write `==`",
    ":=": "write `=`",
    "/*": _COMMENT,
    "\u2265": "write `>=`",
    "\u2208": "write `in`",
    "|": "`|` stands between two integers; a size is `abs(x)` or `len(S)`",
    "^": "write `**` for a power, `xor` for truth values, or `bitxor(a, b)` for bits",
    ";": "a statement ends where the next one begins, so remove it",
    "?": "write `if c then a else b`",
    ".": "a number needs a digit on each side of its point, as in `0.5`, and a range has two dots",
    "\\": "line breaks mean nothing, so a long line can simply go on",
}
_FOREIGN_WORDS = {
    "elif": "write `else if`",
    "mod": "write `%`",
    "div": "write `//`",
    "implies": "write `->`",
    "iff": "write `<->`",
    "is": "write `==`",
    "inside": "write `in`, as in `x in {1, 4..7}`",
    "AND": "write `and`",
    "OR": "write `or`",
}
_DRAW = "write `draw x by {0: 1, 1..9: 3}`, in which a range shares its weight as under `:/`"
# SystemVerilog's words, which may also stand where a statement should start.
_BENCH_WORDS = {
    "dist": _DRAW,
    "solve": "write `draw a` to decide `a` before the rest",
    "rand": "write `var x: unsigned(8)`",
    "randc": "write `var x: unsigned(8)`, and sample with `--distinct`",
    "foreach": "a loop follows its rule: `constraint x[i] < 9 for i in 1..n`",
    "unique": "write `constraint alldifferent(a, b, c)`",
}
_SIZED_NUMBER = re.compile(r"([0-9][0-9_]*)?'[sS]?([hHdDbBoO])([0-9a-fA-F_]+)(?![\w'])")
_BASES = {"h": 16, "d": 10, "b": 2, "o": 8}
_BIT_SLICE = re.compile(r"(\w+)\s*\[\s*([0-9]{1,9})\s*:\s*([0-9]{1,9})\s*\]")
# How far around a fault such a spelling is looked for.
_NEARBY = 400
_FORMS = {
    "set": "`set S = 1..n`, or `set S` to take it from the data",
    "data": "`data d[S]: int = 0`; the indices and the default are optional",
    "var": "`var x[S]: 1..9`; the indices are optional",
    "param": "`param w[S] = 0`; the indices and the start value are optional",
    "def": "`def f(a, b) = a + b`",
    "output": "`output total = x + y`",
    "import": '`import "file.xcd"`',
    "include": '`include "file.xcd"`',
}


class Word(NamedTuple):
    """A token. `kind` is NAME, NUMBER, LABEL, END, or the spelling of a keyword or sign."""

    kind: str
    span: Span


def stray_character(source: Source, at: int) -> ModelError:
    character = source.text[at]
    if character == '"':
        line = Span(source, at, at + len(source.text[at:].partition("\n")[0]))
        return ModelError(line, "this label is not closed on its line", 'end it with `"`')
    name = f"the character U+{ord(character):04X} {unicodedata.name(character, '')}".rstrip()
    shown = f"`{character}`" if character.isprintable() else name
    return (
        _sized_number(source, at)
        or _foreign(source, at)
        or ModelError(Span(source, at, at + 1), f"{shown} has no meaning here")
    )


def unexpected(found: Word, before: Sequence[Word], accepted: set[str]) -> ModelError:
    """`accepted` are the kinds of word that could have followed those `before`."""
    error = _bench_spelling(found, before, accepted) or _foreign(found.span.source, found.span.start)
    error = error or _bracket_error(found, before, accepted)
    if error:
        return error
    wanted, hint = _wanted(accepted), _hint(found, before, accepted)
    if "NAME" in accepted and found.kind.islower() and _is_used_as_name(found, accepted):
        return ModelError(found.span, f"`{found.kind}` is a keyword, so it cannot be a name", "choose another name")
    if found.kind == "END" or (found.kind in STATEMENTS and before):
        last = before[-1].span if before else found.span
        return ModelError(last, f"expected {wanted} after `{last.text}`" if before else f"expected {wanted}", hint)
    text = found.span.text
    return ModelError(found.span, f"expected {wanted}, but found `{text[:37] + '...' if text[40:] else text}`", hint)


def _foreign(source: Source, at: int) -> ModelError | None:
    """The error for a sign of another language that covers this place."""
    for sign in sorted(_FOREIGN, key=len, reverse=True):
        start = source.text.find(sign, max(0, at - len(sign) + 1), at + len(sign))
        if start >= 0:
            return ModelError(Span(source, start, start + len(sign)), f"`{sign}` has no meaning here", _FOREIGN[sign])
    return None


def _covering(pattern: re.Pattern[str], source: Source, at: int) -> re.Match[str] | None:
    matches = pattern.finditer(source.text, max(0, at - _NEARBY), at + _NEARBY)
    return next((match for match in matches if match.start() <= at < match.end()), None)


def _sized_number(source: Source, at: int) -> ModelError | None:
    """The error for a number such as `32'hFF`."""
    match = _covering(_SIZED_NUMBER, source, at)
    if match is None:
        return None
    base = _BASES[match[2].lower()]
    try:
        value = int(match[3].replace("_", ""), base)
    except ValueError:
        return None
    ours = {16: f"0x{value:X}", 2: bin(value)}.get(base, str(value))
    cause = f"`{match[0]}` is SystemVerilog's spelling"
    return ModelError(Span(source, *match.span()), cause, f"write `{ours}`; a number has no width")


def _bench_spelling(found: Word, before: Sequence[Word], accepted: set[str]) -> ModelError | None:
    source, text = found.span.source, found.span.text
    if found.kind == "NAME" and text in _BENCH_WORDS and ("+" in accepted or "var" in accepted):
        return ModelError(found.span, f"`{text}` is SystemVerilog's word", _BENCH_WORDS[text])
    # After `constraint`, `solve` passes for a name.
    if found.kind == "NAME" and before and before[-1].span.text == "solve":
        return ModelError(before[-1].span, "`solve` is SystemVerilog's word", _BENCH_WORDS["solve"])
    match = _covering(_BIT_SLICE, source, found.span.start) if found.kind == ":" else None
    if match and int(match[2]) > int(match[3]):
        hint = f"write `bits({match[1]}, {match[2]}, {match[3]})`"
        return ModelError(Span(source, *match.span()), f"`{match[0]}` is SystemVerilog's spelling", hint)
    if found.kind in ("=", "/") and before and before[-1].kind == ":" and "by" in (word.kind for word in before):
        cause = f"`:{found.kind}` is SystemVerilog's spelling"
        return ModelError(Span(source, before[-1].span.start, found.span.end), cause, _DRAW)
    return None


def _open_brackets(words: Sequence[Word]) -> list[Word]:
    opened: list[Word] = []
    for word in words:
        if word.kind in _CLOSERS:
            opened.append(word)
        elif word.kind in _CLOSERS.values():
            opened.pop()
    return opened


def _bracket_error(found: Word, before: Sequence[Word], accepted: set[str]) -> ModelError | None:
    opened = _open_brackets(before)
    if not opened:
        stray = found.kind in _CLOSERS.values() and "END" in accepted
        return ModelError(found.span, f"this `{found.kind}` closes nothing") if stray else None
    last, closer = opened[-1], _CLOSERS[opened[-1].kind]
    if found.kind in ("END", *STATEMENTS) and closer in accepted and not _is_used_as_name(found, accepted):
        return ModelError(last.span, f"this `{last.kind}` is never closed", f"add `{closer}` where it should end")
    if found.kind in _CLOSERS.values() and found.kind != closer:
        cause = (
            f"this `{found.kind}` does not match the `{last.kind}` of line {last.span.line}, column {last.span.column}"
        )
        return ModelError(found.span, cause, f"close that with `{closer}` first")
    return None


def _is_used_as_name(keyword: Word, accepted: set[str]) -> bool:
    span = keyword.span
    if keyword.kind in STATEMENTS:
        return re.match(r"\s*[\[:=]", span.source.text[span.end : span.end + 80]) is not None
    return keyword.kind != "END" and ("NUMBER" not in accepted or span.source.text.startswith(":", span.end))


def _wanted(accepted: set[str]) -> str:
    if "NUMBER" in accepted:
        return "an expression"
    if accepted <= {*STATEMENTS, "END"}:
        return "a statement"
    for needed in ("then", "else"):
        if needed in accepted:
            return f"`{needed}`"
    nouns = {"+": "an operator", "NAME": "a name", "LABEL": "a file's name in quotes"}
    signs = [":", "=", ",", ")", "]", "}"] + ([] if "+" in accepted else ["[", "(", "in"])
    options = [noun for kind, noun in nouns.items() if kind in accepted]
    options += [f"`{sign}`" for sign in signs if sign in accepted and not (sign == ":" and {"+", "END"} <= accepted)]
    options += ["the next statement" if "var" in accepted else "the end"] * ("END" in accepted)
    return " or ".join(filter(None, [", ".join(options[:-1]), options[-1]]))


def _hint(found: Word, before: Sequence[Word], accepted: set[str]) -> str | None:
    kind, span = found
    in_expression = "+" in accepted
    if kind in ("//", "%") and "+" not in accepted and _starts_line(span):
        return _COMMENT
    if kind == "NAME" and span.text in _FOREIGN_WORDS and in_expression:
        return _FOREIGN_WORDS[span.text]
    if kind == "NAME" and "var" in accepted and (_starts_line(span) or not in_expression):
        return did_you_mean(span.text, STATEMENTS) or f"a statement starts with one of: {', '.join(STATEMENTS)}"
    if kind in ("if", "not") and "NUMBER" in accepted:
        return f"put the whole `{kind} ...` in brackets"
    if kind == "if" and in_expression:
        return "write `where` to filter a loop" if "where" in accepted else "write `if c then a else b`"
    if kind == "=" and in_expression:
        return "write `==` to compare"
    if kind == "for" and "where" in accepted:
        return "join the parts of a loop with commas: `for i in S, j in T`"
    if kind == "for" and in_expression:
        return "a loop follows a whole constraint or factor, or stands in a call: `sum(x[i] for i in S)`"
    if kind == "where" and in_expression:
        return "`where` belongs to a loop; write `condition -> ...` to make a rule conditional"
    if kind == ":" and "]" in accepted and in_expression:
        return "a range is `a..b`, part of an array is `[x[i] for i in a..b]`, and part of a word `bits(x, high, low)`"
    if "else" in accepted:
        return "an `if` needs both branches; a rule that holds only under a condition is `c -> a`"
    if "then" in accepted:
        return "write `if c then a else b`"
    if kind == "NAME" and in_expression:
        return did_you_mean(span.text, sorted(word for word in accepted if word.islower() and len(word) > 3))
    statement = next((word.kind for word in reversed(before) if word.kind in STATEMENTS), None)
    in_head = "NUMBER" not in accepted and not in_expression
    return f"write it as {_FORMS[statement]}" if in_head and statement in _FORMS else None


def _starts_line(span: Span) -> bool:
    return not span.source.text[span.start - span.column + 1 : span.start].strip()
