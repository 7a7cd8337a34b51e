import dataclasses
import math
import pickle
from collections import Counter

import numpy as np
import pytest
from support import MODELS

import xcd
from xcd.engines.base import Draws, Engine, Report

COINS = "var coin[1..3]: bool  param bias  factor bias * sum(coin)  constraint sum(coin) <= 2  output heads = sum(coin)"
HOSTILE = 'var x: {"<script>", "$a$"}  var g[{"<b>"}, 1..2]: bool'


def test_samples_come_as_arrays_records_and_a_frame():
    samples = xcd.load(MODELS / "route.xcd", data={"n": 5}).given("stop[1] == 3").sample(40, seed=1)
    assert (len(samples), samples.guarantee, samples["stop"].shape) == (40, "exact", (40, 5))
    assert (samples["stop"][:, 0] == 3).all()
    assert (np.sort(samples["stop"]) == np.arange(1, 6)).all()
    assert [record["stop"] for record in samples] == samples["stop"].tolist()
    assert samples.to_pandas()["length"].tolist() == samples["length"].tolist()


def test_a_reported_seed_repeats_the_samples():
    model = xcd.parse(COINS)
    first = model.sample(50)
    assert list(model.sample(50, seed=first.report["seed"])) == list(first)


def test_count_marginals_and_map_under_params():
    model = xcd.parse(COINS).with_params({"bias": math.log(2)})
    assert model.count().log_z == pytest.approx(math.log(1 + 6 + 12))
    assert model.count().count is None
    assert model.marginals("heads")["heads"] == pytest.approx({0: 1 / 19, 1: 6 / 19, 2: 12 / 19})
    best = model.map()
    assert (best.assignment["heads"], best.score, best.optimal) == (2, pytest.approx(math.log(4)), True)
    assert [one["heads"] for one in model.map(k=10)] == [2, 2, 2, 1, 1, 1, 0]


def test_params_and_evidence_are_options_of_every_question():
    found = xcd.parse(COINS).count(params={"bias": math.log(2)}, given=["coin[1]", "coin[2]"])
    assert found.log_z == pytest.approx(math.log(4))


def test_a_gap_of_zero_draws_evenly_among_ties():
    samples = xcd.parse(COINS, params={"bias": 0.1}).sample(900, within=0, seed=1)
    counts = Counter(map(tuple, samples["coin"].tolist()))
    assert {sum(coins) for coins in counts} == {2}
    assert all(250 < count < 350 for count in counts.values())


def test_models_and_results_are_immutable():
    weights = np.array([1.0, 2.0])
    model = xcd.parse("data w[1..2]: real  set S  var x: 1..2  factor w[x]", data={"w": weights, "S": [1]})
    weights[0] = 50
    assert model.given("x == 1").map().score == 1
    assert model.map()["x"] == 2
    samples = model.sample(3, seed=1)
    samples["x"][:] = 0
    assert samples["x"].all()
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.count().count = 3


def test_no_solution_names_the_conflict_and_counts_as_zero():
    model = xcd.load(MODELS / "conflict.xcd")
    with pytest.raises(xcd.NoSolution) as raised:
        model.sample()
    assert ["spread" in str(raised.value), "narrow" in str(raised.value)] == [True, True]
    assert "ordered" not in str(raised.value)
    assert (model.count().count, model.count().log_z) == (0, None)


def test_each_example_brings_its_data_and_its_evidence():
    model = xcd.load(MODELS / "ranking.xcd")
    examples = [{"n": 3}, {"n": 4, "choice": [2, None, None, None]}]
    assert [one.count().count for one in model.each(examples)] == [6, 6]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sed": 1}, "did you mean `seed`"),
        ({"engine": "exakt"}, "did you mean `exact`"),
        ({"seed": -1}, "seed must be a whole number"),
        ({"jobs": 0}, "jobs must be a whole number"),
        ({"time_limit": 0}, "time limit must be above 0"),
        ({"memory_limit": "lots"}, "such as 500MB"),
        ({"delta": 1}, "below 1"),
        ({"engine": "smc", "reuse_cells": True}, "only the xor engine"),
        ({"n": 0}, "number of samples"),
        ({"within": -1}, "gap must be"),
    ],
)
def test_a_senseless_option_is_refused(options, message):
    with pytest.raises(xcd.UsageError, match=message):
        xcd.parse(COINS).sample(**options)


def engine_that(monkeypatch, row, then=None):
    class Scripted(Engine):
        def sample(self, theta, count, seed):
            yield Draws(np.array([row]), Report("exact", "exact", "scripted"))
            if then:
                raise then

    monkeypatch.setattr("xcd.api.run.choose", lambda name, model, settings, *_: Scripted(model, settings))


