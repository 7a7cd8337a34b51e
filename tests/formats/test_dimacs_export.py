import numpy as np
import pytest
from support import ground, solutions

from xcd.backends.cms import CmsOracle
from xcd.backends.protocol import Parities
from xcd.compiler.budget import Budget
from xcd.dsl.errors import Source, Unsupported
from xcd.formats.dimacs import parse_dimacs, read_dimacs
from xcd.formats.dimacs_export import write_dimacs

pytest.importorskip("pycryptosat")


def scores_read_back(path, model, theta, **options):
    write_dimacs(path, model, theta, **options)
    back = read_dimacs(path)
    bits = back.declared["x"].nodes
    none = Parities(np.zeros((0, len(bits)), dtype=bool), np.zeros(0, dtype=bool))
    return sorted(back.score(CmsOracle(back, bits).list_cell(none, 10_000, Budget()).rows, back.start))


def test_a_wide_integer_is_weighted_by_its_digits(tmp_path):
    model = ground("var x: -5..9000 var s: bool constraint x % 1000 == 996 factor 0.001 * x * (s - 2)")
    found = scores_read_back(tmp_path / "model.cnf", model, model.start)
    assert found == pytest.approx(sorted(model.score(solutions(model), model.start)))


def test_a_projection_is_kept(tmp_path):
    model = parse_dimacs(Source("f.cnf", "p cnf 3 1\nc p show 1 2 0\nc p weight 2 3 0\nc p weight -2 1 0\n1 3 0\n"))
    assert np.exp(scores_read_back(tmp_path / "model.cnf", model, model.start)) == pytest.approx([1, 1, 3, 3])


def test_parity_rows_cut_out_a_cell(tmp_path):
    model = ground("var x: 0..1023")
    assert len(scores_read_back(tmp_path / "model.cnf", model, model.start, xors=3, seed=1)) == 128


def test_weights_beyond_a_double_are_refused_and_nothing_is_written(tmp_path):
    model = ground("var s: bool factor 1000 * s")
    with pytest.raises(Unsupported, match="no double can hold"):
        write_dimacs(tmp_path / "model.cnf", model, model.start)
    assert not list(tmp_path.iterdir())


def test_a_label_cannot_leave_its_comment(tmp_path):
    model = ground(r'var c: {"a\n1 0", "b\u2028-2 0", "é"}')
    assert len(scores_read_back(tmp_path / "model.cnf", model, model.start)) == 3
    assert "c 3 c = é\n" in (tmp_path / "model.cnf").read_text(encoding="utf-8")
