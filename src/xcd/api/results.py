"""The answers to a model's questions."""

from __future__ import annotations

import copy
import io
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

from numpy.typing import NDArray

from xcd.api import display
from xcd.api.arguments import expect_path
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel
from xcd.dsl.errors import UsageError, did_you_mean
from xcd.dsl.text import PathLike
from xcd.formats.atomic import atomic_write
from xcd.formats.samples import as_arrays, as_frame, as_records, pandas, write_samples

_FORMAT_OF_SUFFIX = {".csv": "csv", ".jsonl": "jsonl", ".json": "jsonl", ".ndjson": "jsonl", ".txt": "table"}
_UNREPEATABLE = ("seconds", "seed", "oracle_calls", "traces")

Item = TypeVar("Item")
Stop = Literal["time_limit", "budget", "interrupt", "steps", "validation", "precision"]


class _UnknownName(UsageError, KeyError):
    __str__ = UsageError.__str__


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    _record: Mapping[str, Any]

    @property
    def engine(self) -> str:
        return str(self._record["engine"])

    @property
    def guarantee(self) -> str:
        """`exact`, `bounded` (a proven factor at a stated confidence) or `estimate`."""
        return str(self._record["guarantee"])

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(self._record["warnings"])

    @property
    def report(self) -> dict[str, Any]:
        """How the answer was reached: the method, seed, time, oracle calls, XORs and diagnostics."""
        return copy.deepcopy(dict(self._record))

    @property
    def stopped(self) -> Stop | None:
        """Why the work ended before it was done, or None if it was done."""
        return self._record.get("stopped")

    @property
    def summary(self) -> str:
        """One line with the engine, its guarantee and its method."""
        return f"engine {self.engine}, guarantee {self.guarantee}: {self._record['method']}"


def repeatable_report(result: Result) -> dict[str, Any]:
    """The part of a report that may go to standard output, where the same seed must give the same bytes."""
    return {key: value for key, value in result._record.items() if key not in _UNREPEATABLE}


def stopped_by(result: Result, cause: Stop) -> Result:
    return replace(result, _record={**result._record, "stopped": cause})


@dataclass(frozen=True, eq=False, repr=False)
class Samples(Result):
    """`samples["x"]` is an array whose first axis is the samples; iterating gives a dict for each."""

    _ground: GroundModel
    _rows: Assignments

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(as_records(self._ground, self._rows))

    def __contains__(self, name: object) -> bool:
        return name in self._arrays

    def __getitem__(self, name: str) -> NDArray[Any]:
        return _named(self._arrays, name).copy()

    def to_pandas(self) -> Any:
        """A row for each sample, with the columns of the CSV form."""
        return as_frame(self._ground, self._rows)

    def save(self, path: PathLike, format: str | None = None) -> None:
        """Write `jsonl`, `csv` or `table`; by default, what the extension says."""
        expect_path(path)
        with atomic_write(path) as stream:
            write_samples(stream, self._ground, self._rows, format or format_of(path))

    def plot(self, path: PathLike | None = None) -> Any:
        """A Matplotlib figure of the first samples, the scalars' histograms and any chains' traces."""
        from xcd.api import plots

        return plots.samples(self._ground, self._rows, self._record, path)

    def __str__(self) -> str:
        return _grids(self._ground, self._rows)

    def __repr__(self) -> str:
        return f"<xcd.Samples: {len(self)} of {', '.join(self._ground.declared)}; {self.summary}>"

    def _repr_html_(self) -> str:
        return display.preformatted(repr(self), _grids(self._ground, self._rows[: display.SHOWN_SAMPLES]))

    @cached_property
    def _arrays(self) -> dict[str, NDArray[Any]]:
        return as_arrays(self._ground, self._rows)


@dataclass(frozen=True, eq=False, repr=False)
class Count(Result):
    """`log_z` is None if Z is 0, `count` if some weight is not 1, and `interval` (on log Z) if the answer is exact."""

    _ground: GroundModel
    log_z: float | None
    count: int | None
    interval: tuple[float, float] | None

    def __str__(self) -> str:
        if self.log_z is None:
            return "0"
        if self.interval is None:
            return f"log Z = {self.log_z:.12g}" if self.count is None else display.digits(self.count)
        low, high = self.interval
        lines = [f"log Z = {self.log_z:.6g}, between {low:.6g} and {high:.6g}"]
        if self.count is not None:
            lines.insert(0, "about {}, between {} and {}".format(*map(_power, (self.log_z, low, high))))
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<xcd.Count: {'; '.join(str(self).splitlines())}; {self.summary}>"


