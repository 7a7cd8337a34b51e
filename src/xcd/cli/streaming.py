"""Samples that are written as they come, so that the first is early and memory does not grow with their number."""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING

from xcd.cli.output import destination, end_progress

if TYPE_CHECKING:
    from xcd.compiler.evaluate import Assignments
    from xcd.compiler.model import GroundModel
    from xcd.formats.samples import SampleWriter


class SampleOutput(ExitStack):
    """Opens its destination at the first batch. A file is kept by `finish`, and dropped by an error before that."""

    def __init__(self, path: str | None, format: str) -> None:
        super().__init__()
        self._path, self._format = path, format
        self._writer: SampleWriter | None = None

    def write(self, model: GroundModel, rows: Assignments) -> None:
        from xcd.formats.samples import SampleWriter

        if self._writer is None:
            self._stream = self.enter_context(destination(self._path))
            if self._stream.isatty():
                end_progress()
            self._writer = SampleWriter(self._stream, model, self._format)
        self._writer.write(rows)
        self._stream.flush()

    def finish(self) -> None:
        if self._writer is not None:
            self._writer.finish()
        self.close()
