"""Which variables a set of others determines. Counting those along with the set leaves the count as it is."""

from __future__ import annotations

from collections.abc import Sequence, Set
from importlib.util import find_spec

from xcd.compiler.budget import Budget
from xcd.compiler.cnf.formula import Formula

_CONFLICTS = 200
_MOST_UNSETTLED = 40
_MOST_CANDIDATES = 4000


def determined(clauses: Sequence[Sequence[int]], variables: int, given: Set[int], budget: Budget) -> set[int]:
    """`given`, and those of `1..variables` proven equal in any two models that agree on `given` (Padoa)."""
    known = set(given)
    if not 0 < variables - len(known) <= _MOST_CANDIDATES or not find_spec("pycryptosat"):
        return known
    from xcd.backends.cms_session import open_session

    def twin(literal: int) -> int:
        return literal if abs(literal) in given else literal + (variables if literal > 0 else -variables)

    formula = Formula(2 * variables)
    for clause in clauses:
        formula.add(*clause)
        formula.add(*map(twin, clause))
    open_ones = [variable for variable in range(1, variables + 1) if variable not in known]
    unsettled = 0
    with open_session(formula, budget) as session:
        while open_ones and unsettled < _MOST_UNSETTLED:
            variable = open_ones.pop(0)
            differs, truths = session.solve([variable, -twin(variable)], _CONFLICTS)
            budget.check_time()
            if differs:
                open_ones = [other for other in open_ones if truths[other] == truths[twin(other)]]
            elif differs is None:
                unsettled += 1
                open_ones.append(variable)
            else:
                known.add(variable)
                session.solver.add_clauses([[variable, -twin(variable)], [-variable, twin(variable)]])
    return known
