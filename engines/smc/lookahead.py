"""The look-ahead, or twisting function: a guess at the log weight that lies ahead of each state.

It is a sum of one potential for each flag, row and factor that is still open.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.determinants import log_determinants
from xcd.compiler.evaluate import Column, Evaluator, grid
from xcd.compiler.model import Term, Theta
from xcd.compiler.nodes import Node, walk
from xcd.engines.diagram.folds import Test
from xcd.engines.diagram.labels import Labels, Reals
from xcd.engines.diagram.prepared import PreparedModel
from xcd.engines.diagram.program import Program
from xcd.engines.diagram.states import Frontier, Register
from xcd.engines.smc.beliefs import Beliefs, BoundedSum, Table, log_sum, unset_weight

_LARGEST_TABLE = 1 << 18
_MOST_CELLS = 1 << 23
_FLOOR = -1e6
_BINS = 8
_PROBED_STATES = 512
_BYTE_BITS = (np.arange(256) >> np.arange(8)[:, None] & 1).astype(float)


@dataclass(eq=False, slots=True)
class _Potential:
    """A table over the codes of some registers, less their lowest `shift` bits. It holds until step `end`."""

    registers: tuple[Register, ...]
    table: Reals
    end: int
    shift: int = 0


@dataclass(slots=True)
class _Changes:
    """What a step adds to the weights of single bits, and the potentials that start at it."""

    offsets: list[int] = field(default_factory=list)
    amounts: list[float] = field(default_factory=list)
    potentials: list[_Potential] = field(default_factory=list)


class LookAhead:
    """The twists of all a program's steps, at the inverse temperature `beta`."""

    def __init__(self, prepared: PreparedModel, program: Program, theta: Theta, beta: float) -> None:
        self._program = program
        self._changes = [_Changes() for _ in program.steps]
        self._determinants: list[tuple[n.LogDet, float]] = []
        local, flags = prepared.rules.local, prepared.rules.flags
        factors = self._factors(prepared, theta, beta)
        tables: list[Table] = [
            (tuple(local.variable[leaf] for leaf in leaves), table) for leaves, table in factors.items()
        ]
        rows = [
            (fold, bounded)
            for fold in program.checks
            if isinstance(fold, Test) and (bounded := self._bounded_sum(fold))
        ]
        sizes = [len(values) for values in local.values]
        beliefs = Beliefs(sizes, flags, tables, [bounded for _, bounded in rows], prepared.budget)
        self._add_flags(prepared, beliefs)
        self._add_rows(rows, beliefs)
        for number, (leaves, table) in enumerate(factors.items()):
            prepared.budget.check_time()
            self._add_factor(leaves, [local.columns[leaf] for leaf in leaves], table, beliefs.cavities(number))

    def twists(self) -> Iterator[Twist]:
        """The twist after each step in turn."""
        weights = np.zeros(64 * self._program.words)
        potentials: list[_Potential] = []
        for at, changes in enumerate(self._changes):
            if changes.offsets:
                np.add.at(weights, changes.offsets, changes.amounts)
            potentials = [potential for potential in potentials if potential.end > at] + changes.potentials
            yield Twist(weights, potentials, [self._minor(node, scale, at) for node, scale in self._determinants])

    def _minor(self, node: n.LogDet, scale: float, at: int) -> tuple[list[Register], Reals, float]:
        when, held = self._program.when, self._program.registers
        known = [i for i, arg in enumerate(node.args) if when[arg] <= at < when[node] and arg in held]
        return [held[node.args[i]] for i in known], node.kernel[np.ix_(known, known)], scale

    def _factors(self, prepared: PreparedModel, theta: Theta, beta: float) -> dict[tuple[Node, ...], Reals]:
        """The terms as tables over their variables, where each variable is read through one node, its leaf."""
        local, when = prepared.rules.local, self._program.when
        alike: dict[tuple[Node, ...], list[Term]] = {}
        factors: dict[tuple[Node, ...], Reals] = {}
        for term in prepared.recoded.terms:
            if isinstance(term.value, n.LogDet) and not term.keys:
                scale = beta * float(term.weights(theta))
                self._determinants.append((term.value, scale))
                for arg, entry in zip(term.value.args, term.value.kernel.diagonal(), strict=True):
                    if arg in local.variable:
                        alone = scale * math.log(max(entry, 1e-30)) * local.columns[arg]
                        factors[(arg,)] = factors.get((arg,), 0.0) + alone
                continue
            below = walk(term.nodes, local.variable.__contains__)
            leaves = sorted((node for node in below if node in local.variable), key=when.__getitem__)
            if leaves and len({when[leaf] for leaf in leaves}) == len(leaves):
                alike.setdefault(tuple(leaves), []).append(term)
        room = _MOST_CELLS
        for key, terms in alike.items():
            prepared.budget.check_time()
            shape = [len(local.columns[leaf]) for leaf in key]
            size = math.prod(shape)
            if size > min(_LARGEST_TABLE, room) or len(key) > 20:
                continue
            room -= size
            nodes = [node for term in terms for node in term.nodes]
            given = dict(zip(key, grid([local.columns[leaf] for leaf in key]), strict=True))
            columns = dict(zip(nodes, Evaluator(nodes, given.__contains__).given(given, size), strict=True))
            scores = Labels.of(np.arange(size), terms, (), columns).scores(theta) * beta
            factors[key] = factors.get(key, 0.0) + np.nan_to_num(scores, neginf=_FLOOR).reshape(shape)
        return factors

    def _bounded_sum(self, fold: Test) -> BoundedSum | None:
        parts = fold.local_parts()
        if parts is None or fold not in self._program.registers or self._program.registers[fold].origin is None:
            return None
        lo, hi = fold.bounds
        return {self._program.steps[at].variable: part.astype(float) for at, part in parts.items()}, lo, hi

    def _add_bit(self, register: Register, start: int, end: int, weight: float) -> None:
        for at, amount in (start, weight), (end, -weight):
            self._changes[at].offsets.append(register.offset)
            self._changes[at].amounts.append(amount)

    def _add_flags(self, prepared: PreparedModel, beliefs: Beliefs) -> None:
        odds, start = beliefs.flags.odds(beliefs.logs), 0
        for flag in prepared.rules.flags:
            prepared.budget.check_time()
            times = np.array([self._program.when[index] for index in flag.hits])
            order = times.argsort()
            own = odds[start + order]
            start += len(order)
            ahead = (own if flag.at_most else np.log1p(own))[:0:-1].cumsum()[::-1]
            steps = times[order].tolist()
            for at, weight in enumerate(unset_weight(ahead, flag.at_most, flag.at_least).tolist()):
                self._add_bit(self._program.registers[flag], steps[at], steps[at + 1], -weight)

    def _add_rows(self, rows: Sequence[tuple[Test, BoundedSum]], beliefs: Beliefs) -> None:
        """The rest of a sum is taken as normal under its tilt, which is a normal with another mean without it."""
        if not rows:
            return
        from scipy.special import log_ndtr

        means, variances = beliefs.sums.moments(beliefs.logs)
        start = 0
        for (fold, (_, lo, hi)), tilt in zip(rows, beliefs.sums.tilts, strict=True):
            register, times = self._program.registers[fold], list(fold.reads)
            links = slice(start + len(times) - 1, start, -1)
            start += len(times)
            variance = variances[links].cumsum()[::-1, None] + 0.25
            mean = means[links].cumsum()[::-1, None] - tilt * variance
            shift = max(register.bits - _BINS, 0)
            codes = (np.arange(1 << register.bits - shift) << shift) + ((1 << shift) - 1) / 2
            centre = codes + np.array(fold.offsets[:-1], dtype=float)[:, None] + mean
            below, above = ((edge - centre) / np.sqrt(variance) for edge in (lo - 0.5, hi + 0.5))
            # Both ends go to the lower tail, where their difference keeps its digits.
            near, far = log_ndtr(np.minimum(above, -below)), log_ndtr(np.minimum(below, -above))
            tables = near + np.log(np.maximum(-np.expm1(far - near), 1e-300))
            if not shift:
                tables[:, :2] = tables[:, 2:].max(axis=1, keepdims=True, initial=_FLOOR)
            for at, table in enumerate(tables):
                self._changes[times[at]].potentials.append(_Potential((register,), table, times[at + 1], shift))

    def _add_factor(
        self, leaves: Sequence[Node], columns: Sequence[Column], table: Reals, cavities: list[Reals]
    ) -> None:
        program = self._program
        for known in reversed(range(1, len(leaves))):
            table = log_sum(table + cavities[known], (known,))
            registers = tuple(program.registers[leaf] for leaf in leaves[:known] if leaf in program.registers)
            if len(registers) < known or sum(register.bits for register in registers) > 20:
                continue
            start, end = program.when[leaves[known - 1]], program.when[leaves[known]]
            end = min(end, *(program.last_read[register] for register in registers))
            places = [np.zeros(leaf.width, dtype=np.intp) for leaf in leaves[:known]]
            for place, leaf, column in zip(places, leaves, columns, strict=False):
                place[(column - leaf.lo).astype(np.intp)] = np.arange(len(column))
            coded = table[np.ix_(*places)]
            if start < end and coded.shape == (2,):
                self._add_bit(registers[0], start, end, coded[1] - coded[0])
            elif start < end:
                self._changes[start].potentials.append(_Potential(registers, coded, end))


