"""What "times" and "plus" mean in a pass over the tables. Tables come in batches along axis 0."""

from __future__ import annotations

import numpy as np

from xcd.compiler.tables.axes import Table

_SAFE_SCALE = 2.0**20


class Integers:
    """Ordinary arithmetic: exact on Python's integers, and modulo 2^64 on `uint64`."""

    def times(self, a: Table, b: Table) -> Table:
        return np.asarray(a * b)

    def total(self, table: Table) -> Table:
        """Eliminate axis 1."""
        return np.asarray(table[:, 0] + table[:, 1] if table.shape[1] == 2 else table.sum(axis=1))

    def rescale(self, messages: Table) -> float:
        """Divide each row by a constant, in place, and give the log of the constants' product."""
        return 0.0

    def weights(self, table: Table) -> Table:
        """Plain numbers that are proportional, along axis 1, to what the table stands for."""
        return table


class Residues(Integers):
    def __init__(self, modulus: int) -> None:
        self._modulus = np.uint64(modulus)

    def times(self, a: Table, b: Table) -> Table:
        return self._reduced(a * b)

    def total(self, table: Table) -> Table:
        return self._reduced(super().total(table))

    def _reduced(self, table: Table) -> Table:
        # NumPy vectorises division by a scalar, but not the remainder.
        table -= table // self._modulus * self._modulus
        return table


class Scaled(Integers):
    """Floating point kept near 1. Right only if nothing underflows, so run it with underflow as an error."""

    def rescale(self, messages: Table) -> float:
        top = messages.max(axis=1, keepdims=True)
        if len(top) == 1 and 1 / _SAFE_SCALE < top[0, 0] < _SAFE_SCALE:
            return 0.0
        top[top == 0] = 1.0
        messages /= top
        return float(np.log(top).sum())


class Logs(Integers):
    def times(self, a: Table, b: Table) -> Table:
        return np.asarray(a + b)

    def total(self, table: Table) -> Table:
        top = _finite_top(table)
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(super().total(_exp(table - top))) + top[:, 0])

    def rescale(self, messages: Table) -> float:
        top = _finite_top(messages)
        messages -= top
        return float(top.sum())

    def weights(self, table: Table) -> Table:
        return _exp(table - _finite_top(table))


class Maxima(Logs):
    def total(self, table: Table) -> Table:
        return np.asarray(table.max(axis=1))


def _finite_top(table: Table) -> Table:
    top: Table = table.max(axis=1, keepdims=True)
    top[top == -np.inf] = 0.0
    return top


def _exp(table: Table) -> Table:
    """In place. Arguments that would underflow are many times slower than others, so they are masked."""
    alive = table > -700.0
    np.exp(np.maximum(table, -700.0, out=table), out=table)
    table *= alive
    return table
