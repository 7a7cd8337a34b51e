"""Examples as the likelihood needs them: features where they can be listed, and a model wherever a Z is needed."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.budget import Budget
from xcd.compiler.build import Builder
from xcd.compiler.draws import Path
from xcd.compiler.evaluate import Assignments, grid
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.rewrite import over_variables
from xcd.dsl.errors import DataError, ModelError
from xcd.engines.base import Report, Settings
from xcd.formats.absence import implied_presence
from xcd.formats.data import DataSource
from xcd.formats.examples import Example, observe
from xcd.formats.layout import Columns
from xcd.learning.segments import Floats, Indices, shares_within, sum_rows

# An example with missing values has its completions listed up to this many; beyond it, an engine sums over them.
_MOST_COMPLETIONS = 4096
_CELLS_AT_ONCE = 1 << 22

Ground = Callable[[DataSource], GroundModel]


@dataclass(frozen=True)
class Part:
    """A model whose Z enters the likelihood. `place` names the example that it was made for, if any.

    `rows` are its complete examples. Under draws it is the model given some bins, which have the `log_chance`.
    """

    model: GroundModel
    place: str | None = None
    rows: Assignments | None = None
    log_chance: float = 0.0


@dataclass(frozen=True)
class Cases:
    """The distinct examples. A case's probability is the mass of its completions over the Z of its `context` part.

    That mass is the Z of its `clamped` part or, where that is -1, a sum over the listed rows that it `owns`.

    An example that leaves the bins of a draw open has a case for each way, and its probability is their sum. Then
    `leader` names one case of each example for all of them. `doubts` report on bins that were not settled exactly.
    """

    parts: Sequence[Part]
    context: Indices
    clamped: Indices
    features: Any
    fixed: Floats
    owner: Indices
    of_example: Indices
    leader: Indices | None = None
    doubts: tuple[Report, ...] = ()

    @property
    def model(self) -> GroundModel:
        """One of the models, for the params that they share."""
        return self.parts[0].model

    @cached_property
    def complete(self) -> bool:
        """Whether each case is one assignment, which makes the likelihood concave. Row k is then case k."""
        return self.leader is None and len(self.owner) == len(self.context) and bool((self.clamped < 0).all())

    @cached_property
    def units(self) -> Floats:
        """The size of each feature that is under 1 in every listed row; 1 for the others."""
        largest = np.zeros(self.features.shape[1])
        np.maximum.at(largest, self.features.indices, abs(self.features.data))
        return np.where(largest > 0, np.clip(largest, 1e-100, 1.0), 1.0)

    def log_likelihoods(self, theta: Theta, log_z: Floats) -> Floats:
        """Each case's, or that of the example that it is one way of."""
        own = self._own_log_likelihoods(theta, log_z)
        return own if self.leader is None else np.asarray(shares_within(own, self.leader, len(own))[1][self.leader])

    def shared_out(self, weights: Floats, theta: Theta, log_z: Floats) -> Floats:
        """The weights, with each example's split among its ways by their posterior."""
        assert self.leader is not None
        posterior = shares_within(self._own_log_likelihoods(theta, log_z), self.leader, len(weights))[0]
        return np.asarray(np.bincount(self.leader, weights, len(weights))[self.leader] * posterior)

    @cached_property
    def _log_chances(self) -> Floats:
        return np.array([part.log_chance for part in self.parts])

    def _own_log_likelihoods(self, theta: Theta, log_z: Floats) -> Floats:
        listed = shares_within(self.fixed + self.features @ theta, self.owner, len(self.context))[1]
        mass = np.where(self.clamped < 0, listed, log_z[self.clamped])
        return np.asarray(mass + (self._log_chances - log_z)[self.context])

    def part_shares(self, weights: Floats) -> Floats:
        """The multiple of each part's log Z that is taken from the weighted log-likelihood."""
        count, open_ = len(self.parts), self.clamped >= 0
        given = np.bincount(self.clamped[open_], weights[open_], count)
        return np.asarray(np.bincount(self.context, weights, count) - given, dtype=np.float64)

    def gradient(self, theta: Theta, means: Floats, weights: Floats) -> Floats:
        """Of the weighted log-likelihood, given each part's expected features."""
        listed = (weights[self.owner] * self.posterior(theta)) @ self.features
        return np.asarray(listed - self.part_shares(weights) @ means)

    def observed(self, theta: Theta, means: Floats) -> Any:
        """A sparse row of features for each case, averaged over what is missing."""
        from scipy.sparse import csr_array

        if self.complete:
            return self.features
        open_ = np.flatnonzero(self.clamped >= 0)
        listed = sum_rows(self.features, self.posterior(theta), self.owner, len(self.context))
        return listed + sum_rows(csr_array(means[self.clamped[open_]]), np.ones(len(open_)), open_, len(self.context))

    def scatter(self, theta: Theta, means: Floats, weights: Floats) -> Floats:
        """The mean squared distance of each observed feature from what its context expects."""
        observed = self.observed(theta, means)
        totals = sum_rows(observed, weights, self.context, len(self.parts))
        mass = np.bincount(self.context, weights, len(self.parts))
        squares = weights @ observed.power(2) - 2 * totals.multiply(means).sum(axis=0) + mass @ means**2
        return np.asarray(np.maximum(squares, 0.0))

    def posterior(self, theta: Theta) -> Floats:
        """Each listed row's share of its case."""
        if self.complete:
            return np.ones(len(self.owner))
        return shares_within(self.fixed + self.features @ theta, self.owner, len(self.context))[0]


