"""The log determinant of a principal minor as items come and go, in O(k^2) a step whatever the number of items.

A minor M is held as any square W with W' M W = I, a row for each member. Its error grows with the root of M's condition
number, where that of an inverse grows with the number itself. All around W is zero, so loops may run on to a multiple
of four. Numba drops a branch on `minors is None` before it compiles, but only where `minors` is an argument.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from xcd.compiler.determinants import SINGULAR_PIVOT
from xcd.engines.mcmc.circuit import Circuit, Minors, State
from xcd.engines.shared.jit import helper, inlined, vectorised

# A ratio of determinants this small is worked out afresh, so that "singular" means what it does to the evaluator.
_DOUBTFUL = 1e-7
_UPDATES_BEFORE_REFACTORING = 1000
# The rows of a factor that hold vectors.
_COLUMN, _IMAGE, _AXIS, _SHARES = range(-4, 0)


@inlined
def _padded(size: int) -> int:
    return (size + 3) & ~3


@vectorised
def _dot(a: Any, b: Any, count: int) -> float:
    total = 0.0
    for at in range(count):
        total += a[at] * b[at]
    return total


@vectorised
def _times(matrix: Any, vector: Any, width: int, out: Any) -> None:
    """`out = matrix @ vector`. Rows are short, so four at a time share the cost of a loop."""
    for block in range(width >> 2):
        row = 4 * block
        a = b = c = d = 0.0
        for at in range(width):
            a += matrix[row, at] * vector[at]
            b += matrix[row + 1, at] * vector[at]
            c += matrix[row + 2, at] * vector[at]
            d += matrix[row + 3, at] * vector[at]
        out[row], out[row + 1], out[row + 2], out[row + 3] = a, b, c, d


@vectorised
def _combine_rows(shares: Any, matrix: Any, width: int, out: Any) -> None:
    """`out = shares @ matrix`."""
    for at in range(width):
        out[at] = 0.0
    for block in range(width >> 2):
        row = 4 * block
        a, b, c, d = shares[row], shares[row + 1], shares[row + 2], shares[row + 3]
        for at in range(width):
            out[at] += a * matrix[row, at] + b * matrix[row + 1, at] + c * matrix[row + 2, at] + d * matrix[row + 3, at]


@vectorised
def _shear(root: Any, direction: Any, scale: float, width: int) -> None:
    """Add to each row `scale` times its product with `direction`, along the axis."""
    axis, shares = root[_AXIS], root[_SHARES]
    _times(root, direction, width, shares)
    for block in range(width >> 1):
        row = 2 * block
        a, b = scale * shares[row], scale * shares[row + 1]
        for at in range(width):
            along = axis[at]
            root[row, at] += a * along
            root[row + 1, at] += b * along


@helper
def _cholesky(circuit: Circuit, state: State, minors: Minors, gate: Any) -> tuple[float, int]:
    """The log determinant and size of the picked minor; its items and lower factor are left in the scratch slot."""
    items, lower, members = gate.last - gate.first, minors.factors[-1], minors.members[-1]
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
def refactor(circuit: Circuit, state: State, minors: Minors | None, gate: Any) -> float:
    """Rebuild W from the picks, and return the log determinant."""
    if minors is None:
        return 0.0
    total, size = _cholesky(circuit, state, minors, gate)
    minor, lower, root = minors.slots[gate.size], minors.factors[-1], minors.factors[gate.size]
    for row in range(minor.size):
        for at in range(minor.size):
            root[row, at] = 0.0
    minor.size, minor.updates, minor.added, minor.removed = size, 0, 0, 0
    for row in range(size):
        minors.members[gate.size, row] = minors.members[-1, row]
        root[row, row] = 1 / lower[row, row]
        for at in range(row + 1, size):
            root[row, at] = -_dot(root[row, row:], lower[at, row:], at - row) / lower[at, at]
    return total


@inlined
def _place(members: Any, item: int) -> int:
    at = 0
    while members[at] != item:
        at += 1
    return at


@inlined
def _project(circuit: Circuit, state: State, minors: Minors, gate: Any) -> float:
    """Leave W' b as the image, b being the entering item's column, and return what is left of its norm."""
    minor, root, members = minors.slots[gate.size], minors.factors[gate.size], minors.members[gate.size]
    column, image, width = root[_COLUMN], root[_IMAGE], _padded(minor.size)
    entries = circuit.numbers[gate.table + minor.entering * (gate.last - gate.first) :]
    for at in range(minor.size):
        column[at] = entries[np.uint64(members[at])]  # Unsigned, to spare the test for an index from the end.
    _combine_rows(column, root, width, image)
    state.totals[0].work += minor.size + minor.size**2 // 64
    return float(entries[minor.entering] - _dot(image, image, width))


@inlined
def proposed(circuit: Circuit, state: State, minors: Minors | None, gate: Any, current: float) -> float:
    """The log determinant after the changes that `minor.added` and `minor.removed` count. W stays as it is."""
    if minors is None:
        return current
    minor, root, items = minors.slots[gate.size], minors.factors[gate.size], gate.last - gate.first
    minor.stale = 1
    if minor.added <= 1 and minor.removed <= 1 and current > -math.inf:
        ratio, inverse, logs = 1.0, 1.0, gate.table + items * items
        if minor.added:
            ratio = minor.residual = _project(circuit, state, minors, gate)
            current += circuit.numbers[logs + minor.entering]
        if minor.removed:
            minor.place, width = _place(minors.members[gate.size], minor.leaving), _padded(minor.size)
            inverse = _dot(root[minor.place], root[minor.place], width)
            cross = _dot(root[minor.place], root[_IMAGE], width) if minor.added else 0.0
            ratio = ratio * inverse + cross * cross
            current -= circuit.numbers[logs + minor.leaving]
        if ratio > _DOUBTFUL * inverse and inverse * _DOUBTFUL < 1:
            minor.stale = 0
            return current + math.log(ratio)
    return _cholesky(circuit, state, minors, gate)[0]


@helper
def _exchange(minor: Any, root: Any, members: Any) -> None:
    """The entering item takes over the one direction that only the leaving item needed."""
    leaving, axis, image, width = root[minor.place], root[_AXIS], root[_IMAGE], _padded(minor.size)
    unit = 1 / math.sqrt(_dot(leaving, leaving, width))
    along = unit * _dot(leaving, image, width)
    scale = 1 / math.sqrt(minor.residual + along * along)
    for at in range(width):
        axis[at] = unit * leaving[at]
        image[at] = axis[at] + scale * (image[at] - along * axis[at])
    _shear(root, image, -1.0, width)
    for at in range(width):
        leaving[at] = scale * axis[at]
    members[minor.place] = minor.entering


@helper
def _remove(minor: Any, root: Any, members: Any) -> None:
    """Reflect the leaving item's row onto the last column, and drop both."""
    last, mirror, width = minor.size - 1, root[_AXIS], _padded(minor.size)
    for at in range(width):
        mirror[at] = root[minor.place, at]
    mirror[last] += math.copysign(math.sqrt(_dot(mirror, mirror, width)), mirror[last])
    _shear(root, mirror, -2 / _dot(mirror, mirror, width), width)
    for at in range(last):
        root[minor.place, at] = root[last, at]
    for at in range(minor.size):
        root[last, at] = root[at, last] = 0.0
    members[minor.place], minor.size = members[last], last


