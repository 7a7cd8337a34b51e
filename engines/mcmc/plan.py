"""Which moves may suit a model, judged from its ordinary constraints. Burn-in finds out which of them pay."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from functools import cached_property

from xcd.compiler import nodes as n
from xcd.compiler.budget import Budget
from xcd.compiler.globals.connected import Connected
from xcd.compiler.model import GroundModel
from xcd.engines.mcmc.axes import all_axes
from xcd.engines.mcmc.blocks import Blocks
from xcd.engines.mcmc.chain_model import ChainModel, Move, Space
from xcd.engines.mcmc.circuit import Wiring
from xcd.engines.mcmc.cycles import Cycles, plain_sums
from xcd.engines.mcmc.districts import district_moves
from xcd.engines.mcmc.partition import part_diagrams
from xcd.engines.mcmc.parts import Parts
from xcd.engines.mcmc.relaxed import Relaxed
from xcd.engines.mcmc.routes import permutations
from xcd.engines.mcmc.rows import LinearRules
from xcd.engines.mcmc.sites import FEW_VALUES, SingleSites
from xcd.engines.mcmc.slices import Slices
from xcd.engines.mcmc.subsets import Subset, subset
from xcd.engines.mcmc.tours import tours

_LONG = 32
_FEW_SPACES = 3
_WIDTHS = (2, 3)


def _covered(moves: Iterable[Move]) -> set[int]:
    return {index for move in moves for index in move.variables}


class MovePlan:
    """`moves` go from solution to solution, and with `connected` they are known to reach every one.

    The `structured` ones, on tours, permutations and subsets, keep some rules by construction.
    """

    def __init__(self, model: GroundModel) -> None:
        self.problem = problem = ChainModel(model)
        self._tours = tours(problem)
        self.structured = self._structured(crossed=False)
        self.subset = next((move for move in self.structured if isinstance(move, Subset)), None)
        free, kept = set(problem.free), {rule for move in self.structured for rule in move.keeps}
        others = [rule for rule in problem.rules if rule not in kept and not free.isdisjoint(problem.scope[rule])]
        self.connected = all(move.connects for move in self.structured) and (not others or self._spans_graph(others))
        # Within one long permutation, its own moves usually do better than general ones.
        orders = [set(move.variables) for move in self.structured if move is not self.subset and move.sweep > _LONG]
        confined = all(any(free.intersection(problem.scope[rule]) <= order for order in orders) for rule in others)
        is_general = not self.connected and not (others and confined)
        if is_general and len(self.structured) > _FEW_SPACES:
            # Excursions swap values too, and need no turn of their own for each of many short permutations.
            self.structured = [move for move in self.structured if move is self.subset or move.sweep > _LONG]
        self.moves: list[Move] = [*self.structured]
        if is_general:
            self.moves += self._general
        elif loose := self.outside(self.structured):
            self.moves += [SingleSites(problem, loose), Blocks(problem, loose)]
        self._further: list[Move] | None = None

    def _structured(self, crossed: bool) -> list[Space]:
        spaces: list[Space] = [tour for tour in self._tours if tour.connects or not crossed]
        spaces += permutations(self.problem, crossed, _covered(spaces))
        picks = subset(self.problem, _covered(spaces), crossed=crossed)
        return [*spaces, picks] if picks else spaces

    @cached_property
    def spaces(self) -> list[Space]:
        """They share out the free variables, and their product holds every solution: counts begin there."""
        return self.with_single_sites(self.structured if self.connected else self._structured(crossed=True))

    def with_single_sites(self, spaces: list[Space]) -> list[Space]:
        return [*spaces, SingleSites(self.problem, rest)] if (rest := self.outside(spaces)) else spaces

    def outside(self, moves: Iterable[Move]) -> list[int]:
        covered = _covered(moves)
        return [index for index in self.problem.free if index not in covered]

    @cached_property
    def _linear(self) -> LinearRules:
        return LinearRules(self.problem)

    @cached_property
    def relaxed(self) -> Relaxed:
        return Relaxed(self.problem, self._linear)

    @cached_property
    def repairing(self) -> Relaxed:
        """The relaxed chain, blind to the terms that cannot make a weight zero."""
        finite = [term for term in self.problem.model.terms if not term.value.real]
        move = copy.copy(self.relaxed)
        if finite:
            move.wiring = self.problem.wiring(move.variables, built_in=[*self._linear.covered, *finite])
        return move

    @cached_property
    def _general(self) -> list[Move]:
        problem = self.problem
        moves: list[Move] = [self.relaxed, *district_moves(problem)]
        sums = plain_sums(problem) if any(domain.size > 2 for domain in problem.domains) else {}
        in_sums = {index for scales in sums.values() for index in scales}
        if any(problem.domains[index].size > (2 if index in in_sums else FEW_VALUES) for index in problem.free):
            numbers = [at for at, index in enumerate(problem.free) if self.relaxed.linear.first_atoms[at] < 0]
            if numbers or in_sums:
                moves.append(Cycles(problem, sums))
        if not self._linear.covered.union(sums).issuperset(problem.rules):
            moves.append(Blocks(problem, problem.free))
        return moves

    def further_moves(self, budget: Budget) -> list[Move]:
        """Those that take longer to set up, for when the first ones prove slow."""
        if self.connected or not self.problem.free:
            return []
        if self._further is None:
            further = [move for move in self._general if move not in self.moves]
            if len(self.relaxed.linear.rows):
                axes = list(all_axes(self.problem))
                further += [Slices(self.relaxed, axis, k) for axis in axes for k in _WIDTHS if k <= len(axis.members)]
            if parts := part_diagrams(self.problem, budget):
                further.append(Parts(self.problem, parts))
            self._further = further
        return self._further

    def _spans_graph(self, rules: list[n.Node]) -> bool:
        """Whether all that is asked is a number of edges that join a graph: those sets are a matroid's bases."""
        if len(rules) > 1 or not isinstance(rules[0], Connected) or not self.subset or self.subset.root.children:
            return False
        picks = [arg for arg in rules[0].args if not isinstance(arg, n.Const)]
        known = self.subset.root.items | set(range(len(self.problem.domains))).difference(self.problem.free)
        return len(set(picks)) == len(picks) and all(isinstance(pick, n.Var) and pick.index in known for pick in picks)

    @cached_property
    def whole(self) -> Wiring:
        """The circuit of the entire model."""
        return self._wiring(self.problem.rules)

    @cached_property
    def beyond_spaces(self) -> Wiring:
        """That circuit less the rules which the `spaces` keep, so that it measures distance as their moves do."""
        kept = {rule for space in self.spaces for rule in space.keeps}
        return self._wiring([rule for rule in self.problem.rules if rule not in kept])

    def _wiring(self, rules: list[n.Node]) -> Wiring:
        problem, model = self.problem, self.problem.model
        pairs = enumerate(zip(problem.domains, model.variables, strict=True))
        held = {at: domain for at, (domain, variable) in pairs if at in problem.widened or domain != variable.domain}
        return Wiring(model.variables, problem.tables, model.terms, rules, (), held, problem.widened)

    @cached_property
    def terms(self) -> Wiring:
        """The circuit of the score alone, for solutions."""
        return Wiring(self.problem.model.variables, self.problem.tables, self.problem.model.terms, (), (), {}, ())


def described(moves: Iterable[Move]) -> str:
    return ", ".join(dict.fromkeys(move.name for move in moves)) or "no moves"
