"""Finding square grids of variables among constraints, whatever order they were written in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from xcd.compiler.nodes import Node


def grids(lines: Mapping[Node, Sequence[int]]) -> Iterator[tuple[list[Node], list[int]]]:
    """Disjoint grids, each as the lines that are its rows and columns, and its variables row by row."""
    cells_of = {line: set(cells) for line, cells in lines.items()}
    through: dict[int, list[Node]] = {}
    for line, cells in lines.items():
        for cell in cells:
            through.setdefault(cell, []).append(line)

    def crossing(line: Node) -> list[Node]:
        """For each cell of a line, a line as long that meets it there alone, and none of those found before."""
        found: list[Node] = []
        own, used = cells_of[line], set[int]()
        for cell in lines[line]:
            across = (other for other in through[cell] if len(cells_of[other]) == len(own) and other is not line)
            other = next((o for o in across if len(own & cells_of[o]) == 1 and used.isdisjoint(cells_of[o])), None)
            if other is None:
                return []
            found.append(other)
            used |= cells_of[other]
        return found

    taken: set[int] = set()
    for line, cells in lines.items():
        if taken.isdisjoint(cells) and (columns := crossing(line)):
            rows = crossing(columns[0])
            grid = [cell for row in rows for column in columns for cell in cells_of[row] & cells_of[column]]
            met_once = all(len(cells_of[row] & cells_of[column]) == 1 for row in rows for column in columns)
            if rows and met_once and taken.isdisjoint(grid):
                taken.update(grid)
                yield rows + columns, grid