def gather(
    examples: Sequence[Example], ground: Ground, data_names: Collection[str], extras: Collection[str], budget: Budget
) -> Cases:
    """Examples with equal data share one ground model. `extras` are names that are neither data nor variables."""
    groups: dict[tuple[tuple[str, Hashable], ...], list[int]] = {}
    for at, example in enumerate(examples):
        own = tuple((name, _frozen(example.values[name])) for name in data_names if name in example.names)
        groups.setdefault(own, []).append(at)
    collector = _Collector(len(examples), budget)
    for own, members in groups.items():
        budget.check_time()
        first = examples[members[0]]
        try:
            model = ground(first.source(data_names))
        except ModelError as error:
            error.notes += [f"with the data of {first.place}"] if own else []
            raise
        chosen = [examples[at] for at in members]
        part, (rows, seen) = Part(model, first.place if own else None), observe(chosen, model, [*data_names, *extras])
        (collector.add_by_bins if model.draws else collector.add)(part, chosen, members, rows, seen)
    return collector.cases()


class _Collector:
    def __init__(self, examples: int, budget: Budget) -> None:
        self._budget = budget
        self._parts: list[Part] = []
        self._context: list[int] = []
        self._clamped: list[int] = []
        self._listed: list[tuple[Any, Floats, Indices]] = []
        self._of_example = np.zeros(examples, dtype=np.intp)
        # Under draws: an example for each case, and what was not settled.
        self._example_of: dict[int, int] = {}
        self._doubts: list[Report] = []

    def add_by_bins(
        self,
        part: Part,
        examples: Sequence[Example],
        members: Sequence[int],
        rows: Assignments,
        seen: NDArray[np.bool_],
    ) -> None:
        """A part for each path of bins that some example may have taken."""
        from xcd.engines.draws.tree import BinTree, given
        from xcd.learning.bins import paths_of_examples

        model, places = part.model, [example.place for example in examples]
        tree = BinTree(model, Settings(budget=self._budget), model.start)
        takers: dict[Path, list[int]] = {}
        with tree.asking():
            for at, paths in enumerate(paths_of_examples(tree, model, rows, seen, places)):
                if not paths:
                    # This names the rule, if one alone is to blame.
                    self.add(part, examples[at : at + 1], members[at : at + 1], rows[at : at + 1], seen[at : at + 1])
                    raise DataError(f"{places[at]}: no solution of the model's constraints agrees with this example")
                for path in paths:
                    takers.setdefault(path, []).append(at)
            chances = {path: tree.log_chance(path) for path in takers}
        for path, own in takers.items():
            numbers = [members[at] for at in own]
            piece = replace(part, model=given(model, path), log_chance=chances[path])
            self.add(piece, [examples[at] for at in own], numbers, rows[own], seen[own])
            self._example_of.update(zip(self._of_example[numbers].tolist(), numbers, strict=True))
        self._doubts += tree.doubts.values()

    def add(
        self,
        part: Part,
        examples: Sequence[Example],
        members: Sequence[int],
        rows: Assignments,
        seen: NDArray[np.bool_],
    ) -> None:
        model, context = part.model, len(self._parts)
        if self._parts:
            _check_shared_params(self._parts[0].model, model, examples[0].place)
        self._parts.append(replace(part, rows=rows[seen.all(axis=1)]))
        known: dict[Hashable, int] = {}
        waiting: list[tuple[int, str, Assignments]] = []
        cells = 0
        for at, (row, mask) in enumerate(zip(rows, seen, strict=True)):
            key = (tuple(row) if row.dtype == object else row.tobytes(), mask.tobytes())
            if key not in known:
                self._budget.check_time()
                known[key], place = len(self._context), examples[at].place
                implied = implied_presence(model, mask)
                completions = None if implied else _completions(model, row, mask)
                self._context.append(context)
                self._clamped.append(len(self._parts) if completions is None else -1)
                if completions is None:
                    with_cells = model.requiring(implied, "a cell with a value is there")
                    self._parts.append(Part(_clamp(with_cells, row, mask, place), place))
                else:
                    waiting.append((known[key], place, completions))
                    cells += completions.size
                if cells > _CELLS_AT_ONCE:
                    self._list(model, waiting)
                    waiting, cells = [], 0
            self._of_example[members[at]] = known[key]
        if waiting:
            self._list(model, waiting)

    def _list(self, model: GroundModel, waiting: Sequence[tuple[int, str, Assignments]]) -> None:
        cases, places, blocks = zip(*waiting, strict=True)
        rows, owner = np.concatenate(blocks), np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
        valid = model.valid(rows)
        for at in np.setdiff1d(owner, owner[valid])[:1]:
            raise _broken(model, blocks[at], places[at])
        rows, kept = rows[valid], owner[valid]
        fixed_only = replace(model, terms=tuple(term for term in model.terms if term.slot is None))
        features, fixed = model.features(rows), fixed_only.score(rows, model.start)
        possible = np.isfinite(fixed + features.sum(axis=1))
        for at in np.setdiff1d(owner, kept[possible])[:1]:
            raise DataError(f"{places[at]}: this example has probability 0, as a factor is minus infinity on it")
        self._listed.append((features[possible], fixed[possible], np.array(cases)[kept[possible]]))

    def cases(self) -> Cases:
        from scipy.sparse import csr_array, vstack

        nothing = csr_array((0, len(self._parts[0].model.start))), np.zeros(0), np.zeros(0, dtype=np.intp)
        features, fixed, owner = zip(nothing, *self._listed, strict=True)
        leader = np.arange(len(self._context))
        leader[list(self._example_of)] = self._of_example[list(self._example_of.values())]
        return Cases(
            self._parts,
            np.array(self._context),
            np.array(self._clamped),
            vstack(features, format="csr"),
            np.concatenate(fixed),
            np.concatenate(owner),
            self._of_example,
            leader if len(set(leader.tolist())) < len(leader) else None,
            tuple(self._doubts),
        )


