"""A model's solutions as one decision diagram."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from xcd.compiler.build import Builder
from xcd.compiler.model import GroundModel, Term
from xcd.compiler.nodes import Node, walk
from xcd.engines.exact.bdd.blast import Blaster, guarded_nodes
from xcd.engines.exact.bdd.circuit import Circuit, Function
from xcd.engines.exact.bdd.layout import Layout, Tap, key_widths


def solutions(model: GroundModel, layout: Layout, circuit: Circuit) -> Function:
    """The solutions, with their taps. Under a projection, each has one witness."""
    blaster = Blaster(circuit, layout)
    domains = [blaster.in_domain(variable) for variable in model.variables]
    root = _restricted(blaster, circuit, domains, model.required)
    if model.projection is not None:
        hidden = sorted(set(range(len(model.variables))) - set(model.projection))
        root = _least_witnesses(circuit, root, sorted(level for index in hidden for level in layout.levels_of(index)))
    by_term = defaultdict(list)
    for tap in layout.taps:
        by_term[tap.term].append(tap)
    copies = [copy for term, taps in by_term.items() for copy in _copies(blaster, circuit, term, taps, root)]
    return circuit.all_of([root, *copies])


def _restricted(blaster: Blaster, circuit: Circuit, known: Sequence[Function], rules: Sequence[Node]) -> Function:
    """Where all that is `known` and all the rules hold. Plain rules go first, as they guard the others."""
    guarded = guarded_nodes(walk(rules), {})
    root = circuit.all_of([*known, *blaster.truths([rule for rule in rules if rule not in guarded], circuit.true)])
    for rule in rules:
        if rule in guarded:
            root = circuit.all_of([root, *blaster.truths([rule], root)])
    return root


def _least_witnesses(circuit: Circuit, root: Function, hidden: list[int]) -> Function:
    """Each hidden bit in turn is set only if no witness is left without it."""
    for at, level in enumerate(hidden):
        unset = ~circuit.levels[level]
        root &= (root & unset).exists(circuit.all_of(circuit.levels[later] for later in hidden[at:])).imp(unset)
    return root


def _copies(blaster: Blaster, circuit: Circuit, term: Term, taps: list[Tap], care: Function) -> list[Function]:
    """For each of a term's taps, the rule that its levels copy a bit of the value, and the keys."""
    builder = Builder()
    offsets = [builder.linear([(1, key)], -key.lo) for key in term.keys]
    value, *keys = blaster.words([term.value, *offsets], care)
    key_bits = [bit for key, width in zip(keys, key_widths(term), strict=True) for bit in key[:width]]
    parts = {1: circuit.chosen([(~value[-1], value)])}
    if term.value.lo < 0:
        parts[-1] = circuit.chosen([(value[-1], circuit.total(circuit.linear([(-1, value)]), 0, -term.value.lo))])
    copies = []
    for tap in taps:
        bit, *spelt = circuit.levels[tap.level : tap.level + 1 + len(key_bits)]
        keyed = [level.equiv(bit & key_bit) for level, key_bit in zip(spelt, key_bits, strict=True)]
        copies.append(circuit.all_of([bit.equiv(parts[tap.sign][tap.position]), *keyed]))
    return copies
