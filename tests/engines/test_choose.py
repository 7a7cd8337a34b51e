"""What `auto` takes, and that a named engine is never swapped."""

import subprocess
import sys

import numpy as np
import pytest
from exact_checks import SEED
from support import MODELS, ground

from xcd.compiler.budget import Budget
from xcd.dsl.errors import OutOfBudget, Source, Unsupported
from xcd.engines import catalogue
from xcd.engines.auto import Auto
from xcd.engines.base import Count, Engine, Report, Settings, Task
from xcd.engines.choose import choose
from xcd.engines.survey import survey
from xcd.formats.dimacs import parse_dimacs

TIGHT = Settings(budget=Budget(memory=1 << 24))


def latin(n):
    return ground((MODELS / "latin.xcd").read_text(), n=n)


def counted(model, settings, name="auto"):
    return choose(name, model, settings, "count", model.start).count(model.start, SEED)


def test_auto_is_exact_where_that_fits():
    count = counted(latin(5), TIGHT)
    assert (count.count, count.report.engine, count.report.guarantee) == (161280, "exact", "exact")


def test_named_exact_refuses_what_does_not_fit():
    with pytest.raises(OutOfBudget, match="too large for an exact answer"):
        counted(latin(7), TIGHT, "exact")


def test_learning_keeps_the_factors_whose_weights_start_at_zero():
    model = latin(3)
    features = choose("auto", model, Settings(), "learn", model.start).moments(model.start).features
    assert features.sum() == pytest.approx(9 + 6 + 6)


@pytest.mark.parametrize(("question", "name"), [("map", "oracle"), ("count", "xor"), ("sample", "xor")])
def test_a_named_backend_is_used(question, name):
    model = latin(3)
    assert choose("auto", model, Settings(backend="cbc"), question, model.start).name == name


def test_the_next_engine_suits_the_model():
    def first(model, question):
        return next(iter(Auto(Task(model, Settings(), question, model.start, 1000)).ranking))

    clauses = parse_dimacs(Source("f.cnf", "p cnf 3 1\n1 2 3 0\n"))
    route = ground((MODELS / "route.xcd").read_text(), n=30)
    dpp = ground("data L[1..40, 1..40]: real\nvar s[1..40]: bool\nfactor logdet(L, s)", L=np.eye(40))
    assert first(clauses, "count") == "xor"
    assert first(latin(7), "count") == "smc"
    assert first(route, "sample") == first(dpp, "sample") == "mcmc"
    assert first(route, "map") == "oracle"


def stand_ins(monkeypatch, **outcomes):
    """Engines that raise their outcome, or count with it as their warnings."""

    class StandIn(Engine):
        def count(self, theta, seed):
            if isinstance(outcome := outcomes[self.name], Exception):
                raise outcome
            return Count(1.0, None, (0.0, 2.0), Report(self.name, "estimate", "", {}, outcome))

    def open_stand_in(name, task):
        return type(name, (StandIn,), {"name": name})(task.model, task.settings)

    monkeypatch.setattr(catalogue, "open_engine", open_stand_in)


def test_auto_falls_past_refusals_and_records_them(monkeypatch):
    stand_ins(monkeypatch, smc=OutOfBudget("every sweep died out"), xor=Unsupported("no oracle"), mcmc=())
    report = counted(latin(7), TIGHT).report
    assert report.engine == "mcmc"
    assert list(report.details["passed_over"])[:2] == ["exact", "smc"]


@pytest.mark.parametrize(("second", "winner"), [((), "mcmc"), (("poor",), "smc"), (Unsupported("no"), "smc")])
def test_a_doubtful_estimate_gets_a_second_opinion(monkeypatch, second, winner):
    stand_ins(monkeypatch, smc=("poor",), mcmc=second)
    monkeypatch.setattr("xcd.engines.mcmc.cost._DRAWS", {"count": 30_000})
    assert counted(latin(7), TIGHT).report.engine == winner


def test_when_all_refuse_each_reason_is_given(monkeypatch):
    stand_ins(monkeypatch, smc=OutOfBudget("died"), xor=Unsupported("no oracle"), mcmc=Unsupported("no start"))
    with pytest.raises(OutOfBudget) as refusal:
        counted(latin(7), TIGHT)
    assert all(why in str(refusal.value) for why in ("exact: ", "smc: died", "xor: no oracle", "mcmc: no start"))


def test_the_survey_says_why():
    model = latin(7)
    rows = {name: (usable, reason) for name, usable, reason in survey(model, TIGHT, model.start)}
    assert "smc for count" in rows["auto"][1]
    assert rows["mcmc"][0]
    wide = ground("var a: 0..2**60 var b: 0..2**60 constraint a * b % 1000003 > a % 1000033 + 999000")
    assert ("mcmc", False) in [
        (name, usable) for name, usable, why in survey(wide, TIGHT, wide.start) if "52 bits" in why
    ]


def test_a_small_model_imports_nothing_heavy():
    code = """
import sys, xcd
from xcd.engines.base import Settings
from xcd.engines.survey import survey
model = xcd.load(sys.argv[1])
model.sample(10, seed=1)
problem = model._posed(Settings().budget)
survey(problem.ground, Settings(), problem.theta)
print(sorted({"numba", "scipy", "cvxpy"} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", code, MODELS / "budget.xcd"], capture_output=True, text=True)
    assert done.stdout.strip() == "[]", done.stderr
