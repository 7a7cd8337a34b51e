"""What an oracle's proof of the best solution would cost."""

from __future__ import annotations

import numpy as np

from xcd.backends.registry import resolve
from xcd.compiler.model import Term, Theta
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import Unsupported
from xcd.engines.base import Task
from xcd.engines.shared.race import Cost

PROMISE = "the best solution, proven"

_START_SECONDS = 0.3
_SECONDS_AN_ENTRY = 1e-4
# A weight on a pair of values takes a column of its own, and weakens the relaxation.
_SECONDS_A_PRODUCT = 1e-3


def cost(task: Task) -> Cost:
    model = task.model
    if task.question != "map":
        raise Unsupported("an oracle alone gives only the best solution")
    resolve(task.settings.backend, model, "optimise")
    products = sum(_products(term, task.theta) for term in model.terms)
    entries = structure_of(model).size + len(model.terms)
    return Cost(_START_SECONDS + _SECONDS_AN_ENTRY * entries + _SECONDS_A_PRODUCT * products, sure=True)


def _products(term: Term, theta: Theta) -> int:
    """A key that several variables make up takes a column for each of its values, whatever their weights."""
    if any(len(key.args) > 1 for key in term.keys):
        return term.coefficient.size
    return int(np.count_nonzero(term.weights(theta))) if len(term.keys) > 1 else 0
