"""The log determinant of a principal minor as items come and go, in O(k^2) a step whatever the number of items.

A minor M is held as any square W with W M W' = I. Its error grows with the root of M's condition number, where that of
an inverse grows with the number itself.
"""

from __future__ import annotations

import math
from typing import Any

from xcd.compiler.determinants import SINGULAR_PIVOT
from xcd.engines.mcmc.circuit import Circuit, State
from xcd.engines.mcmc.jit import helper, inlined, vectorised

# A ratio of determinants this small is worked out afresh, so that "singular" means what it does to the evaluator.
_DOUBTFUL = 1e-7
_UPDATES_BEFORE_REFACTORING = 1000


@vectorised
def _dot(a: Any, b: Any, count: int) -> float:
    total = 0.0
    for at in range(count):
        total += a[at] * b[at]
    return total


@vectorised
def _add_multiple(target: Any, scale: float, source: Any, count: int) -> None:
    for at in range(count):
        target[at] += scale * source[at]


@vectorised
def _times(matrix: Any, vector: Any, size: int, out: Any) -> None:
    """`out = matrix @ vector`. Rows are short, so four at a time share the cost of a loop."""
    for row in range(0, size - 3, 4):
        a = b = c = d = 0.0
        for at in range(size):
            a += matrix[row, at] * vector[at]
            b += matrix[row + 1, at] * vector[at]
            c += matrix[row + 2, at] * vector[at]
            d += matrix[row + 3, at] * vector[at]
        out[row], out[row + 1], out[row + 2], out[row + 3] = a, b, c, d
    for row in range(size - size % 4, size):
        out[row] = _dot(matrix[row], vector, size)


@vectorised
def _combine_rows(shares: Any, scale: float, matrix: Any, size: int, out: Any) -> None:
    """`out = scale * shares @ matrix`."""
    for at in range(size):
        out[at] = 0.0
    for row in range(0, size - 3, 4):
        a, b, c, d = scale * shares[row], scale * shares[row + 1], scale * shares[row + 2], scale * shares[row + 3]
        for at in range(size):
            out[at] += a * matrix[row, at] + b * matrix[row + 1, at] + c * matrix[row + 2, at] + d * matrix[row + 3, at]
    for row in range(size - size % 4, size):
        _add_multiple(out, scale * shares[row], matrix[row], size)


@helper
def _cholesky(circuit: Circuit, state: State, gate: Any) -> tuple[float, int]:
    """The log determinant and size of the picked minor; its items and lower factor are left in the scratch slot."""
    items, lower, members = gate.last - gate.first, state.factors[-1], state.members[-1]
    size, total = 0, 0.0
    state.totals[0].work += items // 8
    for item in range(items):
        if state.cells[circuit.wires[gate.first + item].gate].value:
            row = gate.table + item * items
            for at in range(size):
                lower[size, at] = (circuit.numbers[row + members[at]] - _dot(lower[size], lower[at], at)) / lower[
                    at, at
                ]
            pivot = circuit.numbers[row + item] - _dot(lower[size], lower[size], size)
            state.totals[0].work += size + size * size // 64
            if pivot <= SINGULAR_PIVOT:
                return -math.inf, 0
            lower[size, size], members[size] = math.sqrt(pivot), item
            total += math.log(pivot) + circuit.numbers[gate.table + items * items + item]
            size += 1
    return total, size


@helper
def refactor(circuit: Circuit, state: State, gate: Any) -> float:
    """Rebuild W from the picks, and return the log determinant."""
    total, size = _cholesky(circuit, state, gate)
    minor, lower, root = state.minors[gate.size], state.factors[-1], state.factors[gate.size]
    minor.size, minor.updates, minor.added, minor.removed = size, 0, 0, 0
    for row in range(size):
        state.members[gate.size, row] = state.members[-1, row]
        for at in range(size):
            root[row, at] = 0.0
        root[row, row] = 1 / lower[row, row]
        for at in range(row):
            _add_multiple(root[row], -lower[row, at] / lower[row, row], root[at], at + 1)
    return total


