"""Exhaustive DPLL with components and a cache, whose trace is a decision-DNNF circuit.

Sets of variables and of clauses are Python integers. A literal is `2 * variable + value`, and variables are numbered
by priority, so that the highest bit of a set is the one that a tree decomposition would decide first.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

from xcd.compiler.budget import Budget
from xcd.dsl.errors import OutOfBudget

# The unassigned variables of a connected part of the formula, and its unsatisfied clauses of three or more.
Component = tuple[int, int]
_FAILED = -1
_SLIVER_DEPTH = 12
_BYTES_A_DECISION = 1500
# How many occurrences the first variable of the decomposition is ahead of the last.
_LEAD = 30


class Branch(NamedTuple):
    """The variables set true or false, those left free, and the decisions that settle the rest."""

    true: int
    false: int
    free: int
    children: tuple[int, ...]


class Search:
    """`decisions[i]` holds one or two exclusive branches, over earlier decisions; the last is the root, if any.

    Only the `counted` variables tell solutions apart. A component without them needs just one branch that works.
    A `narrow` search follows the decomposition; the other kind takes the variable in most clauses and conflicts.
    """

    def __init__(
        self, clauses: Sequence[Sequence[int]], variables: int, counted: int, narrow: bool, budget: Budget
    ) -> None:
        self._counted, self._narrow, self._budget = counted, narrow, budget
        self._implied: list[list[int]] = [[] for _ in range(2 * variables)]
        self._satisfied, self._partners = [0] * (2 * variables), [0] * variables
        self._members: list[int] = []
        self._positives: list[int] = []
        for clause in clauses:
            if len(clause) == 2:
                for a, b in clause, clause[::-1]:
                    self._implied[a ^ 1].append(b)
                    self._partners[a >> 1] |= 1 << (b >> 1)
            elif len(clause) > 2:
                for literal in clause:
                    self._satisfied[literal] |= 1 << len(self._members)
                self._members.append(sum([1 << (literal >> 1) for literal in clause]))
                self._positives.append(sum([(literal & 1) << (literal >> 1) for literal in clause]))
        self._occurs = [self._satisfied[2 * v] | self._satisfied[2 * v + 1] for v in range(variables)]
        self._activity, self._bump = [0.0] * variables, 1.0
        self._cache: dict[Component, int] = {}
        self._most_cached = budget.memory // (_BYTES_A_DECISION + 4 * variables + len(self._members) // 4)
        self._path: list[int] = []
        self.steps = 0
        self.decisions: list[tuple[Branch, ...]] = []
        whole = (1 << variables) - 1, (1 << len(self._members)) - 1
        # The recursion, as a stack of generators: each yields the components that it needs decided.
        self._stack: list[Generator[tuple[Component, int], int, Branch | int | None]] = []
        if all(clauses):
            self._stack.append(self._branch(whole, [clause[0] for clause in clauses if len(clause) == 1]))

    def run(self, most_steps: float) -> bool:
        """Whether the search ends within so many steps in all. If not, it can be run on with more."""
        stack, answer = self._stack, None
        while stack:
            try:
                needed = next(stack[-1]) if answer is None else stack[-1].send(answer)
            except StopIteration as stop:
                stack.pop()
                answer = stop.value
            else:
                stack.append(self._decide(*needed))
                answer = None
                if self.steps > most_steps or self._hopeless(most_steps):
                    return False
        self.decisions = [] if answer is None else [*self.decisions, (answer,)]
        return True

    def _decide(self, component: Component, variable: int) -> Generator[tuple[Component, int], int, int]:
        self._budget.check_time()
        if len(self._cache) > self._most_cached:
            raise OutOfBudget(f"the {len(self._cache):,} decisions of the compiled clauses fill the memory limit")
        branches = []
        for value in 0, 1:
            self._path.append(value)
            branch = yield from self._branch(component, [2 * variable + value])
            self._path.pop()
            if branch is not None:
                branches.append(branch)
                if not component[0] & self._counted:
                    break
        decision = self._cache[component] = len(self.decisions) if branches else _FAILED
        if branches:
            self.decisions.append(tuple(branches))
        return decision

    def _hopeless(self, most_steps: float) -> bool:
        """Whether much of the effort has gone on a sliver of the tree. The cache of a narrow search belies that."""
        return (
            not self._narrow
            and 4 * self.steps > most_steps
            and not any(self._path[:_SLIVER_DEPTH])
            and len(self._path) >= _SLIVER_DEPTH
        )

    def _branch(self, component: Component, units: list[int]) -> Generator[tuple[Component, int], int, Branch | None]:
        state = self._propagate(*component, units)
        if state is None:
            return None
        variables, clauses, true = state
        free, parts = self._split(variables, clauses)
        children = [self._cache.get(part) for part in parts]
        if _FAILED in children:
            return None
        settled = []
        for part, child in zip(parts, children, strict=True):
            if child is None:
                child = yield part, self._choose(*part)
            if child == _FAILED:
                return None
            settled.append(child)
        return Branch(true, component[0] ^ variables ^ true, free & self._counted, tuple(settled))

    def _propagate(self, variables: int, clauses: int, queue: list[int]) -> tuple[int, int, int] | None:
        """The variables and clauses that are left, and the variables set true; None on a conflict."""
        implied, satisfied, members, positives = self._implied, self._satisfied, self._members, self._positives
        true = false = 0
        for literal in queue:
            bit = 1 << (literal >> 1)
            if not variables & bit:
                if bit & (false if literal & 1 else true):
                    self._conflict(bit, queue)
                    return None
                continue
            variables ^= bit
            if literal & 1:
                true |= bit
            else:
                false |= bit
            queue += implied[literal]
            clauses ^= clauses & satisfied[literal]
            shortened = clauses & satisfied[literal ^ 1]
            while shortened:
                clause = shortened.bit_length() - 1
                shortened ^= 1 << clause
                left = members[clause] & variables
                if not left:
                    self._conflict(members[clause], queue)
                    return None
                if left.bit_count() == 1:
                    queue.append(2 * left.bit_length() - (1 if left & positives[clause] else 2))
        self.steps += len(queue)
        return variables, clauses, true

    def _conflict(self, involved: int, queue: list[int]) -> None:
        self.steps += len(queue)
        for variable in bits(involved):
            self._activity[variable] += self._bump
        self._bump *= 1.005
        if self._bump > 1e100:
            self._activity, self._bump = [activity / self._bump for activity in self._activity], 1.0

    def _split(self, variables: int, clauses: int) -> tuple[int, list[Component]]:
        """The variables in no clause, and the connected parts of the rest, smallest first."""
        partners, occurs, members = self._partners, self._occurs, self._members
        self.steps += 8 + variables.bit_count()
        free, parts = 0, []
        while variables:
            frontier = 1 << variables.bit_length() - 1
            had_variables, had_clauses = variables, clauses
            variables ^= frontier
            while frontier and variables:
                variable = frontier.bit_length() - 1
                frontier ^= 1 << variable
                reached, fresh = partners[variable], clauses & occurs[variable]
                clauses ^= fresh
                while fresh:
                    clause = fresh.bit_length() - 1
                    fresh ^= 1 << clause
                    reached |= members[clause]
                reached &= variables
                variables ^= reached
                frontier |= reached
            part = had_variables ^ variables
            if part.bit_count() == 1:
                free |= part
            else:
                parts.append((part, had_clauses ^ clauses if variables else had_clauses))
        if len(parts) > 1:
            parts.sort(key=lambda part: part[0].bit_count())
        return free, parts

    def _choose(self, variables: int, clauses: int) -> int:
        candidates = variables & self._counted or variables
        if self._narrow:
            return candidates.bit_length() - 1
        occurs, partners, activity, recent = self._occurs, self._partners, self._activity, 1 / self._bump
        self.steps += candidates.bit_count()
        lead = _LEAD / len(occurs)
        return max(
            bits(candidates),
            key=lambda v: (
                (occurs[v] & clauses).bit_count()
                + (partners[v] & variables).bit_count()
                + activity[v] * recent
                + v * lead
            ),
        )


def bits(members: int) -> Iterator[int]:
    while members:
        member = members.bit_length() - 1
        members ^= 1 << member
        yield member
