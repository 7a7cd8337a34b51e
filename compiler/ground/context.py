"""What every operation needs while grounding: the builder, the labels' codes and the enclosing conditions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction

from xcd.compiler.build import Builder
from xcd.compiler.ground import limits
from xcd.compiler.ground.faults import Fault
from xcd.compiler.ground.feasibility.decide import can_hold, evidently
from xcd.compiler.ground.values import Sym, Value, Weighted, kind_of, noun, spelt
from xcd.compiler.nodes import Node, Sum
from xcd.compiler.shapes import Kind

PARAM_MISPLACED = "a param may only be added to the score, scaled by something that holds no param"


class Context:
    def __init__(self) -> None:
        self.builder = Builder()
        self.labels: list[str] = []
        self.guards: list[Node] = []
        # Set once two irrational values have been compared: only then can a truth value hide a real.
        self.compared_reals = False
        # For each variable that can be absent, when it is there.
        self.presence_of: dict[Node, Node] = {}
        self._codes: dict[str, int] = {}

    def code(self, key: int | str) -> int:
        """The integer that stands for a label, or an integer itself."""
        if isinstance(key, int):
            return key
        if key not in self._codes:
            self._codes[key] = len(self.labels)
            self.labels.append(key)
        return self._codes[key]

    @contextmanager
    def guarded(self, *conditions: Node) -> Iterator[None]:
        depth = len(self.guards)
        self.guards += conditions
        try:
            yield
        finally:
            del self.guards[depth:]

    def can(self, event: Node) -> bool:
        return can_hold(event, self.guards)

    def shows(self, truth: Node) -> bool:
        """Whether the enclosing conditions make a truth value certain."""
        return evidently(truth, self.guards) or not self.can(self.builder.negation(truth)) or self.is_never_reached()

    def is_never_reached(self) -> bool:
        return bool(self.guards) and not can_hold(self.builder.conjunction(self.guards), [])

    def node(self, scalar: Value) -> Node:
        if type(scalar) is Sym:
            return scalar.node
        return self.builder.const(int(self.code(scalar)) if isinstance(scalar, bool | str) else scalar)

    def number(self, value: Value) -> Node:
        if kind_of(value) in (None, "label"):
            if isinstance(value, Weighted):
                raise Fault(PARAM_MISPLACED, "the score must be linear in the params, so that learning stays convex")
            hint = "labels support only `==`, `!=`, `in` and indexing" if kind_of(value) else None
            raise Fault(f"expected a number, but this is {noun(value)}", hint)
        return self.node(value)

    def integer(self, value: Value) -> Node:
        if kind_of(value) == "real":
            raise Fault("expected an integer, but this is a real number", "`//` divides to an integer")
        return self.number(value)

    def truth(self, value: Value) -> Node:
        kind = kind_of(value)
        if kind != "bool":
            hints = {
                None: "`all(...)` and `any(...)` join many truth values",
                "label": "compare it with `==`, or write `x in {...}`",
            }
            hint = hints.get(kind, "a number is never a truth value: compare it, as in `x != 0` or `x in {1, 2}`")
            raise Fault(f"expected a truth value, but this is {noun(value)}", hint)
        return self.node(value)

    def value(self, node: Node, kind: Kind, labels: frozenset[str] = frozenset()) -> Value:
        """A node as a value of the language."""
        if not node.real and node.hi.bit_length() + node.lo.bit_length() > limits.INTEGER_BITS:
            limits.check(max(node.hi.bit_length(), node.lo.bit_length()), limits.INTEGER_BITS, "bits in one integer")
        if isinstance(node, Sum) and node.real and len(node.args) == 1:  # The shape that a repeated product takes.
            self.value(node.args[0], kind)
            if type(scale := node.coefficients[0]) is Fraction:
                limits.check(
                    max(map(int.bit_length, scale.as_integer_ratio())), limits.INTEGER_BITS, "bits in one integer"
                )
        return Sym(node, kind, labels)


def common_kind(values: Sequence[Value], what: str) -> Kind:
    """The kind that can hold every one of these scalars."""
    kinds = {kind_of(value) for value in values}
    if None in kinds:
        raise Fault(f"{what} must be single values, but one is {noun(next(v for v in values if not kind_of(v)))}")
    if "label" in kinds and len(kinds) > 1:
        label, other = (next(v for v in values if (kind_of(v) == "label") is wanted) for wanted in (True, False))
        raise Fault(f"{what} mix labels and numbers: {spelt(label)} and {spelt(other)}", '"1" is a label, and not 1')
    return "label" if "label" in kinds else "real" if "real" in kinds else "bool" if kinds == {"bool"} else "int"


def labels_of(values: Sequence[Value]) -> frozenset[str]:
    """Every label that one of these can be."""
    literal = frozenset(value for value in values if isinstance(value, str))
    return literal.union(*(value.labels for value in values if type(value) is Sym))