@inlined
def _place(members: Any, item: int) -> int:
    at = 0
    while members[at] != item:
        at += 1
    return at


@inlined
def _project(circuit: Circuit, state: State, gate: Any) -> float:
    """Leave W b in the factor's last row, b being the entering item's column, and return what is left of its norm."""
    minor, root, items = state.minors[gate.size], state.factors[gate.size], gate.last - gate.first
    column, image = root[-2], root[-1]
    for at in range(minor.size):
        # The members' rows stay in the cache; the entering item's row would not.
        column[at] = circuit.numbers[gate.table + state.members[gate.size, at] * items + minor.entering]
    _times(root, column, minor.size, image)
    state.totals[0].work += minor.size + minor.size**2 // 64
    return float(circuit.numbers[gate.table + minor.entering * (items + 1)] - _dot(image, image, minor.size))


@inlined
def proposed(circuit: Circuit, state: State, gate: Any, current: float) -> float:
    """The log determinant after the changes that `minor.added` and `minor.removed` count. W stays as it is."""
    minor, root, items = state.minors[gate.size], state.factors[gate.size], gate.last - gate.first
    minor.stale = 1
    if minor.added <= 1 and minor.removed <= 1 and current > -math.inf:
        ratio, inverse, logs = 1.0, 1.0, gate.table + items * items
        if minor.added:
            ratio = minor.residual = _project(circuit, state, gate)
            current += circuit.numbers[logs + minor.entering]
        if minor.removed:
            place, inverse, cross = _place(state.members[gate.size], minor.leaving), 0.0, 0.0
            for at in range(minor.size):
                inverse += root[at, place] ** 2
                cross += root[at, place] * root[-1, at] if minor.added else 0.0
            ratio = ratio * inverse + cross * cross
            current -= circuit.numbers[logs + minor.leaving]
        if ratio > _DOUBTFUL * inverse and inverse * _DOUBTFUL < 1:
            minor.stale = 0
            return current + math.log(ratio)
    return _cholesky(circuit, state, gate)[0]


@helper
def _remove(minor: Any, root: Any, members: Any) -> None:
    """Reflect the leaving item's column of W onto the last row, and drop both. W b is reflected along with it."""
    last, place = minor.size - 1, _place(members, minor.leaving)
    mirror, combined, image = root[-2], root[-3], root[-1]
    for at in range(minor.size):
        mirror[at] = root[at, place]
    mirror[last] += math.copysign(math.sqrt(_dot(mirror, mirror, minor.size)), mirror[last])
    scale = -2 / _dot(mirror, mirror, minor.size)
    _combine_rows(mirror, scale, root, minor.size, combined)
    for at in range(last):
        _add_multiple(root[at], mirror[at], combined, minor.size)
        root[at, place] = root[at, last]
    if minor.added:
        _add_multiple(image, scale * _dot(mirror, image, minor.size), mirror, minor.size)
        minor.residual += image[last] ** 2
    members[place], minor.size = members[last], last


@helper
def _append(minor: Any, root: Any, members: Any) -> None:
    size, scale = minor.size, 1 / math.sqrt(minor.residual)
    for at in range(size):
        root[at, size] = 0.0
    _combine_rows(root[-1], -scale, root, size, root[size])
    root[size, size], members[size], minor.size = scale, minor.entering, size + 1


@inlined
def update(circuit: Circuit, state: State, which: int) -> None:
    """Bring W up to the change that was last proposed."""
    minor = state.minors[which]
    minor.updates += 1
    if minor.stale or minor.updates > _UPDATES_BEFORE_REFACTORING:
        state.cells[minor.gate].value = refactor(circuit, state, circuit.gates[minor.gate])
        return
    state.totals[0].work += 2 * minor.size + minor.size**2 // 32
    if minor.removed:
        _remove(minor, state.factors[which], state.members[which])
    if minor.added:
        _append(minor, state.factors[which], state.members[which])
    minor.added = minor.removed = 0
