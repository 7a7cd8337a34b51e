"""What is too large is refused with its cause, and what is just within a limit works."""

import pytest
from support import ground, solutions

from xcd.compiler.ground.grounder import Grounder
from xcd.dsl.errors import ModelError
from xcd.dsl.parser import parse, read_source
from xcd.formats.data import Inputs


def tower(first, step, levels):
    """Functions f0, f1, ..., where `step` writes each in terms of the one before it, `f`."""
    return f"def f0(a) = {first}\n" + "".join(f"def f{k + 1}(a) = {step.format(f=f'f{k}')}\n" for k in range(levels))


X = "var x: 1..3\n"
TOO_LARGE = {
    "brackets": ("constraint " + "(" * 5000 + "true" + ")" * 5000, "nested more than"),
    "open brackets": ("constraint " + "[" * 5000, "never closed"),
    "negations": ("constraint " + "not " * 5000 + "true", "nested more than"),
    "doubling calls": (X + tower("a + 1", "{f}(a) + {f}(a + 1)", 60), "calls to unfold"),
    "doubling loops": (X + tower("a", "sum({f}(2 * a + i) for i in 0..1)", 60) + "factor f60(x)", "steps of loops"),
    "doubling lists": (X + tower("[a, a, a]", "{f}([a, a, a])", 30) + "factor sum(f30(x))", "values in one list"),
    "doubling tuples": (X + tower("(a, a)", "{f}((a, a))", 30) + "constraint f30(x) == f30(x)", "values in one tuple"),
    "doubling sets": (tower("{a, a}", "{f}({{a, a}})", 60) + "var x: f60({1, 2**1100})", "bits in a variable"),
    "doubling params": ("param w\n" + tower("a + a", "{f}(a + a)", 60) + "factor f60(w)", "uses of params"),
    "deep lists": (tower("[a]", "{f}({f}(a))", 16) + "factor sum(f16(1))", "levels of lists"),
    "squaring": (X + tower("a * a", "{f}(a * a)", 60) + "constraint f60(x) > 1", "bits in one integer"),
    "real power": (X + "constraint (x / 3) ** 10**12 > 1", "bits in one integer"),
    "real sum's power": (X + "constraint (x / 3 + 1) ** 10**12 > 1", "bits in one integer"),
    "exponent": ("var x: 0..10**9 constraint 2 ** x > 5", "values of an exponent"),
    "deep calls": (tower("a", "{f}(a)", 200) + "factor f200(1)", "nested calls"),
    "handing on a function": ("def f(g) = g(g) factor f(f)", "a function, not a value"),
    "indices": ("var x[" + ", ".join(["1..1"] * 100) + "]: bool", "indices"),
    "loop parts": ("constraint true for " + ", ".join(["i in 1..1"] * 1000), "parts in one loop"),
    "score": (X + "factor 1e308 * x", "can exceed"),
    "overflow": (X + "factor 10**400 - (exp(1) + x)", "too large or too small"),
    "rules": (X + "constraint x != i + j for i in 1..5000, j in 1..5000", "constraints and terms"),
    "digits": ("factor " + "9" * 5000, "digits"),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_too_large(name):
    text, cause = TOO_LARGE[name]
    with pytest.raises(ModelError, match=cause):
        ground(text)


def test_the_deepest_nesting_and_calls_together():
    nested = "any(true for i in 1..1 where " * 30 + "{f}(a)" + ")" * 30
    assert len(solutions(ground(X + tower("a > 0", nested, 98) + "constraint f98(1) and x > 1"))) == 2


def test_a_long_sum_is_not_deep():
    assert len(solutions(ground(X + "constraint " + " + ".join(["x"] * 3000) + " == 6000"))) == 1


def test_imports_have_a_depth(tmp_path):
    for level in range(40):
        (tmp_path / f"{level}.xcd").write_text(f'import "{level + 1}.xcd"')
    with pytest.raises(ModelError, match="levels of imports"):
        Grounder(parse(read_source(tmp_path / "0.xcd")), Inputs())


def test_a_model_reaches_nothing_of_python():
    with pytest.raises(ModelError, match="`__import__` is not declared"):
        ground('factor __import__("os")')
