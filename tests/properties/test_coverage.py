"""The drawn models hold every kind of node, and reach the encodings that only real sizes call for."""

import importlib
import pkgutil
from contextlib import suppress
from unittest import mock

from hypothesis import Phase, find, settings
from hypothesis.errors import NoSuchExample
from properties.effort import patched
from properties.models import models

import xcd.compiler
from xcd.compiler.cnf import lower as cnf
from xcd.compiler.milp import lower as milp
from xcd.compiler.nodes import Node, walk
from xcd.dsl.errors import Unsupported

CNF_ENCODINGS = [
    f"compiler.cnf.arithmetic.{name}"
    for name in ("Total", "_adder", "product", "divide", "bit", "choose", "larger", "_imply")
]
MILP_COLUMNS = {"_and", "_bit", "_carry", "_cell", "_flow", "_in", "_k", "_max", "_product", "_quotient", "_xor"}


def kinds_of_node():
    for module in pkgutil.walk_packages(xcd.compiler.__path__, "xcd.compiler."):
        importlib.import_module(module.name)
    kinds, bases, pending = set(), set(), [Node]
    while pending:
        kind = pending.pop()
        # By name, since a dataclass with slots leaves its first draft among the subclasses.
        kinds.add(kind.__name__)
        bases.update(base.__name__ for base in kind.__bases__)
        pending += kind.__subclasses__()
    return kinds - bases


def test_every_kind_of_node_and_of_encoding_is_drawn():
    missing = kinds_of_node() | {*CNF_ENCODINGS} | MILP_COLUMNS
    assert {"Sum", "AllDifferent", "Connected", "Contiguous", "Reachable"} < missing
    spies = {name: mock.Mock(wraps=pkgutil.resolve_name(f"xcd.{name}")) for name in CNF_ENCODINGS}

    def completes(case):
        model = case.model
        roots = [rule.node for rule in model.constraints] + [node for term in model.terms for node in term.nodes]
        roots += [node for block in model.outputs.values() for node in block.nodes]
        missing.difference_update(type(node).__name__ for node in walk(roots))
        if not missing.isdisjoint(spies):
            with suppress(Unsupported):
                cnf.lower(model)
            missing.difference_update(name for name, spy in spies.items() if spy.called)
        if not missing.isdisjoint(MILP_COLUMNS):
            with suppress(Unsupported):
                missing.difference_update(column.name for column in milp.lower(model).program.columns)
        return not missing

    with patched(spies), suppress(NoSuchExample):
        find(models(logdet=True), completes, settings=settings(max_examples=2000, phases=[Phase.generate]))
    assert not missing