@helper
def _append(minor: Any, root: Any, members: Any) -> None:
    size, scale = minor.size, 1 / math.sqrt(minor.residual)
    _times(root, root[_IMAGE], _padded(size), root[_SHARES])
    for at in range(size):
        root[at, size] = -scale * root[_SHARES, at]
    root[size, size], members[size], minor.size = scale, minor.entering, size + 1


@inlined
def _update(circuit: Circuit, state: State, minors: Minors, which: int) -> None:
    """Bring W up to the change that was last proposed."""
    minor = minors.slots[which]
    minor.updates += 1
    if minor.stale or minor.updates > _UPDATES_BEFORE_REFACTORING:
        state.cells[minor.gate].value = refactor(circuit, state, minors, circuit.gates[minor.gate])
        return
    state.totals[0].work += 2 * minor.size + minor.size**2 // 32
    if minor.removed and minor.added:
        _exchange(minor, minors.factors[which], minors.members[which])
    elif minor.removed:
        _remove(minor, minors.factors[which], minors.members[which])
    else:
        _append(minor, minors.factors[which], minors.members[which])
    minor.added = minor.removed = 0


@helper
def keep(circuit: Circuit, state: State, minors: Minors | None) -> None:
    if minors is not None:
        for which in range(len(minors.slots)):
            if minors.slots[which].added or minors.slots[which].removed:
                _update(circuit, state, minors, which)


@inlined
def undo(minors: Minors | None) -> None:
    if minors is not None:
        for which in range(len(minors.slots)):
            minors.slots[which].added = minors.slots[which].removed = 0


@inlined
def note(minors: Minors | None, which: int, item: int, picked: float) -> None:
    """Count an item that has come or gone."""
    if minors is not None:
        minor = minors.slots[which]
        if picked:
            minor.added, minor.entering = minor.added + 1, item
        else:
            minor.removed, minor.leaving = minor.removed + 1, item
