"""The chains' rows say what the rules say, and every move keeps the model's distribution."""

import numpy as np
from goodness import assert_follows
from properties.effort import hold_of_some, unless_refused
from properties.models import models
from properties.shapes import formulas
from properties.words import choices, distinct

from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import evaluate
from xcd.engines.mcmc.cost import require_chains
from xcd.engines.mcmc.plan import MovePlan
from xcd.engines.mcmc.rows import LinearRules
from xcd.engines.mcmc.walker import Leg, Walker
from xcd.engines.shared.tally import normalised


def plan_of(case):
    with unless_refused():
        require_chains(case.model)
    return MovePlan(case.model)


def rows_hold(arrays, values):
    """For rows of the free variables' values."""
    atoms = arrays.atoms
    truths = values[:, atoms["site"]] == atoms["value"]
    for number in np.flatnonzero(atoms["site"] < 0):
        parts = arrays.links[atoms[number]["links"] : atoms[number]["links_end"]]
        truths[:, number] = (truths[:, parts["atom"]] == parts["holds"]).all(axis=1)
    matrix = np.zeros((len(atoms), len(arrays.rows)), dtype=np.int64)
    matrix[arrays.entries["atom"], arrays.entries["row"]] = arrays.entries["coefficient"]
    return ((arrays.rows["lo"] <= truths @ matrix) & (truths @ matrix <= arrays.rows["hi"])).all(axis=1)


def test_the_rows_over_atoms_mean_their_rules():
    def check(case):
        if not len(case.solutions):
            return False
        problem = plan_of(case).problem
        rows = case.rows[np.all([d.mask(case.rows[:, at]) for at, d in enumerate(problem.domains)], axis=0)]
        linear = LinearRules(problem)
        wanted = np.all([np.ones(len(rows)), *evaluate(list(linear.covered), rows)], axis=0)
        assert (rows_hold(linear.arrays, rows[:, problem.free]) == wanted).all()
        return len(linear.arrays.rows)

    hold_of_some(models(factors=0, wide=False) | choices() | distinct() | formulas(), check, 150)


def test_a_few_steps_of_any_move_keep_the_distribution():
    def check(case):
        scores = case.model.score(case.solutions, case.theta)
        if not np.isfinite(scores).any() or len(scores) < 2:
            return False
        plan, p = plan_of(case), normalised(scores)
        starts = case.solutions[np.random.default_rng(1).choice(len(p), 1500, p=p)].astype(float)
        for move in (*plan.moves, *plan.further_moves(Budget())):
            ends = Walker([move], plan.problem.tables.weights(case.theta), Budget())(Leg(starts, 1, [3])).ends
            assert_follows(ends.astype(int), case.solutions, p, 1e-6)
        return not plan.connected

    hold_of_some(models(wide=False) | choices() | distinct(), check, 28)
