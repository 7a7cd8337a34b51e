"""The wording of syntax errors."""

from __future__ import annotations

from lark import Token

from xcd.dsl.errors import ModelError, Source, Span


def stray_character(source: Source, at: int, seen: list[Token]) -> ModelError:
    return ModelError(Span(source, at, at + 1), f"`{source.text[at]}` has no meaning here")


def unexpected_token(source: Source, token: Token, seen: list[Token], accepted: set[str]) -> ModelError:
    if token.type == "$END":
        return ModelError(Span(source, len(source.text), len(source.text)), "the text ends too early")
    return ModelError(Span(source, token.start_pos or 0, token.end_pos or 0), f"`{token}` cannot stand here")
