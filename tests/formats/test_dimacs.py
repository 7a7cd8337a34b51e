"""Each dialect of DIMACS, against counts worked out by hand."""

import bz2
import gzip
import json
import lzma
import math

import numpy as np
import pytest
from support import assignments, solutions

import xcd
from xcd.dsl.errors import DataError, DataWarning, Source
from xcd.formats.dimacs import parse_dimacs, read_dimacs


def parsed(text):
    return parse_dimacs(Source("f.cnf", text.replace("|", "\n")))


def weighted_count(model):
    rows = solutions(model)
    if model.projection is not None:
        rows = np.array(list({tuple(row[list(model.projection)]): row for row in rows}.values()))
    return np.exp(model.score(rows, model.start)).sum() * model.multiplier


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("p cnf 0 0", 1),
        ("p cnf 3 1|1 -2 0", 6),
        ("c t mc|c 1 NAME|p cnf 2 2|p cnf 2 2|  1 1 2 0|1 -1 0", 3),
        ("p cnf 3 2|1|2 0 -3|0", 3),
        ("p cnf 2 1|1 2 0|%|0", 3),
        ("p cnf 2 1|1 2 0|-1 0", 1),
        ("p cnf 1 1|0", 0),
        ("p cnf 3 1|x 1 -2 3 0", 4),
        ("p cnf 2 2|x1 -2 0|x-1 0", 1),
        ("p cnf 2 1|x 1 1 0", 0),
        ("c ind 1 0|c ind 2|p cnf 4 1|1 2 3 0", 4),
        ("p cnf 3 1|1 2 0|c p show 1 2", 3),
        ("p cnf 2 1|c p show 0|1 2 0", 1),
        ("c ind is not given|p cnf 2 0", 4),
        ("p cnf 2 1|c p weight 1 0.5 0|c p weight -1 3|1 2 0", 4),
        ("p cnf 1 0|c p weight 1 1/4 0", 1),
        ("p cnf 2 0|c p weight -1 0 0", 2),
        ("p cnf 2 1|c p weight 1 0.3 0|1 2 0", 1.3),
        ("p cnf 2 1|c p weight -1 0.3 0|1 2 0", 1.7),
        ("p cnf 4 2 2|c p show 1 2 0|1 3 0|-3 2 4 0", 4),
        ("p wcnf 2 1|w 1 0.4 0|w 2 3 0|1 2 0", 4.6),
        ("p wcnf 2 1|-1 2 0", 3),
        ("p pcnf 3 1 2|1 2 0|vp 1 2 0", 3),
        ("p wpcnf 2 0|vp 1 0|w 1 0.4", 1.4),
        ("c weights 0.3 0.7 2 0|p cnf 2 1|1 -2 0", 0.6),
        ("c weights 2 3 0|p cnf 1 0", 5),
        ("c weights are not given|c weights 2 of them|p cnf 1 0", 2),
        ("p cnf 1 0|c MUST MULTIPLY BY 12", 24),
        ("p cnf 1 0|c MUST MULTIPLY BY 12 0", 24),
        ("c MUST MULTIPLY BY 2**5|p cnf 1 0", 64),
        ("p cnf 1 0|c MUST MULTIPLY BY 1/8 0", 0.25),
        ("p cnf 1 0|c MUST MULTIPLY BY 0 0", 0),
        ("p cnf 2 1|w 1 0.25|w 2 -1|1 2 0", 1.25),
        ("p cnf 1 0|w 1 1", 1),
        ("p cnf 1 0|w 1 2 0|w -1 3 0", 5),
        ("p cnf 2 1|c p weight 1 2 0|c p weight -1 1 0|c p weight 2 0 0|2 0|c p show 1 0", 3),
    ],
)
def test_dialects(text, expected):
    assert weighted_count(parsed(text)) == pytest.approx(expected)


def test_only_the_projection_is_shown(tmp_path):
    (tmp_path / "f.cnf").write_bytes(b"\xef\xbb\xbfp cnf 4 1\r\nc p show 4 2 0\r\n1 -2 0\r\n")
    model = read_dimacs(tmp_path / "f.cnf")
    assert (model.projection, model.declared["x"].cell_names()) == ((1, 3), ["x[2]", "x[4]"])
    assert str(model.constraints[0].origin).startswith("`1 -2 0`")


def test_a_long_run_of_clauses_reads_as_its_lines_do():
    rng = np.random.default_rng(1)
    clauses = [rng.choice([-5, -4, -3, -2, -1, 1, 2, 3, 4, 5], rng.integers(1, 6)) for _ in range(200)]
    lines = ["p cnf 5 200", *(f" {' '.join(map(str, clause))}\t0 " for clause in clauses), ""]
    at_once, singly = parsed("|".join(lines)), parsed("|c|".join(lines))
    for row in assignments(at_once):
        broken = [[rule.origin.span.text.strip() for rule in model.broken(row)] for model in (at_once, singly)]
        assert broken[0] == broken[1]
    lines[100] = "1 -6 0"
    with pytest.raises(DataError, match=r"f\.cnf:101: variable 6 is beyond"):
        parsed("|".join(lines))


def test_a_weight_below_every_double_is_not_zero():
    model = parsed("p cnf 1 0|c p weight 1 2.5e-400 0")
    assert model.score(solutions(model), model.start) == pytest.approx([0, np.log(2.5) - 400 * np.log(10)])


def test_the_rest_of_a_weight_next_to_one_is_not_zero():
    model = parsed("p cnf 1 0|c p weight 1 0.99999999999999999999 0")
    assert model.score(solutions(model), model.start) == pytest.approx([np.log(1e-20), 0])


