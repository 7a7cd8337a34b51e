"""Classes of values: those that no rule or factor tells apart are one value with a multiplicity.

A byte that is only compared with 0 has two classes, and a variable that nothing reads has one.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from xcd.compiler import nodes as n
from xcd.compiler.build import TRUE, Builder
from xcd.compiler.domain import Domain, integer_dtype
from xcd.compiler.evaluate import Assignments, Column, tabulate
from xcd.compiler.model import GroundModel, Origin, Term
from xcd.compiler.nodes import Node, Var, variable, walk
from xcd.compiler.presolve.recoding import Recoding, recoded

_FEWEST_VALUES = 8
_MOST_TABULATED = 4096
# A variable is merged only if that makes it this many times narrower.
_LEAST_GAIN = 3


@dataclass(frozen=True, eq=False)
class Merging:
    """Value c of the new variable in a column stands for all of `classes[column][c]`.

    The `recoding` decodes to each class's least value. Z has been divided by `multiplicity`.
    """

    recoding: Recoding
    classes: Mapping[int, Sequence[Domain]]
    multiplicity: int

    def spread(self, rows: Assignments, random: Generator) -> Assignments:
        """The old model's assignments, with a uniform member of each class."""
        result = np.array(self.recoding.decode(rows), order="F")
        alike: dict[tuple[Domain, ...], list[int]] = {}
        for index, classes in self.classes.items():
            alike.setdefault(tuple(classes), []).append(index)
        for classes, columns in alike.items():
            picks, values = rows[:, columns], result[:, columns]
            for number, members in enumerate(classes):
                if members.size > 1:
                    where = picks == number
                    values[where] = uniform_members(members, int(where.sum()), random)
            result[:, columns] = values
        return result

    def encode(self, rows: Assignments) -> Assignments:
        """The new model's assignments, with each value's class in its place."""
        result = rows.copy()
        for index, classes in self.classes.items():
            for number, members in enumerate(classes):
                result[members.mask(rows[:, index]), index] = number
        return result.astype(self.recoding.model.dtype)


def merge_values(model: GroundModel, weighted: bool, kept: Sequence[Node] = ()) -> Merging | None:
    """The nodes in `kept` may tell values apart too. Unless `weighted`, a class counts as one value."""
    classes = {old: found for old, tests in _tests(model, kept).items() if (found := _classes(old, tests))}
    if not classes:
        return None
    builder, variables = Builder(), list(model.variables)
    meanings: dict[Node, Node] = {}
    terms, factors = [], []
    for old, (members, tests) in classes.items():
        variables[old.index] = new = variable(old.index, Domain.between(0, len(members) - 1))
        least: Column = np.array([domain.lo for domain in members], dtype=integer_dtype(old.lo, old.hi))
        tables = (
            [_truths(test, members) for test in tests] if _are_sets(old, tests) else tabulate(tests, [old], [least])
        )
        for node, table in zip([old, *tests], [least, *tables], strict=True):
            meanings[node] = builder.lookup(table, [new], [0])
        factors.append(common := math.gcd(*(domain.size for domain in members)))
        counts = [domain.size // common for domain in members]
        if weighted and max(counts) > 1:
            logs, origin = np.array([math.log(count) for count in counts]), Origin("the sizes of classes of values")
            terms.append(Term((new,), logs, None, TRUE, origin, np.array(counts, dtype=object)))
    recoding = recoded(builder, replace(model, terms=(*model.terms, *terms)), variables, meanings)
    multiplicity = math.prod(factor ** len(list(same)) for factor, same in itertools.groupby(sorted(factors)))
    return Merging(recoding, {old.index: found[0] for old, found in classes.items()}, multiplicity if weighted else 1)


def _tests(model: GroundModel, kept: Sequence[Node]) -> dict[Var, list[Node]]:
    """For each variable that is never read whole, the largest nodes that read it alone."""
    keys = {key for term in model.terms for key in term.keys}
    tests: dict[Var, dict[Node, None]] = {
        old: {} for old in model.variables if old.width >= _FEWEST_VALUES and old not in keys
    }
    if not tests:
        return {}
    roots = [rule.node for rule in model.constraints] + [node for term in model.terms for node in term.nodes]
    roots += kept
    sole: dict[Node, Var] = {}
    largest = list(roots)
    for node in walk(roots):
        read = {sole.get(arg) for arg in node.args if not isinstance(arg, n.Const)}
        if isinstance(node, Var):
            sole[node] = node
        elif len(read) == 1 and not node.real and (only := read.pop()):
            sole[node] = only
        else:
            largest += node.args
    for node in largest:
        if sole.get(node) in tests:
            tests[sole[node]][node.args[0] if isinstance(node, n.Not) else node] = None
    return {old: list(found) for old, found in tests.items() if old not in found}


def _classes(old: Var, tests: Sequence[Node]) -> tuple[list[Domain], Sequence[Node]] | None:
    """The classes in the order of their least values, if they are few enough, and the tests."""
    pieces: dict[tuple[int, ...], list[tuple[int, int]]] = {}
    if _are_sets(old, tests):
        sets = [old.domain, *(test.allowed for test in tests if isinstance(test, n.Within))]
        edges = sorted({edge for domain in sets for lo, hi in domain.intervals for edge in (lo, hi + 1)})
        if len(edges) * len(tests) > _MOST_TABULATED**2 // 64:
            return None
        for lo, end in itertools.pairwise(edges):
            if lo in old.domain:
                pieces.setdefault(tuple([lo in domain for domain in sets]), []).append((lo, end - 1))
    elif old.domain.size <= _MOST_TABULATED:
        values = old.domain.values()
        signatures = zip(*(table.tolist() for table in tabulate(tests, [old], [values])), strict=True)
        for value, signature in zip(values.tolist(), signatures, strict=True):
            pieces.setdefault(signature, []).append((value, value))
    if not pieces or len(pieces) * _LEAST_GAIN > old.domain.size:
        return None
    return [Domain.union(intervals) for intervals in pieces.values()], tests


def _are_sets(old: Var, tests: Sequence[Node]) -> bool:
    return all(isinstance(test, n.Within) and test.args[0] is old for test in tests)


def _truths(test: Node, classes: Sequence[Domain]) -> Column:
    assert isinstance(test, n.Within)
    return np.array([members.lo in test.allowed for members in classes], dtype=np.int64)


def uniform_members(domain: Domain, count: int, random: Generator) -> Column:
    """Independent uniform draws from a set of any size."""
    size, dtype = domain.size, integer_dtype(domain.lo, domain.hi)
    if len(domain.intervals) == 1 and dtype is not object:
        return random.integers(size, size=count, dtype=np.uint64).astype(np.int64) + domain.lo
    ranks: Column
    if size <= 2**63:
        ranks = random.integers(size, size=count, dtype=np.uint64).astype(np.int64).astype(dtype)
    else:
        # With 128 bits to spare, the remainder's bias is far below a double's rounding.
        words = random.integers(2**64, size=(size.bit_length() // 64 + 3, count), dtype=np.uint64).astype(object)
        ranks = np.sum([word << 64 * place for place, word in enumerate(words)], axis=0) % size
    before = list(itertools.accumulate((hi - lo + 1 for lo, hi in domain.intervals), initial=0))[:-1]
    shifts: Column = np.array([lo - rank for (lo, _), rank in zip(domain.intervals, before, strict=True)], dtype=dtype)
    return np.asarray(ranks + shifts[np.searchsorted(np.array(before, dtype=dtype), ranks, side="right") - 1])
