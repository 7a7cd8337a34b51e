"""The null model, panel and roster examples: their own arithmetic, and their models against brute force."""

import itertools
import runpy
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import xcd

EXAMPLES = Path(__file__).parents[2] / "examples"


def script(folder):
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / folder / "run.py")))


def test_the_c_score_counts_checkerboards():
    example = script("null_model")
    table = example.survey(5, 8, preference=1, seed=1)
    checkerboards = sum(
        first[a] == second[b] != first[b] == second[a]
        for first, second in itertools.combinations(table, 2)
        for a, b in itertools.combinations(range(8), 2)
    )
    assert checkerboards > 0 and example.c_score(table) == pytest.approx(checkerboards / 10)


@pytest.mark.parametrize(("observed", "expected"), [(9, 1 / 5), (2, 4 / 5), (0, 1)])
def test_the_p_value_counts_ties_and_the_observed_table(observed, expected):
    assert script("null_model").p_value(observed, np.array([1, 2, 2, 3])) == expected


def test_the_null_model_holds_every_table_with_the_margins():
    table = np.array([[1, 1, 0, 0], [0, 1, 1, 1], [1, 0, 0, 0]], dtype=bool)
    every = np.array(list(itertools.product([0, 1], repeat=table.size))).reshape(-1, *table.shape)
    alike = (every.sum(axis=1) == table.sum(axis=0)).all(axis=1) & (every.sum(axis=2) == table.sum(axis=1)).all(axis=1)
    assert script("null_model").same_margins(table).count().count == alike.sum() > 1


def test_a_small_pool_has_the_chances_of_its_listed_panels():
    example = script("panel")
    data = example.pool(people=14, seats=4, slack=1, seed=1)
    home = dict(zip(data["Person"], data["home"], strict=True))
    groups = {group: example.members(data, group) for group in data["Group"]}
    panels = [
        panel
        for panel in map(set, itertools.combinations(data["Person"], 4))
        if len({home[person] for person in panel}) == 4
        and all(data["least"][group] <= len(panel & within) <= data["most"][group] for group, within in groups.items())
    ]
    chance, error = example.chances(xcd.load(EXAMPLES / "panel" / "panel.xcd", data=data), data["Person"], seed=1)
    assert len(data["Household"]) < 14 and not error.any()
    assert chance == pytest.approx([np.mean([person in panel for panel in panels]) for person in data["Person"]])


def test_the_most_crowded_quota_caps_the_lowest_chance():
    data = {"Belongs": [(1, "a"), (2, "a"), (3, "a"), (4, "a"), (5, "b")], "most": {"a": 1, "b": 1, "empty": 1}}
    assert script("panel").ceiling_on_lowest_chance(data) == (1 / 4, "a")


def test_one_nurses_best_week_is_that_of_brute_force():
    data = script("roster").ward(nurses=1, days=7, seed=2)

    def is_valid(week):
        works = [duty != "off" for duty in week]
        runs = [len(list(run)) for _, run in itertools.groupby(works)]
        too_soon = {("late", "early"), ("night", "early"), ("night", "late")}
        return (
            not any(works[day - 1] for day in [6, 7, *(day for _, day in data["Leave"])])
            and data["least_shifts"][0] <= sum(works) <= data["most_shifts"][0]
            and not too_soon.intersection(itertools.pairwise(week))
            and Counter(week)["night"] <= 4
            and 1 not in runs[1:-1]
        )

    def penalty(week):
        short = np.sum(data["need"]) - sum(duty != "off" for duty in week)
        return 3 * short + sum(week[day - 1] != wanted for _, day, wanted in data["Request"])

    weeks = list(filter(is_valid, itertools.product(["early", "late", "night", "off"], repeat=7)))
    model = xcd.load(EXAMPLES / "roster" / "ward.xcd", data=data)
    assert model.map(seed=1)["penalty"] == min(map(penalty, weeks))
    assert model.count().log_z == pytest.approx(np.logaddexp.reduce([-penalty(week) for week in weeks]))


def test_differences_are_counted_once_for_each_pair_of_rosters():
    rosters = np.array([[["early", "off"]], [["early", "late"]], [["night", "late"]]])
    assert script("roster").differences(rosters).tolist() == [1, 2, 1]