def _completions(model: GroundModel, row: Assignments, seen: NDArray[np.bool_]) -> Assignments | None:
    if seen.all():
        return row[None, :]
    missing = np.flatnonzero(~seen)
    domains = [model.variables[at].domain for at in missing]
    count = math.prod(domain.size for domain in domains)
    if count > _MOST_COMPLETIONS or count * len(row) > _CELLS_AT_ONCE:
        return None
    rows = np.tile(row, (count, 1))
    for at, domain in zip(missing, domains, strict=True):
        rows[:, at] = domain.lo
    free = [(at, domain.values()) for at, domain in zip(missing, domains, strict=True) if domain.size > 1]
    for (at, _), column in zip(free, grid([values for _, values in free]), strict=True):
        rows[:, at] = column
    return rows


def _clamp(model: GroundModel, row: Assignments, seen: NDArray[np.bool_], place: str) -> GroundModel:
    """The model over the unobserved variables alone."""
    builder = Builder()
    variables: list[n.Var] = []
    images: dict[n.Node, n.Node] = {}
    for variable in model.variables:
        if seen[variable.index]:
            images[variable] = builder.const(int(row[variable.index]))
        else:
            variables.append(n.variable(len(variables), variable.domain))
            images[variable] = variables[-1]
    clamped = over_variables(builder, replace(model, declared={}, outputs={}), variables, images)
    for constraint in clamped.constraints:
        if constraint.node.hi == 0:
            raise DataError(f"{place}: this example breaks the constraint {constraint.origin}")
    return clamped


def _broken(model: GroundModel, completions: Assignments, place: str) -> DataError:
    broken = model.broken(completions[0])
    if len(completions) == 1:
        others = f", and {len(broken) - 1} more" if len(broken) > 1 else ""
        return DataError(f"{place}: this example breaks the constraint {broken[0].origin}{others}")
    always = (c for c in broken if not replace(model, constraints=(c,)).valid(completions).any())
    culprit = next(always, None)
    cause = f"the constraint {culprit.origin}" if culprit else f"a constraint, such as {broken[0].origin}"
    return DataError(f"{place}: whatever its missing values are, this example breaks {cause}")


def _check_shared_params(first: GroundModel, model: GroundModel, place: str) -> None:
    for name, param in model.params.items():
        mine, theirs = param.shape, first.params[name].shape
        if mine.sparse != theirs.sparse or list(map(list, mine.axes)) != list(map(list, theirs.axes)):
            raise DataError(
                f"{place}: the param `{name}` has other index sets here than in the first example; "
                "examples share their params, so index it by sets that do not depend on an example's data"
            )


def _frozen(value: Any) -> Hashable:
    """Equal only for values that mean the same data."""
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype.str, _frozen(value.tolist()) if value.dtype == object else value.tobytes()
    if isinstance(value, Columns):
        return value.headings, _frozen(value.values)
    if isinstance(value, Mapping):
        return dict, tuple((key, _frozen(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        kinds = tuple(map(type, value))
        return (kinds, tuple(value)) if {int, float, str, bool}.issuperset(kinds) else tuple(map(_frozen, value))
    return type(value).__name__, value if isinstance(value, Hashable) else id(value)
