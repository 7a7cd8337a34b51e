"""Branch and price. Every bound is worked out here from prices, so none rests on the LP being solved well."""

from __future__ import annotations

import math

import numpy as np

from xcd.compiler.budget import Budget
from xcd.dsl.errors import Unsupported
from xcd.engines.columns.cells import Cells, Indices, Mask, Reals
from xcd.engines.columns.master import Master, Mix
from xcd.engines.columns.neighbourhoods import Neighbourhoods
from xcd.engines.columns.pricing import Paths, Pricing
from xcd.engines.columns.ties import Ties
from xcd.engines.columns.tree import Branch, Tree

# Scores this close are tied. Beyond the reach, doubles could not tell.
_TOLERANCE, _RELATIVE_TOLERANCE, _MOST_REACH = 1e-7, 1e-9, 1e8
_ROUNDING = 4e-16
_DECIMAL_PLACES = 6
# How far the prices lean towards the best so far, which steadies them.
_SMOOTHING = 0.6
_WHOLE = 1 - 1e-6
# The whole tree works for so long at a stretch. The trees around the best solution end after so many divisions.
_STRETCH_SECONDS, _NEARBY_DIVISIONS = 0.5, 4
# Their work for each unit of the whole tree's, which fades with each that finds nothing better.
_MOST_NEARBY, _LEAST_NEARBY, _FADING = 4.0, 0.5, 0.95


