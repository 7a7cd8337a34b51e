"""What `auto` spends on an exact answer, and the order in which it tries the other engines."""

from __future__ import annotations

import numpy as np

from xcd.compiler.budget import Budget
from xcd.compiler.model import GroundModel, Theta
from xcd.engines.base import Question
from xcd.engines.exact.effort import Effort
from xcd.engines.exact.traits import traits

# Seconds of work. An oracle proves a best solution as well as an exact method does.
_SECONDS: dict[Question, float] = {"count": 12.0, "marginals": 12.0, "sample": 12.0, "map": 5.0, "learn": 5.0}
_SHARE_OF_LIMIT = 0.3
# Hashing takes a bit for each halving of the weight, and draws some tens of samples a second.
_WIDEST_HASHED_SCORE = 40.0
_MOST_HASHED_SAMPLES = 20_000
_MOST_PRODUCTS = 30_000
_LONG_PERMUTATION = 25


def exact_effort(model: GroundModel, budget: Budget, question: Question) -> Effort:
    """The clock matters only under a time limit, of which enough is left for the next engine."""
    # A tour's states are dear, and subtour cuts prove its optimum quickly.
    if question == "map" and (kind := traits(model)).connected and not kind.logdet:
        return Effort(0.1)
    if budget.deadline < np.inf:
        return Effort(max(_SHARE_OF_LIMIT * budget.seconds_left, 0.1) * _SECONDS[question] / _SECONDS["count"])
    return Effort(0.5 if question == "map" and not model.terms else _SECONDS[question])


def beyond_exact(model: GroundModel, question: Question, theta: Theta, samples: int) -> list[str]:
    kind = traits(model)
    if question == "map":
        searches = ["mcmc", "smc"] if kind.logdet or not model.constraints else ["smc", "mcmc"]
        products = sum(np.count_nonzero(term.weights(theta)) for term in model.terms if len(term.keys) > 1)
        return [*searches, "oracle"] if kind.logdet or products > _MOST_PRODUCTS else ["oracle", *searches]
    if model.projected:
        return ["xor"]
    if kind.logdet:
        return ["mcmc", "smc"]
    mild = _score_range(model, theta) <= _WIDEST_HASHED_SCORE
    if kind.clausal and mild and samples <= _MOST_HASHED_SAMPLES and question != "learn":
        return ["xor", "smc", "mcmc"]
    if question != "count" and (kind.longest_alldifferent >= _LONG_PERMUTATION or not model.constraints):
        return ["mcmc", "smc", "xor"]
    return ["smc", "xor", "mcmc"] if question == "count" and mild else ["smc", "mcmc", "xor"]


def _score_range(model: GroundModel, theta: Theta) -> float:
    total = 0.0
    for term in model.terms:
        weights, value = term.weights(theta), term.value
        total += float(np.ptp(weights)) if value.lo == value.hi else float(abs(weights).max()) * (value.hi - value.lo)
    return total
