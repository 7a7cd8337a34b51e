"""Text and HTML for models and results. Users' text is escaped here and nowhere else."""

from __future__ import annotations

import decimal
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from xcd.compiler.model import GroundModel

SHOWN_SAMPLES = 3
_SHOWN_ROWS = 60


def digits(number: int) -> str:
    """`str` refuses integers of more than 4,300 digits."""
    return str(decimal.Decimal(number))


def spelled(value: Any) -> str:
    """A value as the keys of JSON marginals have it."""
    if value is None:
        return "null"
    if isinstance(value, tuple):
        return f"{value[0]}..{value[1]}"
    return str(value).lower() if isinstance(value, bool) else str(value)


def shares(distribution: Mapping[Any, float], errors: Mapping[Any, float]) -> str:
    def margin(value: Any) -> str:
        return f" +-{errors[value]:.2g}" if errors.get(value) else ""

    return "  ".join(f"{spelled(value)}: {p:.4g}{margin(value)}" for value, p in distribution.items())


def size(ground: GroundModel) -> str:
    counts = {
        "variable": len(ground.variables),
        "constraint": len(ground.constraints),
        "factor term": len(ground.terms),
        "param": len(ground.start),
    }
    counts |= {noun: count for noun, count in (("soft rule", len(ground.soft)), ("draw", len(ground.draws))) if count}
    return ", ".join(f"{count:,} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items())


def model_html(caption: str, ground: GroundModel) -> str:
    roles = {"var": ground.declared, "output": ground.outputs}
    parts = [(role, b.name, b.shape, b.kind) for role, blocks in roles.items() for b in blocks.values()]
    parts += [("param", param.name, param.shape, "real") for param in ground.params.values()]
    return table(caption, [(role, name, " x ".join(map(str, s.lengths)), kind) for role, name, s, kind in parts])


def table(caption: str, rows: Sequence[Sequence[str]]) -> str:
    shown = [*rows[:_SHOWN_ROWS], [f"and {len(rows) - _SHOWN_ROWS} more"]] if len(rows) > _SHOWN_ROWS else rows
    cells = ("".join(f'<td style="text-align:left">{escape(cell)}</td>' for cell in row) for row in shown)
    return _captioned(caption, f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>")


def preformatted(caption: str, text: str) -> str:
    return _captioned(caption, f"<pre>{escape(text)}</pre>")


def _captioned(caption: str, body: str) -> str:
    # The classes keep a notebook from typesetting a label that holds dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(caption[1:-1])}</p>{body}</div>'
