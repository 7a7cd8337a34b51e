"""The one place where a file becomes text."""

from __future__ import annotations

import bz2
import gzip
import lzma
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from xcd.dsl.errors import DataError

PathLike = str | os.PathLike[str]

MOST_CHARACTERS = 1 << 29

_UNPACKERS: dict[str, Callable[..., IO[Any]]] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}


def format_suffix(path: PathLike) -> str:
    """The extension that names a file's format, in lower case: `.cnf` for `f.cnf` and for `f.cnf.gz`."""
    name = Path(Path(path).name.lower())
    return name.with_suffix("").suffix if name.suffix in _UNPACKERS else name.suffix


def read_text(path: PathLike, most: int = MOST_CHARACTERS, newline: str | None = None) -> str:
    """A UTF-8 file's text, unpacked and without a byte-order mark. `newline` is as for `open`."""
    opener = _UNPACKERS.get(Path(path).suffix.lower(), open)
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline=newline) as stream:
            text: str = stream.read(most + 1)
    except UnicodeDecodeError:
        raise DataError(f"{path}: this is not UTF-8 text; save it as UTF-8 (in a spreadsheet: CSV UTF-8)") from None
    except (OSError, ValueError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise DataError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if len(text) > most:
        raise DataError(f"{path}: the file is longer than the limit of {most:,} characters")
    if "\0" in text:
        raise DataError(f"{path}: this is not UTF-8 text, as it holds a zero byte; save it as UTF-8")
    return text
