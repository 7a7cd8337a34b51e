"""Cut wide expressions into narrow ones, with a helper variable at each cut.

Each helper equals the expression that it stands for, so every solution extends in exactly one way.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

from xcd.compiler import nodes as n
from xcd.compiler.budget import Budget
from xcd.compiler.build import FALSE, TRUE, Builder
from xcd.compiler.domain import Domain
from xcd.compiler.globals.base import Global
from xcd.compiler.model import Constraint
from xcd.compiler.nodes import Node, Var, conjuncts, walk
from xcd.compiler.rewrite import rebuild
from xcd.compiler.structure.rows import Structure
from xcd.dsl.errors import Unsupported

# An expression whose table has no more cells than this is left whole.
WHOLE = 1024
_LINK = 8
_LARGEST_TABLE = 1 << 22
_MOST_HELPER_CELLS = 1 << 22
_FREE_CELLS_A_HELPER = 256
_LONGEST_GLOBAL = 32


class Narrowing:
    """`domains` holds the model's variables and then the helpers; `required` are the constraints, all narrow."""

    def __init__(self, structure: Structure, budget: Budget, rules: Sequence[Constraint] | None = None) -> None:
        """Only the `rules` are narrowed, where the caller makes its own tables of the rest."""
        self._builder, self._budget = Builder(), budget
        self._image: dict[Node, Node] = {}
        self._scopes: dict[Node, frozenset[int]] = {}
        self._helpers: dict[Node, Node] = {}
        self._helper_cells = 0.0
        self.domains = list(structure.domains)
        self._sizes = [domain.size for domain in self.domains]
        self.required: list[Node] = []
        if max(self._sizes, default=0) > _LARGEST_TABLE:
            raise Unsupported("a variable has too many values for a table")
        if structure.impossible:
            self.required.append(FALSE)
            return
        unary = set(structure.unary)
        for rule in structure.constraints if rules is None else rules:
            if rule not in unary:
                self._require(rule.node)

    def narrowed(self, roots: Sequence[Node]) -> list[Node]:
        """Equal expressions that have one small table between them."""
        self._budget.check_time()
        image = self._image
        nodes = walk(roots, image.__contains__)
        sizes = [self._sizes[node.index] for node in nodes if isinstance(node, Var)]
        cut_before = any(node.args and node in image for node in nodes)
        if not cut_before and len(sizes) < 64 and 1 not in sizes and math.prod(sizes) <= WHOLE:
            return list(roots)
        for node in nodes:
            if node not in image:
                image[node] = self._narrow(node)
        return self._fitted([image[root] for root in roots])

    def _require(self, node: Node) -> None:
        if isinstance(node, Global):
            for part in conjuncts([self._decomposed(node)]):
                self._require(part)
        elif isinstance(node, n.Within) and isinstance(row := node.args[0], n.Sum) and self._cells([row]) > WHOLE:
            args = [self.narrowed([arg])[0] for arg in row.args]
            total = self._running_sum(row, args, node.allowed)
            self.required += self._fitted([self._builder.within(total, node.allowed)])
        elif (narrow := self.narrowed([node])[0]) is not TRUE:
            self.required.append(narrow)

    def _narrow(self, node: Node) -> Node:
        builder = self._builder
        if isinstance(node, Var):
            return builder.const(self.domains[node.index].lo) if self._sizes[node.index] == 1 else node
        self._budget.check_time()
        args: Sequence[Node] = tuple([self._image[arg] for arg in node.args])
        if self._cells(args) > WHOLE:
            if isinstance(node, n.Sum) and not node.real:
                return self._running_sum(node, args, None)
            if isinstance(node, Global):
                return self.narrowed([self._decomposed(node)])[0]
            joins = {n.And: builder.conjunction, n.Or: builder.disjunction, n.Xor: builder.parity}
            if type(node) in joins:
                return self._chain(joins[type(node)], args)
            if isinstance(node, n.Max) and not node.real:
                return self._chain(builder.maximum, args)
            args = tuple(self._fitted(args))
        return node if args == node.args else rebuild(builder, node, args)

    def _decomposed(self, node: Global) -> Node:
        if len(node.args) > _LONGEST_GLOBAL:
            raise Unsupported("a global constraint is too long for tables")
        return node.decomposed(self._builder)

    def _chain(self, join: Callable[[Iterable[Node]], Node], args: Sequence[Node]) -> Node:
        result = args[0]
        for arg in args[1:]:
            result = join(self._fitted([result, arg], _LINK))
        return result

    def _running_sum(self, row: n.Sum, args: Sequence[Node], allowed: Domain | None) -> Node:
        """If the row must end in `allowed`, a helper takes only the values from which it still can."""
        addends = [self._builder.scaled(scale, arg) for scale, arg in zip(row.coefficients, args, strict=True)]
        rest_lo, rest_hi = sum(addend.lo for addend in addends), sum(addend.hi for addend in addends)
        result = self._builder.const(row.constant)
        for scale, arg, addend in zip(row.coefficients, args, addends, strict=True):
            if self._grows([result, arg], _LINK):
                useful = None if allowed is None else Domain.between(allowed.lo - rest_hi, allowed.hi - rest_lo)
                result, arg = self._helper(result, useful), self._helper(arg)
            result = self._fitted([self._builder.linear([(1, result), (scale, arg)])])[0]
            rest_lo, rest_hi = rest_lo - addend.lo, rest_hi - addend.hi
        return result

    def _fitted(self, nodes: Sequence[Node], limit: int = WHOLE) -> list[Node]:
        """The nodes, with helpers in their place where that makes their joint table smaller."""
        if len(nodes) > 1 and self._grows(nodes, limit):
            nodes = [self._helper(node) for node in nodes]
        if self._cells(nodes) > _LARGEST_TABLE:
            raise Unsupported("an expression reads too many values at once for a table")
        return list(nodes)

    def _grows(self, nodes: Sequence[Node], limit: int) -> bool:
        cells = self._cells(nodes)
        return cells > limit and all(cells > self._cells([node]) for node in nodes)

    def _helper(self, node: Node, useful: Domain | None = None) -> Node:
        if node.real or isinstance(node, Var):
            return node
        if node in self._helpers:
            return self._helpers[node]
        domain, cells = Domain.between(node.lo, node.hi), self._cells([node])
        if useful is not None and domain & useful:
            domain &= useful
        if 2 * domain.size > cells:
            return node
        self._budget.check_time()
        if not node.boolean:
            self._helper_cells += max(0, cells * domain.size - _FREE_CELLS_A_HELPER)
        if self._helper_cells > _MOST_HELPER_CELLS:
            raise Unsupported("its sums take too many values for tables")
        helper = self._helpers[node] = n.variable(len(self.domains), domain)
        self.domains.append(domain)
        self._sizes.append(domain.size)
        self.required.append(self._builder.equals(self._builder.difference(node, helper), 0))
        return helper

    def _cells(self, nodes: Sequence[Node]) -> float:
        scope = self._scope(nodes[0]) if len(nodes) == 1 else frozenset().union(*map(self._scope, nodes))
        sizes = [size for index in scope if (size := self._sizes[index]) > 1]
        return math.prod(sizes) if len(sizes) < 64 else math.inf

    def _scope(self, root: Node) -> frozenset[int]:
        scopes = self._scopes
        if root not in scopes:
            for node in walk([root], scopes.__contains__):
                if isinstance(node, Var):
                    scopes[node] = frozenset([node.index])
                elif node not in scopes:
                    parts = [scopes[arg] for arg in node.args]
                    scopes[node] = parts[0] if len(parts) == 1 else frozenset().union(*parts)
        return scopes[root]
