"""The UAI competition's files: models, evidence, and the PR and MAR results."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.build import TRUE, Builder
from xcd.compiler.domain import Domain
from xcd.compiler.factor_graph import factor_graph
from xcd.compiler.ground.limits import CELLS, VARIABLES
from xcd.compiler.model import Block, Constraint, GroundModel, Origin, Term, Theta
from xcd.compiler.nodes import Var, domain_of, variable
from xcd.compiler.shapes import Shape
from xcd.dsl.errors import DataError, Source, Unsupported
from xcd.dsl.text import PathLike, read_text
from xcd.formats.atomic import atomic_write
from xcd.formats.log_weights import log_weight, whole_number
from xcd.formats.values import Misfit, Text, describe

# A double holds exp(709); larger weights are spread over repeats of their table.
_LARGEST_LOG = 690
_MOST_REPEATS = 10_000


class _Words:
    """A file as a stream of words. An error names the line of the word last taken."""

    def __init__(self, source: Source) -> None:
        self._source, self._words, self._taken = source, source.text.split(), 0

    def __len__(self) -> int:
        return len(self._words) - self._taken

    def error(self, cause: object) -> DataError:
        last = next(itertools.islice(re.finditer(r"\S+", self._source.text), max(self._taken - 1, 0), None), None)
        line = self._source.text.count("\n", 0, last.start() if last else 0) + 1
        return DataError(f"{self._source.name}:{line}: {cause}")

    def take(self, what: str) -> str:
        if not self:
            raise self.error(f"the file ends where {what} should follow")
        self._taken += 1
        return self._words[self._taken - 1]

    def integer(self, what: str, lo: int, hi: int) -> int:
        try:
            value = whole_number(self.take(what), what)
        except Misfit as error:
            raise self.error(error) from None
        if not lo <= value <= hi:
            raise self.error(f"{what} is {value:,}, but must be {f'{lo:,}' if lo == hi else f'in {lo:,}..{hi:,}'}")
        return value

    def samples_in_lines(self) -> int:
        """How many samples of evidence the file holds, if there are several and each starts a line; else 0."""
        lengths = (len(line.split()) for line in self._source.text.splitlines())
        starts, at, samples = set(itertools.accumulate(lengths)), 1, 0
        while at < len(self._words) and at in starts and re.fullmatch("[0-9]{1,9}", self._words[at]):
            at, samples = at + 1 + 2 * int(self._words[at]), samples + 1
        return samples if at == len(self._words) and samples > 1 and self._words[0] == str(samples) else 0

    def log_weights(self, count: int, what: str) -> NDArray[np.float64]:
        if count > len(self):
            raise self.error(f"{what} needs {count:,} entries, but the file ends after {len(self):,}")
        first, self._taken = self._taken, self._taken + count
        words = self._words[first : self._taken]
        logs = dict.fromkeys(words, 0.0)
        for word in logs:
            try:
                logs[word] = log_weight(word)
            except Misfit as error:
                self._taken = first + words.index(word) + 1
                raise self.error(f"in {what}: {error}") from None
        return np.fromiter(map(logs.__getitem__, words), np.float64, count)


def read_uai(path: PathLike, evidence: PathLike | None = None) -> GroundModel:
    """Variable k of the file is `x[k]`. Zero entries and evidence become constraints."""
    observed = None if evidence is None else Source(str(evidence), read_text(evidence))
    return parse_uai(Source(str(path), read_text(path)), observed)


def parse_uai(source: Source, evidence: Source | None = None) -> GroundModel:
    words, builder = _Words(source), Builder()
    kind = words.take("MARKOV or BAYES")
    if kind.upper() not in ("MARKOV", "BAYES"):
        raise words.error(f"a UAI file starts with MARKOV or BAYES, not {describe(Text(kind))}")
    count = words.integer("the number of variables", 0, VARIABLES)
    sizes = [words.integer(f"the domain size of variable {index}", 1, CELLS) for index in range(count)]
    domains = {size: Domain.between(0, size - 1) for size in set(sizes)}
    variables = tuple(variable(index, domains[size]) for index, size in enumerate(sizes))
    scopes = [_scope(words, at, variables) for at in range(words.integer("the number of factors", 0, CELLS))]
    constraints, terms = [], []
    for at, scope in enumerate(scopes):
        keys = tuple(key for key in scope if key.width > 1)
        shape = [key.width for key in keys]
        words.integer(f"the length of table {at}", math.prod(shape), math.prod(shape))
        table = words.log_weights(math.prod(shape), f"table {at}").reshape(shape)
        origin = Origin(f"table {at} on {', '.join(f'x[{key.index}]' for key in scope) or 'no variable'}")
        allowed = np.asarray(table > -np.inf)
        if not allowed.all():
            constraints.append(Constraint(builder.lookup(allowed.astype(np.int64), keys, [0] * len(keys)), origin))
            table[~allowed] = 0
        if table.any():
            terms.append(Term(keys, table, None, TRUE, origin))
    if words:
        raise words.error(f"{describe(Text(words.take('more')))} follows the last of the {len(scopes):,} tables")
    for index, value in _observations(_Words(evidence), sizes).items() if evidence else ():
        if sizes[index] > 1:
            origin = Origin(f"evidence x[{index}] == {value}")
            constraints.append(Constraint(builder.equals(variables[index], value), origin))
    block = Block("x", Shape((range(count),)), "int", variables)
    return GroundModel(variables, tuple(constraints), tuple(terms), {"x": block})


def _scope(words: _Words, at: int, variables: Sequence[Var]) -> list[Var]:
    scope: dict[Var, None] = {}
    entries = 1
    for _ in range(words.integer(f"the number of variables of factor {at}", 0, len(variables))):
        member = variables[words.integer(f"a variable of factor {at}", 0, len(variables) - 1)]
        if member in scope:
            raise words.error(f"factor {at} lists variable {member.index} twice")
        scope[member], entries = None, entries * member.width
        if entries > CELLS:
            raise words.error(f"the table of factor {at} needs at least {entries:,} entries; the limit is {CELLS:,}")
    return list(scope)


def _observations(words: _Words, sizes: Sequence[int]) -> dict[int, int]:
    if not words:
        raise words.error("the file is empty; write 0 for no evidence")
    if samples := words.samples_in_lines():
        raise words.error(f"the file reads as {samples} samples of evidence; keep one, or write one sample on one line")
    # The older form starts with a number of samples, which makes its count of words even.
    older = len(words) % 2 == 0
    count = words.integer("the number of observed variables", 0, VARIABLES)
    if older and count == 1:
        count = words.integer("the number of observed variables", 0, VARIABLES)
    if len(words) != 2 * count:
        cause = f"a count of {count:,} needs {2 * count:,} more numbers, in `variable value` pairs, not {len(words):,}"
        raise words.error(f"{cause}; a file holds one sample of evidence")
    observed: dict[int, int] = {}
    for _ in range(count):
        index = words.integer("an observed variable", 0, len(sizes) - 1)
        value = words.integer(f"the value of variable {index}", 0, sizes[index] - 1)
        if observed.setdefault(index, value) != value:
            raise words.error(f"variable {index} is observed as both {observed[index]} and {value}")
    return observed


def write_uai(path: PathLike, model: GroundModel, theta: Theta) -> None:
    """A Markov network with the same Z. The model's variables come first, their values numbered from 0."""
    if model.multiplier != 1:
        model = replace(model, terms=(*model.terms, Term((), np.array(model.log_multiplier), None, TRUE)))
    graph = factor_graph(model, theta)
    repeats = [_repeats(table) for _, table in graph.tables]
    with atomic_write(path) as stream:
        stream.write(f"MARKOV\n{len(graph.sizes)}\n{' '.join(map(str, graph.sizes))}\n{sum(repeats)}\n")
        for (scope, _), times in zip(graph.tables, repeats, strict=True):
            stream.write(f"{' '.join(map(str, (len(scope), *scope)))}\n" * times)
        for (_, table), times in zip(graph.tables, repeats, strict=True):
            weights = np.exp(table.ravel() / times).tolist()
            spelt = {weight: repr(weight).removesuffix(".0") for weight in set(weights)}
            entries = " ".join(map(spelt.__getitem__, weights))
            stream.writelines([f"\n{table.size}\n{entries}\n"] * times)