def test_a_lone_weight_above_one_leaves_its_negation_at_one():
    with pytest.warns(DataWarning, match="f.cnf:2: the literal 1 weighs more than 1"):
        assert weighted_count(parsed("p cnf 1 0|c p weight 1 3 0")) == pytest.approx(4)


def test_variables_that_w_lines_leave_out_are_warned_of(cli, tmp_path):
    (tmp_path / "f.cnf").write_text("p cnf 4 0\nw 1 0.5\nw 2 -1\n")
    found = cli("count", "f.cnf", "--json")
    assert json.loads(found.out)["log_z"] == pytest.approx(math.log(8))
    assert "warning: f.cnf: variable 3 has no `w` line" in found.err
    assert "1 more); Cachet would halve Z" in found.err


@pytest.mark.parametrize("engine", ["auto", "exact", "xor"])
def test_a_multiplier_scales_the_count_and_nothing_else(tmp_path, engine):
    (tmp_path / "f.cnf").write_text("p cnf 2 1\n1 2 0\nc MUST MULTIPLY BY 2**2000\n")
    model = xcd.load(tmp_path / "f.cnf")
    found = model.given("x[1] or x[2]").count(engine=engine)
    assert (found.count, found.log_z) == (3 << 2000, pytest.approx(math.log(3 << 2000)))
    assert model.marginals()["x[1]"][True] == pytest.approx(2 / 3)
    assert model.map().score == 0


def test_a_multiplier_scales_the_interval_of_an_estimate(tmp_path):
    (tmp_path / "f.cnf").write_text("p cnf 12 1\n1 2 3 4 5 6 7 8 9 10 11 12 0\nc MUST MULTIPLY BY 1000000\n")
    low, high = xcd.load(tmp_path / "f.cnf").count(engine="xor", seed=1).interval
    assert low <= math.log(4095e6) <= high


@pytest.mark.parametrize("suffix", [".cnf", ".uai"])
@pytest.mark.parametrize(("multiplier", "z"), [("1024", 3072), ("0.25", 0.75)])
def test_a_written_file_keeps_the_multiplier(tmp_path, suffix, multiplier, z):
    (tmp_path / "f.cnf").write_text(f"p cnf 2 1\n1 2 0\nc MUST MULTIPLY BY {multiplier} 0\n")
    xcd.load(tmp_path / "f.cnf").compile().write(tmp_path / f"g{suffix}")
    assert xcd.load(tmp_path / f"g{suffix}").count().log_z == pytest.approx(math.log(z))


@pytest.mark.parametrize(("suffix", "packer"), [("gz", gzip), ("xz", lzma), ("BZ2", bz2)])
def test_compressed_files(tmp_path, suffix, packer):
    path, packed = tmp_path / f"f.cnf.{suffix}", packer.compress(b"p cnf 2 1\r\n1 2 0\r\n")
    path.write_bytes(packed)
    assert xcd.load(path).count().count == 3
    for damaged in packed[:-9], packed[:12] + bytes(9) + packed[21:], b"p cnf 1 0":
        path.write_bytes(damaged)
        with pytest.raises(DataError, match="cannot be read"):
            xcd.load(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the header .* is missing"),
        ("1 2 0", "f.cnf:1: expected the header"),
        ("p dnf 2 1", "the header must read"),
        ("p wcnf 2 2 9|9 1 2 0|2 -1 0", "a MaxSAT file"),
        ("p wcnf 2 2|1 1 2 0|2 -1 0", "a MaxSAT file"),
        ("c since 2022|3 -1 0|h 1 2 0", "a MaxSAT file"),
        ("p pcnf 3 1 2|1 2 0", "no `vp` line"),
        ("p cnf 2 0|c weights 1 2 3", "f.cnf:2: .* so 4, not 3"),
        ("p cnf 1 0|c MUST MULTIPLY BY 2 ** 3", "followed by one number"),
        ("p cnf 1 0|c MUST MULTIPLY BY 2**99999999999", "beyond the limit"),
        ("p cnf 1 0|c MUST MULTIPLY BY 1e999999999", "beyond the limit"),
        ("p cnf 1 0|c MUST MULTIPLY BY 2|c MUST MULTIPLY BY 2", "line 2 has a multiplier too"),
        ("p cnf 2 1|1 -3 0", "f.cnf:2: variable 3 is beyond"),
        ("p cnf 2 0|p cnf 3 0", "f.cnf:2: this header differs"),
        ("p cnf 1000000000000 0", "the limit is"),
        ("p cnf 2 1|1 3 0", "f.cnf:2: variable 3 is beyond"),
        ("c ind 3 0|p cnf 2 0", "f.cnf:1: variable 3 is beyond"),
        ("p cnf 2 2|1 0", "promises 2 clauses, but there are 1"),
        ("p cnf 2 1|1 2", "f.cnf:2: the last clause has no final 0"),
        ("p cnf 2 1|1 2 0|0", "f.cnf:3: this 0 ends no clause"),
        ("p cnf 2 1|1 b 0", "expected a literal, found `b`"),
        ("p cnf 1 0|c p weight 1 -0.5 0", "is negative"),
        ("p cnf 1 0|c p weight 1 0,5 0", "the decimal mark is a point"),
        ("p cnf 1 0|c p weight 1 1 0|c p weight 1 2 0", "another weight on line 2"),
        ("p cnf 1 0|w 1 1.5", "cannot be above 1"),
    ],
)
def test_faults(text, message):
    with pytest.raises(DataError, match=message):
        parsed(text)
