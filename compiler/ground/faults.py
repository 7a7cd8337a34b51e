"""A fault found by code that does not know where in the text it is."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from xcd.dsl.errors import ModelError, Span

BEYOND_REALS = "an exact number here is too large or too small to meet a floating-point one"


class Fault(Exception):
    """The expression or statement being grounded turns this into a `ModelError` at its own span."""

    def __init__(self, cause: str, hint: str | None = None) -> None:
        super().__init__(cause)
        self.cause, self.hint = cause, hint

    def at(self, span: Span) -> ModelError:
        return ModelError(span, self.cause, self.hint)


@contextmanager
def located(span: Span) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise fault.at(span) from None
    except ArithmeticError:
        raise ModelError(span, BEYOND_REALS) from None
