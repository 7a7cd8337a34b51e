"""Bounds on a quadratic by completing squares, which see that `x*x - 2*x*y + y*y` or a variance is never negative."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.bounds import Bounds
from xcd.compiler.build import TRUE
from xcd.compiler.nodes import Node

_MOST_ATOMS = 256


def quadratic_bounds(node: Node) -> Bounds:
    """The least and the greatest value of a sum of products, with each factor's addends as free reals."""
    if not isinstance(node, n.Sum) or not any(isinstance(arg, n.Product) for arg in node.args):
        return -math.inf, math.inf
    lows, highs = zip(_completed(node, square_truths=False), _completed(node, square_truths=True), strict=True)
    return max(lows), min(highs)


def _completed(node: Node, square_truths: bool) -> Bounds:
    """A truth value equals its square, and either reading may give the better bound."""
    try:
        products = []
        for arg, c in _addends(node).items():
            left, right = arg, arg if square_truths and arg.boolean else TRUE
            if isinstance(arg, n.Product):
                left, right = arg.args
            products.append((c, _addends(left), _addends(right)))
    except (OverflowError, ValueError):  # An infinite coefficient is no fraction.
        return -math.inf, math.inf
    atoms = dict.fromkeys(atom for _, a, b in products for atom in (*a, *b) if atom is not TRUE)
    if len(atoms) > _MOST_ATOMS:
        return -math.inf, math.inf
    place = {atom: at for at, atom in enumerate([*atoms, TRUE])}
    form = np.zeros((len(place), len(place)), dtype=object)
    for c, a, b in products:
        cells = np.ix_([place[atom] for atom in a], [place[atom] for atom in b])
        form[cells] += np.outer(np.array([c * value for value in a.values()]), np.array([*b.values()]))
    form = form + form.T
    common = math.lcm(*(cell.denominator for cell in form.flat))
    whole = np.array([int(cell * common) for cell in form.flat], dtype=object).reshape(form.shape)
    unit = Fraction(1, 2 * common)
    return _least(whole, unit), -_least(-whole, unit)


def _addends(node: Node) -> dict[Node, Fraction]:
    """The coefficient of each atom, where `TRUE` stands for 1."""
    if isinstance(node, n.Sum):
        return dict(zip((*node.args, TRUE), map(Fraction, (*node.coefficients, node.constant)), strict=True))
    return {node: Fraction(1)}


def _least(form: NDArray[Any], unit: Fraction) -> Fraction | float:
    """The least `unit * v' form v` over the real vectors v that end in 1, by symmetric elimination in integers."""
    while len(form) > 1:
        pivot, row, rest = form[0, 0], form[0, 1:], form[1:, 1:]
        if pivot < 0 or (pivot == 0 and row.any()):
            return -math.inf
        if pivot > 0:
            rest = pivot * rest - np.outer(row, row)
            common = math.gcd(*rest.flat) or 1
            rest, unit = rest // common, unit * common / pivot
        form = rest
    return unit * int(form[0, 0])
