"""The results of learning and of scoring."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from xcd.api import display
from xcd.api.arguments import expect_path
from xcd.api.results import Result, repeatable_report
from xcd.compiler.model import GroundModel
from xcd.dsl.text import PathLike
from xcd.formats.samples import pandas
from xcd.formats.weights import weights_by_name, write_weights

if TYPE_CHECKING:
    from xcd.learning.learner import Learned
    from xcd.learning.standard_errors import WeightErrors
    from xcd.learning.tracker import Step

_SHOWN_FEATURES = 12


@dataclass(frozen=True, eq=False, repr=False)
class LearnedParams(Result):
    """All of a `Fit` but its model."""

    _ground: GroundModel
    _learned: Learned

    @property
    def history(self) -> Sequence[Step]:
        """An entry for each step."""
        return tuple(self._learned.history)

    @property
    def params(self) -> dict[str, NDArray[np.float64]]:
        """Each param's values, as an array over its index sets."""
        return weights_by_name(self._ground, self._learned.theta)

    @property
    def features(self) -> list[dict[str, Any]]:
        """For each param's cell: its weight, and its feature's mean in the data and the model.

        `weight_error` is the weight's standard error or None, and `weight_error_note` says why, or how to read it.
        `standard_error` is that of the mean in the data.
        """
        found, errors = self._learned.features, self._learned.errors
        if found is None or errors is None:
            return []
        columns = {
            "name": found.names,
            "weight": self._learned.theta.tolist(),
            "data": found.data.tolist(),
            "model": found.model.tolist(),
            "standard_error": found.standard_error.tolist(),
            "weight_error": [None if math.isnan(error) else error for error in errors.values.tolist()],
            "weight_error_note": errors.notes,
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def to_pandas(self) -> Any:
        """The table of `features`."""
        return pandas().DataFrame(self.features)

    def save(self, path: PathLike) -> None:
        """Write the weights, for `--params` or `with_params`."""
        expect_path(path)
        how = {key: value for key, value in repeatable_report(self).items() if key != "expectations"}
        write_weights(path, self._ground, self._learned.theta, how)

    def plot(self, path: PathLike | None = None) -> Any:
        """A Matplotlib figure of the learning curve."""
        from xcd.api import plots

        known = [] if self.history[0].log_likelihood is None else [self._likelihood_panel]
        return plots.draw([*known, self._gradient_panel], path)

    def __str__(self) -> str:
        rows, notes = self._table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
        total = len(self._record.get("targets") or self._learned.theta)
        if rows and total > _SHOWN_FEATURES:
            lines.append(f"(the {_SHOWN_FEATURES} that differ most, of {total:,})")
        return "\n".join([self._verdict, *lines, *notes])

    def __repr__(self) -> str:
        return f"<xcd.Fit: {self._verdict}; {self.summary}>"

    def _repr_html_(self) -> str:
        rows, notes = self._table()
        return display.table(repr(self), rows) + "".join(display.preformatted("", note) for note in notes)

    @property
    def _verdict(self) -> str:
        record = self._record
        facts = [f"{record['steps']:,} steps"]
        if "targets_met" in record:
            return f"{facts[0]}, targets {'met' if record['targets_met'] else 'not met'}"
        for prefix, title in ("", "mean"), ("validation_", "validation"):
            if f"{prefix}log_likelihood" in record:
                facts.append(f"{title} log-likelihood {record[f'{prefix}log_likelihood']:.4f}")
            if f"{prefix}log_likelihood_gain" in record:
                facts.append(f"{title} log-likelihood up by about {record[f'{prefix}log_likelihood_gain']:.2f}")
        for prefix, title in ("", "examples"), ("validation_", "held-out examples"):
            if f"{prefix}reproduced" in record:
                facts.append(f"{record[f'{prefix}reproduced']:.1%} of the {title} reproduced")
        if record.get("stopped_early"):
            facts.append(f"stopped early and kept step {record['best_step']}")
        facts += [f"{record[key]:,} {key}" for key in ("samples", "dropped") if record.get(key)]
        return ", ".join(facts)

    def _likelihood_panel(self, axes: Any) -> None:
        steps = [step.step for step in self.history]
        axes.plot(steps, [step.log_likelihood for step in self.history], label="training")
        if "best_step" in self._record:
            axes.plot(steps, [step.validation for step in self.history], label="validation")
            axes.axvline(self._record["best_step"], color="grey", linestyle=":", label="kept")
            axes.legend()
        exact = "log_likelihood" in self._record
        axes.set(xlabel="step", title="mean log-likelihood" if exact else "estimated gain in mean log-likelihood")
        axes.xaxis.get_major_locator().set_params(integer=True)

    def _gradient_panel(self, axes: Any) -> None:
        norms = [step.gradient_norm for step in self.history]
        axes.plot([step.step for step in self.history], norms)
        title = "what new rivals add to the objective" if self._record["rule"] == "margin" else "norm of the gradient"
        axes.set(xlabel="step", title=title, yscale="log" if any(norms) else "linear")
        # The default labels of a log axis are formulas, which these figures do not typeset.
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("{x:g}" if 0 < max(norms) < 10 * min(norms) else "")
        axes.xaxis.get_major_locator().set_params(integer=True)

    def _table(self) -> tuple[list[list[str]], list[str]]:
        """The rows, of which the first is the header, and the notes that go below."""
        if "targets" in self._record:
            pairs = [(name, pair["wanted"], pair["model"]) for name, pair in self._record["targets"].items()]
            shown = _largest(np.array([abs(wanted - got) for _, wanted, got in pairs]))
            return [["target", "wanted", "model"], *([pairs[at][0], *_figures(pairs[at][1:])] for at in shown)], []
        found, errors = self._learned.features, self._learned.errors
        if found is None or errors is None:
            return [], []
        # A feature that never varies in the data has no error of its own to be measured in.
        units = found.standard_error
        shown = _largest(abs(found.data - found.model) / np.where(units > 0, units, units[units > 0].min(initial=1)))
        columns = self._learned.theta, found.data, found.model, found.standard_error
        rows = [["feature", "weight", "data", "model", "data's std. error"]]
        rows += [[found.names[at], *_figures(column[at] for column in columns)] for at in shown]
        if np.isnan(errors.values).all() and len(set(errors.notes)) == 1:
            return rows, [f"no weight has a standard error: {errors.notes[0]}"]
        cells, notes = _error_column(errors, shown)
        if errors.count != self._record["examples"] and not math.isnan(errors.count):
            notes.append(f"the errors take the weighted examples as {errors.count:,.0f} independent ones")
        return [[*row[:2], cell, *row[2:]] for row, cell in zip(rows, cells, strict=True)], notes


def _largest(gaps: NDArray[np.float64]) -> list[int]:
    return sorted(np.argsort(-gaps, kind="stable")[:_SHOWN_FEATURES].tolist())


def _figures(values: Iterable[float]) -> list[str]:
    return [f"{value:.4g}" for value in values]


def _error_column(errors: WeightErrors, shown: Sequence[int]) -> tuple[list[str], list[str]]:
    """The column's cells under its header, and the footnotes that they point to."""
    cells, marks = ["weight's std. error"], dict[str, str]()
    for at in shown:
        value, note = errors.values[at], errors.notes[at]
        cell = "none" if math.isnan(value) else f"{value:.3g}"
        if note is not None:
            cell += " " + marks.setdefault(note, f"({ascii_lowercase[len(marks)]})")
        cells.append(cell)
    return cells, [f"{mark} {note}" for note, mark in marks.items()]


@dataclass(frozen=True, eq=False, repr=False)
class Score(Result):
    """`examples` is their number. `interval`, on the mean, is None if that is exact or the engine gives none."""

    mean_log_likelihood: float
    examples: int
    interval: tuple[float, float] | None
    _each: NDArray[np.float64]

    @property
    def log_likelihoods(self) -> NDArray[np.float64]:
        """One for each example, in their order."""
        return self._each.copy()

    def __str__(self) -> str:
        ends = "" if self.interval is None else ", between {:.6g} and {:.6g}".format(*self.interval)
        count = f"{self.examples:,} example{'' if self.examples == 1 else 's'}"
        return f"mean log-likelihood {self.mean_log_likelihood:.6g}{ends}, over {count}"

    def __repr__(self) -> str:
        return f"<xcd.Score: {self}; {self.summary}>"