def test_an_invalid_row_never_reaches_the_user(monkeypatch):
    engine_that(monkeypatch, [1, 1, 1])
    with pytest.raises(AssertionError, match="invalid assignment"):
        xcd.parse(COINS).sample()


@pytest.mark.parametrize(
    ("stop", "raised"), [(KeyboardInterrupt(), xcd.Interrupted), (xcd.OutOfBudget("time"), xcd.OutOfBudget)]
)
def test_finished_samples_go_with_the_error(monkeypatch, stop, raised):
    engine_that(monkeypatch, [1, 0, 1], stop)
    with pytest.raises(raised) as caught:
        xcd.parse(COINS).sample(5)
    assert caught.value.partial["coin"].tolist() == [[True, False, True]]


def test_a_lacking_weight_is_a_warning():
    with pytest.warns(xcd.XcdWarning, match="no weights for `bias`"):
        assert xcd.parse(COINS, params={}).count().warnings


def test_a_deep_model_pickles():
    chain = "".join(f"output y{at + 1} = (y{at} * 3 + x) % 7\n" for at in range(600))
    model = xcd.parse(f"var x: 0..6  output y0 = x\n{chain}constraint y600 != 3")
    assert pickle.loads(pickle.dumps(model)).count().count == model.count().count


def test_labels_stay_text_in_notebooks():
    model = xcd.parse(HOSTILE)
    for shown in (model.sample(20, seed=1), model.marginals(), model.map()):
        html = shown._repr_html_()
        assert "&lt;b&gt;" in html
        assert "<script>" not in html
        assert "<b>" not in html
    assert "<td" in model._repr_html_()


def test_plots_have_a_panel_for_each_part_and_keep_labels_as_text(tmp_path):
    model = xcd.parse(HOSTILE.replace("$a$", "$a_{$"))
    figure = model.sample(20, seed=1).plot(tmp_path / "samples.png")
    assert [axes.get_title() for axes in figure.axes] == ["x", "g, sample 1", "g, sample 2", "g, sample 3"]
    model.marginals().plot(tmp_path / "marginals.svg")
    assert (tmp_path / "samples.png").read_bytes().startswith(b"\x89PNG")
    assert "<script>" not in (tmp_path / "marginals.svg").read_text()


def test_a_count_too_long_for_str_is_shown_whole():
    assert len(str(xcd.parse("var x[1..300]: 0..2**62 - 1").count())) == math.ceil(300 * 62 * math.log10(2))


@pytest.mark.parametrize(
    "call",
    [
        lambda _: xcd.load(None),
        lambda _: xcd.parse(MODELS / "route.xcd"),
        lambda _: xcd.parse(COINS, [1]),
        lambda model: model.sample(given={"coin[1]": False}),
        lambda model: model.given(True),
        lambda model: model.with_params(np.zeros(1)),
        lambda model: model.sample(within="near"),
        lambda model: model.sample(progress=True),
        lambda model: model.sample(reuse_cells="no"),
        lambda model: model.count(backend=3),
        lambda model: model.marginals([1]),
        lambda model: model.learn(targets=[1]),
        lambda model: model.score(model.sample(), weight=3),
        lambda model: model.sample().save(None),
        lambda model: model.sample()[:2],
        lambda model: model.map()["coins"],
        lambda model: model.compile().write(3),
    ],
)
def test_a_wrong_argument_is_a_usage_error(call):
    with pytest.raises(xcd.UsageError):
        call(xcd.parse(COINS))


def test_an_unknown_name_is_also_a_key_error():
    with pytest.raises(KeyError, match="did you mean `heads`"):
        xcd.parse(COINS).marginals()["head"]


def test_misspelt_data_is_not_waited_for():
    with pytest.raises(xcd.DataError, match="did you mean `size`"):
        xcd.parse("data size: int var x: 1..size", {"sise": 3})


def test_learn_takes_evidence_and_a_start():
    examples = [{"coin": [True, False, False]}, {"coin": [True, True, False]}]
    fit = xcd.parse(COINS).learn(examples, given="coin[1]", params={"bias": 2}, l2=0)
    assert fit.params["bias"] == pytest.approx(-math.log(2), abs=1e-3)


def test_values_that_show_alike_pool_their_probability():
    model = xcd.parse("var x: 2**63 - 4..2**63 - 1  output r = x / 1")
    assert model.marginals("r")["r"] == pytest.approx({2.0**63: 1})


def test_a_model_without_variables_says_so():
    assert "declares no variable" in xcd.parse("# nothing yet").count().warnings[0]
