"""The only maker of nodes: it folds constants, keeps each node's invariants, and shares equal nodes."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import bounds
from xcd.compiler import nodes as n
from xcd.compiler.domain import Domain, integer_dtype
from xcd.compiler.nodes import Const, Node, Number, domain_of

FALSE = Const((), 0, 0, False, 0)
TRUE = Const((), 1, 1, False, 1)


def _plain(value: Number) -> Number:
    return value.numerator if type(value) is Fraction and value.denominator == 1 else value


# A word's bits are asked for one after another.
@functools.lru_cache(maxsize=8)
def _carry_free_terms(total: n.Sum) -> tuple[dict[int, Node], list[tuple[int, Node]]] | None:
    """If it adds truth values whose coefficients share no bit, as `bitxor` gives: those of one bit, and the others."""
    taken, by_bit, others = total.constant, {}, []
    for coefficient, term in zip(total.coefficients, total.args, strict=True):
        if not term.boolean or taken & coefficient:
            return None
        taken |= coefficient
        if coefficient > 0 and coefficient.bit_count() == 1:
            by_bit[coefficient.bit_length() - 1] = term
        else:
            others.append((coefficient, term))
    return by_bit, others


def _common_factor(node: Node, number: int) -> int:
    """The greatest divisor of a number that also divides each coefficient of a sum."""
    return math.gcd(number, *node.coefficients) if isinstance(node, n.Sum) else 1


class Builder:
    """Nodes from different builders mix freely; they only lose sharing."""

    def __init__(self) -> None:
        self._made: dict[tuple[Any, ...], Node] = {}

    def __len__(self) -> int:
        return len(self._made)

    def _make(self, kind: type[Node], args: tuple[Node, ...], lo: Any, hi: Any, real: bool, *fields: Any) -> Node:
        if real:
            lo, hi = bounds.to_float(lo), bounds.to_float(hi)
        elif lo == hi and kind is not Const:
            return self.const(lo)
        key = (kind, real, args, fields)
        node = self._made.get(key)
        if node is None:
            node = self._made[key] = kind(args, lo, hi, real, *fields)
        return node

    def like(self, node: Node, args: tuple[Node, ...]) -> Node:
        """`node` on other arguments, which differ from its own only by a renaming of variables."""
        kind: Any = type(node)
        fields = [getattr(node, name) for name in kind.__slots__]
        if kind is n.Lookup or kind is n.LogDet:
            return cast(Node, kind(args, node.lo, node.hi, node.real, *fields))
        return self._make(kind, args, node.lo, node.hi, node.real, *fields)

    def const(self, value: Number) -> Node:
        value = _plain(value)
        if isinstance(value, int):
            if 0 <= value <= 1:
                return TRUE if value else FALSE
            return self._make(Const, (), value, value, False, value)
        return self._make(Const, (), value, value, True, value)

    def linear(self, terms: Iterable[tuple[Number, Node]], constant: Number = 0) -> Node:
        """The sum of each coefficient times its node, plus `constant`."""
        merged: dict[Node, Any] = {}
        for scale, node in terms:
            if not scale:
                continue
            if isinstance(node, n.Not):
                constant, scale, node = constant + scale, -scale, node.args[0]
            if isinstance(node, Const):
                constant = bounds.plus(constant, bounds.times(scale, node.value))
            elif isinstance(node, n.Sum):
                if type(scale) is float and bounds.LARGE < abs(node.constant) < math.inf and math.isfinite(scale):
                    scale = Fraction(scale)
                constant = bounds.plus(constant, scale * node.constant)
                for coefficient, arg in zip(node.coefficients, node.args, strict=True):
                    part = scale * coefficient
                    merged[arg] = bounds.plus(merged[arg], part) if arg in merged else part
            else:
                merged[node] = bounds.plus(merged[node], scale) if node in merged else scale
        args = tuple([node for node, scale in merged.items() if scale])
        if not args:
            return self.const(constant)
        coefficients, constant = tuple([_plain(merged[node]) for node in args]), _plain(constant)
        if coefficients == (1,) and constant == 0:
            return args[0]
        if coefficients == (-1,) and constant == 1 and args[0].boolean:
            return self.negation(args[0])
        real = any(arg.real for arg in args) or not all(isinstance(c, int) for c in (*coefficients, constant))
        return self._make(n.Sum, args, *bounds.of_sum(coefficients, args, constant, real), real, coefficients, constant)

    def total(self, args: Iterable[Node]) -> Node:
        return self.linear((1, arg) for arg in args)

    def difference(self, a: Node, b: Node) -> Node:
        return self.linear([(1, a), (-1, b)])

    def scaled(self, scale: Number, node: Node) -> Node:
        return self.linear([(scale, node)])

    def product(self, a: Node, b: Node) -> Node:
        for x, y in (a, b), (b, a):
            if isinstance(x, Const) and (isinstance(y, Const) or abs(x.value) != math.inf):
                return self.scaled(x.value, y) if y is not FALSE else FALSE
        for x, y in (a, b), (b, a):
            # Pulling a scale out lets `0.3 * x * y` share the integer product with every other use of it.
            if isinstance(x, n.Sum) and len(x.args) == 1 and x.constant == 0:
                return self.scaled(x.coefficients[0], self.product(x.args[0], y))
        if a.boolean and b.boolean:
            return self.conjunction([a, b])
        return self._make(n.Product, (a, b), *bounds.of_product(a, b), a.real or b.real)

    def floor_division(self, a: Node, b: Node) -> Node:
        """Python's `//` on integers; a zero divisor counts as 1."""
        if b.lo < 1:
            return self.floor_division(self._signed_like(a, b), self._at_least_one(b))
        if b is TRUE:
            return a
        if isinstance(b, Const) and (common := _common_factor(a, b.lo)) > 1:
            return self.floor_division(self._divided(a, common), self.const(b.lo // common))
        return self._make(n.FloorDiv, (a, b), *bounds.of_floor_division(a, b), False)

    def remainder(self, a: Node, b: Node) -> Node:
        """Python's `%` on integers; a zero divisor counts as 1."""
        if b.lo < 1:
            return self._signed_like(self.remainder(self._signed_like(a, b), self._at_least_one(b)), b)
        if isinstance(b, Const) and isinstance(a, n.Sum) and any(c % b.lo == 0 for c in a.coefficients):
            addends = zip(a.coefficients, a.args, strict=True)
            return self.remainder(self.linear(((c, arg) for c, arg in addends if c % b.lo), a.constant), b)
        quotient = self.floor_division(a, b)
        if isinstance(quotient, Const) and isinstance(b, Const):
            return self.linear([(1, a)], -quotient.value * b.value)
        if isinstance(b, Const) and b.value == 2:
            return self.bit(a, 0)
        return self._make(n.Mod, (a, b), 0, min(b.hi - 1, a.hi) if a.lo >= 0 else b.hi - 1, False)

    def _divided(self, total: Node, factor: int) -> Node:
        """`total // factor`, for a sum whose coefficients are multiples of the factor."""
        assert isinstance(total, n.Sum)
        addends = zip(total.coefficients, total.args, strict=True)
        return self.linear(((c // factor, arg) for c, arg in addends), total.constant // factor)

    def _signed_like(self, a: Node, sign: Node) -> Node:
        return self.choice(self.at_most(sign, -1), self.scaled(-1, a), a)

    def _at_least_one(self, divisor: Node) -> Node:
        return self.maximum([divisor, self.scaled(-1, divisor), TRUE])

    def bit(self, arg: Node, position: int) -> Node:
        if arg.lo >> position == arg.hi >> position:
            return self.const(arg.lo >> position & 1)
        if arg.boolean:
            return arg
        if isinstance(arg, n.Sum) and (terms := _carry_free_terms(arg)):
            setters = (term for scale, term in terms[1] if scale >> position & 1)
            return terms[0].get(position) or next(setters, self.const(arg.constant >> position & 1))
        if isinstance(arg, n.Sum) and (common := _common_factor(arg, 2 << position)) > 1:
            if common >> position > 1:
                return self.const(arg.constant >> position & 1)
            return self.bit(self._divided(arg, common), position - common.bit_length() + 1)
        if isinstance(arg, n.Mod) and isinstance(arg.args[1], Const) and arg.args[1].lo % (2 << position) == 0:
            return self.bit(arg.args[0], position)
        if position == 0 and isinstance(arg, n.Sum) and all(term.boolean for term in arg.args):
            odd = [term for coefficient, term in zip(arg.coefficients, arg.args, strict=True) if coefficient & 1]
            return self.parity([*odd, self.const(arg.constant & 1)])
        return self._make(n.Bit, (arg,), 0, 1, False, position)

    def maximum(self, args: Iterable[Node]) -> Node:
        distinct = list(dict.fromkeys(args))
        floor = max(distinct, key=lambda arg: (arg.lo, arg.hi))
        # Real bounds are rounded, so they may drop an argument only by a clear margin.
        real = any(arg.real for arg in distinct)
        beaten = floor.lo - 1e-9 * (1 + abs(floor.lo)) if real else floor.lo
        rivals = tuple(arg for arg in distinct if arg is floor or not arg.hi <= beaten)
        if len(rivals) == 1:
            return floor
        if all(isinstance(arg, Const) for arg in rivals):
            return self.const(max(arg.value for arg in rivals if isinstance(arg, Const)))
        if all(arg.boolean for arg in rivals):
            return self.disjunction(rivals)
        return self._make(n.Max, rivals, floor.lo, max(arg.hi for arg in rivals), any(arg.real for arg in rivals))

    def minimum(self, args: Iterable[Node]) -> Node:
        return self.scaled(-1, self.maximum(self.scaled(-1, arg) for arg in args))

    def absolute(self, arg: Node) -> Node:
        if arg.lo >= 0 or arg.hi <= 0:
            return self.maximum([arg, self.scaled(-1, arg)])
        return self.maximum([arg, self.scaled(-1, arg), FALSE])

    def select(self, key: Node, options: Sequence[Node], origin: int) -> Node:
        """`options[key - origin]`; a key beyond either end takes that end."""
        key = self.clamped(key, origin, origin + len(options) - 1)
        options = options[key.lo - origin : key.hi - origin + 1]
        if all(option is options[0] for option in options):
            return options[0]
        values = [option.value for option in options if isinstance(option, Const)]
        if len(values) == len(options):
            return self.lookup(np.array(values, dtype=object), [key], [key.lo])
        if key.boolean and all(option.boolean for option in options):
            branches = self.conjunction([self.negation(key), options[0]]), self.conjunction([key, options[1]])
            return self.disjunction(branches)
        if key.boolean and FALSE in options:
            return self.product(*((key, options[1]) if options[0] is FALSE else (self.negation(key), options[0])))
        lo, hi = min(option.lo for option in options), max(option.hi for option in options)
        return self._make(n.Select, (key, *options), lo, hi, any(option.real for option in options))

    def choice(self, condition: Node, then: Node, otherwise: Node) -> Node:
        return self.select(condition, [otherwise, then], 0)

    def clamped(self, arg: Node, lo: int, hi: int) -> Node:
        if arg.lo < lo:
            arg = self.maximum([arg, self.const(lo)])
        return self.minimum([arg, self.const(hi)]) if arg.hi > hi else arg

    def aligned(
        self, shape: Sequence[int], keys: Sequence[Node], origins: Sequence[int]
    ) -> tuple[tuple[Node, ...], tuple[Any, ...]]:
        """The keys that still vary, and the index that cuts a table starting at `origins` to their bounds."""
        varying: list[Node] = []
        cut: list[Any] = []
        for length, key, origin in zip(shape, keys, origins, strict=True):
            key = self.clamped(key, origin, origin + length - 1)
            if key.lo == key.hi:
                cut.append(key.lo - origin)
            else:
                varying.append(key)
                cut.append(slice(key.lo - origin, key.hi - origin + 1))
        return tuple(varying), (*cut, ...)

    def lookup(self, table: NDArray[Any], keys: Sequence[Node], origins: Sequence[int]) -> Node:
        """`table[key - origin, ...]`; a key beyond either end takes that end."""
        args, cut = self.aligned(table.shape, keys, origins)
        table = table[cut]
        lo, hi = np.array([table.min(), table.max()], dtype=table.dtype).tolist()
        if lo == hi:
            return self.const(lo)
        real = table.dtype.kind == "f" or (table.dtype == object and not all(isinstance(v, int) for v in table.flat))
        if real:
            return n.Lookup(args, bounds.to_float(lo), bounds.to_float(hi), True, table)
        lo, hi, table = int(lo), int(hi), table.astype(integer_dtype(lo, hi), copy=False)
        if table.ndim == 1:
            first, step = int(table[0]), int(table[1] - table[0])
            if (np.diff(table) == step).all():
                return self.linear([(step, args[0])], first - step * args[0].lo)
            if (lo, hi) == (0, 1):
                return self.within(args[0], Domain.of(args[0].lo + at for at in np.flatnonzero(table).tolist()))
        return n.Lookup(args, lo, hi, False, table)

    def within(self, arg: Node, allowed: Domain) -> Node:
        if isinstance(arg, n.Sum):
            # Dividing out the common factor makes `2 * x <= 7` and `x < 4` one node.
            scale = math.gcd(*arg.coefficients) * (1 if arg.coefficients[0] > 0 else -1)
            if scale != 1 or arg.constant:
                allowed = allowed.preimage(scale, arg.constant)
                arg = self.linear((c // scale, term) for c, term in zip(arg.coefficients, arg.args, strict=True))
        possible = domain_of(arg)
        allowed &= possible
        if not allowed or allowed == possible:
            return TRUE if allowed else FALSE
        if arg.boolean:
            return arg if allowed.lo else self.negation(arg)
        if isinstance(arg, n.Lookup):
            return self.lookup(allowed.mask(arg.table), arg.args, [key.lo for key in arg.args])
        excluded = possible - allowed
        if excluded.size == 1 and (allowed.size > 1 or excluded.lo > allowed.lo):
            return self.negation(self._make(n.Within, (arg,), 0, 1, False, excluded))
        return self._make(n.Within, (arg,), 0, 1, False, allowed)

    def equals(self, arg: Node, value: int) -> Node:
        return self.within(arg, Domain.between(value, value))

    def at_most(self, arg: Node, value: int) -> Node:
        return self.within(arg, Domain.between(arg.lo, value))

    def at_least(self, arg: Node, value: int) -> Node:
        return self.within(arg, Domain.between(value, arg.hi))

    def negation(self, arg: Node) -> Node:
        if isinstance(arg, Const):
            return FALSE if arg.value else TRUE
        if isinstance(arg, n.Sum):
            return self.linear([(-1, arg)], 1)
        return arg.args[0] if isinstance(arg, n.Not) else self._make(n.Not, (arg,), 0, 1, False)

    def conjunction(self, args: Iterable[Node]) -> Node:
        return self._junction(n.And, args, FALSE, TRUE)

    def disjunction(self, args: Iterable[Node]) -> Node:
        return self._junction(n.Or, args, TRUE, FALSE)

    def implication(self, premise: Node, conclusion: Node) -> Node:
        return self.disjunction([self.negation(premise), conclusion])

    def _junction(self, kind: type[Node], args: Iterable[Node], absorbing: Const, neutral: Const) -> Node:
        parts: dict[Node, None] = {}
        for arg in args:
            if arg.lo == arg.hi:
                if arg.lo == absorbing.value:
                    return absorbing
            elif type(arg) is kind:
                parts.update(dict.fromkeys(arg.args))
            else:
                parts[arg] = None
        if any(isinstance(part, n.Not) and part.args[0] in parts for part in parts):
            return absorbing
        return self._make(kind, tuple(parts), 0, 1, False) if len(parts) > 1 else next(iter(parts), neutral)

    def parity(self, args: Iterable[Node]) -> Node:
        """Whether an odd number of the truth values hold."""
        odd: dict[Node, bool] = {}
        flipped = False
        for arg in args:
            if isinstance(arg, n.Not):
                flipped, arg = not flipped, arg.args[0]
            if arg.lo == arg.hi:
                flipped ^= bool(arg.lo)
            else:
                for part in arg.args if isinstance(arg, n.Xor) else (arg,):
                    odd[part] = not odd.get(part, False)
        parts = tuple(part for part, kept in odd.items() if kept)
        node = self._make(n.Xor, parts, 0, 1, False) if len(parts) > 1 else next(iter(parts), FALSE)
        return self.negation(node) if flipped else node

    def truth(self, kind: type[Node], args: Sequence[Node], *fields: Any) -> Node:
        """A truth value of a kind that folds its own constants, as each global constraint does."""
        return self._make(kind, tuple(args), 0, 1, False, *fields)

    def quotient(self, a: Node, b: Node) -> Node:
        """The real `a / b`; a zero divisor counts as 1."""
        if isinstance(b, Const):
            return self.scaled(1 / b.value if isinstance(b.value, float) else Fraction(1, b.value), a) if b.value else a
        return self._make(n.Quotient, (a, b), *bounds.of_quotient(a, b), True)

    def apply(self, function: Literal["log", "exp", "sqrt", "floor"], arg: Node) -> Node:
        if isinstance(arg, Const):
            return self.const(bounds.apply(function, arg.value))
        return self._make(
            n.Apply, (arg,), bounds.apply(function, arg.lo), bounds.apply(function, arg.hi), True, function
        )

    def less(self, a: Node, b: Node) -> Node:
        """`a < b` in floating point."""
        if isinstance(a, Const) and isinstance(b, Const):
            return self.const(int(a.lo < b.lo))
        return self._make(n.Less, (a, b), 0, 1, False)

    def log_determinant(self, kernel: NDArray[np.float64], picks: Sequence[Node]) -> Node:
        # Hadamard: a positive semi-definite determinant is at most the product of its diagonal.
        most = float(np.log(np.maximum(np.diagonal(kernel), 1)).sum())
        return n.LogDet(tuple(picks), -math.inf, most, True, kernel) if picks else FALSE
