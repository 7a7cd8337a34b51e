"""JSON, read strictly and with errors that name the line."""

from __future__ import annotations

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from typing import Any

from xcd.dsl.errors import DataError

_HINTS = (
    (r",\s*[\]}]", "JSON allows no comma after the last item"),
    (r"['\u2018\u201c]", 'JSON takes straight double quotes: "text"'),
    (r"//|/\*|#", "JSON has no comments"),
    (r"```", "remove the code fence"),
    (r"True|False|None|TRUE|FALSE", "JSON spells them true, false and null"),
)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = {unicodedata.normalize("NFC", key): value for key, value in pairs}
    if len(result) < len(pairs):
        ((key, _),) = Counter(unicodedata.normalize("NFC", key) for key, _ in pairs).most_common(1)
        raise KeyError(key)
    return result


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def parse_json(text: str, place: str, line: int | None = None) -> Any:
    """`line` is the line of the file that the text is, if it is only one."""
    where = place if line is None else f"{place}:{line}"
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        if not text.strip():
            raise DataError(f"{where}: there is nothing here, where JSON was expected") from None
        near = (text[len(text[: error.pos].rstrip()) - 1 :], text[error.pos :])
        hint = next((f"; {hint}" for pattern, hint in _HINTS if any(re.match(pattern, part) for part in near)), "")
        hint = "; this must be a JSON file, not a table" if place.lower().endswith((".csv", ".tsv")) else hint
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise DataError(f"{place}:{line or error.lineno}:{error.colno}: not valid JSON: {cause}{hint}") from None
    except KeyError as error:
        raise DataError(f"{where}: the key `{error.args[0]}` appears twice in one object") from None
    except RecursionError:
        raise DataError(f"{where}: this JSON is nested too deeply") from None
    except ValueError:
        raise DataError(f"{where}: a number here has too many digits") from None


def as_json(value: Any) -> Any:
    """A report with NumPy's values as Python's, and null for the numbers that JSON lacks."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
