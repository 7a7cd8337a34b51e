"""A sampler for a test bench: one item a call, each under its own evidence."""

from __future__ import annotations

import functools
import gc
import sys
from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from xcd.api import evidence, questions
from xcd.api.alarm import hard_limit
from xcd.api.arguments import texts
from xcd.api.instance import Instance
from xcd.api.options import Options
from xcd.api.program import Program
from xcd.api.run import open_run
from xcd.compiler.build import Builder
from xcd.compiler.nodes import as_test, conjuncts
from xcd.dsl.errors import NoSolution, Source, UsageError, did_you_mean
from xcd.engines.base import Report
from xcd.engines.streams import cycle
from xcd.engines.streams.guessing import Guesser, Test
from xcd.engines.streams.stream import Item, Setup
from xcd.formats.samples import as_records

# Evidence that guessing serves is compiled only once it has come so often, which is when that pays.
_TIMES_TO_COMPILE = 64
_MOST_COUNTED, _MOST_COMPILED, _MOST_BYTES = 1024, 64, 512 << 20
_SHARE_OF_MEMORY = 4


@dataclass
class _Compiled:
    """The model under one call's evidence, with its soft rules settled."""

    instance: Instance
    source: cycle.Source
    guesser_seed: np.random.SeedSequence
    guesser: Guesser | None = None
    nbytes: int = 0


