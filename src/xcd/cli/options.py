"""The flags that several commands take."""

from __future__ import annotations

import os
import time
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, cast

from xcd.cli.command import Argument, Option

if TYPE_CHECKING:
    from xcd.api.model import Model
    from xcd.api.options import Options
    from xcd.formats.data import DataSource

Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Plot = Annotated[str | None, Option("--plot", metavar="F.png", help="Also draw the result.")]
Output = Annotated[str | None, Option("-o", "--output", metavar="F", help="Write to this file.")]
ReportFile = Annotated[str | None, Option("--report", metavar="F.json", help="Save how the answer was reached.")]
Seed = Annotated[int | None, Option(metavar="S", help="The same seed gives the same bytes.")]


@dataclass(frozen=True)
class ModelFlags:
    model: Annotated[str, Argument(metavar="MODEL", help="An .xcd, .uai or DIMACS .cnf file.")]
    data: Annotated[
        tuple[str, ...], Option(metavar="F", help="F.json for many names, or name=F.csv for one. Repeatable.")
    ] = ()
    define: Annotated[
        tuple[str, ...], Option("-D", metavar="NAME=VALUE", help="One data value; wins over files. Repeatable.")
    ] = ()
    params: Annotated[str | None, Option(metavar="W.json", help="Weights.")] = None
    given: Annotated[tuple[str, ...], Option(metavar="EXPR", help="Evidence: any constraint. Repeatable.")] = ()
    evidence: Annotated[str | None, Option(metavar="F", help="A UAI model's evidence file.")] = None

    @property
    def files(self) -> list[str | None]:
        """Those that define the model, which leaves out the weights."""
        return [self.model, self.evidence, *(_named_file(argument)[1] for argument in self.data)]

    def open(self) -> Model:
        """The model, not yet ground: that waits for a question's budget, or for an example's data."""
        from xcd.api.loading import read_program
        from xcd.api.model import Model
        from xcd.dsl.errors import Source
        from xcd.formats.data import from_definition

        sources = [*map(_data_file, self.data), *map(from_definition, self.define)]
        evidence = tuple(Source("--given", text) for text in self.given)
        return Model(read_program(self.model, sources, self.evidence), self.params, evidence)


@dataclass(frozen=True)
class RunFlags:
    engine: Annotated[str, Option(metavar="NAME", help="auto, exact, xor, smc, mcmc or bp.")] = "auto"
    backend: Annotated[str, Option(metavar="NAME", help="The NP oracle; see `xcd backends`.")] = "auto"
    reuse_cells: Annotated[
        bool, Option("--reuse-cells", help="With xor: keep whole cells. Faster, but samples are not independent.")
    ] = False
    epsilon: Annotated[float, Option(metavar="E", help="With xor: a count is within a factor of 1 + E.")] = 0.8
    delta: Annotated[float, Option(metavar="D", help="With xor: the chance that it is not.")] = 0.05
    seed: Seed = None
    time_limit: Annotated[float | None, Option(metavar="SECONDS", help="Stop, and keep what is finished.")] = None
    memory_limit: Annotated[str | None, Option(metavar="SIZE", help="Such as 2GB; default half the machine's.")] = None
    jobs: Annotated[int, Option(metavar="N", help="Local processes.")] = 1
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask cluster's scheduler.")] = None

    def __post_init__(self) -> None:
        _ = self._started

    @cached_property
    def _started(self) -> float:
        return time.time()

    def options(self) -> Options:
        """As the API takes them, with the time that the command has spent so far taken off the limit."""
        options = cast("Options", asdict(self))
        if self.time_limit is not None and self.time_limit > 0:
            options["time_limit"] = max(1e-9, self._started + self.time_limit - time.time())
        return options


def _data_file(argument: str) -> DataSource:
    from xcd.formats.data import from_json, from_table

    name, path = _named_file(argument)
    return from_json(path) if name is None else from_table(name, path)


def _named_file(argument: str) -> tuple[str | None, str]:
    name, _, path = (part.strip() for part in argument.partition("="))
    return (name, path) if path and name.isidentifier() and not os.path.exists(argument) else (None, argument)
