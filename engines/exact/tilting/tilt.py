"""A proposal that pays a price for each unit by which a bound is cleared, and is kept with the chance that repays it.

With prices `t >= 0`, draws are weighted by exp(t . excess), and one that keeps every rule is kept with
exp(-t . excess). Any prices give exact samples; those of the least total weight keep the most.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.evaluate import Assignments, Evaluator, as_floats
from xcd.compiler.model import GroundModel, Theta
from xcd.dsl.errors import Unsupported
from xcd.engines.exact.rejection.sieve import top_score
from xcd.engines.exact.tilting.gaps import Coordinates, addends
from xcd.engines.exact.tilting.geometric import Floats, Geometric

# No price or weight may span more nats than this, so that what cancels in doubles leaves nothing to speak of.
_MOST_NATS = 1e7
_MOST_ITERATIONS = 200


class Tilt:
    def __init__(self, model: GroundModel, coordinates: Coordinates, theta: Theta) -> None:
        self._model, self._coordinates, self._theta = model, coordinates, theta
        self._geometric = Geometric(coordinates.widths)
        self._tops = np.array([float(width - 1) for width in coordinates.widths])
        score, rates = self._take_linear_terms()
        self._ceiling = top_score(self._others.terms, theta)
        if not math.isfinite(self._ceiling):
            raise Unsupported("a factor has no finite bound")
        excesses, slopes = np.zeros(len(coordinates.bounds)), np.zeros((len(coordinates.bounds), len(rates)))
        for at, (node, sign, least) in enumerate(coordinates.bounds):
            value, slope = coordinates.affine(node)
            excesses[at], slopes[at] = sign * value - least, sign * slope
        prices = self._best_prices(rates, excesses, slopes)
        self._priced = [(bound, price) for bound, price in zip(coordinates.bounds, prices, strict=True) if price > 0]
        self._evaluator = Evaluator([bound.node for bound, _ in self._priced])
        self._rates = rates + prices @ slopes
        totals = self._geometric.log_totals(self._rates)
        self.log_weight = float(score + self._ceiling + prices @ excesses + totals.sum())

    def draw(self, count: int, random: np.random.Generator) -> tuple[Assignments, NDArray[np.bool_]]:
        points = [self._geometric.draw(at, rate, count, random) for at, rate in enumerate(self._rates.tolist())]
        rows, kept = self._coordinates.assignments(points, count)
        allowance = random.exponential(size=count)
        for ((_, sign, least), price), column in zip(self._priced, self._evaluator(rows), strict=True):
            excess = as_floats(sign * column - least)
            kept &= excess >= 0
            allowance -= price * excess
        kept &= allowance >= 0
        kept[kept.copy()] = self._model.valid(rows[kept])
        if self._others.terms:
            kept[kept.copy()] = allowance[kept] >= self._ceiling - self._others.score(rows[kept], self._theta)
        return rows, kept

    def _take_linear_terms(self) -> tuple[float, Floats]:
        """Their score at the origin and its slopes. The draws follow these terms, and are tested on the others."""
        score, rates, others = 0.0, np.zeros(len(self._tops)), []
        for term in self._model.terms:
            if not term.keys and addends(term.value):
                weight, (value, slopes) = float(term.weights(self._theta)), self._coordinates.affine(term.value)
                if abs(weight) * (abs(slopes) @ self._tops) <= _MOST_NATS:
                    score, rates = score + weight * value, rates + weight * slopes
                    continue
            others.append(term)
        self._others = replace(self._model, terms=tuple(others))
        return score, rates

    def _best_prices(self, rates: Floats, excesses: Floats, slopes: Floats) -> Floats:
        from scipy.optimize import minimize

        prices = np.zeros(len(excesses))
        can_fail = excesses + np.minimum(slopes, 0) @ self._tops < 0
        reach = np.maximum(abs(slopes[can_fail]) @ self._tops, 1.0)
        excesses, slopes = excesses[can_fail] / reach, slopes[can_fail] / reach[:, None]

        def log_weight(nats: Floats) -> tuple[float, Floats]:
            tilted = rates + nats @ slopes
            total = nats @ excesses + self._geometric.log_totals(tilted).sum()
            return float(total), excesses + slopes @ self._geometric.means(tilted)

        if can_fail.any():
            limits, options = [(0, _MOST_NATS)] * len(reach), {"maxiter": _MOST_ITERATIONS, "gtol": 1e-9}
            found = minimize(log_weight, 0 * reach, jac=True, method="L-BFGS-B", bounds=limits, options=options)
            prices[can_fail] = found.x / reach
        return prices
