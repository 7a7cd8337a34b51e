import json
import math

import pytest


@pytest.fixture
def xcd(tmp_path, cli):
    (tmp_path / "coin.xcd").write_text("var s: bool\nparam w\nfactor w * s")
    (tmp_path / "tosses.csv").write_text("s\ntrue\ntrue\ntrue\nfalse\n")
    return lambda line: cli(*line.split())


def test_learn_writes_weights_that_score_reads(xcd, tmp_path):
    learned = xcd("learn coin.xcd tosses.csv -o w.json --l2 0 --plot curve.svg")
    assert (learned.status, learned.err.count("\n")) == (0, 1)
    assert "std. error" in learned.out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["coin.xcd", "curve.svg", "tosses.csv", "w.json"]
    scored = json.loads(xcd("score coin.xcd tosses.csv --params w.json --json").out)
    assert scored["mean_log_likelihood"] == pytest.approx(0.75 * math.log(0.75) + 0.25 * math.log(0.25))
    assert (scored["examples"], scored["engine"], scored["guarantee"]) == (4, "exact", "exact")


def test_a_fit_that_ran_out_of_steps_resumes(xcd, tmp_path):
    assert "not converged" in xcd("learn coin.xcd tosses.csv -o w.json --l2 0 --steps 1").err
    assert xcd("learn coin.xcd tosses.csv -o w.json --l2 0 --resume").status == 0
    assert json.loads((tmp_path / "w.json").read_text())["params"]["w"] == pytest.approx(math.log(3), abs=1e-4)


def test_a_time_limit_keeps_the_weights_and_the_checkpoint(xcd, tmp_path):
    xcd("learn coin.xcd tosses.csv -o warm.json")
    stopped = xcd("learn coin.xcd tosses.csv -o w.json --rule paper --steps 100000000 --time-limit 1")
    assert stopped.status == 4
    assert json.loads((tmp_path / "w.json").read_text())["fit"]["converged"] is False
    assert json.loads((tmp_path / "w.json.checkpoint").read_text())["fit"]["checkpoint"] == 1


def test_the_weights_may_not_overwrite_the_examples(xcd):
    assert xcd("learn coin.xcd tosses.csv -o tosses.csv").status == 2
