"""`Model.sampler` and `distinct`."""

import gc
import itertools
from unittest import mock

import numpy as np
import pytest
from goodness import assert_follows
from support import MODELS

import xcd
from xcd.api import sampler
from xcd.compiler import domain

BURST = xcd.load(MODELS / "burst.xcd")
TREE = "var a: 0..1  var b: 0..2  var c: 0..1  constraint b <= 1 + a  draw a by {0: 1, 1: 2}  draw b"


def assert_shares(items, names, shares):
    assert_follows([[item[name] for name in names] for item in items], list(shares), list(shares.values()))


def test_it_is_an_iterator_of_records_and_a_seed_repeats_it():
    def items(bus):
        return [*itertools.islice(bus, 3), bus.next(write=True, size=range(2)), bus.next(given="addr < 0x8000")]

    first = items(BURST.sampler(seed=1))
    assert first == items(BURST.sampler(seed=1)) != items(BURST.sampler(seed=2))
    assert list(first[0]) == ["addr", "size", "beats", "write"]
    assert (first[3]["write"], first[3]["size"] < 2, first[4]["addr"] < 0x8000) == (True, True, True)


@pytest.mark.parametrize("times_to_compile", [1, 10**9])
def test_evidence_gives_the_conditional_distribution_compiled_or_not(times_to_compile):
    text = "var x: 0..39  var y: 0..3  var z: 0..99  constraint x % 4 == y  constraint z == 2 * x  factor 0.3 * y"
    with mock.patch.object(sampler, "_TIMES_TO_COMPILE", times_to_compile):
        source = xcd.parse(text).sampler(seed=1)
        items = [source.next(x=range(2, 9), given="z != 10") for _ in range(600)]
    assert_shares(items, "x", {(x,): np.exp(0.3 * (x % 4)) for x in (2, 3, 4, 6, 7, 8)})


def test_evidence_comes_before_the_draws_even_when_it_is_always_new():
    source = xcd.parse(f"{TREE}  var w: 0..9999  constraint w > 0 -> a == 0 or b == 2").sampler(seed=1)
    items = [source.next(w=at + 1) for at in range(150)]
    assert_shares(items, "ab", {(0, 0): 1, (0, 1): 1, (1, 2): 4})


def test_evidence_comes_before_soft_rules_and_rules_can_be_switched_off():
    source = xcd.parse("var x: 0..9  constraint low: x < 5  soft odd_one: x == 3  draw pick: x by {1..9: 1}").sampler(
        seed=1
    )
    assert (source.next()["x"], source.next(x=[1, 3])["x"], source.next(x={2, 7})["x"]) == (3, 3, 2)
    assert source.report["soft_rules_dropped"] == ["`odd_one` (<model>:1)"]
    assert source.next(x=7, without="low")["x"] == 7
    assert source.next(x=0, without=["pick"])["x"] == 0
    assert {source.next(without=["odd_one"])["x"] for _ in range(60)} == {1, 2, 3, 4}


def test_evidence_on_arrays_labels_and_strides():
    source = xcd.parse('var n: 0..3  var x[1..n]: 0..9  var op: {"a", "b"}  var w: unsigned(40)').sampler(seed=1)
    item = source.next(x=[0, None, 0], op="b", w=range(8, 2**40, 2**12))
    assert (item["n"], item["x"][::2], item["op"], item["w"] % 2**12) == (3, [0, 0], "b", 8)


def test_evidence_with_no_solution_spoils_nothing():
    plain, tried = (xcd.parse(TREE).sampler(seed=1, distinct=True) for _ in range(2))
    for _ in range(6):
        with pytest.raises(xcd.NoSolution, match="the evidence of this call"):
            tried.next(a=0, b=2)
        assert (tried.next(), tried.next(c=1)) == (plain.next(), plain.next(c=1))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"adr": 1}, "no variable or output `adr`; did you mean `addr`"),
        ({"addr": 1.5}, "`addr` takes an integer"),
        ({"without": ["pag"]}, "no rule called `pag`; did you mean `page`"),
    ],
)
def test_slips_in_a_call(keywords, message):
    with pytest.raises(xcd.UsageError, match=message):
        BURST.sampler().next(**keywords)


def test_no_value_comes_again_until_all_have_come():
    source = xcd.parse("var x: 0..299  var y: 0..3  factor -0.05 * x").sampler(seed=1, distinct="x")
    for _ in range(2):
        assert sorted(source.next()["x"] for _ in range(300)) == list(range(300))


def test_the_cycle_starts_again_when_the_evidence_leaves_no_value():
    source = xcd.parse("var x: 0..5").sampler(seed=1, distinct=True)
    assert {source.next(x=[0, 1])["x"], source.next(x=[0, 1])["x"]} == {0, 1}
    third = source.next(x=[0, 1])["x"]
    assert {third, *(source.next()["x"] for _ in range(5))} == set(range(6))


def test_used_values_go_after_soft_rules_and_absence_is_a_value():
    samples = xcd.parse("var n: 0..1  var x[1..n]: 0..3  soft sum(x) < 2").sample(6, distinct="x", seed=1)
    assert [sorted(map(str, (item["x"] for item in part))) for part in (list(samples)[:3], list(samples)[3:])] == [
        ["[0]", "[1]", "[]"]
    ] * 2


def test_a_bin_keeps_its_share_for_as_long_as_it_holds_an_unused_value():
    """Of the first two items of each cycle. Picking afresh after a repeat would favour the other bin."""
    model = xcd.parse("var a: 0..1  var b: 0..1  constraint a == 1 -> b == 0  draw a by {0: 3, 1: 1}  draw b")
    a = model.sample(3 * 120, distinct=True, seed=1)["a"].reshape(-1, 3)
    assert_follows(a[:, :2], [(0, 0), (0, 1), (1, 0)], [9, 3, 4])


def test_distinct_on_the_command_line(cli):
    with open("model.xcd", "w") as file:
        file.write("var x: 0..2  var y: 0..9")
    lines = cli("sample", "--distinct", "model.xcd", "-n", 30, "--format", "csv").out.splitlines()
    assert len(set(lines)) == 31
    lines = cli("sample", "model.xcd", "--distinct", "x", "-n", 3, "--format", "csv").out.splitlines()
    assert sorted(line[0] for line in lines[1:]) == ["0", "1", "2"]


def test_new_evidence_leaves_nothing_behind():
    source = BURST.sampler(seed=1)

    def objects_after(calls):
        for at in calls:
            source.next(given=f"addr // 4096 == {at} or addr > 99 + {at}", size=range(at % 3, 4))
        for cache in domain._known_intersection, domain._known_difference:
            cache.cache_clear()
        gc.collect()
        return len(gc.get_objects())

    with mock.patch.object(sampler, "_MOST_COUNTED", 8):
        before = objects_after(range(20))
        assert objects_after(range(20, 170)) < before + 100
