"""Packed states: a row of 64-bit words for each, stored word by word."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.evaluate import Column

Words = NDArray[np.uint64]
Indices = NDArray[Any]

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_FEW = 128


@dataclass(eq=False, slots=True)
class Register:
    """The bits that hold one value. With no `origin` they index a palette of the values that do occur."""

    key: Any
    bits: int
    origin: int | None
    dtype: type
    offset: int = 0

    @property
    def mask(self) -> int:
        return ((1 << self.bits) - 1) << self.offset

    def codes(self, words: Words) -> Column:
        return np.asarray(words[self.offset >> 6].view(np.int64) >> (self.offset & 63) & (1 << self.bits) - 1)

    def read(self, words: Words, palettes: dict[Register, Column]) -> Column:
        codes = self.codes(words)
        if self.origin is None:
            return np.asarray(palettes[self][codes])
        codes = codes.astype(self.dtype, copy=False)
        return codes + self.origin if self.origin else codes

    def write(self, words: Words, palettes: dict[Register, Column], values: Column) -> None:
        if self.origin is None:
            palettes[self], values = _distinct(values)
        elif self.origin:
            values = values - self.origin
        words[self.offset >> 6] |= values.astype(np.uint64) << np.uint64(self.offset & 63)


@dataclass(slots=True)
class Frontier:
    """The distinct states between two steps: `words[w, s]` is word w of state s."""

    words: Words
    palettes: dict[Register, Column] = field(default_factory=dict)

    def __len__(self) -> int:
        return int(self.words.shape[1])


def split_words(masks: Sequence[int], words: int) -> Words:
    """Each of `masks` as a column of words."""
    packed = b"".join([mask.to_bytes(8 * words, "little") for mask in masks])
    return np.frombuffer(packed, dtype="<u8").reshape(-1, words).T.copy()


def group(words: Words) -> tuple[Indices, Indices, Indices]:
    """An order that brings equal states together, the group at each place of it, and one member of each group."""
    count = words.shape[1]
    if count <= _FEW:
        order = np.lexsort(words)
        fresh = _changes(words.take(order, axis=1))
    else:
        order, fresh = _sorted_runs(words)
    groups = fresh.astype(np.int32)
    groups[0] = 0
    return order, np.cumsum(groups, out=groups), order.compress(fresh)


def number(words: Words) -> tuple[Indices, Indices]:
    """The group of each state, and one member of each group."""
    order, groups, members = group(words)
    numbers = np.empty(len(order), dtype=np.intp)
    numbers[order] = groups
    return numbers, members


def _distinct(values: Column) -> tuple[Column, Indices]:
    if values.dtype.kind != "V":
        return np.unique(values, return_inverse=True)
    # Byte strings of whole words, which NumPy would sort far more slowly.
    numbers, members = number(np.ascontiguousarray(values.view(np.uint64).reshape(len(values), -1).T))
    return values.take(members), numbers


def _sorted_runs(words: Words) -> tuple[Indices, NDArray[np.bool_]]:
    """Sorting keys with their places packed beneath them is several times faster than an argsort."""
    count = words.shape[1]
    place_bits = (count - 1).bit_length()
    varying = (np.bitwise_or.reduce(words, axis=1) ^ np.bitwise_and.reduce(words, axis=1)).tolist()
    live = [at for at, bits in enumerate(varying) if bits] or [0]
    top, bottom = varying[live[0]].bit_length(), max((varying[live[0]] & -varying[live[0]]).bit_length() - 1, 0)
    whole = len(live) == 1 and top - bottom + place_bits <= 64
    if whole:
        keys = words[live[0]] << np.uint64(64 - max(top, 1))
    else:
        keys = np.zeros(count, dtype=np.uint64)
        for at in live:
            keys ^= words[at]
            keys *= _MIXER
            keys ^= keys >> np.uint64(32)
        keys *= _MIXER
    low = np.uint64((1 << place_bits) - 1)
    keys &= ~low
    keys |= np.arange(count, dtype=np.uint64)
    keys.sort()
    order = (keys & low).view(np.int64)
    keys >>= np.uint64(place_bits)
    fresh = _changes(keys[None, :])
    if not whole:
        _separate(words, order, fresh)
    return order, fresh


def _separate(words: Words, order: Indices, fresh: NDArray[np.bool_]) -> None:
    """Compare the full states within each run of one hash, and sort out the runs that hold several."""
    repeats = np.flatnonzero(~fresh)
    here, before = order[repeats], order[repeats - 1]
    differs = np.zeros(len(repeats), dtype=bool)
    for word in words:
        differs |= word[here] != word[before]
    if differs.any():
        runs = np.cumsum(fresh)
        mixed = np.zeros(runs[-1] + 1, dtype=bool)
        mixed[runs[repeats[differs]]] = True
        places = np.flatnonzero(mixed[runs])
        order[places] = order[places][np.lexsort((*words[:, order[places]], runs[places]))]
        fresh[places] = _changes(words[:, order[places]])


def _changes(words: Words) -> NDArray[np.bool_]:
    fresh = np.ones(words.shape[1], dtype=bool)
    np.not_equal(words[0, 1:], words[0, :-1], out=fresh[1:])
    for word in words[1:]:
        fresh[1:] |= word[1:] != word[:-1]
    return fresh
