"""A model's text with its data, grounded on first use. A UAI or DIMACS file loads none of the language."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from xcd.compiler.budget import Budget
from xcd.compiler.model import GroundModel, LoopValues
from xcd.compiler.nodes import Node
from xcd.dsl.errors import Source, Span
from xcd.formats.data import DataSource, Inputs

if TYPE_CHECKING:
    from xcd.compiler.ground.grounder import Grounder
    from xcd.compiler.ground.reasons import Trace
    from xcd.dsl.tree import Statement


class Program:
    """`definition` is an .xcd file's statements, or what was read from a UAI or DIMACS file."""

    def __init__(self, name: str, definition: Sequence[Statement] | GroundModel, sources: Sequence[DataSource]) -> None:
        self.name = name
        self._definition = definition
        self._sources = tuple(sources)
        self._grounder: Grounder | None = None

    @staticmethod
    def of_text(source: Source, sources: Sequence[DataSource]) -> Program:
        from xcd.dsl.parser import parse

        return Program(source.name, parse(source), sources)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_grounder": None}

    @property
    def data_names(self) -> list[str]:
        return list(self._has_default())

    @property
    def shown_names(self) -> list[str]:
        """Those of the variables and outputs that the text declares."""
        from xcd.dsl.tree import OutputDeclaration, VarDeclaration

        statements = () if isinstance(self._definition, GroundModel) else self._definition
        return [s.name.name for s in statements if isinstance(s, VarDeclaration | OutputDeclaration)]

    @property
    def rule_names(self) -> list[str]:
        """Those of constraints, soft rules, draws and factors."""
        from xcd.dsl.tree import Rule

        statements = () if isinstance(self._definition, GroundModel) else self._definition
        return list(dict.fromkeys(s.name.name for s in statements if isinstance(s, Rule) and s.name))

    @property
    def awaits_data(self) -> bool:
        """Whether some data has neither a value nor a default, as when each example is to bring its own."""
        given, wanted = set(Inputs(self._sources).names()), self._has_default()
        # A misspelt name is a fault to show now, and no reason to wait.
        return given <= wanted.keys() and any(not default and name not in given for name, default in wanted.items())

    def with_data(self, source: DataSource) -> Program:
        return Program(self.name, self._definition, (*self._sources, source)) if source else self

    def ground(self, budget: Budget | None = None, evidence: Sequence[Source] = ()) -> GroundModel:
        if isinstance(self._definition, GroundModel) and not self._sources and not evidence:
            return self._definition
        from xcd.dsl.parser import parse_expression

        grounder = self._grounded(budget)
        model = grounder.model
        for text in evidence:
            model = grounder.given(model, parse_expression(text))
        return model

    def condition(self, evidence: Source) -> Node:
        """As `Grounder.condition`."""
        from xcd.dsl.parser import parse_expression

        return self._grounded(None).condition(parse_expression(evidence))

    def _grounded(self, budget: Budget | None) -> Grounder:
        from xcd.compiler.ground.grounder import Grounder

        if self._grounder is None:
            data = Inputs(self._sources)
            if isinstance(self._definition, GroundModel):
                self._grounder = Grounder.around(self._definition, data)
            else:
                self._grounder = Grounder(self._definition, data, budget)
        return self._grounder

    def retrace(self, span: Span | None, steps: Collection[LoopValues]) -> list[tuple[LoopValues, Trace]]:
        """As `Grounder.retrace`, once the model has been ground."""
        return [] if self._grounder is None else self._grounder.retrace(span, steps)

    def _has_default(self) -> dict[str, bool]:
        if isinstance(self._definition, GroundModel):
            return {}
        from xcd.compiler.ground.grounder import data_names
        from xcd.dsl.tree import DataDeclaration

        defaults = {s.name.name for s in self._definition if isinstance(s, DataDeclaration) and s.default}
        return {name: name in defaults for name in data_names(self._definition)}
