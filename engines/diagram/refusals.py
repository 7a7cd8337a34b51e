"""What no diagram can take. It imports little, so that a cost can be stated before the diagram's code is loaded."""

from __future__ import annotations

from xcd.compiler.model import GroundModel
from xcd.dsl.errors import Unsupported


def require_no_projection(model: GroundModel) -> None:
    if model.projected:
        raise Unsupported("a layered diagram cannot count the projections of solutions")
