"""Single values: what a cell of a table, a JSON value or a Python value means as each kind."""

from __future__ import annotations

import math
import numbers
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.domain import integer_dtype
from xcd.compiler.ground.data import Cells
from xcd.compiler.shapes import Key, Kind
from xcd.dsl.errors import DataError, DataWarning, did_you_mean, printable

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
_THREE_DIGITS = re.compile(r"[.,][0-9]{3}(?![0-9])")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")


class Text(str):
    """Text that has no type until a declaration gives it one: a table's cell, or a bare `-D` value.

    `mark` is the decimal mark that its source is taken to use.
    """

    __slots__ = ()
    mark: ClassVar[str] = "."


class SemicolonText(Text):
    """A cell of a table with semicolons, which spreadsheets write where the decimal mark is a comma."""

    __slots__ = ()
    mark = ","


class AnyLocaleText(Text):
    """A cell of a table that is saved alike everywhere: with tabs, with bars, as one column or as a workbook."""

    __slots__ = ()


class Numeral(Text):
    """A number whose `mark` is certain, such as one that a workbook or a data frame holds as a number."""

    __slots__ = ()


class _CommaNumeral(Numeral):
    __slots__ = ()
    mark = ","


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
    if kind in ("int", "real"):
        values = with_decimal_mark(values, place)
    convert = _CONVERTERS[kind]
    known: dict[tuple[type, Text], Any] = {}
    converted: list[Any] = []
    try:
        for value in values:
            if isinstance(value, Text):
                key = type(value), value
                if key not in known:
                    known[key] = None if is_blank(value) else convert(value)
                converted.append(known[key])
            else:
                converted.append(None if value is None else convert(value))
    except Misfit as error:
        raise DataError(f"{place(len(converted))}: {error}") from None
    filled = [_FILLERS[kind] if value is None else value for value in converted]
    dtype = integer_dtype(min(filled, default=0), max(filled, default=0)) if kind == "int" else _DTYPES[kind]
    return Cells(np.array(filled, dtype=dtype), np.array([value is not None for value in converted], dtype=bool))


def with_decimal_mark(values: Sequence[Any], place: Callable[[int], str]) -> Sequence[Any]:
    """One name's values, with a `Numeral` for each text like `1.200` that can be settled.

    Only the mark of the source is ever used in silence. The other numbers may overrule it, with a warning.
    """
    texts = dict.fromkeys(value for value in values if isinstance(value, Text) and not isinstance(value, Numeral))
    doubtful = [text for text in texts if _reads_two_ways(text)]
    if not doubtful:
        return values
    shown = _marks_shown(texts)
    if len(shown) == 1:
        ((mark, witness),) = shown.items()
        doubt = f"since {describe(witness)} has that decimal mark" if mark != doubtful[0].mark else None
    elif not shown and doubtful[0].mark == "." and all("." in text for text in doubtful):
        mark = "."
        doubt = "though nothing shows the point to be decimal" if isinstance(doubtful[0], AnyLocaleText) else None
    else:
        return values
    if doubt:
        first = doubtful[0]
        reading = f"{describe(first)} is read as {_readings(first)[mark]}, {doubt}; to be sure, {_one_way(first)}"
        at = next(at for at, value in enumerate(values) if value is first)
        warnings.warn(f"{place(at)}: {reading}", DataWarning, stacklevel=1)
    settled = {text: Numeral(text) if mark == "." else _CommaNumeral(text) for text in doubtful}
    return [settled.get(v, v) if isinstance(v, Text) and not isinstance(v, Numeral) else v for v in values]


def array_cells(array: NDArray[Any], kind: Kind) -> Cells | None:
    """An array's cells, if its type shows that each of them fits."""
    if kind == "label" or array.dtype != _DTYPES[kind] or type(array) is not np.ndarray:
        return None
    fits = ((array > -(2**62)) & (array < 2**62) if kind == "int" else np.isfinite(array)).all()
    return Cells(array.flatten(), np.ones(array.size, dtype=bool)) if fits else None


def _as_cells_at_once(values: Sequence[Any], kind: Kind) -> Cells | None:
    types = set(map(type, values))
    if kind == "real" and types <= {Text, Numeral, AnyLocaleText} and _PLAIN_NUMBERS.fullmatch("".join(values)):
        if AnyLocaleText in types and _is_point_in_doubt(values):
            return None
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


def _is_point_in_doubt(texts: Sequence[Text]) -> bool:
    """Whether some text may be like `1.200`, and none is like `0.5`."""
    typed = [text for text in texts if type(text) is AnyLocaleText and "." in text]
    return bool(typed) and all(map(_reads_two_ways, typed))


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


def _reads_two_ways(text: Text) -> bool:
    return _THREE_DIGITS.search(text) is not None and len(set(_readings(text).values())) == 2


def _marks_shown(texts: Iterable[Text]) -> dict[str, Text]:
    """Each decimal mark that some number cannot be read without, and the first such number."""
    shown: dict[str, Text] = {}
    for text in texts:
        if len(marks := list(_readings(text))) == 1:
            shown.setdefault(marks[0], text)
    return shown


def _one_way(text: Text) -> str:
    """How to write a number like `1.200` so that it has one reading."""
    thousands, decimals = re.sub(r"[.,]", "", text.strip()), _THREE_DIGITS.sub(r"\g<0>0", text.strip())
    return f"write {thousands} for thousands, or {decimals} for decimals"


def _number(value: Any, wanted: str) -> Any:
    if isinstance(value, Text):
        found = _readings(value)
        if len(set(found.values())) == 1:
            return Decimal(next(iter(found.values())))
        if found and isinstance(value, Numeral):
            return Decimal(found[value.mark])
        if found:
            small, large = sorted(found.values(), key=lambda reading: abs(float(reading)))
            raise Misfit(f"{describe(value)} could be {small} or {large}; {_one_way(value)}")
    elif isinstance(value, numbers.Real | Decimal | np.bool_):
        return value.item() if isinstance(value, np.generic) else value
    quoted = isinstance(value, str) and is_number_text(value)
    raise Misfit(f"expected {wanted}, found {describe(value)}" + ("; remove the quotes" if quoted else ""))


def _integer(value: Any) -> int:
    number = _number(value, "an integer")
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


def _real(value: Any) -> float:
    try:
        number = float(_number(value, "a number"))
    except OverflowError:
        number = math.inf
    if not math.isfinite(number):
        raise Misfit(f"expected a finite number, found {describe(value)}")
    return number


def _truth(value: Any) -> bool:
    if isinstance(value, Text) and value.strip().casefold() in _TRUTHS:
        return _TRUTHS[value.strip().casefold()]
    if isinstance(value, numbers.Real | np.bool_) and value in (0, 1):
        return bool(value)
    raise Misfit(f"expected true or false, found {describe(value)}")


def _label(value: Any) -> str:
    if not isinstance(value, str):
        raise Misfit(f"expected a label in quotes, found {describe(value)}")
    if re.search(r"[\0\ud800-\udfff]", value):
        raise Misfit(f"the label {describe(value)} holds a code that is no character")
    return label_of(value)


_CONVERTERS: dict[Kind, Callable[[Any], Any]] = {
    "bool": _truth,
    "int": _integer,
    "real": _real,
    "label": _label,
}
_DTYPES: dict[Kind, type] = {"bool": np.bool_, "int": np.int64, "real": np.float64, "label": object}
_FILLERS: dict[Kind, Any] = {"bool": False, "int": 0, "real": 0.0, "label": ""}
_PLAIN_TYPES: dict[Kind, set[type]] = {"bool": {bool}, "int": {int}, "real": {int, float}, "label": set()}
