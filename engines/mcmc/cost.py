"""What chains would cost."""

from __future__ import annotations

from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import LogDet, Node, Sum, Within, walk
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.structure.rows import Structure
from xcd.dsl.errors import Unsupported
from xcd.engines.base import Task
from xcd.engines.shared.race import USUAL_RISK, Cost

PROMISE = "estimates, with diagnostics from several chains"

# The chains hold values as doubles, in which integers up to here, and their differences, are exact.
_WIDEST = 2**52
_MOST_VALUES = 1 << 20
_START_SECONDS = 1.2
_SECONDS_TO_READ_AN_ENTRY = 1e-5
# For an independent draw.
_SECONDS_A_SAMPLE, _SECONDS_AN_ENTRY = 1e-4, 1e-7
# Draws: to burn in, and for the questions that ask for no samples.
_BURN_IN, _DRAWS = 600, {"count": 600_000, "marginals": 16_000, "map": 60_000}
_RISK_UNDER_QUOTAS = 1.5


def cost(task: Task) -> Cost:
    model = task.model
    require_chains(model)
    structure = structure_of(model)
    entries = structure.size + len(model.variables) + len(model.terms)
    draws = _BURN_IN + 1.5 * _DRAWS.get(task.question, task.samples)
    seconds = _START_SECONDS + _SECONDS_TO_READ_AN_ENTRY * entries
    seconds += _SECONDS_A_SAMPLE * task.samples + draws * _SECONDS_AN_ENTRY * entries
    # Annealing to many rules counts poorly.
    if task.question == "count" and len(structure.constraints) > 1 and not _has_determinant(model):
        return Cost(_START_SECONDS + 30 * (seconds - _START_SECONDS))
    if counting := _counting_entries(structure):
        is_their_home = 2 * counting >= structure.size and task.question in ("sample", "learn")
        return Cost(seconds, risk=_RISK_UNDER_QUOTAS if is_their_home else USUAL_RISK)
    # Clauses, tables and parities may hold the chains up for long.
    return Cost(seconds * (2 if len(structure.constraints) - len(structure.unary) <= len(structure.globals) else 20))


def _counting_entries(structure: Structure) -> int:
    """The entries of quotas, margins and the like; 0 beside parities or machine words, which excursions cannot mend."""
    if len(structure.xors) or any(domain.size > _MOST_VALUES for domain in structure.domains):
        return 0
    tests = (rule.node for rule in structure.others if isinstance(rule.node, Within))
    sums = [node for node in tests if isinstance(node.args[0], Sum) and len(node.args[0].args) > 2]
    distinct = [rule.node for rule in structure.all_different] if len(structure.all_different) > 1 else []
    rows = [scope for scope in (*structure.counts, *structure.linear.scopes()) if len(scope) > 2]
    return sum(map(len, rows)) + sum(len(node.args) for node in walk([*sums, *distinct]))


def require_chains(model: GroundModel) -> None:
    if model.projected:
        raise Unsupported("the mcmc engine cannot take a projection: it would weigh a solution by its extensions")
    structure = structure_of(model)
    roots = [*model.variables, *(rule.node for rule in (*structure.linear.constraints, *structure.unbatched))]
    nodes = walk([*roots, *(node for term in model.terms for node in term.nodes)])
    if any(not node.real and _magnitude(node) > _WIDEST for node in nodes):
        raise Unsupported("the mcmc engine takes integers of up to 52 bits, and this model has wider ones")


def _has_determinant(model: GroundModel) -> bool:
    return any(isinstance(term.value, LogDet) for term in model.terms)


def _magnitude(node: Node) -> int:
    """The largest integer that computing a node can meet."""
    if isinstance(node, Sum):
        addends = zip(node.coefficients, node.args, strict=True)
        return int(abs(node.constant) + sum(abs(scale) * max(-arg.lo, arg.hi) for scale, arg in addends))
    return int(max(-node.lo, node.hi))
