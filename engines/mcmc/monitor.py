"""The quantities on which chains must agree."""

from __future__ import annotations

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.budget import Budget
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import Assignments, Evaluator
from xcd.engines.mcmc.chain_model import Weights
from xcd.engines.mcmc.diagnostics import Series
from xcd.engines.mcmc.plan import MovePlan
from xcd.engines.mcmc.walker import measured

_MOST_CASES = 256
_MOST_VALUES = 64


class Monitor:
    """The score, every free variable and every output.

    Where the moves may not connect the solutions, also the cases of the constraints' disjunctions: two islands can
    have the same marginals and differ only in which case they satisfy.
    """

    def __init__(self, plan: MovePlan) -> None:
        self._plan, model = plan, plan.problem.model
        shown = model.blocks
        self._names = {
            node: f"`{name}`" for b in shown[::-1] for node, name in zip(b.nodes, b.cell_names(), strict=True)
        }
        self._variables = [model.variables[index] for index in plan.problem.free]
        derived = [node for block in shown for node in block.nodes]
        cases = [] if plan.connected else _cases(plan.problem.rules)
        self._derived = [node for node in dict.fromkeys(derived + cases) if node.args]
        self._cases = set(cases)
        self._evaluator = Evaluator(self._derived)

    def name(self, quantity: int) -> str:
        nodes = [*self._variables, *self._derived]
        return self._names.get(nodes[quantity - 1], "a part of a constraint") if quantity else "the score"

    def series(self, draws: Assignments, weights: Weights, budget: Budget) -> Series:
        """From rows by chains and draws."""
        rows = draws.reshape(draws.shape[0] * draws.shape[1], -1)
        series = np.zeros((1 + len(self._variables) + len(self._derived), len(rows)))
        if self._plan.problem.model.terms:
            series[0] = measured(self._plan.whole, weights, rows, budget)[0]
        series[1 : 1 + len(self._variables)] = rows[:, self._plan.problem.free].T
        for at, column in enumerate(self._evaluator(np.asfortranarray(rows)), 1 + len(self._variables)):
            series[at] = np.nan_to_num(column.astype(np.float64), posinf=1e100, neginf=-1e100)
        return series.reshape(len(series), *draws.shape[:2])

    def seen(self, series: Series) -> dict[n.Node, Domain]:
        """The values that the cases and then the variables took; for one that took many, the range."""
        seen: dict[n.Node, Domain] = {}
        for node, values in zip([*self._variables, *self._derived], series[1:], strict=True):
            if isinstance(node, n.Var) or node in self._cases:
                taken = np.unique(values).astype(np.int64).tolist()
                seen[node] = Domain.of(taken) if len(taken) <= _MOST_VALUES else Domain.between(taken[0], taken[-1])
        return dict(sorted(seen.items(), key=lambda entry: isinstance(entry[0], n.Var)))


def _cases(rules: list[n.Node]) -> list[n.Node]:
    """The largest truth values inside the constraints."""
    size: dict[n.Node, int] = {}
    for node in n.walk(rules):
        size[node] = 1 + sum(size[arg] for arg in node.args)
    whole = {rule.args[0] if isinstance(rule, n.Not) else rule for rule in rules}
    inner = [node for node in size if node.boolean and node.args and node not in whole and not isinstance(node, n.Not)]
    return sorted(inner, key=lambda node: -size[node])[:_MOST_CASES]
