"""Putting a question to an engine, and checking its answer before a user sees it."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from xcd.api.alarm import held_back
from xcd.api.arguments import whole_number
from xcd.api.instance import Instance
from xcd.api.results import Count, Marginals, Samples, Solution
from xcd.api.run import Run
from xcd.compiler.build import TRUE
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import Cell, GroundModel, Origin, Theta
from xcd.compiler.nodes import LogDet, filler_of
from xcd.compiler.shapes import respelt_cell
from xcd.dsl.errors import DataError, Interrupted, NoSolution, OutOfBudget, Unsupported, UsageError, did_you_mean
from xcd.engines import base

if TYPE_CHECKING:
    from xcd.formats.solutions import Assigned

Piece = TypeVar("Piece")
Sink = Callable[[GroundModel, Assignments], None]

# An explanation is a courtesy, so it may not hold back the verdict for long.
_CONFLICT_SECONDS = 20
_CONFLICT_LINES, _LINES_A_STATEMENT = 30, 3
_ROUNDING = 1e-12


def started(instance: Instance, run: Run, solutions: Assigned) -> Run:
    """The run, with valid assignments for its engines to start from."""
    for place, score in zip(solutions.places, instance.ground.score(solutions.rows, instance.theta), strict=True):
        if score == -math.inf:
            raise DataError(f"{place}: this assignment obeys the rules, but a factor gives it a weight of zero")
    return replace(run, settings=replace(run.settings, starts=solutions.rows))


def sample(
    instance: Instance,
    run: Run,
    n: int,
    within: float | None,
    progress: Callable[[int], None] | None,
    distinct: bool | str | Sequence[str],
    sink: Sink | None = None,
) -> Samples:
    """A `sink` takes each batch as it comes, and the result then holds only the last."""
    n = whole_number("the number of samples", n, 1)
    widest = max((max(-variable.lo, variable.hi) for variable in instance.ground.variables), default=0)
    narrow = np.min_scalar_type(-widest - 1) if instance.ground.dtype is not object else np.dtype(object)
    # The batches and the array that joins them are held at once.
    if not sink and 2 * n * len(instance.ground.variables) * narrow.itemsize > run.settings.budget.memory:
        raise OutOfBudget(f"{n:,} samples do not fit in the memory limit; draw them in parts, with different seeds")
    batches: list[base.Draws] = []

    def drawn(batches: Sequence[base.Draws]) -> Samples:
        rows = np.concatenate([batch.rows for batch in batches])
        return Samples(run.record(batches[-1].report, instance), instance.ground, rows)

    with explaining(instance.ground, run), _keeping(batches, drawn):
        ground = instance.ground if within is None else _near_best(instance, run, within)
        done = 0
        if distinct:
            stream = _without_repeats(ground, instance.theta, run, n, distinct)
        else:
            stream = run.choose(ground, instance.theta, "sample", n).sample(instance.theta, n, run.randomness())
        for batch in stream:
            _recheck(ground, batch.rows, batch.report)
            batches.append(replace(batch, rows=batch.rows.astype(narrow, copy=False)))
            if sink:
                del batches[:-1]
                sink(instance.ground, batch.rows)
            done += len(batch.rows)
            if progress:
                progress(done)
    return drawn(batches)


def _without_repeats(
    ground: GroundModel, theta: Theta, run: Run, n: int, distinct: bool | str | Sequence[str]
) -> Iterator[base.Draws]:
    from xcd.api.evidence import identity_nodes
    from xcd.engines.streams.cycle import without_repeats
    from xcd.engines.streams.stream import Setup

    setup = Setup(run.engine, run.settings, theta, list, identity_nodes(ground, distinct))
    return without_repeats(ground, setup, n, run.randomness())


def count(instance: Instance, run: Run) -> Count:
    def counted(found: base.Count) -> Count:
        found = _multiplied(found, instance.ground)
        log_z = None if found.log_z == -math.inf else float(found.log_z)
        return Count(run.record(found.report, instance), instance.ground, log_z, found.count, found.interval)

    try:
        return counted(run.choose(instance.ground, instance.theta, "count").count(instance.theta, run.randomness()))
    except NoSolution:
        report = base.Report("exact" if run.engine == "auto" else run.engine, "exact", "proven to have no solution")
        return counted(base.Count(-math.inf, 0, None, report))
    except (OutOfBudget, Interrupted) as stop:
        stop.partial = counted(stop.partial) if isinstance(stop.partial, base.Count) else None
        raise


def marginals(instance: Instance, run: Run, only: Sequence[str]) -> Marginals:
    ground, cells = instance.ground, _cells(instance.ground, only)

    presences = list(dict.fromkeys(cell.present for cell in cells.values() if cell.present is not TRUE))
    asked = [*(cell.node for cell in cells.values()), *presences]

    def by_name(distributions: Sequence[base.Distribution], sign: int) -> dict[str, dict[object, float]]:
        """An absent cell holds its filler. Its share is taken from that value's, and their errors add."""
        absences = {node: own.get(0, 0.0) for node, own in zip(presences, distributions[len(cells) :], strict=True)}
        shown: dict[str, dict[object, float]] = {name: {} for name in cells}
        for (name, cell), shares in zip(cells.items(), distributions, strict=False):
            absent, filler = absences.get(cell.present, 0.0), 0 if cell.node.real else filler_of(cell.node)
            for value, p in shares.items():
                if absent and (value[0] <= filler <= value[1] if isinstance(value, tuple) else value == filler):
                    p += sign * absent
                    if p <= _ROUNDING * absent:
                        continue
                # Wide integers that differ may be the same real.
                key = value if isinstance(value, tuple) else ground.shown(cell.kind, value)
                shown[name][key] = shown[name].get(key, 0.0) + float(p)
            if absent:
                shown[name][None] = float(absent)
        return shown

    def named(found: base.Marginals) -> Marginals:
        errors = None if found.errors is None else by_name(found.errors, 1)
        if errors:
            certain = (name for name, cell in cells.items() if cell.node.lo == cell.node.hi and cell.present is TRUE)
            errors.update({name: {} for name in certain})
        return Marginals(run.record(found.report, instance), ground, by_name(found.distributions, -1), errors)

    with explaining(ground, run):
        try:
            engine = run.choose(ground, instance.theta, "marginals")
            return named(engine.marginals(instance.theta, asked, run.randomness()))
        except (OutOfBudget, Interrupted) as stop:
            stop.partial = named(stop.partial) if isinstance(stop.partial, base.Marginals) else None
            raise


