"""A guess at the log weight that lies ahead of each state: a sum of one guess for each open flag, row and factor."""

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
from xcd.engines.diagram.problem import Problem
from xcd.engines.diagram.program import Program
from xcd.engines.diagram.states import Frontier, Register
from xcd.engines.smc.beliefs import Band, Beliefs, Table, log_sum, unset_weight

_LARGEST_TABLE = 1 << 18
_MOST_CELLS = 1 << 23
_FLOOR = -1e6
_BINS = 8
_GLANCE = 512
_BYTE_BITS = (np.arange(256) >> np.arange(8)[:, None] & 1).astype(float)


@dataclass(eq=False, slots=True)
class _Guess:
    """A table over the codes of some registers, less their lowest `shift` bits. It holds until step `end`."""

    registers: tuple[Register, ...]
    table: Reals
    end: int
    shift: int = 0


@dataclass(slots=True)
class _Changes:
    """What a step adds to the weights of single bits, and the guesses that start at it."""

    offsets: list[int] = field(default_factory=list)
    amounts: list[float] = field(default_factory=list)
    guesses: list[_Guess] = field(default_factory=list)


class LookAhead:
    def __init__(self, problem: Problem, program: Program, theta: Theta, coldness: float) -> None:
        """The guesses are for every score multiplied by `coldness`."""
        self._program = program
        self._changes = [_Changes() for _ in program.steps]
        self._determinants: list[tuple[n.LogDet, float]] = []
        local, flags = problem.rules.local, problem.rules.flags
        factors = self._factors(problem, theta, coldness)
        tables: list[Table] = [
            (tuple(local.variable[leaf] for leaf in leaves), table) for leaves, table in factors.items()
        ]
        rows = [(fold, band) for fold in program.checks if isinstance(fold, Test) and (band := self._band(fold))]
        sizes = [len(values) for values in local.values]
        beliefs = Beliefs(sizes, flags, tables, [band for _, band in rows], problem.budget)
        self._add_flags(problem, beliefs)
        self._add_rows(rows, beliefs)
        for number, (leaves, table) in enumerate(factors.items()):
            problem.budget.check_time()
            self._add_factor(leaves, [local.columns[leaf] for leaf in leaves], table, beliefs.cavities(number))

    def cursor(self) -> Iterator[Outlook]:
        """The outlook after each step in turn."""
        weights = np.zeros(64 * self._program.words)
        guesses: list[_Guess] = []
        for at, changes in enumerate(self._changes):
            if changes.offsets:
                np.add.at(weights, changes.offsets, changes.amounts)
            guesses = [guess for guess in guesses if guess.end > at] + changes.guesses
            yield Outlook(weights, guesses, [self._minor(node, scale, at) for node, scale in self._determinants])

    def _minor(self, node: n.LogDet, scale: float, at: int) -> tuple[list[Register], Reals, float]:
        when, held = self._program.when, self._program.registers
        known = [i for i, arg in enumerate(node.args) if when[arg] <= at < when[node] and arg in held]
        return [held[node.args[i]] for i in known], node.kernel[np.ix_(known, known)], scale

    def _factors(self, problem: Problem, theta: Theta, coldness: float) -> dict[tuple[Node, ...], Reals]:
        """The terms as tables over their variables, where each variable is read through one node, its leaf."""
        local, when = problem.rules.local, self._program.when
        alike: dict[tuple[Node, ...], list[Term]] = {}
        factors: dict[tuple[Node, ...], Reals] = {}
        for term in problem.recoded.terms:
            if isinstance(term.value, n.LogDet) and not term.keys:
                scale = coldness * float(term.weights(theta))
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
            problem.budget.check_time()
            shape = [len(local.columns[leaf]) for leaf in key]
            size = math.prod(shape)
            if size > min(_LARGEST_TABLE, room) or len(key) > 20:
                continue
            room -= size
            nodes = [node for term in terms for node in term.nodes]
            given = dict(zip(key, grid([local.columns[leaf] for leaf in key]), strict=True))
            columns = dict(zip(nodes, Evaluator(nodes, given.__contains__).given(given, size), strict=True))
            scores = Labels.of(np.arange(size), terms, (), columns).scores(theta) * coldness
            factors[key] = factors.get(key, 0.0) + np.nan_to_num(scores, neginf=_FLOOR).reshape(shape)
        return factors

    def _band(self, fold: Test) -> Band | None:
        parts = fold.local_parts()
        if parts is None or fold not in self._program.registers or self._program.registers[fold].origin is None:
            return None
        lo, hi = fold.bounds
        return {self._program.steps[at].variable: part.astype(float) for at, part in parts.items()}, lo, hi

    def _add_bit(self, register: Register, start: int, end: int, weight: float) -> None:
        for at, amount in (start, weight), (end, -weight):
            self._changes[at].offsets.append(register.offset)
            self._changes[at].amounts.append(amount)

    def _add_flags(self, problem: Problem, beliefs: Beliefs) -> None:
        odds, start = beliefs.flags.odds(beliefs.logs), 0
        for flag in problem.rules.flags:
            problem.budget.check_time()
            times = np.array([self._program.when[index] for index in flag.hits])
            order = times.argsort()
            own = odds[start + order]
            start += len(order)
            ahead = (own if flag.at_most else np.log1p(own))[:0:-1].cumsum()[::-1]
            steps = times[order].tolist()
            for at, weight in enumerate(unset_weight(ahead, flag.at_most, flag.at_least).tolist()):
                self._add_bit(self._program.registers[flag], steps[at], steps[at + 1], -weight)

    def _add_rows(self, rows: Sequence[tuple[Test, Band]], beliefs: Beliefs) -> None:
        """The rest of a sum is taken as normal under its tilt, which is a normal with another mean without it."""
        if not rows:
            return
        from scipy.special import log_ndtr

        means, variances = beliefs.bands.moments(beliefs.logs)
        start = 0
        for (fold, (_, lo, hi)), tilt in zip(rows, beliefs.bands.tilts, strict=True):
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
                self._changes[times[at]].guesses.append(_Guess((register,), table, times[at + 1], shift))

    def _add_factor(self, leaves: Sequence[Node], columns: Sequence[Column], table: Reals, told: list[Reals]) -> None:
        program = self._program
        for known in reversed(range(1, len(leaves))):
            table = log_sum(table + told[known], (known,))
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
                self._changes[start].guesses.append(_Guess(registers, coded, end))


