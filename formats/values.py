"""Single values: what a cell of a table, a JSON value or a Python value means as each kind."""

from __future__ import annotations

import math
import numbers
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.domain import integer_dtype
from xcd.compiler.ground.data import Cells
from xcd.compiler.shapes import Key, Kind
from xcd.dsl.errors import DataError, did_you_mean, printable

_MOST_DIGITS = 1000
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True)
_TRUTHS |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False)
_GROUPED_BY_SPACE = re.compile(r"[+-]?[1-9][0-9]{0,2}(?:[\s'\u2019][0-9]{3})+(?:[.,][0-9]+)?")
_WITH_MARK = {
    mark: re.compile(
        rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
        r"(?:[eE][+-]?[0-9]{1,4})?"
    )
    for mark, group in (".,", ",.")
}
# What a spreadsheet would run as a formula, or a reader would trim away.
_NEEDS_GUARD = re.compile(r"'*(?:[=+\-@\s].*)?|.*\s", re.DOTALL)
_PLAIN_NUMBERS = re.compile(r"[0-9.eE+\- ]*")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")


class Text(str):
    """Text that has no type until a declaration gives it one: a table's cell, or a bare `-D` value."""

    __slots__ = ()


class SemicolonText(Text):
    """A cell of a table with semicolons, where a point may well group thousands."""

    __slots__ = ()


class Misfit(Exception):
    """Why a value cannot be read. Whoever knows the place turns it into a `DataError`."""


def guarded(label: str) -> str:
    """A label as a CSV cell: an apostrophe keeps it text in a spreadsheet."""
    return f"'{label}" if _NEEDS_GUARD.fullmatch(label) else label


def label_of(text: str) -> str:
    if isinstance(text, Text):
        text = text[1:] if text[:1] == "'" and _NEEDS_GUARD.fullmatch(text[1:]) else text.strip()
    return str(unicodedata.normalize("NFC", text))


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, Text) and not value.strip())


def is_integer_text(text: str) -> bool:
    """Whether the text is an integer as a program prints one; `007` is a label."""
    return _INTEGER.fullmatch(text.strip()) is not None


def is_number_text(text: str) -> bool:
    return bool(_readings(text))


def describe(value: Any) -> str:
    """A value in a few characters, for a message."""
    if isinstance(value, Mapping):
        return "an object"
    if isinstance(value, list | tuple | np.ndarray):
        return "a list"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, int) and value.bit_length() > 200:
        return f"an integer of {value.bit_length():,} bits"
    text = printable(str(value)[:61])
    text = text if len(text) <= 60 else text[:57] + "..."
    return f'`"{text}"`' if type(value) is str else f"`{text.strip()}`"


def find_key(value: Any, keys: Mapping[Key, Any]) -> Key | None:
    """The key that a value names. Text may name an integer, since JSON's keys and a table's cells are all text."""
    if isinstance(value, str):
        label = label_of(value)
        if label in keys:
            return label
        whole = re.fullmatch(r"([+-]?[0-9]{1,100})(?:[.,]0{1,2})?", label)
        return int(whole[1]) if whole and int(whole[1]) in keys else None
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and value in keys:
        return int(value)  # type: ignore[call-overload, no-any-return]
    return None


def not_among(value: Any, keys: Iterable[Key]) -> str:
    """Says that a value is none of the keys, and what was perhaps meant."""
    known = [str(key) for key in keys]
    listed = ", ".join(known if len(known) <= 8 else [*known[:5], "...", known[-1]])
    hint = did_you_mean(value.strip()[:100], known[:10_000]) if isinstance(value, str) else None
    return f"{describe(value)} is not in {{{printable(listed)}}}" + (
        f"; {hint}" if hint and not is_number_text(value) else ""
    )


def as_cells(values: Sequence[Any], kind: Kind, place: Callable[[int], str]) -> Cells:
    """Values of one kind, where null and blank ones are not given. `place` names the value at a position."""
    quick = _as_cells_at_once(values, kind)
    if quick is not None:
        return quick
    texts = {value: value for value in values if isinstance(value, Text)}
    convert, mark = _CONVERTERS[kind], _decimal_mark(texts) if kind in ("int", "real") else None
    known: dict[Text, Any] = {}
    converted: list[Any] = []
    try:
        for value in values:
            if isinstance(value, Text):
                if value not in known:
                    known[value] = None if is_blank(value) else convert(value, mark)
                converted.append(known[value])
            else:
                converted.append(None if value is None else convert(value, mark))
    except Misfit as error:
        raise DataError(f"{place(len(converted))}: {error}") from None
    filled = [_FILLERS[kind] if value is None else value for value in converted]
    dtype = integer_dtype(min(filled, default=0), max(filled, default=0)) if kind == "int" else _DTYPES[kind]
    return Cells(np.array(filled, dtype=dtype), np.array([value is not None for value in converted], dtype=bool))


