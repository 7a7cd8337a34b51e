"""The results of learning and of scoring."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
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
        """For each param's cell: its weight, its feature's mean in the data and the model, and the standard error."""
        found = self._learned.features
        if found is None:
            return []
        keys = "name", "weight", "data", "model", "standard_error"
        columns = (column.tolist() for column in (self._learned.theta, found.data, found.model, found.standard_error))
        return [dict(zip(keys, row, strict=True)) for row in zip(found.names, *columns, strict=True)]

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
        rows = self._table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
        total = len(self._record.get("targets") or self._learned.theta)
        if rows and total > _SHOWN_FEATURES:
            lines.append(f"(the {_SHOWN_FEATURES} that differ most, of {total:,})")
        return "\n".join([self._verdict, *lines])

    def __repr__(self) -> str:
        return f"<xcd.Fit: {self._verdict}; {self.summary}>"

    def _repr_html_(self) -> str:
        return display.table(repr(self), self._table())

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

    def _table(self) -> list[list[str]]:
        if "targets" in self._record:
            header = ["target", "wanted", "model"]
            rows: list[tuple[Any, ...]] = [
                (name, pair["wanted"], pair["model"]) for name, pair in self._record["targets"].items()
            ]
            gaps = np.array([abs(wanted - got) for _, wanted, got in rows])
        elif (found := self._learned.features) is not None:
            header = ["feature", "weight", "data", "model", "data's std. error"]
            rows = list(
                zip(found.names, self._learned.theta, found.data, found.model, found.standard_error, strict=True)
            )
            # A feature that never varies in the data has no error of its own to be measured in.
            errors = found.standard_error
            gaps = abs(found.data - found.model) / np.where(errors > 0, errors, errors[errors > 0].min(initial=1))
        else:
            return []
        shown = np.sort(np.argsort(-gaps, kind="stable")[:_SHOWN_FEATURES])
        return [header, *([rows[at][0], *(f"{value:.4g}" for value in rows[at][1:])] for at in shown)]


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
