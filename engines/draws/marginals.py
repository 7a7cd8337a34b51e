"""Marginals under draws, as a mixture of those given each path of bins."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.build import TRUE
from xcd.compiler.draws import Path
from xcd.compiler.model import GroundModel, Origin, Term, Theta
from xcd.compiler.nodes import Node
from xcd.dsl.errors import Unsupported
from xcd.engines.base import Distribution, Marginals, Settings
from xcd.engines.choose import choose
from xcd.engines.draws.completion import seconds_to_compile
from xcd.engines.draws.tree import MOST_LISTED, BinTree, given
from xcd.engines.shared.reports import merged
from xcd.engines.shared.tally import rebinned

_MOST_TESTS = 20_000
_MOST_SECONDS, _FEW_ENGINES = 3.0, 16
_FEW_PATHS = 3
# A probability below this may have lost digits.
_LEAST_TRUSTED = 1e-100


class MixedMarginals:
    """Raises `Unsupported` if that would take too many engines."""

    def __init__(self, name: str, model: GroundModel, settings: Settings, theta: Theta, seed: SeedSequence) -> None:
        self._name, self._model, self._settings, self._theta, self._seed = name, model, settings, theta, seed
        self._engines_left = max(_FEW_ENGINES, _MOST_SECONDS / seconds_to_compile(model))

    def of(self, nodes: Sequence[Node], tree: BinTree) -> Marginals:
        with tree.asking():
            chances = {path: math.exp(tree.log_chance(path)) for path in tree.paths(_MOST_TESTS)}
        pieces = [(share, self._ask(model, nodes)) for share, model in list(self._pieces(chances))]
        shares: list[Distribution] = [{} for _ in nodes]
        variances: list[Distribution] = [{} for _ in nodes]
        for share, found in pieces:
            for total, own in zip(shares, found.distributions, strict=True):
                total.update({value: total.get(value, 0.0) + share * p for value, p in own.items()})
            for total, own in zip(variances, found.errors or (), strict=False):
                total.update({value: total.get(value, 0.0) + (share * error) ** 2 for value, error in own.items()})
        report = merged([*(found.report for _, found in pieces), *tree.doubts.values()])
        errors = None
        if any(found.errors for _, found in pieces):
            summed = (rebinned(own) if own else {} for own in variances)
            errors = [{value: math.sqrt(variance) for value, variance in own.items()} for own in summed]
        report = replace(report, method=f"{len(chances):,} outcomes of the draws, by {pieces[0][1].report.method}")
        return Marginals([rebinned(total) for total in shares], report, errors)

    def _pieces(self, chances: Mapping[Path, float]) -> Iterator[tuple[float, GroundModel]]:
        """Models with no draws, and their shares of the mixture. The last draw is a factor wherever it can be."""
        siblings: dict[Path, dict[int, float]] = {}
        for path, chance in chances.items():
            siblings.setdefault(path[:-1], {})[path[-1]] = chance
        self._spend(len(siblings))
        for parent, own in siblings.items():
            if len(own) > _FEW_PATHS and (model := self._reweighed(given(self._model, parent), own)):
                yield math.fsum(own.values()), model
            else:
                self._spend(len(own) - 1)
                yield from ((chance, given(self._model, (*parent, key))) for key, chance in own.items())

    def _reweighed(self, model: GroundModel, wanted: Mapping[int, float]) -> GroundModel | None:
        """The model with a factor that gives the bins of its one draw the wanted odds."""
        key, model = model.draws[0].key, replace(model, draws=())
        if key.width > MOST_LISTED or not all(wanted.values()):
            return None
        found = self._ask(model, [key])
        natural = found.distributions[0]
        if found.report.guarantee != "exact" or natural.keys() != wanted.keys():
            return None
        if min(natural.values()) < _LEAST_TRUSTED:
            return None
        table = np.zeros(key.width)
        for value, chance in wanted.items():
            table[value - key.lo] = math.log(chance) - math.log(natural[value])
        return replace(model, terms=(*model.terms, Term((key,), table, None, TRUE, Origin("the shares of a draw"))))

    def _ask(self, model: GroundModel, nodes: Sequence[Node]) -> Marginals:
        engine = choose(self._name, model, self._settings, "marginals", self._theta)
        return engine.marginals(self._theta, nodes, self._seed.spawn(1)[0])

    def _spend(self, engines: int) -> None:
        self._engines_left -= engines
        if self._engines_left < 0:
            raise Unsupported("the draws have too many outcomes to solve each")
