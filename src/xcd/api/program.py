"""A model's text with its data, grounded on first use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xcd.compiler.budget import Budget
from xcd.compiler.ground.grounder import Grounder, data_names
from xcd.compiler.model import GroundModel
from xcd.dsl import tree
from xcd.formats.data import DataSource, Inputs


class Program:
    """`definition` is an .xcd file's statements, or what was read from a UAI or DIMACS file."""

    def __init__(
        self, name: str, definition: Sequence[tree.Statement] | GroundModel, sources: Sequence[DataSource]
    ) -> None:
        self.name = name
        self._definition = definition
        self._statements = () if isinstance(definition, GroundModel) else definition
        self._sources = tuple(sources)
        self._grounder: Grounder | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_grounder": None}

    @property
    def data_names(self) -> list[str]:
        return data_names(self._statements)

    @property
    def awaits_data(self) -> bool:
        """Whether some data has neither a value nor a default, as when each example is to bring its own."""
        defaults = {s.name.name for s in self._statements if isinstance(s, tree.DataDeclaration) and s.default}
        return bool(set(self.data_names) - defaults - set(Inputs(self._sources).names()))

    def with_data(self, source: DataSource) -> Program:
        return Program(self.name, self._definition, (*self._sources, source)) if source else self

    def grounder(self, budget: Budget | None = None) -> Grounder:
        if self._grounder is None:
            data = Inputs(self._sources)
            if isinstance(self._definition, GroundModel):
                self._grounder = Grounder.around(self._definition, data)
            else:
                self._grounder = Grounder(self._definition, data, budget)
        return self._grounder
