"""From a point of an exported MILP, by its columns' names, back to an assignment."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from xcd.compiler.evaluate import Assignments
from xcd.compiler.milp.export import Export, Stamp
from xcd.compiler.milp.survey import variable_names
from xcd.dsl.errors import DataError, did_you_mean, printable

# Well above any solver's own tolerance.
_NEARLY_WHOLE = 1e-3
_NAMES_SHOWN = 3


def assignment_at(export: Export, values: Mapping[str, float], place: str) -> Assignments:
    """It lies in the domains, and may break rules. A column with no value is 0, and helpers are not read."""
    milp, model = export.milp, export.milp.model
    _check_names(export, values, place)
    point = [0] * len(export.names)
    forms = [*milp.variables, *(one for choice in milp.indicators.values() for one in choice.values())]
    for at in sorted({at for form in forms for at in form.terms}):
        value = values.get(export.names[at], 0)
        point[at] = round(value)
        if abs(value - point[at]) > _NEARLY_WHOLE:
            raise DataError(
                f"{place}: `{export.names[at]}` is {value:.9g}, which is not a whole number; "
                "this may be the solution of a relaxation"
            )
    row = [form.at(point) for form in milp.variables]
    for variable, (name, _), value in zip(model.variables, variable_names(model), row, strict=True):
        taken = [one.at(point) for one in milp.indicators.get(variable.index, {}).values() if one.at(point)]
        if variable.index in milp.indicators and taken != [1]:
            own = {at for one in milp.indicators[variable.index].values() for at in one.terms}
            found = ", ".join(f"`{export.names[at]}` is {point[at]}" for at in sorted(own) if point[at])
            raise DataError(printable(f"{place}: `{name}` must have one value, but {found or 'its columns are all 0'}"))
        if value not in variable.domain:
            raise DataError(printable(f"{place}: `{name}` is {value}, which is not among its declared values"))
    return np.array(row, dtype=model.dtype)


def _check_names(export: Export, values: Mapping[str, float], place: str) -> None:
    known = set(export.names)
    if strangers := [name for name in values if name not in known and not name.startswith("_")]:
        listed = ", ".join(f"`{name[:100]}`" for name in strangers[:_NAMES_SHOWN])
        more = f" and {len(strangers) - _NAMES_SHOWN:,} more" if len(strangers) > _NAMES_SHOWN else ""
        hint = did_you_mean(strangers[0][:100], known - values.keys()) if len(strangers) == 1 else None
        cause = f"this is a solution of another model, or of other data: this one has no column {listed}{more}"
        raise DataError(printable(f"{place}: {cause}{f'; {hint}' if hint else ''}"))
    stamp = Stamp.among(values)
    if stamp and stamp.variables != export.stamp.variables:
        raise DataError(f"{place}: this is a solution of another model, or of other data: the variables differ")
    if not stamp and known.isdisjoint(values):
        raise DataError(f"{place}: there is no value for any column of this model, such as `{export.names[-1]}`")
