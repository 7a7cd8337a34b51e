"""A sampler's keywords, such as `size=range(2)`, as tests of the model's nodes."""

from __future__ import annotations

import numbers
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from xcd.api.arguments import texts
from xcd.compiler.build import TRUE, Builder
from xcd.compiler.domain import Domain
from xcd.compiler.model import Block, GroundModel
from xcd.compiler.nodes import Node, Var, as_test
from xcd.dsl.errors import UsageError, did_you_mean
from xcd.engines.streams.guessing import Test
from xcd.formats.examples import Example, observe
from xcd.formats.values import describe, not_among

_MOST_LISTED = 1 << 12


def block_named(model: GroundModel, name: str) -> Block:
    blocks = {**model.declared, **model.outputs}
    if name not in blocks:
        hint = did_you_mean(name, blocks) or f"it has {', '.join(blocks)}"
        raise UsageError(f"the model has no variable or output `{name}`; {hint}")
    if blocks[name].kind == "real":
        raise UsageError(f"`{name}` is a real number, so it has no exact values")
    return blocks[name]


def identity_nodes(model: GroundModel, distinct: bool | str | Sequence[str]) -> list[Node]:
    """What must differ between two samples. An absent cell differs from every value."""
    if isinstance(distinct, bool):
        blocks = list(model.declared.values()) if distinct else []
    else:
        blocks = [block_named(model, name) for name in texts("`distinct`", distinct, "addr")]
    nodes = dict.fromkeys(node for block in blocks for node in (*block.nodes, *block.present))
    return list(nodes) or [TRUE] * bool(distinct)


def frozen(value: Any) -> object:
    """Equal for values that are the same evidence."""
    if isinstance(value, str | range) or not isinstance(value, Iterable):
        return type(value), value if isinstance(value, Hashable) else id(value)
    if isinstance(value, Mapping):
        return dict, tuple((key, frozen(item)) for key, item in value.items())
    return tuple(map(frozen, value.tolist() if isinstance(value, np.ndarray) and value.ndim else value))


def tests_of(model: GroundModel, name: str, value: Any) -> list[Test]:
    """A scalar takes a value or a collection of values, and an array takes its cells as an example gives them."""
    block = block_named(model, name)
    if block.shape.axes:
        return _of_array(model, block, value)
    (node,) = block.nodes
    if isinstance(value, range) and abs(value.step) > 1 and block.kind == "int" and value[_MOST_LISTED:]:
        builder, ends = Builder(), sorted((value[0], value[-1]))
        offset = builder.remainder(node, builder.const(abs(value.step)))
        return [Test(node, Domain.between(*ends)), Test(offset, Domain.of([value.start % abs(value.step)]))]
    return [Test(node, Domain.union(_intervals(model, block, value)))]


def _intervals(model: GroundModel, block: Block, value: Any) -> Iterable[tuple[int, int]]:
    if isinstance(value, range) and abs(value.step) == 1 and block.kind != "label":
        return [(min(value[0], value[-1]), max(value[0], value[-1]))] if value else []
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return [interval for item in value for interval in _intervals(model, block, item)]
    if block.kind == "label":
        possible = [model.labels[code] for code in getattr(block.nodes[0], "domain", range(len(model.labels)))]
        if value not in possible:
            raise UsageError(f"`{block.name}`: {not_among(value, possible)}")
        value = model.labels.index(value)
    elif not isinstance(value, numbers.Integral | np.bool_):
        wanted = "true or false" if block.kind == "bool" else "an integer"
        raise UsageError(f"`{block.name}` takes {wanted}, or a collection of those, and not {describe(value)}")
    return [(int(value), int(value))]


def _of_array(model: GroundModel, block: Block, value: Any) -> list[Test]:
    if block.name not in model.declared:
        raise UsageError(f"`{block.name}` is an array of outputs; state what its cells must be with `given`")
    (row,), (seen,) = observe([Example("the evidence", {block.name: value})], model)
    tests = []
    for node, present in zip(block.nodes, block.present or [TRUE] * len(block.nodes), strict=True):
        if seen[index := cast(Var, node).index]:
            tests.append(Test(node, Domain.of([int(row[index])])))
            tests += [] if present is TRUE else [Test(*as_test(present))]
    return tests