def best(instance: Instance, run: Run) -> Solution:
    with explaining(instance.ground, run):
        try:
            return _solution(instance, run, _best_of(instance.ground, instance.theta, run))
        except (OutOfBudget, Interrupted) as stop:
            stop.partial = _solution(instance, run, stop.partial) if isinstance(stop.partial, base.Best) else None
            raise


def several_best(instance: Instance, run: Run, k: int) -> list[Solution]:
    from xcd.engines.queries.top import k_best

    k = whole_number("k", k, 1)
    found: list[Solution] = []
    with explaining(instance.ground, run), _keeping(found, list):
        for one in k_best(instance.ground, instance.theta, k, lambda ground: _best_of(ground, instance.theta, run)):
            found.append(_solution(instance, run, one))
    return found


def why_no_solution(ground: GroundModel, run: Run) -> str:
    from xcd.engines.queries.conflict import minimal_conflict

    budget = run.settings.budget.at_most(_CONFLICT_SECONDS)
    try:
        conflict = minimal_conflict(ground, replace(run.settings, budget=budget))
    except (OutOfBudget, Unsupported) as error:
        return f"there is no solution; the conflicting constraints were not found, as {error}"
    if not conflict.origins:
        return "there is no solution of positive weight"
    needed = "and each is needed for that" if conflict.minimal else "and perhaps fewer of them do"
    return "\n  ".join([f"there is no solution: these constraints conflict, {needed}", *_listed(conflict.origins)])


def _listed(origins: Sequence[Origin]) -> list[str]:
    """Of a long list, the first few from each statement."""
    if len(origins) <= _CONFLICT_LINES:
        return list(map(str, origins))
    statements: dict[object, list[Origin]] = {}
    for origin in origins:
        statements.setdefault((origin.name, origin.span), []).append(origin)
    lines: list[str] = []
    for own in list(statements.values())[:_CONFLICT_LINES]:
        lines += map(str, own[:_LINES_A_STATEMENT])
        if len(own) > _LINES_A_STATEMENT:
            lines.append(f"and {len(own) - _LINES_A_STATEMENT:,} more like it")
    others = sum(map(len, list(statements.values())[_CONFLICT_LINES:]))
    return [*lines, f"and {others:,} more"] if others else lines


