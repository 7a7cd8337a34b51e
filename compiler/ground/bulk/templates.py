"""A cut body is grounded once, on stand-ins, for each group of steps that are alike, and copied for the group."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np

from xcd.compiler.ground.bulk.builder import BulkBuilder
from xcd.compiler.ground.bulk.columns import Batch, Integers, Mask, distinct_rows
from xcd.compiler.ground.bulk.cutting import Cutter, Uneven
from xcd.compiler.ground.bulk.holes import Hole, Nodes, hole_of, object_array
from xcd.compiler.ground.bulk.linear import linear_test
from xcd.compiler.ground.bulk.loops import Loops
from xcd.compiler.ground.values import Scope, param_value
from xcd.compiler.nodes import Node, Var, Within, domain_of, variable, walk
from xcd.dsl import tree

# A smaller group is grounded step by step.
FEWEST_COPIES = 3


@dataclass(frozen=True)
class Template:
    """`body` in `scope` means what the steps `rows` do, once the stand-ins are replaced.

    `nodes` has the node that each stand-in stands for at each of those steps. A param's stand-in is the slot `-1 - k`,
    and stands for `slots[k]`.
    """

    body: tree.Expr
    scope: Scope
    rows: Integers
    nodes: dict[Node, Nodes]
    slots: list[Integers]

    def copies(self, builder: BulkBuilder, roots: Sequence[Node]) -> tuple[list[Iterable[Node]], Mask]:
        """Each root's copy for every step, and the steps for which those are sound.

        They are not where a stand-in's node is met a second time, because the builder would have merged the two.
        """
        images: dict[Node, Iterable[Node]] = {node: column.tolist() for node, column in self.nodes.items()}
        tests = [column for column in self.nodes.values() if column[0].boolean]
        sound, fixed = np.ones(len(self.rows), dtype=bool), set()
        for node in walk(roots):
            if any(arg in images for arg in node.args):
                made = builder.copies(node, [images.get(arg) or repeat(arg) for arg in node.args])
                images[node] = made
                if tests and type(node) is Within:
                    sound &= (np.stack(tests) != object_array(made)).all(axis=0)
            elif node not in images and type(node) in (Var, Within):
                fixed.add(node)
        if fixed:
            for stand_in in self.nodes:
                sound &= ~np.fromiter(map(fixed.__contains__, images[stand_in]), dtype=bool)
        return [images.get(root) or repeat(root, len(self.rows)) for root in roots], sound


def templates(loops: Loops, builder: BulkBuilder, body: tree.Expr, batch: Batch) -> Iterator[Template]:
    """A template for each group of steps that is large enough."""
    cutter = Cutter(loops, batch.count)
    try:
        cut = cutter.cut(body, batch)
    except Uneven as uneven:
        for rows in _groups([uneven.lengths], cutter.failed):
            for template in templates(loops, builder, body, batch.take(rows)):
                yield replace(template, rows=rows[template.rows])
        return
    holes: dict[str, Hole] = {}
    cut = _with_tests_cut(cut, lambda test: linear_test(loops.vectoriser, builder, test, cutter.holes), holes)
    holes |= {name: hole_of(column) for name, column in cutter.holes.columns.items() if name in cut.names_read}
    signature = [part for hole in holes.values() for part in (hole.classes, hole.failed)]
    signature += _repeats([hole.ids for hole in holes.values() if hole.ids is not None])
    for rows in _groups(signature, cutter.failed):
        yield _template(cut, cutter.holes.scope, holes, rows)


def _with_tests_cut(
    expr: tree.Expr, hole_for: Callable[[tree.Comparison], Hole | None], holes: dict[str, Hole]
) -> tree.Expr:
    """A name in place of each comparison that has a hole of its own, which is added to `holes`."""
    if isinstance(expr, tree.Comparison) and (hole := hole_for(expr)):
        name = f"#test {len(holes)}"
        holes[name] = hole
        return tree.Name(expr.span, name)
    return tree.with_children(expr, lambda part: _with_tests_cut(part, hole_for, holes))


def _groups(signature: Sequence[Integers], failed: Mask) -> Iterator[Integers]:
    """The steps that agree in every column of `signature`, without those that `failed`."""
    first, which = distinct_rows([failed, *signature], len(failed))
    order, sizes = np.argsort(which, kind="stable"), np.bincount(which)
    ends = np.cumsum(sizes)
    for group in np.flatnonzero((sizes >= FEWEST_COPIES) & ~failed[first]):
        yield order[ends[group] - sizes[group] : ends[group]]


def _repeats(ids: Sequence[Integers]) -> list[Integers]:
    """For each hole and step, the first hole that has the same node."""
    if len(ids) < 2:
        return []
    table = np.stack(ids)
    ordered = np.sort(table, axis=0)
    steps = np.flatnonzero(((ordered[1:] == ordered[:-1]) & (ordered[1:] != 0)).any(axis=0))
    firsts, repeating = [], table[:, steps]
    for at in range(len(ids) if len(steps) else 0):
        first = np.full(table.shape[1], at)
        first[steps] = (repeating == repeating[at]).argmax(axis=0)
        firsts.append(first)
    return firsts


def _template(body: tree.Expr, fixed: Scope, holes: Mapping[str, Hole], rows: Integers) -> Template:
    template, row = Template(body, dict(fixed), rows, {}, []), rows[0]
    stand_ins: dict[Node, Node] = {}
    for name, hole in holes.items():
        if hole.failed[row]:  # It stays unbound, which is a fault only if the body reaches it.
            continue
        if hole.slots is not None:
            template.slots.append(hole.slots[rows])
            template.scope[name] = param_value((), np.array(-len(template.slots), dtype=np.intp))
        elif hole.nodes is not None and hole.ids is not None and hole.ids[row]:
            node = hole.nodes[row]
            if node not in stand_ins:
                stand_ins[node] = variable(getattr(node, "index", -1), domain_of(node))
                template.nodes[stand_ins[node]] = hole.nodes[rows]
            template.scope[name] = hole.value(row, stand_ins[node])
        else:
            template.scope[name] = hole.value(row, None)
    return template
