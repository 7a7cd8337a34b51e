"""Which moves suit a model, judged from its ordinary constraints."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

from xcd.compiler import nodes as n
from xcd.compiler.globals.connected import Connected
from xcd.compiler.model import GroundModel
from xcd.engines.mcmc.blocks import Blocks
from xcd.engines.mcmc.chain_model import ChainModel, Move, Space
from xcd.engines.mcmc.circuit import Wiring
from xcd.engines.mcmc.latin import LatinSquare, latin_squares
from xcd.engines.mcmc.matchings import matchings
from xcd.engines.mcmc.routes import permutations
from xcd.engines.mcmc.sites import SingleSites
from xcd.engines.mcmc.subsets import subset

_LONG = 32


def _covered(moves: Iterable[Move]) -> set[int]:
    return {index for move in moves for index in move.variables}


class MovePlan:
    """`moves` go from solution to solution, and with `connected` they are known to reach every one.

    `spaces` share out the free variables, and their product holds every solution: counts begin there.
    """

    def __init__(self, model: GroundModel) -> None:
        self.problem = problem = ChainModel(model)
        self.spaces: list[Space] = [*permutations(problem)]
        self.spaces += matchings(problem, _covered(self.spaces))
        self.subset = subset(problem, _covered(self.spaces))
        self.spaces += [self.subset] if self.subset else []
        self.squares = latin_squares(problem)
        in_squares = _covered(self.squares)
        self._beside_squares = [space for space in self.spaces if in_squares.isdisjoint(space.variables)]
        self.moves: list[Move] = [*self.squares, *self._beside_squares]
        if rest := self._outside(self.spaces):
            self.spaces.append(SingleSites(problem, rest))
        free, kept = set(problem.free), {rule for move in self.moves for rule in move.keeps}
        others = [rule for rule in problem.rules if rule not in kept and not free.isdisjoint(problem.scope[rule])]
        self.connected = all(move.connects for move in self.moves) and (not others or self._spans_graph(others))
        # Within one long permutation or large square, a block finds little that its own moves do not.
        orders = [set(move.variables) for move in self.moves if move is not self.subset and move.sweep > _LONG]
        confined = all(any(free.intersection(problem.scope[rule]) <= order for order in orders) for rule in others)
        if loose := self._outside(self.moves) if self.connected or (others and confined) else problem.free:
            self.moves.append(Blocks(problem, loose))

    def _outside(self, moves: Iterable[Move]) -> list[int]:
        covered = _covered(moves)
        return [index for index in self.problem.free if index not in covered]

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
        problem, model = self.problem, self.problem.model
        pairs = enumerate(zip(problem.domains, model.variables, strict=True))
        held = {at: domain for at, (domain, variable) in pairs if at in problem.widened or domain != variable.domain}
        return Wiring(model.variables, problem.tables, model.terms, problem.rules, (), held, problem.widened)

    @cached_property
    def repair_moves(self) -> Sequence[Space | LatinSquare]:
        """Moves on disjoint variables that can lead from an invalid assignment to a solution."""
        if not self.squares:
            return self.spaces
        moves: list[Space | LatinSquare] = [*self.squares, *self._beside_squares]
        return [*moves, SingleSites(self.problem, rest)] if (rest := self._outside(moves)) else moves

    @property
    def description(self) -> str:
        return ", ".join(dict.fromkeys(move.name for move in self.moves)) or "no moves"
