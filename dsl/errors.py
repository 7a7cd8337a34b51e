"""Every error that xcd raises on purpose, and the source positions they point at."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field

_SHOWN_WIDTH = 120


@dataclass(frozen=True, slots=True)
class Source:
    """A model's text and the name that messages give it."""

    name: str
    text: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Span:
    """The characters from `start` up to `end` of a source."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def marked(self) -> str:
        """The span's first line, with carets under the span."""
        before = min(self.column - 1, _SHOWN_WIDTH)
        shown = self.source.text[self.start - before : self.start + _SHOWN_WIDTH].partition("\n")[0]
        shown = "".join(character if character.isprintable() else " " for character in shown)
        carets = "^" * max(1, min(self.end - self.start, len(shown) - before))
        gutter = str(self.line)
        return f"  {gutter} | {shown.rstrip()}\n  {' ' * len(gutter)} | {' ' * before}{carets}"


class XcdError(Exception):
    """The base of every error that xcd raises."""


class ModelError(XcdError):
    """A fault in a model's text. `notes` say through which loop values and calls it was reached."""

    def __init__(self, span: Span, cause: str, hint: str | None = None) -> None:
        super().__init__(span, cause, hint)
        self.span, self.cause, self.hint = span, cause, hint
        self.notes: list[str] = []

    def __str__(self) -> str:
        lines = [f"{self.span}: {self.cause}", self.span.marked(), *(f"  {note}" for note in self.notes)]
        return "\n".join([*lines, f"  hint: {self.hint}"] if self.hint else lines)


class DataError(XcdError):
    """A fault in data, examples, weights or another file. The message starts with the place."""


class UsageError(XcdError):
    """An option with a value that makes no sense."""


class Unsupported(XcdError):
    """An engine, backend or file format cannot take this model or question. The message says why."""


class NoSolution(XcdError):
    """It is proven that no assignment satisfies the constraints."""


class OutOfBudget(XcdError):
    """Time or memory ran out. `partial` holds what was finished, if anything."""

    def __init__(self, message: str, partial: object = None) -> None:
        super().__init__(message)
        self.partial = partial


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, carrying what was finished. Not an `XcdError`, so that `except Exception` lets it through."""

    def __init__(self, partial: object = None) -> None:
        super().__init__()
        self.partial = partial


class XcdWarning(UserWarning):
    """Something that a user should know about an answer, such as a chain that has not mixed."""


class DataWarning(XcdWarning):
    """A file was read in one of two possible ways. The message says which, and how to settle it."""


def printable(text: str) -> str:
    """A text with escapes in place of the codes that would steer a terminal or not show."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def did_you_mean(word: str, known: Iterable[str]) -> str | None:
    """A hint naming the nearest known word, if one is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f"did you mean `{printable(by_folded[nearest[0]])}`?" if nearest else None