@dataclass(slots=True)
class Outlook:
    weights: Reals
    guesses: list[_Guess]
    minors: list[tuple[list[Register], Reals, float]]

    @property
    def cost(self) -> float:
        """Roughly the work for one state, in edges."""
        return len(self.guesses) / 10 + sum(2 * len(registers) for registers, _, _ in self.minors)

    def tells_apart(self, frontier: Frontier) -> bool:
        """Whether it is worth its cost: on a symmetric model it gives every state the same."""
        if self.guesses or self.minors or len(frontier) < 8 * _GLANCE:
            return True
        glance = np.ascontiguousarray(frontier.words[:, :: len(frontier) // _GLANCE])
        return bool(np.ptp(self(Frontier(glance))) > 0.01)

    def __call__(self, frontier: Frontier) -> Reals:
        words, total = frontier.words, np.zeros(len(frontier))
        by_byte = self.weights.reshape(-1, 8)
        for at in np.flatnonzero(np.abs(by_byte).max(axis=1) > 1e-6).tolist():
            total += (by_byte[at] @ _BYTE_BITS).take(
                words[at >> 3].astype("<u8", copy=False).view(np.uint8)[at & 7 :: 8]
            )
        for guess in self.guesses:
            index = guess.registers[0].codes(words)
            for register, size in zip(guess.registers[1:], guess.table.shape[1:], strict=True):
                index = index * size + register.codes(words)
            total += guess.table.take(index >> guess.shift if guess.shift else index)
        for registers, kernel, scale in self.minors:
            if registers:
                picks = np.stack([register.codes(words) != 0 for register in registers], axis=1)
                total += scale * np.maximum(log_determinants(kernel, picks), _FLOOR)
        return total
