"""The values of names, numbers and labels, which the grammar matches loosely."""

from __future__ import annotations

import json
import re
import unicodedata
from fractions import Fraction

from xcd.dsl.errors import ModelError, Span

MOST_DIGITS = 1000
MOST_EXPONENT = 308

_DIGITS = r"[0-9](?:_?[0-9])*"
_DECIMAL = re.compile(rf"{_DIGITS}(?P<fraction>\.{_DIGITS})?(?:[eE](?P<exponent>[+-]?[0-9]+))?")
_BASED = re.compile(r"0[xX](?:_?[0-9a-fA-F])+|0[bB](?:_?[01])+")


def number_value(span: Span) -> int | Fraction:
    text = span.text
    if len(text) > MOST_DIGITS:
        raise ModelError(span, f"this number has more than {MOST_DIGITS:,} digits")
    if _BASED.fullmatch(text):
        return int(text, 0)
    match = _DECIMAL.match(text)
    assert match is not None
    rest = text[match.end() :]
    if rest:
        is_product = rest.isidentifier() and match[0] != "0" and rest[0] != "_"
        hint = f"to multiply, write `{match[0]} * {rest}`" if is_product else None
        raise ModelError(span, f"`{text}` is neither a number nor a name", hint)
    if not match["fraction"] and not match["exponent"]:
        return int(text)
    if abs(int(match["exponent"] or 0)) > MOST_EXPONENT:
        raise ModelError(span, f"this number's exponent is outside -{MOST_EXPONENT}..{MOST_EXPONENT}")
    return Fraction(text)


def label_value(span: Span) -> str:
    try:
        label: str = json.loads(span.text, strict=False)
        label.encode()
    except ValueError:
        hint = 'the escapes are \\", \\\\, \\n, \\t and \\u with four hex digits'
        raise ModelError(span, "this label has an escape that means no character", hint) from None
    return unicodedata.normalize("NFC", label)


def name_value(span: Span) -> str:
    return unicodedata.normalize("NFC", span.text)


def first_foreign(name: str) -> int | None:
    """Where the first character that cannot be part of a name stands, if there is one."""
    if name.isidentifier():
        return None
    return next(at for at, character in enumerate(name) if not (f"_{character}" if at else character).isidentifier())
