"""Which of a table's columns holds each index of an array or a relation."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xcd.compiler.shapes import Key
from xcd.dsl.errors import DataError
from xcd.formats.tables import Row, Table, same_word
from xcd.formats.values import describe, find_key

# The position of each key of an index set.
Places = Mapping[Key, int]

MEMBER_HEADINGS = ("name", "label", "member", "id")
# What people call two indices over the same set.
_PAIR_HEADINGS = (
    ("from", "to"),
    ("source", "target"),
    ("origin", "destination"),
    ("row", "column"),
    ("row", "col"),
    ("i", "j"),
)


def column_headed(header: Row | None, word: str) -> int | None:
    """The one column that has this heading."""
    found = [column for column, cell in enumerate(header.cells if header else ()) if same_word(cell, word)]
    return found[0] if len(found) == 1 else None


def names_indices(headings: Sequence[str], titles: Sequence[str]) -> bool:
    """Whether a heading is an index's set or name (`nurse`, `nurse_id`), or all are usual (`from`, `nurse 2`)."""
    named = [title + word for title in titles for word in ("", *MEMBER_HEADINGS)]
    if any(same_word(heading, word) for heading in headings for word in named):
        return True
    usual = [*(title + ending for title in titles for ending in "ab12"), *itertools.chain(*_PAIR_HEADINGS)]
    return all(any(same_word(heading, word) for word in usual) for heading in headings)


def share_of_keys(body: Sequence[Row], column: int, places: Places) -> float:
    """The share of a column's distinct cells that are keys."""
    cells = {row.cells[column] for row in body}
    return sum(find_key(cell, places) is not None for cell in cells) / len(cells) if cells else 1.0


@dataclass(frozen=True)
class IndexColumns:
    """A table, split into `header` and `body`, beside the indices' sets (`axes`) and those sets' names (`titles`).

    `value_column` is known to hold values. With `needs_value_column`, one column must be left over for them.
    """

    table: Table
    header: Row | None
    body: Sequence[Row]
    axes: Sequence[Places]
    titles: Sequence[str]
    value_column: int | None = None
    needs_value_column: bool = False

    def find(self) -> list[int]:
        """The column of each index: by its heading, else in order, else by the keys in it."""
        chosen = self._by_heading()
        free = [
            column for column in range(self._width) if column != self.value_column and column not in chosen.values()
        ]
        waiting = [axis for axis in range(len(self.axes)) if axis not in chosen]
        shares = {axis: {at: share_of_keys(self.body, at, self.axes[axis]) for at in free} for axis in waiting}
        in_order = dict(zip(waiting, free, strict=False))
        none_extra = len(free) == len(waiting) + self.needs_value_column
        if none_extra and all(shares[axis][column] == 1 for axis, column in in_order.items()):
            chosen |= in_order
        else:
            chosen |= self._by_keys(free, shares)
        return [chosen[axis] for axis in range(len(self.axes))]

    @property
    def _width(self) -> int:
        return len(self.table.rows[0].cells)

    def _by_heading(self) -> dict[int, int]:
        """The indices whose columns are headed by their sets' names, or by the usual words."""
        namings = [self.titles]
        if len(self.axes) == 2 and self.axes[0] == self.axes[1]:
            namings += _PAIR_HEADINGS
        for words in namings:
            chosen = {}
            for axis, word in enumerate(words):
                column = column_headed(self.header, word)
                if words.count(word) == 1 and column is not None and column != self.value_column:
                    chosen[axis] = column
            if chosen:
                return chosen
        if len(self.axes) == 1 and self._width == 2 and self.value_column is None:
            for word in MEMBER_HEADINGS:
                column = column_headed(self.header, word)
                if column is not None:
                    return {0: column} if share_of_keys(self.body, column, self.axes[0]) == 1 else {}
        return {}

    def _by_keys(self, free: Sequence[int], shares: Mapping[int, Mapping[int, float]]) -> dict[int, int]:
        """A column for each index in `shares`, which says how much of each free column is that index's keys."""
        # Most of its cells being keys is enough, so that a misspelt key is reported and its column not passed over.
        likely = {axis: [column for column in free if share[column] > 0.5] for axis, share in shares.items()}
        extra_columns = len(free) - len(shares)
        chosen: dict[int, int] = {}
        for axis in sorted(shares, key=lambda axis: len(likely[axis])):
            unused = [column for column in free if column not in chosen.values()]
            candidates = [column for column in likely[axis] if column in unused]
            wanted = sum(other not in chosen and self.axes[other] == self.axes[axis] for other in shares)
            if len(candidates) > wanted:
                if extra_columns > self.needs_value_column:
                    raise self._ambiguous(axis, candidates)
                if extra_columns == 0:
                    candidates = [column for column in candidates if shares[axis][column] == 1] or candidates
            chosen[axis] = candidates[0] if candidates else max(unused, key=shares[axis].__getitem__)
        return chosen

    def _ambiguous(self, axis: int, columns: Sequence[int]) -> DataError:
        first = self.table.rows[0]
        names = " and ".join(describe(first.cells[column]) for column in columns)
        title = self.titles[axis] if self.titles else None
        mend = f"head the right one `{title}`" if title else "remove the extra columns"
        return DataError(f"{self.table.at(first)}: the columns {names} could each be index {axis + 1}; {mend}")
