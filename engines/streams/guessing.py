"""A sample under evidence that is seen for the first time, by rejection, with nothing compiled for that evidence.

Each variable is drawn evenly from what presolve and the evidence leave it. A guess that holds is an exact sample.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator, SeedSequence

from xcd.compiler.domain import Domain
from xcd.compiler.draws import Path
from xcd.compiler.evaluate import Assignments, evaluate
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, Sum, Var
from xcd.compiler.pipeline import presolve
from xcd.compiler.presolve.classes import uniform_members
from xcd.compiler.structure.recognise import structure_of
from xcd.engines.base import Report
from xcd.engines.draws.tree import BinTree
from xcd.engines.exact.rejection.sieve import top_score
from xcd.engines.shared.reports import merged
from xcd.engines.streams.cycle import Cycle
from xcd.engines.streams.stream import Item, Itemiser, Setup

_GUESSES = (48, 512, 4096)
_MOST_CELLS = 1 << 17
_PATHS_AT_ONCE = 256
_REPORT = Report("exact", "exact", "rejection within the evidence", {"method": "rejection"})


class Test(NamedTuple):
    """An integer node must take one of the values `allowed`."""

    subject: Node
    allowed: Domain


class Guesser:
    """`path` has the bins for the next sample. They stay until it is given, whether by a guess or otherwise."""

    def __init__(self, model: GroundModel, setup: Setup, seed: SeedSequence) -> None:
        self._model, self._setup, self._itemiser = model, setup, Itemiser(model, setup)
        self._presolved = presolved = presolve(model, setup.settings.budget, merge=False)
        self._smaller = presolved.model if presolved.steps else model
        self._top = top_score(model.terms, setup.theta)
        self._domains = domains = structure_of(presolved.model).domains
        is_plain = [len(one.intervals) == 1 and max(-one.lo, one.hi) < 2**62 for one in domains]
        self._others = {index: domains[index] for index, plain in enumerate(is_plain) if not plain}
        ends = [(one.lo, one.hi + 1) if plain else (0, 1) for one, plain in zip(domains, is_plain, strict=True)]
        self._lows, self._ends = np.array(ends, dtype=np.int64).reshape(-1, 2).T
        self._images: dict[Node, Node] = {}
        self._random, self._paths = np.random.default_rng(seed), list[Path]()
        self._report = _REPORT

    @staticmethod
    def suits(model: GroundModel, setup: Setup) -> bool:
        is_free = setup.engine in ("auto", "exact") and setup.settings.backend == "auto"
        return is_free and not model.projected and top_score(model.terms, setup.theta) < math.inf

    @property
    def path(self) -> Path:
        if not self._model.draws:
            return ()
        if not self._paths:
            picked = list(self._tree.pick(_PATHS_AT_ONCE, self._random).elements())
            self._paths = [picked[at] for at in self._random.permutation(len(picked))]
            self._report = merged([_REPORT, *self._tree.doubts.values()])
        return self._paths[-1]

    def move_on(self) -> None:
        del self._paths[-1:]

    def guess(self, tests: Sequence[Test], cycle: Cycle, random: Generator) -> Item | None:
        """None if no guess held, which proves nothing."""
        bounds = tests = list(tests)
        if path := self.path:
            pairs = list(zip(self._model.draws, (Domain.between(key, key) for key in path), strict=True))
            bounds = tests + [Test(d.subject, d.values_in(key)) for d, key in pairs if d.absent not in key]
            tests = tests + [Test(draw.key, key) for draw, key in pairs]
        box = self._box(bounds)
        for count in _GUESSES if all(box.values()) else ():
            rows = self._solutions(box, min(count, _MOST_CELLS // (len(self._domains) + 1) + 1), random)
            columns = evaluate([test.subject for test in tests], rows)
            rows = rows[np.all([test.allowed.mask(own) for test, own in zip(tests, columns, strict=True)], axis=0)]
            if self._model.terms and len(rows):
                rows = rows[random.exponential(size=len(rows)) > self._top - self._model.score(rows, self._setup.theta)]
            if len(rows):
                rows = rows if cycle.used else rows[:1]
                for item in self._itemiser(rows, self._report, has_passed=self._smaller is self._model):
                    if item.identity not in cycle.used:
                        return item
        return None

    @cached_property
    def _tree(self) -> BinTree:
        return BinTree(self._model, self._setup.settings, self._setup.theta)

    def _box(self, tests: Sequence[Test]) -> dict[int, Domain]:
        """The domains that are not plain ranges, and those that tests of one variable narrow."""
        box = dict(self._others)
        for subject, allowed in tests:
            if not isinstance(subject, Var):
                continue
            if subject not in self._images:
                self._images[subject] = self._presolved.image([subject])[0]
            image = self._images[subject]
            if isinstance(image, Sum) and len(image.args) == 1:
                allowed = allowed.preimage(image.coefficients[0], image.constant)
                image = image.args[0]
            if isinstance(image, Var):
                box[image.index] = box.get(image.index, self._domains[image.index]) & allowed
        return box

    def _solutions(self, box: dict[int, Domain], count: int, random: Generator) -> Assignments:
        smaller = self._smaller
        rows: Assignments = random.integers(self._lows, self._ends, (count, len(self._lows))).astype(smaller.dtype)
        for index, domain in box.items():
            rows[:, index] = domain.lo if domain.lo == domain.hi else uniform_members(domain, count, random)
        return self._presolved.decode(rows[smaller.valid(rows)], None)
