"""Writing a file so that a failed or killed run leaves the old one whole."""

from __future__ import annotations

import errno
import io
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from xcd.dsl.errors import DataError
from xcd.dsl.text import PathLike


@contextmanager
def atomic_write(path: PathLike) -> Iterator[TextIO]:
    """A UTF-8 stream whose text replaces the file, or a link's target, once the block ends without an error."""
    try:
        if _is_stream(path):
            with open(path, "a", encoding="utf-8", newline="") as stream:
                yield stream
        else:
            with _replacing(Path(os.path.realpath(path))) as stream:
                yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DataError(f"{path}: cannot be written: {error.strerror or error}") from None


def _is_stream(path: PathLike) -> bool:
    """Whether this is a device or a pipe. `/dev/stdout` is one even where the shell has pointed it at a file."""
    name = os.path.abspath(path)
    if name in ("/dev/stdout", "/dev/stderr") or name.startswith(("/dev/fd/", "/proc/self/fd/")):
        return True
    return os.path.exists(name) and not os.path.isfile(name)


@contextmanager
def _replacing(target: Path) -> Iterator[TextIO]:
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    draft = target.with_name(f".xcd-{secrets.token_hex(6)}.tmp")
    try:
        # A file with no name leaves nothing behind if a long run is killed.
        with tempfile.TemporaryFile(dir=target.parent) as spool, io.TextIOWrapper(spool, "utf-8", newline="") as stream:
            yield stream
            stream.seek(0)
            with open(draft, "xb") as copy:
                if target.exists():
                    shutil.copymode(target, draft)
                shutil.copyfileobj(spool, copy)
                copy.flush()
                os.fsync(copy.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
