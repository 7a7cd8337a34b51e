"""Presolve, on one page: from a ground model to the smaller one that every engine is given, and the way back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from numpy.random import Generator

from xcd.compiler.budget import Budget
from xcd.compiler.collector import collector_paused
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, Var
from xcd.compiler.presolve.choices import join_choices
from xcd.compiler.presolve.classes import Merging, merge_values
from xcd.compiler.presolve.definitions import define_variables
from xcd.compiler.presolve.domains import tighten
from xcd.compiler.presolve.recoding import Recoding, drop_idle_columns
from xcd.compiler.presolve.strides import apply_strides
from xcd.compiler.structure.recognise import normalised, structure_of
from xcd.compiler.structure.score import flattened
from xcd.dsl.errors import NoSolution

_MOST_ROUNDS = 4

Step = Recoding | Merging


@dataclass(frozen=True, eq=False)
class Presolved:
    """`model` is what the `steps`, in order, left. Its Z times `multiplicity` is the original's."""

    model: GroundModel
    steps: Sequence[Step]

    @property
    def multiplicity(self) -> int:
        return next((step.multiplicity for step in self.steps if isinstance(step, Merging)), 1)

    def decode(self, rows: Assignments, random: Generator | None) -> Assignments:
        """The original's assignments. A class of values gives a `random` member, or else its least."""
        for step in reversed(self.steps):
            if isinstance(step, Recoding):
                rows = step.decode(rows)
            else:
                rows = step.spread(rows, random) if random else step.recoding.decode(rows)
        return rows

    def image(self, nodes: Sequence[Node]) -> Sequence[Node]:
        """The original's nodes over the new variables. If values were merged, they must be among those `asked`."""
        for step in self.steps:
            nodes = (step if isinstance(step, Recoding) else step.recoding).image(nodes)
        return nodes

    def encode(self, rows: Assignments) -> Assignments:
        """The presolved model's assignments that stand for these solutions of the original."""
        for step in self.steps:
            rows = step.encode(rows)
        return rows


def presolve(
    model: GroundModel,
    budget: Budget,
    merge: bool = True,
    weighted: bool = True,
    asked: Sequence[Node] = (),
    told_apart: bool = False,
) -> Presolved:
    """Raises `NoSolution` if it proves that there is none.

    With `merge`, values that neither the model nor the nodes `asked` tell apart become one. Their number is kept
    as a weight if `weighted`. A variable that is itself asked keeps all its values only if they must be `told_apart`.
    """
    steps: list[Step] = []

    def apply(rewrite: Callable[[GroundModel], Recoding | None]) -> None:
        nonlocal model, asked
        budget.check_time()
        if step := rewrite(model):
            steps.append(step)
            model, asked = _checked(step.model), step.image(asked)

    with collector_paused():
        model = _checked(model)
        # A projection names columns, so under one they stay as they are.
        if model.projected:
            apply(lambda model: None if _is_clausal(model) else tighten(model))
            return Presolved(model, steps)
        model = model if model.projection is None else replace(model, projection=None)
        apply(join_choices)
        if not _is_clausal(model):
            # It brings in the language's functions, which a file of clauses starts sooner without.
            from xcd.compiler.presolve.distinct import gather_all_different

            for _ in range(_MOST_ROUNDS):
                before = len(steps)
                model = _checked(gather_all_different(model))
                for rewrite in apply_strides, define_variables, tighten:
                    apply(rewrite)
                if len(steps) == before:
                    break
        kept = [node for node in asked if told_apart or not isinstance(node, Var)]
        if merge and (merging := merge_values(model, weighted, kept)):
            steps.append(merging)
            model = merging.recoding.model
        if renumbering := drop_idle_columns(model):
            steps.append(renumbering)
            model = renumbering.model
        return Presolved(flattened(_checked(model)), steps)


def _checked(model: GroundModel) -> GroundModel:
    """The model in normal form, unless that shows it to have no solution."""
    model = normalised(model)
    if structure_of(model).impossible:
        raise NoSolution("no assignment satisfies the constraints")
    return model


def _is_clausal(model: GroundModel) -> bool:
    """Methods for clauses have their own propagation, which costs less than rebuilding the model."""
    structure = structure_of(model)
    has_more = structure.counts or len(structure.linear) or structure.unbatched
    return not has_more and all(variable.boolean for variable in model.variables)
