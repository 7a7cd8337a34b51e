"""Reading mini-buckets in compiled code."""

from __future__ import annotations

from typing import Any

from xcd.compiler.jit import inlined


@inlined
def locate(records: Any, at: int, values: Any) -> tuple[int, int, int]:
    """For the record of an `Index` at `at`: its cell for the first value, the step to the next, and the next record."""
    cell, end = records[at], at + 3 + 2 * records[at + 2]
    for other in range(at + 3, end, 2):
        cell += values[records[other]] * records[other + 1]
    return cell, records[at + 1], end


@inlined
def gains(incoming: Any, outgoing: Any, pool: Any, depth: int, values: Any, out: Any, first: int, size: int) -> None:
    """Writes, from `out[first]` on, what each value at `depth` adds to the bound of the `values` above it."""
    replaced, at = 0.0, outgoing.starts[depth]
    while at < outgoing.starts[depth + 1]:
        cell, _, at = locate(outgoing.records, at, values)
        replaced += pool[cell]
    for value in range(size):
        out[first + value] = -replaced
    at = incoming.starts[depth]
    while at < incoming.starts[depth + 1]:
        cell, step, at = locate(incoming.records, at, values)
        for value in range(size):
            out[first + value] += pool[cell + value * step]