@dataclass(frozen=True, eq=False, repr=False)
class Marginals(Result):
    """`marginals["duty[Ana,1]"]` maps values to probabilities; a bin of a wide domain is a pair of its ends."""

    _ground: GroundModel
    _shares: Mapping[str, Mapping[Any, float]]
    _errors: Mapping[str, Mapping[Any, float]] | None = None

    @property
    def marginals(self) -> dict[str, dict[Any, float]]:
        return {name: self[name] for name in self}

    @property
    def errors(self) -> dict[str, dict[Any, float]] | None:
        """The standard error of each probability, in the form of `marginals`; None unless some come from draws."""
        if self._errors is None:
            return None
        return {name: {value: self._errors[name].get(value, 0.0) for value in self[name]} for name in self}

    def _lines(self) -> list[tuple[str, str]]:
        errors = self._errors or {}
        return [(name, display.shares(shares, errors.get(name, {}))) for name, shares in self._shares.items()]

    def __len__(self) -> int:
        return len(self._shares)

    def __iter__(self) -> Iterator[str]:
        return iter(self._shares)

    def __getitem__(self, name: str) -> dict[Any, float]:
        return dict(_named(self._shares, name))

    def to_pandas(self) -> Any:
        """The columns `name`, `value` and `probability`."""
        rows = [(name, value, p) for name, shares in self._shares.items() for value, p in shares.items()]
        return pandas().DataFrame(rows, columns=["name", "value", "probability"])

    def plot(self, path: PathLike | None = None) -> Any:
        """A Matplotlib figure: a heat map for each array and bars for each scalar."""
        from xcd.api import plots

        return plots.marginals(self._ground, self._shares, path)

    def __str__(self) -> str:
        width = max(map(len, self._shares), default=0)
        return "\n".join(f"{name:{width}}  {shares}" for name, shares in self._lines())

    def __repr__(self) -> str:
        return f"<xcd.Marginals of {len(self)} values; {self.summary}>"

    def _repr_html_(self) -> str:
        return display.table(repr(self), self._lines())


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Result):
    """`optimal` says that it is proven that no solution scores higher, other than those listed before this one.

    `bound` is a score that it is proven that none of those exceeds, or None if no such score is known.
    """

    _ground: GroundModel
    _rows: Assignments
    score: float
    optimal: bool
    bound: float | None = None

    @property
    def gap(self) -> float | None:
        """The most by which another solution can score higher."""
        return None if self.bound is None else self.bound - self.score

    @property
    def assignment(self) -> dict[str, Any]:
        """The variables and outputs, as a line of JSON Lines has them."""
        return as_records(self._ground, self._rows)[0]

    def __getitem__(self, name: str) -> Any:
        return _named(as_arrays(self._ground, self._rows), name)[0]

    def to_pandas(self) -> Any:
        return as_frame(self._ground, self._rows)

    def __str__(self) -> str:
        return f"{self._verdict}\n{_grids(self._ground, self._rows)}"

    def __repr__(self) -> str:
        return f"<xcd.Solution: {self._verdict}; {self.summary}>"

    def _repr_html_(self) -> str:
        return display.preformatted(repr(self), _grids(self._ground, self._rows))

    @property
    def _verdict(self) -> str:
        verdict = f"score {self.score:.12g}, {'optimal' if self.optimal else 'not proven optimal'}"
        return (
            verdict if self.optimal or self.gap is None else f"{verdict}; bound {self.bound:.12g}, gap {self.gap:.6g}"
        )


def format_of(path: PathLike) -> str:
    suffix = Path(path).suffix.lower()
    if suffix and suffix not in _FORMAT_OF_SUFFIX:
        raise UsageError(f"{path}: the extension is not .jsonl, .csv or .txt, so name the format")
    return _FORMAT_OF_SUFFIX.get(suffix, "jsonl")


def _named(items: Mapping[str, Item], name: object) -> Item:
    if isinstance(name, str) and name in items:
        return items[name]
    hint = did_you_mean(name, items) if isinstance(name, str) else None
    hint = hint or f"it is indexed by name, as in {next(iter(items), None)!r}"
    raise _UnknownName(f"this result has nothing called {name!r}; {hint}")


def _grids(ground: GroundModel, rows: Assignments) -> str:
    stream = io.StringIO()
    write_samples(stream, ground, rows, "table")
    return stream.getvalue().rstrip("\n")


def _power(log: float) -> str:
    """The exponential of `log` to four digits, however far beyond a double it is."""
    if abs(log) < 700 or not math.isfinite(log):
        return f"{math.exp(log):.4g}"
    exponent, rest = divmod(log / math.log(10), 1)
    return f"{10**rest:.3f}e+{exponent:.0f}"
