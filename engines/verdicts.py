"""Whether each approximate engine can take a model, found without importing a solver or a compiler."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from xcd.backends.registry import resolve
from xcd.compiler.factor_graph import constraint_tables
from xcd.compiler.model import GroundModel
from xcd.dsl.errors import NoSolution, OutOfBudget, Unsupported
from xcd.engines.base import Settings
from xcd.engines.diagram.problem import Problem, require_no_projection
from xcd.engines.mcmc.engine import McmcEngine


def verdicts(model: GroundModel, settings: Settings) -> Iterator[tuple[str, bool, str]]:
    checks: dict[str, Callable[[GroundModel, Settings], str]] = {"xor": _xor, "smc": _smc, "mcmc": _mcmc, "bp": _bp}
    for name, check in checks.items():
        try:
            yield name, True, check(model, settings)
        except NoSolution:
            yield name, True, "it finds that there is no solution"
        except (Unsupported, OutOfBudget) as refusal:
            settings.budget.check_time()
            yield name, False, str(refusal)


def _xor(model: GroundModel, settings: Settings) -> str:
    if any(term.value.real for term in model.terms):
        raise Unsupported("a factor is a real function that no oracle can bound")
    return f"within a proven factor, by hashing with {resolve(settings.backend, model, 'cells')}"


def _smc(model: GroundModel, settings: Settings) -> str:
    require_no_projection(model)
    Problem(model, settings.budget)
    return "estimates, with an interval from independent sweeps"


def _mcmc(model: GroundModel, settings: Settings) -> str:
    McmcEngine(model, settings)
    return "estimates, with diagnostics from several chains"


def _bp(model: GroundModel, settings: Settings) -> str:
    tables = constraint_tables(model)
    for term in model.terms:
        settings.budget.check_time()
        tables.origin = term.origin
        tables.read(term)
    return "exact on a tree, and otherwise an estimate with no bound"
