"""Wanted marginals as a likelihood: each wanted value is an example that observes one cell and nothing else."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.build import FALSE, TRUE, Builder
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import Cell, Constraint, GroundModel, Origin, Theta
from xcd.compiler.nodes import Node
from xcd.dsl.errors import DataError, NoSolution, did_you_mean
from xcd.engines.base import Report, Settings
from xcd.engines.choose import choose
from xcd.engines.draws.engine import choose_under_draws
from xcd.engines.draws.tree import BinTree, given
from xcd.formats.values import Text, as_cells, describe, not_among
from xcd.learning.bins import paths_with
from xcd.learning.cases import Cases, Part
from xcd.learning.expectations import open_engines
from xcd.learning.many_targets import rule_for
from xcd.learning.objective import Objective, weigh
from xcd.learning.options import FitOptions
from xcd.learning.rule import Method

# Shares typed as 0.33, 0.33, 0.33 are taken to be whole.
_ROUNDING = 0.0101
# Wanted shares are not noisy, so the penalty is there only to keep the weights finite.
DEFAULT_L2 = 1e-6
_EXACT_MISS, _SAMPLED_MISS = 0.002, 0.03
# Up to so many wanted values each get a sampling engine of their own, which finds them however rare they are.
_MOST_ENGINES = 32


@dataclass(frozen=True)
class Target:
    """`event` should hold with probability `share`."""

    name: str
    event: Node
    share: float
    is_named: bool = True


def read_targets(document: Any, place: str, model: GroundModel, settings: Settings) -> list[Target]:
    """From `{"op": {"add": 0.5, ...}}`, as `xcd marginals` writes it. Values that are left out share what is left."""
    cells = {name: cell for block in model.blocks for name, cell in block.cells().items()}
    if isinstance(document, Mapping) and "marginals" in document and "marginals" not in cells:
        document = document["marginals"]
    if not isinstance(document, Mapping) or not document:
        raise DataError(f'{place}: expected targets such as {{"op": {{"add": 0.5}}}}, found {describe(document)}')
    builder = Builder()
    targets: list[Target] = []
    for name, shares in document.items():
        if name not in cells:
            first = next((cell for cell in cells if cell.partition("[")[0] == name), None)
            hint = f"name one cell, such as `{first}`" if first else did_you_mean(str(name), cells)
            raise DataError(f"{place}: the model has no variable or output `{name}`{f'; {hint}' if hint else ''}")
        targets += _of_cell(builder, model, settings, name, cells[name], shares, f"{place}: `{name}`")
    return targets


def _of_cell(
    builder: Builder, model: GroundModel, settings: Settings, name: str, cell: Cell, shares: Any, place: str
) -> Iterator[Target]:
    node, kind, present = cell
    if not isinstance(shares, Mapping) or not shares:
        raise DataError(f"{place}: expected an object from values to their shares, found {describe(shares)}")
    if node.real:
        raise DataError(f"{place}: this is a real; give targets for an integer, a label or a truth value")
    wanted = as_cells(list(shares.values()), "real", lambda _: place)
    total = float(wanted.values.sum())
    if not wanted.given.all():
        raise DataError(f"{place}: a share is null; give a number, or leave the value out")
    if (wanted.values < 0).any() or total > 1 + _ROUNDING:
        raise DataError(f"{place}: shares must be numbers from 0 up whose sum is at most 1; theirs is {total:g}")
    # As in marginals, null is the share of the cell's being absent.
    absent = [key for key in shares if key in (None, "null") and present is not TRUE]
    keys = [key for key in shares if key not in absent]
    if kind == "label":
        for label in set(keys) - set(model.labels):
            raise DataError(f"{place}: {not_among(label, model.labels)}")
        values = [model.labels.index(label) for label in keys]
    else:
        read = as_cells([Text(key) if isinstance(key, str) else key for key in keys], kind, lambda _: place)
        values = [int(value) for value in read.values]
    if len(set(values)) < len(values):
        raise DataError(f"{place}: a value is given twice")
    events = {key: ("null", builder.negation(present)) for key in absent}
    for key, value in zip(keys, values, strict=True):
        shown, event = str(model.shown(kind, value)), builder.conjunction([present, builder.equals(node, value)])
        events[key] = shown.lower() if kind == "bool" else shown, event
    named = builder.conjunction([present, builder.within(node, Domain.of(values))])
    others = builder.negation(builder.disjunction([named, *(events[key][1] for key in absent)]))
    whole = total > 1 - 1e-6 or (total >= 1 - _ROUNDING and _solution(model, others, settings) is None)
    for key, share in zip(shares, wanted.values / (total if whole else 1), strict=True):
        yield Target(f"{name} = {events[key][0]}", events[key][1], share)
    if not whole:
        yield Target(f"{name} = any other value", others, 1 - total, is_named=False)


def as_objective(
    model: GroundModel,
    targets: Sequence[Target],
    start: Theta,
    options: FitOptions,
    engine: str,
    settings: Settings,
    seed: SeedSequence,
) -> tuple[Objective, Method | None]:
    """With its own method, if it has one. A value that no solution has is left out, and so shows as missed."""
    wanted, parts = [target for target in targets if target.share], [Part(model)]
    is_default = not options.baseline and options.rule != "paper" and engine != "bp"
    if len(wanted) > _MOST_ENGINES and is_default and len(start) and not model.draws:
        source = open_engines(engine, parts, settings, start)
        if not source.exact(start):
            rule = rule_for([target.event for target in wanted], lambda event: _solution(model, event, settings))
            return _weighed(parts, wanted, start, options, seed), Method(rule, source)
    possible = [target for target in wanted if _solution(model, target.event, settings) is not None]
    if not possible:
        raise DataError(f"the targets cannot be met: no solution has {targets[0].name}, or any other wanted value")
    if model.draws:
        return _under_draws(model, possible, start, options, settings, seed), None
    parts += [Part(_given(model, target.event), target.name) for target in possible]
    return _weighed(parts, possible, start, options, seed), None


def _under_draws(
    model: GroundModel,
    targets: Sequence[Target],
    start: Theta,
    options: FitOptions,
    settings: Settings,
    seed: SeedSequence,
) -> Objective:
    """Each target is a mixture over the bins that it can come with."""
    from scipy.sparse import csr_array

    tree = BinTree(model, settings, start)
    ways = [(at, path) for at, one in enumerate(targets) for path in paths_with(tree, [one.event], one.name)]
    contexts = {path: at for at, path in enumerate(dict.fromkeys(path for _, path in ways))}
    parts = [Part(given(model, path), log_chance=tree.log_chance(path)) for path in contexts]
    parts += [Part(_given(parts[contexts[path]].model, targets[at].event), targets[at].name) for at, path in ways]
    context, clamped = np.array([contexts[path] for _, path in ways]), np.arange(len(ways)) + len(contexts)
    _, firsts, owners = np.unique([at for at, _ in ways], return_index=True, return_inverse=True)
    no_rows = csr_array((0, len(start))), np.zeros(0), np.zeros(0, dtype=np.intp)
    leader = firsts[owners] if len(firsts) < len(ways) else None
    cases = Cases(parts, context, clamped, *no_rows, firsts, leader, tuple(tree.doubts.values()))
    shares = np.array([targets[ways[first][0]].share for first in firsts])
    return replace(weigh(cases, shares, None, start, options, seed), size=math.inf)


def _weighed(
    parts: Sequence[Part], targets: Sequence[Target], start: Theta, options: FitOptions, seed: SeedSequence
) -> Objective:
    """A case for each target. The parts after the first, if there are any, are the model given each."""
    from scipy.sparse import csr_array

    each, nothing = np.arange(len(targets)), np.zeros(0, dtype=np.intp)
    clamped = each + 1 if len(parts) > 1 else 0 * each
    cases = Cases(parts, 0 * each, clamped, csr_array((0, len(start))), np.zeros(0), nothing, each)
    shares = np.array([target.share for target in targets])
    return replace(weigh(cases, shares, None, start, options, seed), size=math.inf)


def achieved(
    model: GroundModel, targets: Sequence[Target], theta: Theta, engine: str, settings: Settings, seed: SeedSequence
) -> list[float]:
    """The share that each target's event has under `theta`."""
    events = [target.event for target in targets]
    marginals = choose_under_draws(engine, model, settings, "marginals", theta).marginals(theta, events, seed)
    return [float(distribution.get(1, 0.0)) for distribution in marginals.distributions]


