"""The structure says what the constraints say, and its rows have the form that engines rely on."""

import math

import numpy as np
from hypothesis import strategies as st
from properties.effort import hold_of_some, patched
from properties.models import models
from properties.shapes import formulas
from properties.words import EVERY_VARIABLE_WIDE, choices, distinct, words

from xcd.compiler.evaluate import evaluate
from xcd.compiler.globals.base import Global
from xcd.compiler.nodes import support
from xcd.compiler.structure.recognise import structure_of

KINDS = ("unary", "clauses", "xors", "cardinalities", "linear", "tables", "globals", "others")


def holds(rules, rows):
    return np.all([np.ones(len(rows)), *evaluate([rule.node for rule in rules], rows)], axis=0)


def column(literals, literal, rows):
    values = rows[:, literals.variable(literal)]
    if literals.is_value(literal):
        return values.astype(object)
    truths = literals.values(literal).mask(values)
    assert (evaluate([literals.node(literal)], rows)[0] == truths).all()
    return truths.astype(int).astype(object)


def assert_rows_mean_their_constraints(structure, rows):
    for batch in structure.batches:
        for row, scope in zip(batch, batch.scopes(), strict=True):
            columns = [column(structure.literals, literal, rows) for literal in row.literals]
            total = sum(scale * values for scale, values in zip(row.coefficients, columns, strict=True))
            total = total % 2 if batch is structure.xors else total
            assert [value in row.allowed for value in total] == holds([row.constraint], rows).tolist()
            assert scope == [structure.literals.variable(literal) for literal in row.literals]
            assert {variable.index for variable in support([row.constraint.node])} <= set(scope)


def assert_normal_form(structure):
    for row in structure.linear:
        assert math.gcd(*row.coefficients) == 1
    for batch in structure.clauses, structure.xors, structure.cardinalities:
        for row, scope in zip(batch, batch.scopes(), strict=True):
            assert set(row.coefficients) == {1}
            assert len(set(scope)) == len(scope)
            assert not any(map(structure.literals.is_value, row.literals))
            if batch is structure.xors:
                assert (len(scope) > 2, row.allowed.size) == (True, 1)
            else:
                assert (row.allowed.intervals == ((1, len(scope)),)) == (batch is structure.clauses)
    assert all(isinstance(rule.node, Global) for rule in structure.globals)
    batched = [rule for batch in structure.batches for rule in batch.constraints]
    sorted_out = [*structure.unary, *structure.unbatched, *batched]
    assert sorted(map(id, sorted_out)) == sorted(map(id, set(structure.constraints)))


def test_the_structure_means_what_the_constraints_do():
    met = set()

    def check(drawn):
        case, thresholds = drawn
        model, rows = case.model, case.rows[:: len(case.rows) // 600 + 1]
        with patched(thresholds):
            structure = structure_of(model)
        valid = holds(model.constraints, rows)
        assert (holds(structure.constraints, rows) == valid).all()
        inside = [domain.mask(rows[:, at]) for at, domain in enumerate(structure.domains)]
        assert structure.impossible or (np.all(inside, axis=0) == holds(structure.unary, rows)).all()
        assert not (structure.impossible and len(case.solutions))
        assert_rows_mean_their_constraints(structure, rows)
        assert_normal_form(structure)
        met.update(kind for kind in KINDS if len(getattr(structure, kind)))
        return valid.any()

    cases = models(factors=0) | words() | words(["gain[a + 0, b + 0] $O 2"]) | choices() | distinct() | formulas()
    hold_of_some(st.tuples(cases, st.sampled_from([{}, EVERY_VARIABLE_WIDE])), check, 100)
    assert met == set(KINDS)
