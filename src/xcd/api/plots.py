"""Pictures of results. Figures are made without pyplot, so they need no screen and leave no global state."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.api.arguments import expect_path
from xcd.api.display import spelled
from xcd.compiler.evaluate import Assignments, evaluate
from xcd.compiler.model import Block, GroundModel
from xcd.dsl.errors import Unsupported, UsageError
from xcd.dsl.text import PathLike
from xcd.formats.absence import absent_cells
from xcd.formats.atomic import atomic_write

# Draws one panel on the axes that it is handed.
Panel = Callable[[Any], object]

_FORMATS = (".png", ".svg", ".pdf")
_COUNTED_ROWS = 50_000
_MOST_PANELS, _ACROSS = 12, 3
_GRIDS, _ROWS, _TICKS, _ANNOTATED, _BARS = 3, 20, 25, 300, 40


def check_path(path: PathLike) -> None:
    _matplotlib()
    expect_path(path)
    if Path(path).suffix.lower() not in _FORMATS:
        raise UsageError(f"{path}: a plot's extension must be one of {', '.join(_FORMATS)}")


def draw(panels: Sequence[Panel], path: PathLike | None) -> Any:
    """A figure of the panels, saved if there is a path."""
    matplotlib = _matplotlib()
    shown = panels[:_MOST_PANELS]
    across = max(1, min(_ACROSS, len(shown)))
    down = max(1, math.ceil(len(shown) / across))
    # Labels are users' text, in which a dollar sign starts no formula.
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}):
        figure = matplotlib.figure.Figure(figsize=(4.8 * across, 3.9 * down), layout="constrained")
        for at, panel in enumerate(shown, 1):
            panel(figure.add_subplot(down, across, at))
        if len(panels) > len(shown):
            figure.suptitle(f"the first {len(shown)} of {len(panels)} panels")
        if path is not None:
            check_path(path)
            with atomic_write(path) as stream:
                figure.savefig(stream.buffer, format=Path(path).suffix.lower()[1:], dpi=110)
    return figure


def samples(ground: GroundModel, rows: Assignments, record: Mapping[str, Any], path: PathLike | None) -> Any:
    panels: list[Panel] = [partial(_traces, name, chains) for name, chains in record.get("traces", {}).items()]
    for block in ground.blocks:
        if not block.shape.axes:
            panels.append(partial(_histogram, ground, block, evaluate(block.nodes, rows[:_COUNTED_ROWS])[0]))
        elif block.nodes:
            values = np.stack(evaluate(block.nodes, rows[:_ROWS]), axis=1)
            panels += _sample_grids(ground, block, values, absent_cells(block, rows[:_ROWS]))
    return draw(panels, path)


def marginals(ground: GroundModel, shares: Mapping[str, Mapping[Any, float]], path: PathLike | None) -> Any:
    panels: list[Panel] = []
    for block in ground.blocks:
        found = {name: shares[name] for name in block.cell_names() if name in shares}
        if len(found) == 1:
            panels.append(partial(_bars, *found.popitem()))
        elif found:
            panels.append(partial(_probabilities, block, found))
    return draw(panels, path)


def _matplotlib() -> Any:
    try:
        import matplotlib.figure
    except ImportError:
        raise Unsupported("plots need Matplotlib: pip install matplotlib") from None
    return matplotlib


def _sample_grids(ground: GroundModel, block: Block, values: NDArray[Any], absent: NDArray[np.bool_]) -> list[Panel]:
    """A grid for each of the first samples, or for a one-index array a single grid with a row for each."""
    distinct, ranks = np.unique(values, return_inverse=True)
    shown = [ground.shown(block.kind, value) for value in distinct.tolist()]
    texts = ["" if isinstance(v, bool) else f"{v:.3g}" if isinstance(v, float) else str(v) for v in shown]
    places = np.where(absent, np.nan, ranks.reshape(values.shape))
    colours = {"label": "Set3", "bool": "Blues"}.get(block.kind, "YlGnBu")
    # Short of the darkest colour, black text can be read on all of them.
    style = {"cmap": colours, "vmin": 0, "vmax": max(11, len(texts)) if block.kind == "label" else 1.5 * len(texts)}
    if len(block.shape.axes) == 1:
        keys = [cell[0] for cell in block.shape.cells()]
        title = f"{block.name}, a row for each sample"
        return [partial(_grid, title, places, range(1, len(places) + 1), keys, texts, style)]
    return [
        partial(_grid, f"{block.name}, sample {at}", *_as_matrix(block, row), texts, style)
        for at, row in enumerate(places[:_GRIDS], 1)
    ]


def _as_matrix(block: Block, values: NDArray[Any]) -> tuple[NDArray[np.float64], list[str], Sequence[Any]]:
    """The last index across and the others down, with gaps for cells that do not exist."""
    cells = list(block.shape.cells())
    down = {outer: at for at, outer in enumerate(dict.fromkeys(cell[:-1] for cell in cells))}
    matrix = np.full((len(down), block.shape.lengths[-1]), np.nan)
    matrix[[down[cell[:-1]] for cell in cells], [block.shape.places[-1][cell[-1]] for cell in cells]] = values
    return matrix, [",".join(map(str, outer)) for outer in down], block.shape.axes[-1]


def _grid(
    title: str,
    matrix: NDArray[Any],
    down: Sequence[Any],
    across: Sequence[Any],
    texts: Sequence[str] | None,
    style: Mapping[str, Any],
    axes: Any,
) -> None:
    """With `texts` the entries are places in that list; without, they are shown on a colour bar."""
    image = axes.imshow(matrix, aspect="auto", interpolation="nearest", **style)
    axes.set_title(title)
    _ticks(axes.yaxis, down)
    _ticks(axes.xaxis, across)
    if texts is None:
        axes.figure.colorbar(image, ax=axes)
    elif matrix.size <= _ANNOTATED:
        for y, x in np.argwhere(np.isfinite(matrix)):
            axes.text(x, y, texts[int(matrix[y, x])], ha="center", va="center", fontsize=8)


def _ticks(axis: Any, keys: Sequence[Any]) -> None:
    places = range(0, len(keys), math.ceil(len(keys) / _TICKS))
    labels = [str(keys[at]) for at in places]
    crowded = axis.axis_name == "x" and sum(len(label) + 1 for label in labels) > 55
    axis.set_ticks(places, labels, rotation=90 if crowded else 0, parse_math=False)


def _probabilities(block: Block, found: Mapping[str, Mapping[Any, float]], axes: Any) -> None:
    style = {"cmap": "Blues", "vmin": 0}
    if block.kind == "bool" and len(found) == block.shape.size:
        true = np.array([shares.get(True, 0.0) for shares in found.values()])
        if len(block.shape.axes) == 1:
            _bars(f"{block.name} is true", dict(zip((c[0] for c in block.shape.cells()), true, strict=True)), axes)
        else:
            _grid(f"P({block.name})", *_as_matrix(block, true), None, style, axes)
        return
    values = list(dict.fromkeys(value for shares in found.values() for value in shares))
    if block.kind != "label":
        values.sort(key=lambda value: math.inf if value is None else value[0] if isinstance(value, tuple) else value)
    matrix = np.array([[shares.get(value, 0.0) for value in values] for shares in found.values()])
    _grid(f"P({block.name} = value)", matrix, list(found), [spelled(value) for value in values], None, style, axes)


def _bars(title: str, shares: Mapping[Any, float], axes: Any) -> None:
    axes.bar(range(len(shares)), list(shares.values()), width=0.8 if len(shares) <= _BARS else 1)
    _ticks(axes.xaxis, [f"{value:.4g}" if isinstance(value, float) else spelled(value) for value in shares])
    axes.set(title=title, ylabel="probability")


def _histogram(ground: GroundModel, block: Block, values: NDArray[Any], axes: Any) -> None:
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= _BARS or block.kind == "label":
        shown = (ground.shown(block.kind, value) for value in distinct.tolist())
        _bars(block.name, dict(zip(shown, counts / len(values), strict=True)), axes)
    else:
        numbers = values.astype(np.float64)
        numbers = numbers[np.isfinite(numbers)]
        axes.hist(numbers, bins=_BARS, weights=np.full(len(numbers), 1 / len(values)))
    axes.set(title=block.name, ylabel="share of samples")


def _traces(name: str, chains: Sequence[Sequence[float]], axes: Any) -> None:
    for number, trace in enumerate(chains, 1):
        axes.plot(trace, linewidth=0.7, label=f"chain {number}")
    axes.set(title=f"trace of {name}", xlabel="kept draw")
    if len(chains) <= 8:
        axes.legend(fontsize=7)