@dataclass(slots=True)
class Twist:
    """The look-ahead after one step: a weight for each bit of a state, tables, and determinants' minors."""

    weights: Reals
    potentials: list[_Potential]
    minors: list[tuple[list[Register], Reals, float]]

    @property
    def cost(self) -> float:
        """Roughly the work for one state, in edges."""
        return len(self.potentials) / 10 + sum(2 * len(registers) for registers, _, _ in self.minors)

    def tells_apart(self, frontier: Frontier) -> bool:
        """Whether it is worth its cost: on a symmetric model it gives every state the same."""
        if self.potentials or self.minors or len(frontier) < 8 * _PROBED_STATES:
            return True
        probed = np.ascontiguousarray(frontier.words[:, :: len(frontier) // _PROBED_STATES])
        return bool(np.ptp(self(Frontier(probed))) > 0.01)

    def __call__(self, frontier: Frontier) -> Reals:
        words, total = frontier.words, np.zeros(len(frontier))
        by_byte = self.weights.reshape(-1, 8)
        for at in np.flatnonzero(np.abs(by_byte).max(axis=1) > 1e-6).tolist():
            total += (by_byte[at] @ _BYTE_BITS).take(
                words[at >> 3].astype("<u8", copy=False).view(np.uint8)[at & 7 :: 8]
            )
        for potential in self.potentials:
            index = potential.registers[0].codes(words)
            for register, size in zip(potential.registers[1:], potential.table.shape[1:], strict=True):
                index = index * size + register.codes(words)
            total += potential.table.take(index >> potential.shift if potential.shift else index)
        for registers, kernel, scale in self.minors:
            if registers:
                picks = np.stack([register.codes(words) != 0 for register in registers], axis=1)
                total += scale * np.maximum(log_determinants(kernel, picks), _FLOOR)
        return total
