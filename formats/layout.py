"""Between an array as users write it (nested lists, keyed objects, named columns) and the flat list of its cells."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from xcd.compiler.shapes import Key, Shape, cell_name
from xcd.dsl.errors import did_you_mean
from xcd.formats.values import Misfit, describe, find_key, is_blank, label_of, not_among


@dataclass(frozen=True, slots=True)
class Columns:
    """Some cells of one array, under headings such as `duty[Ana,1]`."""

    headings: tuple[str, ...]
    values: Sequence[Any]


# The value of the cells past the end of a list that may be short.
LEFT_OFF = object()


class Layout:
    """`left_out` is the value of cells whose key an object lacks. Keys that the shape lacks go to `unknown_keys`.

    The list under each of the indices in `may_be_short` can end early.
    """

    def __init__(
        self,
        name: str,
        shape: Shape,
        left_out: Any = None,
        unknown_keys: list[Key] | None = None,
        may_be_short: Collection[tuple[Key, ...]] = (),
    ) -> None:
        self._may_be_short = may_be_short
        self._name, self._shape, self._left_out, self._unknown_keys = name, shape, left_out, unknown_keys
        self._positions: dict[tuple[str, ...], list[int]] = {}

    def cell_name(self, position: int) -> str:
        return cell_name(self._name, next(itertools.islice(self._shape.cells(), position, None)))

    def nest(self, flat: Sequence[Any]) -> Any:
        """Nested lists, or nested objects for a sparse array."""
        if self._shape.sparse is not None:
            tree: dict[Key, Any] = {}
            for cell, value in zip(self._shape.sparse, flat, strict=True):
                branch = tree
                for key in cell[:-1]:
                    branch = branch.setdefault(key, {})
                branch[cell[-1]] = value
            return tree
        nested, lengths = list(flat), self._shape.lengths
        for depth, length in reversed(list(enumerate(lengths))):
            nested = [nested[at * length : (at + 1) * length] for at in range(math.prod(lengths[:depth]))]
        return nested[0]

    def flatten(self, value: Any) -> list[Any]:
        """A value for each cell; None where there is none."""
        if isinstance(value, Columns):
            return self._from_columns(value)
        if isinstance(value, np.ndarray):
            if value.shape == array_shape(self._shape):
                return list(value.ravel().tolist())
            if not self._may_be_short:
                raise Misfit(f"`{self._name}` must have the shape {array_shape(self._shape)}, not {value.shape}")
        flat = [self._left_out] * self._shape.size
        self._fill(flat, self._tree, value, ())
        return flat

    @cached_property
    def _tree(self) -> Any:
        """Nested objects from keys to the cells' positions."""
        shape = self._shape
        if shape.sparse is not None:
            return self.nest(range(shape.size))
        level: list[Any] = list(range(shape.size))
        for depth, axis in reversed(list(enumerate(shape.axes))):
            below = iter(level)
            level = [dict(zip(axis, below, strict=False)) for _ in range(math.prod(shape.lengths[:depth]))]
        return level[0]

    def _fill(self, flat: list[Any], branch: Any, value: Any, cell: tuple[Key, ...]) -> None:
        if isinstance(branch, int):
            flat[branch] = value
        elif value is LEFT_OFF or is_blank(value):
            for key, below in branch.items():
                self._fill(flat, below, value if value is LEFT_OFF else None, (*cell, key))
        elif isinstance(value, Mapping):
            for key, item in self._keyed(branch, value, cell).items():
                self._fill(flat, branch[key], item, (*cell, key))
        else:
            items = self._listed(branch, value, cell)
            if items and len(cell) + 1 == len(self._shape.axes):
                first = next(iter(branch.values()))
                flat[first : first + len(items)] = items
            else:
                for (key, below), item in zip(branch.items(), items, strict=True):
                    self._fill(flat, below, item, (*cell, key))

    def _keyed(self, branch: dict[Key, Any], value: Mapping[Any, Any], cell: tuple[Key, ...]) -> dict[Key, Any]:
        found: dict[Key, Any] = {}
        for spelled, item in value.items():
            key = find_key(spelled, branch)
            if key is None and self._unknown_keys is not None:
                self._unknown_keys.append(spelled)
            elif key is None:
                raise Misfit(f"in `{self._part(cell)}`, the key {not_among(spelled, branch)}")
            elif key in found:
                raise Misfit(f"in `{self._part(cell)}`, the key `{key}` is given twice")
            else:
                found[key] = item
        return found

    def _listed(self, branch: dict[Key, Any], value: Any, cell: tuple[Key, ...]) -> Sequence[Any]:
        if self._shape.sparse is not None:
            if isinstance(value, list) and not value and not branch:
                return []
            raise Misfit(f"`{self._part(cell)}` is sparse, so it must be an object keyed by index")
        if isinstance(value, np.ndarray):
            value = value.tolist()
        if isinstance(value, str) and len(self._shape.axes) == 1:
            letters = list(label_of(value))
            if len(letters) == len(branch) or cell in self._may_be_short:
                value = letters
        if not isinstance(value, list | tuple | range):
            wanted = f"a list of {len(branch)} values, or an object keyed by index"
            raise Misfit(f"`{self._part(cell)}` must be {wanted}, not {describe(value)}")
        if len(value) < len(branch) and cell in self._may_be_short:
            return [*value, *[LEFT_OFF] * (len(branch) - len(value))]
        if len(value) != len(branch):
            most = "at most " if cell in self._may_be_short else ""
            raise Misfit(f"`{self._part(cell)}` must have {most}{len(branch)} values, not {len(value)}")
        return value

    def _part(self, cell: tuple[Key, ...]) -> str:
        return cell_name(self._name, (*cell, *":" * (len(self._shape.axes) - len(cell)))) if cell else self._name

    def _from_columns(self, columns: Columns) -> list[Any]:
        if columns.headings not in self._positions:
            self._positions[columns.headings] = self._locate(columns.headings)
        flat = [None] * self._shape.size
        for position, value in zip(self._positions[columns.headings], columns.values, strict=True):
            flat[position] = value
        return flat

    def _locate(self, headings: tuple[str, ...]) -> list[int]:
        names = [cell_name(self._name, cell) for cell in self._shape.cells()]
        exact, loose = _unique_positions(names), _unique_positions([_squeezed(name) for name in names])
        located: dict[int, None] = {}
        for heading in headings:
            position = exact.get(heading, loose.get(_squeezed(heading)))
            if position is None:
                hint = did_you_mean(heading, names[:10_000]) if heading not in names else "two cells have that name"
                raise Misfit(f"`{heading}` is not one cell of `{self._name}`" + (f"; {hint}" if hint else ""))
            if position in located:
                raise Misfit(f"`{heading}` is given twice")
            located[position] = None
        return list(located)


def array_shape(shape: Shape) -> tuple[int, ...]:
    """The shape of the NumPy array that holds the cells: flat, if some are left out."""
    return shape.lengths if shape.sparse is None else (shape.size,)


def _squeezed(heading: str) -> str:
    return "".join(heading.replace('"', "").casefold().split())


def _unique_positions(names: Sequence[str]) -> dict[str, int | None]:
    positions: dict[str, int | None] = {}
    for position, name in enumerate(names):
        positions[name] = None if name in positions else position
    return positions
