"""The one place where a file becomes text."""

from __future__ import annotations

import os

from xcd.dsl.errors import DataError

PathLike = str | os.PathLike[str]

MOST_CHARACTERS = 1 << 29


def read_text(path: PathLike, most: int = MOST_CHARACTERS) -> str:
    """A UTF-8 file's text, without a byte-order mark and with every line end as a line feed."""
    try:
        with open(path, encoding="utf-8-sig") as stream:
            text = stream.read(most + 1)
    except UnicodeDecodeError:
        raise DataError(f"{path}: this is not UTF-8 text; save it as UTF-8 (in a spreadsheet: CSV UTF-8)") from None
    except (OSError, ValueError) as error:
        raise DataError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if len(text) > most:
        raise DataError(f"{path}: the file is longer than the limit of {most:,} characters")
    if "\0" in text:
        raise DataError(f"{path}: this is not UTF-8 text, as it holds a zero byte; save it as UTF-8")
    return text
