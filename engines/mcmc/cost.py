"""What chains would cost."""

from __future__ import annotations

from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import LogDet, Node, Sum, walk
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import Unsupported
from xcd.engines.base import Task
from xcd.engines.shared.race import Cost

PROMISE = "estimates, with diagnostics from several chains"

# The chains hold values as doubles, in which integers up to here, and their differences, are exact.
_WIDEST = 2**52
_START_SECONDS = 2.0
_SECONDS_AN_ENTRY = 3e-7
# Draws: to burn in, and for the questions that ask for no samples.
_BURN_IN, _DRAWS = 2000, {"count": 300_000, "marginals": 16_000, "map": 30_000}


def cost(task: Task) -> Cost:
    model = task.model
    require_chains(model)
    structure = structure_of(model)
    draws = _BURN_IN + _DRAWS.get(task.question, task.samples)
    seconds = _START_SECONDS + draws * _SECONDS_AN_ENTRY * (structure.size + len(model.variables) + len(model.terms))
    # With no move of its own, a rule may hold the chains up for long. Annealing to many rules counts poorly.
    has_moves = len(structure.constraints) - len(structure.unary) <= len(structure.globals) + _quotas(model)
    counts_poorly = task.question == "count" and len(structure.constraints) > 1 and not _has_determinant(model)
    return Cost(seconds * (1 if has_moves else 10) * (30 if counts_poorly else 1))


def require_chains(model: GroundModel) -> None:
    if model.projected:
        raise Unsupported("the mcmc engine cannot take a projection: it would weigh a solution by its extensions")
    structure = structure_of(model)
    roots = [*model.variables, *(rule.node for rule in (*structure.linear.constraints, *structure.unbatched))]
    nodes = walk([*roots, *(node for term in model.terms for node in term.nodes)])
    if any(not node.real and _magnitude(node) > _WIDEST for node in nodes):
        raise Unsupported("the mcmc engine takes integers of up to 52 bits, and this model has wider ones")


def _quotas(model: GroundModel) -> int:
    return len(structure_of(model).cardinalities)


def _has_determinant(model: GroundModel) -> bool:
    return any(isinstance(term.value, LogDet) for term in model.terms)


def _magnitude(node: Node) -> int:
    """The largest integer that computing a node can meet."""
    if isinstance(node, Sum):
        addends = zip(node.coefficients, node.args, strict=True)
        return int(abs(node.constant) + sum(abs(scale) * max(-arg.lo, arg.hi) for scale, arg in addends))
    return int(max(-node.lo, node.hi))
