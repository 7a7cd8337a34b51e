"""The flags that several commands take. A group of flags reaches its command as one argument."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from click import argument, option

from xcd.api.options import OPTION_NAMES, Options

if TYPE_CHECKING:
    from xcd.api.model import Model
    from xcd.formats.data import DataSource

Callback = Callable[..., None]

json_flag = option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
plot_flag = option("--plot", metavar="F.png", help="Also draw the result.")
output_flag = option("-o", "--output", metavar="F", help="Write to this file.")
report_flag = option("--report", metavar="F.json", help="Save how the answer was reached.")
seed_flag = option("--seed", type=int, metavar="S", help="The same seed gives the same bytes.")
_time_flag = option("--time-limit", type=float, metavar="SECONDS", help="Stop, and keep what is finished.")
_memory_flag = option("--memory-limit", metavar="SIZE", help="Such as 2GB; default half the machine's.")


@dataclass(frozen=True)
class TimedOptions:
    """A command's options. Its time limit counts from its start, over all that it asks of the API."""

    given: Options
    started: float

    def left(self) -> Options:
        return self.given.after(time.time() - self.started)

    def keywords(self) -> dict[str, Any]:
        return asdict(self.left())


@dataclass(frozen=True)
class ModelFlags:
    model: str
    data: tuple[str, ...]
    define: tuple[str, ...]
    params: str | None
    given: tuple[str, ...]
    evidence: str | None

    @property
    def files(self) -> list[str | None]:
        """Those that define the model, which leaves out the weights."""
        return [self.model, self.evidence, *(_named_file(text)[1] for text in self.data)]

    def open(self, options: Options) -> Model:
        """The model, read within the time limit and not yet ground."""
        from xcd.api.alarm import hard_limit
        from xcd.api.loading import open_model
        from xcd.dsl.errors import Source
        from xcd.formats.data import from_definition

        with hard_limit(options.time_limit):
            sources = [*map(_data_file, self.data), *map(from_definition, self.define)]
            given = [Source("--given", text) for text in self.given]
            return open_model(self.model, sources, self.evidence, self.params, given)


def model_flags(command: Callback) -> Callback:
    """Gives a command `source`, a `ModelFlags`."""

    @argument("model")
    @option("--data", multiple=True, metavar="F", help="F.json for many names, or name=F.csv for one. Repeatable.")
    @option("-D", "define", multiple=True, metavar="NAME=VALUE", help="One data value; wins over files. Repeatable.")
    @option("--params", metavar="W.json", help="Weights.")
    @option("--given", multiple=True, metavar="EXPR", help="Evidence: any constraint. Repeatable.")
    @option("--evidence", metavar="F", help="A UAI model's evidence file.")
    @functools.wraps(command)
    def gathered(**flags: Any) -> None:
        own = {name: flags.pop(name) for name in ("model", "data", "define", "params", "given", "evidence")}
        command(source=ModelFlags(**own), **flags)

    # Click has no help for an argument, so it follows the command's first line.
    summary, _, rest = (command.__doc__ or "").partition("\n")
    gathered.__doc__ = f"{summary}\n\n    MODEL: An .xcd, .uai or DIMACS .cnf file.\n{rest}"
    return gathered


def run_flags(command: Callback) -> Callback:
    """Gives a command `options`, a `TimedOptions`."""

    @option("--engine", default=Options.engine, metavar="NAME", help="auto, exact, xor, buckets, smc, mcmc or bp.")
    @option("--backend", default=Options.backend, metavar="NAME", help="The NP oracle; see `xcd backends`.")
    @option("--reuse-cells", is_flag=True, help="With xor: keep whole cells. Faster, but samples are not independent.")
    @option("--epsilon", default=Options.epsilon, metavar="E", help="A bounded count is within a factor of 1 + E.")
    @option("--delta", default=Options.delta, metavar="D", help="The chance that it is not.")
    @seed_flag
    @_time_flag
    @_memory_flag
    @option("--jobs", default=Options.jobs, metavar="N", help="Local processes.")
    @option("--scheduler", metavar="ADDRESS", help="A Dask cluster's scheduler.")
    @functools.wraps(command)
    def gathered(**flags: Any) -> None:
        from xcd.api.memory_watch import memory_watched

        started = time.time()
        given = Options(**{name: flags.pop(name) for name in OPTION_NAMES})
        with memory_watched(given.memory_limit):
            command(options=TimedOptions(given, started), **flags)

    return gathered


def limit_flags(command: Callback) -> Callback:
    """Runs a command that asks no engine under the hard limits."""

    @_time_flag
    @_memory_flag
    @functools.wraps(command)
    def limited(time_limit: float | None, memory_limit: str | None, **flags: Any) -> None:
        from xcd.api.alarm import hard_limit
        from xcd.api.memory_watch import memory_watched

        options = Options(time_limit=time_limit, memory_limit=memory_limit)
        with hard_limit(options.time_limit), memory_watched(options.memory_limit):
            command(**flags)

    return limited


def _data_file(text: str) -> DataSource:
    from xcd.formats.data import from_json, from_table

    name, path = _named_file(text)
    return from_json(path) if name is None else from_table(name, path)


def _named_file(text: str) -> tuple[str | None, str]:
    name, _, path = (part.strip() for part in text.partition("="))
    return (name, path) if path and name.isidentifier() and not os.path.exists(text) else (None, text)