def _multiplied(found: base.Count, ground: GroundModel) -> base.Count:
    if found.log_z == -math.inf:
        return found
    shift, whole = ground.log_multiplier, ground.multiplier.denominator == 1
    number = found.count * ground.multiplier.numerator if whole and found.count is not None else None
    interval = None if found.interval is None else (found.interval[0] + shift, found.interval[1] + shift)
    return replace(found, log_z=found.log_z + shift, count=number, interval=interval)


def _best_of(ground: GroundModel, theta: Theta, run: Run, must_prove: bool = False) -> base.Best:
    return run.choose(ground, theta, "map", must_prove=must_prove).best(theta, run.randomness(1))


@held_back()
def _solution(instance: Instance, run: Run, found: base.Best) -> Solution:
    rows = found.row.reshape(1, -1)
    _recheck(instance.ground, rows, found.report)
    score = float(instance.ground.score(rows, instance.theta)[0])
    record = run.record(found.report, instance, "time_limit" if run.out_of_time and not found.optimal else None)
    bound = score if found.optimal else None if found.bound is None else max(float(found.bound), score)
    return Solution(record, instance.ground, rows, score, bool(found.optimal), bound)


def _near_best(instance: Instance, run: Run, gap: float) -> GroundModel:
    from xcd.engines.queries.top import within_gap

    if not isinstance(gap, numbers.Real) or not 0 <= gap < math.inf:
        raise UsageError(f"the gap must be a number of at least 0, not {gap!r}")
    # The gap is measured from a proven optimum, which the sampling engine may not be able to give.
    proving = run if run.engine in ("exact", "xor") else replace(run, engine="auto")
    top = _best_of(instance.ground, instance.theta, proving, must_prove=True)
    if not top.optimal:
        run.settings.budget.check_time()
        raise Unsupported("no engine proved the best score of this model, so the gap has nothing to be measured from")
    return within_gap(instance.ground, instance.theta, top.row, gap)


def _cells(ground: GroundModel, only: Sequence[str]) -> dict[str, Cell]:
    """The scalars that `only` names, singly or by their array; all of them if it is empty."""
    blocks = {**ground.declared, **ground.outputs}
    cells: dict[str, Cell] = {}
    for wanted in only or blocks:
        block = blocks.get(wanted.partition("[")[0].strip())
        if block is None:
            hint = did_you_mean(wanted, blocks) or f"it has {', '.join(blocks)}"
            raise UsageError(f"the model has no variable or output `{wanted}`; {hint}")
        found = block.cells()
        if wanted != block.name:
            name = respelt_cell(wanted, found)
            if name not in found:
                raise UsageError(f"there is no cell `{wanted}`; {did_you_mean(name, found) or 'it is out of range'}")
            found = {name: found[name]}
        cells |= found
    return cells


def _recheck(ground: GroundModel, rows: Assignments, report: base.Report) -> None:
    if not ground.valid(rows).all():
        raise AssertionError(f"the {report.engine} engine gave an invalid assignment, which is a bug in xcd")


@contextmanager
def explaining(ground: GroundModel, run: Run) -> Iterator[None]:
    """If there is no solution, the error says which constraints conflict."""
    try:
        yield
    except NoSolution:
        # A kernel of too low a rank rules everything out, unseen by the constraints; the engine says how.
        if any(isinstance(term.value, LogDet) for term in ground.terms):
            raise
        raise NoSolution(why_no_solution(ground, run)) from None


@contextmanager
def _keeping(pieces: list[Piece], whole: Callable[[list[Piece]], object]) -> Iterator[None]:
    """When the work is cut short, what was finished goes with the error."""
    try:
        yield
    except OutOfBudget as stop:
        raise OutOfBudget(str(stop), whole(pieces) if pieces else None) from None
    except KeyboardInterrupt:
        raise Interrupted(whole(pieces) if pieces else None) from None
