"""The `Model` that users hold."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from xcd.api import display, questions
from xcd.api.arguments import expect, texts
from xcd.api.compiled import Compiled
from xcd.api.fit import LearnedParams, Score
from xcd.api.instance import Instance
from xcd.api.keywords import LearnKeywords, QuestionKeywords
from xcd.api.options import OPTION_NAMES, Options
from xcd.api.program import Program
from xcd.api.results import Count, Marginals, Samples, Solution
from xcd.api.run import Run, running
from xcd.compiler.budget import Budget
from xcd.compiler.build import Builder
from xcd.compiler.domain import Domain
from xcd.compiler.model import Constraint, GroundModel, Origin
from xcd.dsl.errors import DataError, Source
from xcd.dsl.text import PathLike
from xcd.engines.base import Settings
from xcd.formats.absence import implied_presence
from xcd.formats.data import DataSource
from xcd.formats.examples import Example, observe, read_examples, with_fields
from xcd.formats.weights import Weights, labelled_weights, read_weights, weights_by_name

if TYPE_CHECKING:
    from xcd.api.explaining import Explanation
    from xcd.api.learning import Family
    from xcd.api.sampler import Sampler
    from xcd.formats.solutions import Assigned
    from xcd.learning.learner import Learned
    from xcd.learning.tracker import Step
    from xcd.learning.weighting import ExampleWeights

Answer = TypeVar("Answer")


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
        return map(self._of_example, self._examples(examples))

    def ask_each(
        self,
        question: Callable[..., Answer],
        examples: Any,
        *,
        progress: Callable[[int, int], None] | None = None,
        **keywords: Any,
    ) -> Iterator[Answer]:
        """The answer to a question, such as `Model.count`, for each example's model. `jobs` spreads the examples.

        The keywords are the question's. `progress` is called with the number answered and the number of examples.
        """
        from xcd.api import each

        expect("the question", question, Callable, "a function such as `xcd.Model.count`")  # type: ignore[arg-type]
        expect("progress", progress, Callable | None, "a function")  # type: ignore[arg-type]
        model, arguments = self._under(keywords)
        options = Options(**{name: arguments.pop(name) for name in OPTION_NAMES if name in arguments})

        def cases() -> Iterator[each.Case]:
            for example in model._examples(examples):
                yield each.Case(model._of_example(example), example.place)

        return each.ask_each(question, arguments, cases(), options, progress)

    @property
    def params(self) -> dict[str, NDArray[np.float64]]:
        """Each param's values, as an array over its index sets."""
        return weights_by_name(self._unsettled.ground, self._unsettled.theta)

    def sample(
        self,
        n: int = 1,
        *,
        within: float | None = None,
        distinct: bool | str | Sequence[str] = False,
        progress: Callable[[int], None] | None = None,
        start: Any = None,
        **options: Unpack[QuestionKeywords],
    ) -> Samples:
        """Draw `n` valid samples; with `within`, among those that score within that gap of the best.

        `distinct` is as for `sampler`. `progress` is called with the number drawn so far. `start`, here and in the
        other questions, is one or more solutions that are known already, in any form that `explain` takes.
        """
        expect("progress", progress, Callable | None, "a function")  # type: ignore[arg-type]
        return self._sample(None, n, within, distinct, progress, start, options)

    def _sample(
        self,
        sink: questions.Sink | None,
        n: int,
        within: float | None,
        distinct: bool | str | Sequence[str],
        progress: Callable[[int], None] | None,
        start: Any,
        options: QuestionKeywords,
    ) -> Samples:
        with self._asked(options, start) as (instance, run):
            return questions.sample(instance, run, n, within, progress, distinct, sink)

    def sampler(self, *, distinct: bool | str | Sequence[str] = False, **options: Unpack[QuestionKeywords]) -> Sampler:
        """An endless source of samples, which compiles once and takes evidence call by call.

        With `distinct`, no solution comes again until all have come; with some names, no values of those do.
        A `time_limit` is for each call.
        """
        from xcd.api.sampler import Sampler

        model, rest = self._under(options)
        return Sampler(model._program, model._unsettled, distinct, Options.of(rest))

    def count(self, *, start: Any = None, **options: Unpack[QuestionKeywords]) -> Count:
        """Log Z, and the number of solutions if each has weight 1."""
        with self._asked(options, start) as (instance, run):
            return questions.count(instance, run)

    def marginals(
        self, only: str | Sequence[str] = (), *, start: Any = None, **options: Unpack[QuestionKeywords]
    ) -> Marginals:
        """The distribution of every variable and output, or of those that `only` names."""
        with self._asked(options, start) as (instance, run):
            return questions.marginals(instance, run, texts("`only`", only, "x[1]"))

    @overload
    def map(self, k: None = None, *, start: Any = None, **options: Unpack[QuestionKeywords]) -> Solution: ...

    @overload
    def map(self, k: int, *, start: Any = None, **options: Unpack[QuestionKeywords]) -> list[Solution]: ...

    def map(
        self, k: int | None = None, *, start: Any = None, **options: Unpack[QuestionKeywords]
    ) -> Solution | list[Solution]:
        """A most probable solution, or a list of the `k` best."""
        with self._asked(options, start) as (instance, run):
            return questions.best(instance, run) if k is None else questions.several_best(instance, run, k)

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
        **options: Unpack[LearnKeywords],
    ) -> Fit:
        """Fit the params to `examples` (a file, samples, a data frame or dicts), or to the marginals in `targets`.

        `weight` names a field or lists the examples' weights. `validation` is a share to hold out, or more examples.
        """
        from xcd.api import learning

        request = learning.Request(examples, targets, weight, validation, checkpoint, resume, progress)
        model, rest = self._under(options)
        return learning.learn(model._family(), request, rest, model._as_fit)

    def score(self, examples: Any, *, weight: ExampleWeights = None, **options: Unpack[QuestionKeywords]) -> Score:
        """The log-likelihood of examples."""
        from xcd.api import learning

        model, rest = self._under(options)
        return learning.score(model._family(), examples, weight, Options.of(rest))

    @overload
    def explain(self, solutions: Mapping[str, Any] | Solution) -> Explanation: ...

    @overload
    def explain(self, solutions: Any) -> list[Explanation]: ...

    def explain(self, solutions: Any) -> Explanation | list[Explanation]:
        """The rules that an assignment breaks, and each factor's share of its score.

        A dict or a `Solution` gives one `Explanation`. A file, samples, a data frame or a list gives one for each.
        """
        from xcd.api import explaining

        found: list[Explanation] = []
        for model, assignments in self._assignments(solutions):
            found += explaining.explain(model._program, model._problem, assignments)
        return found[0] if isinstance(solutions, Mapping | Solution) else found

    def compile(self, xors: int = 0, seed: int | None = None) -> Compiled:
        """The model for other tools, with `xors` random parity rows."""
        return Compiled(self._program, self._problem, xors, seed)

    def __repr__(self) -> str:
        size = "awaiting data" if self._program.awaits_data else display.size(self._unsettled.ground)
        return f"<xcd.Model {self._program.name}: {size}>"

    def _repr_html_(self) -> str | None:
        return None if self._program.awaits_data else display.model_html(repr(self), self._unsettled.ground)

    def _under(self, keywords: Mapping[str, Any]) -> tuple[Model, dict[str, Any]]:
        """This model with the keywords' params and evidence, and the other keywords."""
        rest = dict(keywords)
        params, given = rest.pop("params", None), texts("evidence", rest.pop("given", ()), "x[1] == 3")
        model = self if params is None else self.with_params(params)
        return model.given(*given) if given else model, rest

    @contextmanager
    def _asked(self, keywords: QuestionKeywords, start: Any) -> Iterator[tuple[Instance, Run]]:
        model, rest = self._under(keywords)
        with running(Options.of(rest)) as run:
            instance = model._posed(run.settings.budget)
            yield instance, run if start is None else questions.started(instance, run, model._solutions(start))

    def _with_data(self, source: DataSource | None) -> Model:
        return replace(self, _program=self._program.with_data(source)) if source else self

    def _examples(self, examples: Any, weight: Any = None) -> list[Example]:
        fields = self._program.data_names + ([weight] if isinstance(weight, str) else [])
        return with_fields(read_examples(examples), fields, self._program.shown_names)

    def _of_example(self, example: Example) -> Model:
        return replace(self._with_data(example.source(self._program.data_names)), _example=example)

    def _assignments(self, solutions: Any) -> Iterator[tuple[Model, Assigned]]:
        """Whole assignments, valid or not, with the model that they are of: each may bring its own data."""
        from xcd.formats.solutions import assigned, read_solutions

        several = [solutions] if isinstance(solutions, Mapping | Solution) else solutions
        if isinstance(several, list):
            several = [one.assignment if isinstance(one, Solution) else one for one in several]
        examples, names = read_solutions(several), self._program.data_names
        if not isinstance(examples, list):
            yield self, self.compile()._assigned(examples)
            return
        examples = with_fields(examples, names, self._program.shown_names)
        sources = [example.source(names) for example in examples]
        if not any(sources):
            yield self, assigned(examples, self._posed(None).ground, names)
            return
        for example, source in zip(examples, sources, strict=True):
            model = self._with_data(source)
            yield model, assigned([example], model._posed(None).ground, names)

    def _solutions(self, solutions: Any) -> Assigned:
        """Assignments of this model that must be valid. If one is not, the `DataError` says which rules it breaks."""
        from xcd.api import explaining

        (model, assignments), *others = self._assignments(solutions)
        if others or model is not self:
            raise DataError(f"{assignments.places[0]}: a solution holds the model's variables, and no data")
        explaining.require_valid(self._program, self._problem, assignments)
        return assignments

    def _family(self) -> Family:
        from xcd.api.learning import Family

        return Family(
            self._program.data_names,
            examples=self._examples,
            instance=lambda source, budget: self._with_data(source)._posed(budget),
            ground=lambda source, budget: replace(self._with_data(source), _weights=None)._posed(budget).ground,
        )

    def _as_fit(self, record: dict[str, Any], instance: Instance, learned: Learned) -> Fit:
        # With their index sets, the weights meet another example's reordered data by label.
        weights = labelled_weights(instance.ground, learned.theta)
        return Fit(record, instance.ground, learned, replace(self, _weights=weights))

    def _checked(self) -> Model:
        """Faults show now, unless the data is still to come."""
        if not self._program.awaits_data:
            _ = self._unsettled
        return self

    def _posed(self, budget: Budget | None) -> Instance:
        """Grounds the model and settles its soft rules, within a budget, unless that has been done."""
        if self._settled:
            return self._settled[0]
        self._program.ground(budget)
        instance = self._unsettled.settled(Settings(budget=budget or Budget()))
        # What could not be proven in this time may be in more.
        if instance.dropped is None or not instance.dropped.unproven:
            self._settled.append(instance)
        return instance

    @property
    def _problem(self) -> Instance:
        return self._posed(None)

    @cached_property
    def _settled(self) -> list[Instance]:
        return []

    @cached_property
    def _unsettled(self) -> Instance:
        ground = self._program.ground(evidence=self._evidence)
        if self._example is not None:
            ground = _observed(ground, self._example, self._program.data_names)
        theta, warnings = (ground.start, []) if self._weights is None else read_weights(self._weights, ground)
        if not ground.blocks:
            warnings.append(f"{self._program.name} declares no variable, so its one solution is empty")
        return Instance(ground, theta, tuple(warnings))


@dataclass(frozen=True, eq=False, repr=False)
class Fit(LearnedParams):
    """The result of learning. `model` has the learned weights."""

    model: Model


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
    if not seen.any():
        return ground
    observed = replace(ground, constraints=(*ground.constraints, *evidence))
    return observed.requiring(implied_presence(ground, seen), f"the cells that {example.place} gives")