def array_cells(array: NDArray[Any], kind: Kind) -> Cells | None:
    """An array's cells, if its type shows that each of them fits."""
    if kind == "label" or array.dtype != _DTYPES[kind] or type(array) is not np.ndarray:
        return None
    fits = ((array > -(2**62)) & (array < 2**62) if kind == "int" else np.isfinite(array)).all()
    return Cells(array.flatten(), np.ones(array.size, dtype=bool)) if fits else None


def _as_cells_at_once(values: Sequence[Any], kind: Kind) -> Cells | None:
    types = set(map(type, values))
    if kind == "real" and types == {Text} and _PLAIN_NUMBERS.fullmatch("".join(values)):
        try:
            values, types = list(map(float, values)), {float}
        except ValueError:
            return None
    if not values or not types <= _PLAIN_TYPES[kind]:
        return None
    if kind != "bool" and not -(2**62) < min(values) <= max(values) < 2**62:
        return None
    array: Any = np.array(values, dtype=_DTYPES[kind])
    return Cells(array, np.ones(len(array), dtype=bool)) if np.isfinite(array).all() else None


def _readings(text: str) -> dict[str, str]:
    """For each decimal mark under which the text is a number, that number as Python spells it."""
    text = text.strip().replace("\u2212", "-")
    if len(text) > _MOST_DIGITS:
        return {}
    if _GROUPED_BY_SPACE.fullmatch(text):
        text = re.sub(r"[\s'\u2019]", "", text)
    return {
        mark: text.replace(group, "").replace(mark, ".")
        for mark, group in (".,", ",.")
        if _WITH_MARK[mark].fullmatch(text)
    }


def _decimal_mark(texts: Iterable[Text]) -> str | None:
    """The decimal mark that some of the numbers prove and none contradicts; empty if they contradict each other."""
    proven = {next(iter(found)) for found in map(_readings, texts) if len(found) == 1}
    return "" if len(proven) > 1 else next(iter(proven), None)


def _number(value: Any, mark: str | None, wanted: str) -> Any:
    if isinstance(value, Text):
        found = _readings(value)
        if len(set(found.values())) == 1:
            return Decimal(next(iter(found.values())))
        if mark is None and "." in value and not isinstance(value, SemicolonText):
            mark = "."
        if found and mark:
            return Decimal(found[mark])
        if found:
            small, large = sorted(found.values(), key=lambda reading: abs(float(reading)))
            raise Misfit(f"{describe(value)} could be {small} or {large}; write {value.strip()}0 or {large}")
    elif isinstance(value, numbers.Real | Decimal | np.bool_):
        return value.item() if isinstance(value, np.generic) else value
    quoted = isinstance(value, str) and is_number_text(value)
    raise Misfit(f"expected {wanted}, found {describe(value)}" + ("; remove the quotes" if quoted else ""))


def _integer(value: Any, mark: str | None) -> int:
    number = _number(value, mark, "an integer")
    try:
        whole = int(number)
    except (ValueError, OverflowError, InvalidOperation):
        whole = None
    if whole is None or whole != number:
        raise Misfit(f"expected an integer, found {describe(value)}")
    if isinstance(number, float) and abs(whole) > 2**53:
        raise Misfit(f"{describe(value)} may have been rounded; write the integer with all its digits")
    if abs(whole) >= 10**_MOST_DIGITS:
        raise Misfit(f"this integer has more than {_MOST_DIGITS:,} digits")
    return whole


def _real(value: Any, mark: str | None) -> float:
    try:
        number = float(_number(value, mark, "a number"))
    except OverflowError:
        number = math.inf
    if not math.isfinite(number):
        raise Misfit(f"expected a finite number, found {describe(value)}")
    return number


def _truth(value: Any, mark: str | None) -> bool:
    if isinstance(value, Text) and value.strip().casefold() in _TRUTHS:
        return _TRUTHS[value.strip().casefold()]
    if isinstance(value, numbers.Real | np.bool_) and value in (0, 1):
        return bool(value)
    raise Misfit(f"expected true or false, found {describe(value)}")


def _label(value: Any, mark: str | None) -> str:
    if not isinstance(value, str):
        raise Misfit(f"expected a label in quotes, found {describe(value)}")
    if re.search(r"[\0\ud800-\udfff]", value):
        raise Misfit(f"the label {describe(value)} holds a code that is no character")
    return label_of(value)


_CONVERTERS: dict[Kind, Callable[[Any, str | None], Any]] = {
    "bool": _truth,
    "int": _integer,
    "real": _real,
    "label": _label,
}
_DTYPES: dict[Kind, type] = {"bool": np.bool_, "int": np.int64, "real": np.float64, "label": object}
_FILLERS: dict[Kind, Any] = {"bool": False, "int": 0, "real": 0.0, "label": ""}
_PLAIN_TYPES: dict[Kind, set[type]] = {"bool": {bool}, "int": {int}, "real": {int, float}, "label": set()}