class Sampler:
    """An endless iterator of samples, each a dict. Make one with `Model.sampler`."""

    def __init__(self, program: Program, instance: Instance, distinct: bool | str | Sequence[str], options: Options):
        if options.jobs != 1 or options.scheduler is not None:
            raise UsageError("a sampler works in this process, so it takes no `jobs` or `scheduler`")
        self._program, self._instance, self._time_limit = program, instance, options.time_limit
        with open_run(replace(options, time_limit=None)) as self._run:
            identity = evidence.identity_nodes(instance.ground, distinct)
        read = functools.partial(as_records, instance.ground)
        self._setup = Setup(self._run.engine, self._run.settings, instance.theta, read, identity)
        self._cycle, self._random = cycle.Cycle(identity), np.random.default_rng(self._run.randomness())
        self._compiled: OrderedDict[Hashable, _Compiled] = OrderedDict()
        self._times: OrderedDict[Hashable, int] = OrderedDict()
        self._calls = self._made_without_evidence = 0
        self._latest: tuple[Report, Instance] | None = None
        self._record: dict[str, Any] = {}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self

    def __next__(self) -> dict[str, Any]:
        return self.next()

    def __repr__(self) -> str:
        return f"<xcd.Sampler of {self._program.name}: {self._calls:,} items so far>"

    @property
    def report(self) -> dict[str, Any]:
        """How the latest item was reached, with its `guarantee`; empty before the first."""
        return dict(self._record)

    def next(
        self, /, *, given: str | Sequence[str] = (), without: str | Sequence[str] = (), **values: Any
    ) -> dict[str, Any]:
        """One sample. For this call only, `values` and `given` are evidence, and the rules named `without` are off."""
        key: tuple[Any, ...] = ((), (), ())
        if given or without or values:
            given, without = texts("evidence", given, "x[1] == 3"), texts("`without`", without, "page")
            values = {name: list(v) if isinstance(v, Iterator) else v for name, v in values.items()}
            key = tuple(without), tuple(given), tuple([(name, evidence.frozen(v)) for name, v in values.items()])
        if self._time_limit is None:
            item, instance = self._item(key, values)
        else:
            with hard_limit(self._time_limit):
                item, instance = self._item(key, values)
        self._cycle.take(item)
        self._calls += 1
        if self._latest is None or item.report is not self._latest[0] or instance is not self._latest[1]:
            self._latest, self._record = (item.report, instance), self._run.record(item.report, instance)
        record: dict[str, Any] = item.value
        return record

    def _item(self, key: tuple[Any, ...], values: dict[str, Any]) -> tuple[Item, Instance]:
        if compiled := self._compiled.get(key):
            self._compiled.move_to_end(key)
            return self._from(compiled), compiled.instance
        without, given, _ = key
        tests = [
            test for name, value in values.items() for test in evidence.tests_of(self._instance.ground, name, value)
        ]
        for text in given:
            tests += (Test(*as_test(part)) for part in conjuncts([self._program.condition(Source("<given>", text))]))
        times = self._times[key] = self._times.pop(key, 0) + 1
        if len(self._times) > _MOST_COUNTED:
            self._times.popitem(last=False)
        if tests and times < _TIMES_TO_COMPILE and Guesser.suits(self._instance.ground, self._setup):
            state = self._random.bit_generator.state
            try:
                return self._guessed(key, tests)
            except NoSolution:
                self._random.bit_generator.state = state
                raise
        compiled = self._compile(without, tests)
        item = self._from(compiled)
        self._keep(key, compiled)
        return item, compiled.instance

    def _guessed(self, key: tuple[Any, ...], tests: list[Test]) -> tuple[Item, Instance]:
        """A guess that holds shows that the evidence costs no soft rule and no bin."""
        plain_key = key[0], (), ()
        plain = self._compiled.get(plain_key) or self._compile(key[0], [])
        if plain.guesser is None:
            with questions.explaining(plain.instance.ground, self._run):
                plain.guesser = Guesser(plain.instance.ground, self._setup, plain.guesser_seed)
            self._keep(plain_key, plain)
        self._compiled.move_to_end(plain_key)
        item, instance = plain.guesser.guess(tests, self._cycle, self._random), plain.instance
        if item is None:
            compiled = self._compile(key[0], tests)
            instance = compiled.instance
            item = self._from(compiled, plain.guesser.path if instance.dropped == plain.instance.dropped else ())
            self._keep(key, compiled)
        plain.guesser.move_on()
        return item, instance

    def _from(self, compiled: _Compiled, path: tuple[int, ...] = ()) -> Item:
        try:
            return compiled.source.next(self._cycle, path)
        except NoSolution:
            with questions.explaining(compiled.instance.ground, self._run):
                raise

    def _compile(self, without: Sequence[str], tests: Sequence[Test]) -> _Compiled:
        names, builder = self._program.rule_names, Builder()
        for name in set(without) - set(names):
            hint = did_you_mean(name, names) or f"its named rules are: {', '.join(names) or 'none'}"
            raise UsageError(f"the model has no rule called `{name}`; {hint}")
        ground = self._instance.ground.without(without)
        ground = ground.requiring((builder.within(*test) for test in tests), "the evidence of this call")
        instance = replace(self._instance, ground=ground).settled(self._run.settings)
        # A call that fails must change no later item, so no seed depends on whether there was one.
        self._made_without_evidence += not tests
        seed = self._run.randomness(1, self._calls) if tests else self._run.randomness(2, self._made_without_evidence)
        return _Compiled(instance, cycle.Source(instance.ground, self._setup, seed), seed.spawn(1)[0])

    def _keep(self, key: Hashable, compiled: _Compiled) -> None:
        """What was used longest ago makes room."""
        compiled.nbytes, self._compiled[key] = _footprint(compiled), compiled
        self._times.pop(key, None)
        room = min(_MOST_BYTES, self._run.settings.budget.memory // _SHARE_OF_MEMORY)
        while len(self._compiled) > 1:
            if len(self._compiled) <= _MOST_COMPILED and sum(one.nbytes for one in self._compiled.values()) <= room:
                break
            self._compiled.popitem(last=False)


def _footprint(root: object) -> int:
    """The bytes of all that an object holds, some of which others may hold too."""
    seen, pending, total = {id(root)}, [root], 0
    while pending:
        part = pending.pop()
        total += max(sys.getsizeof(part), part.nbytes if isinstance(part, np.ndarray) else 0)
        for held in gc.get_referents(part):
            if id(held) not in seen and not isinstance(held, type | ModuleType | FunctionType):
                seen.add(id(held))
                pending.append(held)
    return total
