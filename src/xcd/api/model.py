"""The `Model` that users hold."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from xcd.api import display, questions
from xcd.api.compiled import Compiled
from xcd.api.options import Options, QuestionOptions, Run, expect, running, texts
from xcd.api.program import Program
from xcd.api.results import Count, Marginals, Samples, Solution
from xcd.compiler.budget import Budget
from xcd.compiler.build import Builder
from xcd.compiler.domain import Domain
from xcd.compiler.model import Constraint, GroundModel, Origin
from xcd.dsl.errors import Source
from xcd.dsl.text import PathLike
from xcd.formats.examples import Example, observe, read_examples
from xcd.formats.weights import read_weights, weights_by_name

if TYPE_CHECKING:
    from xcd.api.fit import Fit, Score
    from xcd.api.learning import ExampleWeights, LearnOptions
    from xcd.learning.tracker import Step

Weights = PathLike | Mapping[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A distribution over the valid assignments of some variables. Make one with `xcd.load` or `xcd.parse`."""

    _program: Program
    _weights: Weights | None = None
    _evidence: tuple[Source, ...] = ()
    _example: Example | None = None

    def given(self, *evidence: str) -> Model:
        """This model with more constraints, each written in the language."""
        more = tuple(Source("<given>", text) for part in evidence for text in texts("evidence", part, "x[1] == 3"))
        return replace(self, _evidence=self._evidence + more)._checked()

    def with_params(self, params: Weights) -> Model:
        """This model with the weights of a file, or of a mapping from params to values."""
        expect("the params", params, Mapping | str | os.PathLike | None, "a mapping such as `fit.params`, or a path")
        return replace(self, _weights=copy.deepcopy(params))._checked()

    def each(self, examples: Any) -> Iterator[Model]:
        """A model for each example, with the example's data, and its variables as evidence."""
        for example in read_examples(examples):
            program = self._program.with_data(example.source(self._program.data_names))
            yield replace(self, _program=program, _example=example)

    @property
    def params(self) -> dict[str, NDArray[np.float64]]:
        """Each param's values, as an array over its index sets."""
        return weights_by_name(self._problem.ground, self._problem.theta)

    def sample(
        self,
        n: int = 1,
        *,
        within: float | None = None,
        progress: Callable[[int], None] | None = None,
        **options: Unpack[QuestionOptions],
    ) -> Samples:
        """Draw `n` valid samples; with `within`, among those that score within that gap of the best.

        `progress` is called with the number drawn so far.
        """
        with self._asked(options) as (problem, run):
            expect("progress", progress, Callable | None, "a function")  # type: ignore[arg-type]
            return questions.sample(problem, run, n, within, progress)

    def count(self, **options: Unpack[QuestionOptions]) -> Count:
        """Log Z, and the number of solutions if each has weight 1."""
        with self._asked(options) as (problem, run):
            return questions.count(problem, run)

    def marginals(self, only: str | Sequence[str] = (), **options: Unpack[QuestionOptions]) -> Marginals:
        """The distribution of every variable and output, or of those that `only` names."""
        with self._asked(options) as (problem, run):
            return questions.marginals(problem, run, texts("`only`", only, "x[1]"))

    @overload
    def map(self, k: None = None, **options: Unpack[QuestionOptions]) -> Solution: ...

    @overload
    def map(self, k: int, **options: Unpack[QuestionOptions]) -> list[Solution]: ...

    def map(self, k: int | None = None, **options: Unpack[QuestionOptions]) -> Solution | list[Solution]:
        """A most probable solution, or a list of the `k` best."""
        with self._asked(options) as (problem, run):
            return questions.best(problem, run) if k is None else questions.several_best(problem, run, k)

    def learn(
        self,
        examples: Any = None,
        *,
        targets: PathLike | Mapping[str, Any] | None = None,
        weight: ExampleWeights = None,
        validation: Any = None,
        checkpoint: PathLike | None = None,
        resume: bool = False,
        progress: Callable[[Step], None] | None = None,
        **options: Unpack[LearnOptions],
    ) -> Fit:
        """Fit the params to `examples` (a file, samples, a data frame or dicts), or to the marginals in `targets`.

        `weight` names a field or lists the examples' weights. `validation` is a share to hold out, or more examples.
        """
        from xcd.api.learning import learn

        expect("the targets", targets, Mapping | str | os.PathLike | None, "a mapping or a path")
        expect("the checkpoint", checkpoint, str | os.PathLike | None, "a path")
        expect("progress", progress, Callable | None, "a function")  # type: ignore[arg-type]
        model, rest = self._under(options)
        return learn(model, examples, targets, weight, validation, checkpoint, resume, progress, rest)

    def score(self, examples: Any, *, weight: ExampleWeights = None, **options: Unpack[QuestionOptions]) -> Score:
        """The log-likelihood of examples."""
        from xcd.api.learning import score

        model, rest = self._under(options)
        return score(model, examples, weight, rest)

    def compile(self, xors: int = 0, seed: int | None = None) -> Compiled:
        """The model for other tools, with `xors` random parity rows."""
        return Compiled(self._problem.ground, self._problem.theta, xors, seed)

    def __repr__(self) -> str:
        size = "awaiting data" if self._program.awaits_data else display.size(self._problem.ground)
        return f"<xcd.Model {self._program.name}: {size}>"

    def _repr_html_(self) -> str | None:
        return None if self._program.awaits_data else display.model_html(repr(self), self._problem.ground)

    def _under(self, options: QuestionOptions) -> tuple[Model, Options]:
        """This model with the options' params and evidence, and the other options."""
        rest = options.copy()
        params, given = rest.pop("params", None), texts("evidence", rest.pop("given", ()), "x[1] == 3")
        model = self if params is None else self.with_params(params)
        return model.given(*given) if given else model, rest

    @contextmanager
    def _asked(self, options: QuestionOptions) -> Iterator[tuple[questions.Problem, Run]]:
        model, rest = self._under(options)
        with running(rest) as run:
            yield model._posed(run.settings.budget), run

    def _checked(self) -> Model:
        """Faults show now, unless the data is still to come."""
        if not self._program.awaits_data:
            self._posed(None)
        return self

    def _posed(self, budget: Budget | None) -> questions.Problem:
        self._program.ground(budget)
        return self._problem

    @cached_property
    def _problem(self) -> questions.Problem:
        ground = self._program.ground(evidence=self._evidence)
        if self._example is not None:
            ground = _observed(ground, self._example, self._program.data_names)
        theta, warnings = (ground.start, []) if self._weights is None else read_weights(self._weights, ground)
        if not ground.blocks:
            warnings.append(f"{self._program.name} declares no variable, so its one solution is empty")
        return questions.Problem(ground, theta, tuple(warnings))


def _observed(ground: GroundModel, example: Example, data_names: Sequence[str]) -> GroundModel:
    (row,), (seen,) = observe([example], ground, data_names)
    names = [name for block in ground.declared.values() for name in block.cell_names()] if seen.any() else []
    builder = Builder()
    evidence = (
        Constraint(
            builder.within(ground.variables[at], Domain.of([int(row[at])])), Origin(f"{names[at]} in {example.place}")
        )
        for at in np.flatnonzero(seen).tolist()
    )
    return replace(ground, constraints=(*ground.constraints, *evidence)) if seen.any() else ground
