"""The functions that are always in scope and are not written in .xcd."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import bounds
from xcd.compiler.globals import registry
from xcd.compiler.ground import aggregates, words
from xcd.compiler.ground.arguments import known_integer, picks_by_key
from xcd.compiler.ground.arithmetic import real_function
from xcd.compiler.ground.context import Context
from xcd.compiler.ground.faults import Fault
from xcd.compiler.ground.indexing import as_array
from xcd.compiler.ground.values import (
    Array,
    Builtin,
    FiniteSet,
    Sym,
    TypeName,
    Value,
    Varying,
    known,
    spelt,
)
from xcd.compiler.ground.varying_indexing import index_set
from xcd.compiler.shapes import Shape

# Asymmetry or negative curvature below this share of a kernel's scale is rounding in the data.
_KERNEL_TOLERANCE = 1e-8


def _absolute(context: Context, value: Value) -> Value:
    node = context.number(value)
    return (
        abs(value) if known(value) else Sym(context.builder.absolute(node), "real" if value.kind == "real" else "int")
    )


def _indices(context: Context, value: Value, which: Value) -> Value:
    axes = (value.cells if isinstance(value, Varying) else as_array(value)).shape.axes
    if not 1 <= known_integer(which, "the number of the index") <= len(axes):
        raise Fault(f"there is no index set {which}: they run from 1 to {len(axes)}")
    return index_set(context, value, which - 1) if isinstance(value, Varying) else FiniteSet((axes[which - 1],))


def _square(rows: Value) -> Array:
    """A list of rows as an array with two indices."""
    if not isinstance(rows, list) or not all(isinstance(row, list) and len(row) == len(rows) for row in rows):
        return as_array(rows)
    return Array("in this list", Shape((range(1, len(rows) + 1),) * 2), [cell for row in rows for cell in row])


def _kernel(matrix: Array) -> NDArray[np.float64]:
    lengths, cells = matrix.shape.lengths, matrix.cells
    if len(lengths) != 2 or lengths[0] != lengths[1] or matrix.shape.sparse is not None:
        raise Fault("the kernel of `logdet` must be a square array with two indices")
    if matrix.is_param or not (isinstance(cells, np.ndarray) and cells.dtype != object):
        if not all(known(value) and not isinstance(value, str | tuple) for value in matrix.values()):
            raise Fault("the kernel of `logdet` must hold numbers known from the data")
        cells = [bounds.to_float(value) for value in cells]
    rows, columns = matrix.shape.axes
    kernel: NDArray[np.float64] = np.asarray(cells, dtype=np.float64).reshape(lengths)
    if set(rows) == set(columns):
        kernel = kernel[:, [matrix.shape.places[1][key] for key in rows]]
    if not np.isfinite(kernel).all():
        raise Fault(f"the kernel {matrix.name} holds a value that is not finite")
    # Scaled to a unit diagonal, the tests mean the same for items of any weight.
    scale = np.sqrt(np.where(np.diagonal(kernel) == 0, 1, np.abs(np.diagonal(kernel))))
    unit = kernel / np.outer(scale, scale)
    for i, j in np.argwhere(np.abs(unit - unit.T) > _KERNEL_TOLERANCE)[:1]:
        where = f"[{spelt(rows[i])}, {spelt(rows[j])}]"
        raise Fault(
            f"the kernel {matrix.name} is not symmetric: {where} is {kernel[i, j]:g}, its mirror {kernel[j, i]:g}"
        )
    try:
        np.linalg.cholesky(unit + _KERNEL_TOLERANCE * np.eye(len(unit)))
    except np.linalg.LinAlgError:
        least = np.linalg.eigvalsh(kernel)[0]
        cause = f"the kernel {matrix.name} is not positive semi-definite: its least eigenvalue is {least:.3g}"
        raise Fault(cause, "if that is rounding, keep more digits or add a little to the diagonal") from None
    return (kernel + kernel.T) / 2


def _log_determinant(context: Context, matrix: Value, picks: Value) -> Value:
    array = _square(matrix)
    if "kernel" not in array.memo:
        array.memo["kernel"] = _kernel(array)
    return Sym(
        context.builder.log_determinant(array.memo["kernel"], picks_by_key(context, picks, array.shape.axes[0])), "real"
    )


_FUNCTIONS = [
    *aggregates.FUNCTIONS,
    Builtin("abs", _absolute, 1, 1),
    Builtin("log", lambda context, x: real_function(context, "log", x), 1, 1),
    Builtin("exp", lambda context, x: real_function(context, "exp", x), 1, 1),
    Builtin("sqrt", lambda context, x: real_function(context, "sqrt", x), 1, 1),
    Builtin("indices", _indices, 2, 2),
    Builtin("logdet", _log_determinant, 2, 2),
    *words.FUNCTIONS,
    *registry.functions(),
]
BUILTINS: dict[str, Value] = {
    **{builtin.name: builtin for builtin in _FUNCTIONS},
    "bool": TypeName("bool"),
    "int": TypeName("int"),
    "real": TypeName("real"),
}