def with_verdict(report: Report, targets: Sequence[Target], shares: Sequence[float], options: FitOptions) -> Report:
    """A fit's report, saying whether the `shares` that it achieved meet the targets."""
    pairs, exact = list(zip(targets, shares, strict=True)), report.guarantee == "exact"
    # A value that the user named goes before the rest of its cell, which is off by as much.
    worst, got = max(reversed(pairs), key=lambda pair: (round(abs(pair[1] - pair[0].share), 9), pair[0].is_named))
    met = bool(abs(got - worst.share) <= (_EXACT_MISS if exact else _SAMPLED_MISS))
    table = {target.name: {"wanted": float(target.share), "model": share} for target, share in pairs}
    report = replace(report, details={**report.details, "targets_met": met, "targets": table})
    if met:
        return report
    verdict = "cannot be met" if exact and options.l2 <= DEFAULT_L2 and not options.l1 else "were not met"
    warning = (
        f"the targets {verdict} with these constraints and params: "
        f"{worst.name} should have {worst.share:.4g}, and the nearest fit gives it {got:.4g}"
    )
    return replace(report, warnings=(*report.warnings, warning))


def _given(model: GroundModel, event: Node) -> GroundModel:
    return replace(model, constraints=(*model.constraints, Constraint(event, Origin("a target"))))


def _solution(model: GroundModel, event: Node, settings: Settings) -> Assignments | None:
    """One that has an event, or None if there is none."""
    if event is FALSE:
        return None
    engine = choose("auto", replace(_given(model, event), terms=()), settings, "map", model.start)
    try:
        return engine.best(model.start, SeedSequence(0)).row
    except NoSolution:
        return None
