"""Estimates are right, or warned: whatever was missed, and however few samples are asked for."""

import math

import pytest

import xcd
from xcd.engines.audit import compared
from xcd.engines.base import Count, Report

pytestmark = pytest.mark.filterwarnings("ignore::xcd.XcdWarning")

FLAG = """var p[1..16]: 1..16
    var neat: bool
    constraint alldifferent(p)
    constraint neat -> all((p[i] - i) % 8 == 0 for i in 1..16)
    factor {weight} * neat"""
# The neat permutations are 2**8 of 16!.
EVEN = math.lgamma(17) - 8 * math.log(2)
NEEDLE = "var p[1..18]: 1..18\nconstraint alldifferent(p)\nfactor {weight} * sum(p[i] == i for i in 1..18) ** 2"
MARGINS = """var x[1..5, 1..5]: bool
    constraint sum(x[i, :]) == 2 and sum(x[:, i]) == 2 for i in 1..5
    factor 0.8 * x[1, 1] - x[2, 3]
    output fixed = 7"""


@pytest.fixture(autouse=True)
def brief_counts(monkeypatch):
    monkeypatch.setattr("xcd.engines.smc.engine._COUNT_ERROR", 0.2)
    monkeypatch.setattr("xcd.engines.smc.rounds._USUAL_WORK", 1e7)
    monkeypatch.setattr("xcd.engines.smc.rounds._UTMOST_WORK", 1e7)
    monkeypatch.setattr("xcd.engines.mcmc.anneal._PATIENCE", 0)


@pytest.mark.parametrize(
    ("text", "log_z"),
    [(FLAG.format(weight=EVEN), math.lgamma(17) + math.log(2)), (NEEDLE.format(weight=0.15), 0.15 * 18**2)],
)
@pytest.mark.parametrize("engine", ["smc", "mcmc"])
def test_a_count_is_right_or_warned(text, log_z, engine):
    found = xcd.parse(text).count(engine=engine, seed=1)
    assert found.warnings or found.log_z == pytest.approx(log_z, abs=0.2)


def test_the_warning_names_what_was_missed_and_what_to_do():
    (warning,) = xcd.parse(NEEDLE.format(weight=0.15)).sample(1, engine="smc", seed=1).warnings
    assert "missed solutions" in warning and "`p[1]` is 1" in warning and "--given" in warning


@pytest.mark.parametrize("text", [FLAG.format(weight=EVEN), NEEDLE.replace("18", "40").format(weight=0.075)])
def test_chains_warn_of_a_mode_that_they_do_not_reach(text, monkeypatch):
    monkeypatch.setattr("xcd.engines.mcmc.sampler._PATIENCE", 3e7)
    assert xcd.parse(text).sample(1, engine="mcmc", seed=1).warnings


@pytest.mark.parametrize("text", [FLAG.format(weight=EVEN - 12), NEEDLE.format(weight=0.08)])
def test_a_mode_of_no_weight_to_speak_of_gets_no_warning(text):
    found = xcd.parse(text).count(engine="smc", seed=1)
    assert found.guarantee == "estimate" and not found.warnings


def test_counts_that_contradict_each_other_are_reported():
    def count(engine, low, *warnings):
        return Count(low + 0.5, None, (low, low + 1), Report(engine, "estimate", "", {}, warnings))

    assert "engines disagree" in compared(count("mcmc", 3), count("smc", 7, "wide")).report.warnings[0]
    assert not compared(count("mcmc", 7), count("smc", 3, "wide")).report.warnings
    assert not compared(count("mcmc", 3), count("smc", 3.8, "wide")).report.warnings


@pytest.mark.parametrize("engine", ["mcmc", "xor"])
def test_estimated_marginals_have_errors_that_cover_the_truth(engine, monkeypatch):
    monkeypatch.setattr("xcd.engines.mcmc.engine._MARGINAL_ROWS", 4096)
    model = xcd.parse(MARGINS)
    exact, found = model.marginals(), model.marginals(engine=engine, seed=1)
    assert exact.errors is None and "+-" in str(found) and found.errors["fixed"] == {7: 0.0}
    scores = [(found[name][True] - exact[name][True]) / found.errors[name][True] for name in exact if name != "fixed"]
    assert (0.5 if engine == "xor" else 0.3) < math.sqrt(sum(z * z for z in scores) / len(scores)) < 1.6


def test_marginals_of_one_whole_cell_are_exact_and_have_no_errors():
    found = xcd.parse("var x: 1..3  factor 0.5 * x").marginals(engine="xor", seed=1)
    assert (found.guarantee, found.errors) == ("exact", None)
    assert found["x"][1] == pytest.approx(1 / (1 + math.exp(0.5) + math.e))


def test_a_case_that_narrow_sweeps_lack_by_chance_is_no_miss(monkeypatch):
    def one_row(self, theta, count, seed):
        return next(self.sample(theta, 1, seed))

    monkeypatch.setattr("xcd.engines.smc.engine.SmcEngine.weighted_sample", one_row)
    monkeypatch.setattr("xcd.engines.audit._MATERIAL", 0.05)
    monkeypatch.setattr("xcd.engines.audit._cases", lambda _, drawn, __: {((0, 1),): (drawn[0], 0.0)})
    found = xcd.parse("var x[1..6, 1..6]: 1..6\nconstraint latin(x)").count(engine="smc", seed=1)
    assert found.guarantee == "estimate" and not found.warnings
    assert found.log_z == pytest.approx(math.log(812851200), abs=0.1)