class Search:
    """`taken` are the cells of the best solution so far, and `score` is its score."""

    def __init__(self, cells: Cells, pricing: Pricing, ties: Ties, neighbourhoods: Neighbourhoods) -> None:
        self.taken: Indices | None = None
        self.score = -math.inf
        self.branches = 0
        self._cells, self._pricing, self._ties = cells, pricing, ties
        finite = [scores[scores > -math.inf] for scores in ties.scores]
        self._reach = pricing.reach + sum(float(abs(scores).max()) for scores in finite)
        if not self._reach <= _MOST_REACH:
            raise Unsupported("the factors are too large for column generation")
        addends: Reals = np.unique(np.abs(np.concatenate([pricing.scores, *finite])))
        largest = float(addends[-1]) or 1.0
        self._tolerance, self._step = min(_TOLERANCE, _RELATIVE_TOLERANCE * largest), _common_step(addends)
        self._master = Master(ties, pricing.count, largest / 1024, 4 * self._reach + largest)
        self._root = Branch(np.ones(cells.count, dtype=bool), self._reach + self._tolerance, np.zeros(len(ties)))
        self._whole, self._neighbourhoods = Tree(self._root), neighbourhoods
        self._nearby: Tree | None = None
        self._owed, self._ratio = 0.0, _MOST_NEARBY

    @property
    def work(self) -> float:
        return self._master.work + self._pricing.work

    @property
    def finished(self) -> bool:
        return self._is_hopeless(self._whole.bound)

    @property
    def bound(self) -> float:
        return max(self.score, self._whole.bound)

    def offer(self, taken: Indices, score: float) -> None:
        if score > self.score + self._tolerance:
            self.taken, self.score, self._ratio = taken, score, _MOST_NEARBY

    def run(self, budget: Budget) -> None:
        """Goes on for the budget's work, or until `OutOfBudget`. It can be called again after either.

        The tree of all solutions gives the bound. By turns with it, small trees around the best solution improve that.
        """
        end = self.work + budget.work
        while not self.finished and (start := self.work) < end:
            if self._nearby is None:
                self._advance(self._whole, budget, end)
                self._owed += self.work - start
                if self._owed > _STRETCH_SECONDS:
                    self._look_nearby()
                continue
            dive_ended = self._advance(tree := self._nearby, budget, end)
            self._owed -= (self.work - start) / self._ratio
            if tree.current is None or (dive_ended and tree.divisions >= _NEARBY_DIVISIONS):
                self._neighbourhoods.ended(exhausted=tree.current is None)
                self._nearby, self._ratio = None, max(self._ratio * _FADING, _LEAST_NEARBY)
                if self._owed > 0:
                    self._look_nearby()

    def _look_nearby(self) -> None:
        if self.taken is not None:
            self._nearby = Tree(Branch(self._neighbourhoods.around(self.taken), self.bound, self._root.prices))

    def _advance(self, tree: Tree, budget: Budget, end: float) -> bool:
        """Works on the tree's current branch, and says whether that ended a dive."""
        branch = tree.current
        assert branch is not None
        mix = self._relax(branch, budget, end)
        if not self._is_hopeless(branch.bound):
            if mix is None:
                return False
            if halves := self._halves(branch, mix):
                tree.divide(*halves)
                return False
        tree.move_on(self._goal)
        return True

    def _is_hopeless(self, bound: float) -> bool:
        return bound < self._goal

    @property
    def _goal(self) -> float:
        """The least that a better solution can score."""
        if self.taken is None:
            return -self._reach - max(self._tolerance, self._step)
        return self.score + max(self._tolerance, self._step / 2)

    def _relax(self, branch: Branch, budget: Budget, end: float) -> Mix | None:
        """Adds paths until none raises the LP, unless the branch proves hopeless or the work ends first."""
        master = self._master
        master.restrict(branch.allowed)
        self._pricing.restrict(branch.allowed)
        paths, least = self._priced(branch, branch.prices)
        while not self._is_hopeless(branch.bound):
            master.add(paths)
            mix = master.solve(budget)
            self._round(mix)
            if self._rounded_down(mix.value + self._tolerance) >= branch.bound:
                return mix
            for leaning in _SMOOTHING, 0.0:
                prices = leaning * branch.prices + (1 - leaning) * mix.prices
                paths, bound = self._priced(branch, prices)
                if bound < least:
                    least, branch.prices = bound, prices
                worth = paths.scores + (self._ties.matrix @ mix.prices)[paths.cells].sum(axis=1)
                paths = paths.only(worth > mix.thresholds + self._tolerance)
                if len(paths.parts):
                    break
            else:
                return mix
            if self.work >= end:
                master.add(paths)
                break
        return None

    def _priced(self, branch: Branch, prices: Reals) -> tuple[Paths, float]:
        """Each part's best path, and the bound that comes of letting the parts and the sums each do their best."""
        of_cells = self._ties.matrix @ prices
        paths, worth = self._pricing.best(of_cells)
        bound = float(worth.sum()) + self._ties.best_at(prices) + _ROUNDING * float(abs(of_cells).sum())
        branch.bound = min(branch.bound, self._rounded_down(bound))
        return paths, bound

    def _rounded_down(self, bound: float) -> float:
        if not self._step or not math.isfinite(bound):
            return bound
        return math.floor((bound + self._tolerance) / self._step) * self._step

    def _round(self, mix: Mix) -> None:
        """Tries the path of each part that has the largest share."""
        paths = self._master.paths
        assert paths is not None
        order = np.lexsort((-mix.shares, paths.parts))
        chosen = paths.only(order[paths.parts[order].searchsorted(np.arange(self._pricing.count))])
        self.offer(chosen.cells.ravel(), float(chosen.scores.sum()) + self._ties.score(chosen.cells))

    def _halves(self, branch: Branch, mix: Mix) -> list[Branch]:
        """A variable takes the value that the LP leans to, or does not. A branch of one assignment has no halves."""
        cells, paths = self._cells, self._master.paths
        assert paths is not None
        self.branches += 1
        allowed = self._promising(branch)
        used = np.flatnonzero(mix.shares > 0)
        masses = np.bincount(paths.cells[used].ravel(), mix.shares[used].repeat(paths.cells.shape[1]), cells.count)
        choices = np.add.reduceat(allowed[:-1], cells.starts[:-1], dtype=np.intp)
        undecided = allowed[:-1] & (choices > 1)[cells.variable]
        if not undecided.any():
            if choices.all():
                only, worth = self._pricing.best(np.where(allowed, 0.0, -math.inf))
                self.offer(only.cells.ravel(), float(worth.sum()) + self._ties.score(only.cells))
            return []
        # A cell that is wholly taken is divided on only where a sum's score is not concave.
        cell = int(np.where(undecided, np.where(masses[:-1] < _WHOLE, masses[:-1], 1e-9), -1).argmax())
        without, within = allowed.copy(), allowed
        without[cell] = within[cells.span(cells.variable[cell])] = False
        within[cell] = True
        return [Branch(half, branch.bound, branch.prices) for half in (within, without)]

    def _promising(self, branch: Branch) -> Mask:
        """The branch's cells, less those that would cost more than its bound has to spare."""
        bound = self._priced(branch, branch.prices)[1]
        losses = self._pricing.losses(self._ties.matrix @ branch.prices)
        return branch.allowed & (bound - losses + self._tolerance >= max(self._goal, self.score + self._step))


def _common_step(addends: Reals) -> float:
    """The largest short decimal of which every score is a multiple, or 0."""
    for places in range(_DECIMAL_PLACES + 1):
        scaled = addends * 10**places
        if (abs(scaled - np.rint(scaled)) <= 4 * _ROUNDING * scaled).all():
            return int(np.gcd.reduce(np.rint(scaled).astype(np.int64))) / 10.0**places
    return 0.0