def _repeats(table: NDArray[np.float64]) -> int:
    largest = float(np.abs(table[table != -np.inf]).max(initial=1))
    if not largest <= _LARGEST_LOG * _MOST_REPEATS:
        raise Unsupported(f"a UAI file holds plain weights, and a score of {largest:.3g} is too large for them")
    return math.ceil(largest / _LARGEST_LOG)


def format_pr(log_z: float | None) -> str:
    """The competition's form gives Z as its logarithm to base 10. None stands for Z = 0."""
    return f"PR\n{-math.inf if log_z is None else log_z / math.log(10):.12g}\n"


def format_mar(model: GroundModel, distributions: Sequence[Mapping[Any, float]]) -> str:
    """`distributions` are those of the declared variables' cells, in order."""
    nodes = [node for block in model.declared.values() for node in block.nodes]
    words = [str(len(nodes))]
    for node, distribution in zip(nodes, distributions, strict=True):
        domain = domain_of(node)
        if domain.size > VARIABLES or any(isinstance(value, tuple) for value in distribution):
            raise Unsupported(f"the MAR form lists every value, and a variable with {domain.size:,} has too many")
        if None in distribution:
            raise Unsupported("the MAR form has no place for a cell that is absent; use JSON")
        words += [str(domain.size), *(f"{distribution.get(value, 0):.10g}" for value in domain)]
    return f"MAR\n{' '.join(words)}\n"
