"""Soft rules, draws and absent cells, against their meaning in plain Python."""

import math
from collections import Counter
from unittest import mock

import numpy as np
import pytest
from goodness import assert_follows
from hypothesis import given
from properties.benches import benches
from properties.effort import examples

import xcd
from xcd.engines.draws.engine import DrawnEngine
from xcd.formats.samples import as_records

_SIGNIFICANCE = 1e-7


@examples(28)
@given(benches())
def test_every_question_follows_the_meaning(tmp_path_factory, bench):
    model = xcd.load(bench.files(tmp_path_factory.mktemp("bench")))
    scores, shares, dropped = bench.meaning()
    count = model.count()
    if not scores:
        assert count.log_z is None
        with pytest.raises(xcd.NoSolution):
            model.sample()
        return
    assert count.log_z == pytest.approx(np.logaddexp.reduce(list(scores.values())), abs=1e-9)
    assert len(count.report.get("soft_rules_dropped", ())) == dropped
    assert model.map().score == pytest.approx(max(scores.values()), abs=1e-6)

    instance, rows = model._problem, np.array(list(shares))
    assert_follows(model.sample(1500, seed=1)._rows, rows, list(shares.values()), _SIGNIFICANCE)
    if instance.ground.draws:
        with mock.patch.object(DrawnEngine, "_patience", math.inf):
            on_diagrams = model.sample(1500, seed=1)
        assert "draws on a layered diagram" in on_diagrams.summary
        assert_follows(on_diagrams._rows, rows, list(shares.values()), _SIGNIFICANCE)

    records = as_records(instance.ground, rows)
    assert model.score(records).log_likelihoods == pytest.approx(np.log(list(shares.values())), abs=1e-8)
    sizes, lasts = Counter(), Counter()
    cells = len(instance.ground.declared["tail"].nodes)
    for record, share in zip(records, shares.values(), strict=True):
        sizes[record["size"]] += share
        lasts[record["tail"][-1] if len(record["tail"]) == cells else None] += share
    marginals = model.marginals(["size", "tail[2]"], seed=1)
    assert marginals.guarantee == "exact"
    assert (marginals["size"], marginals["tail[2]"]) == (pytest.approx(sizes), pytest.approx(lasts))
    # An example that gives one variable leaves the other draws open.
    assert model.score([{"size": size} for size in sizes]).log_likelihoods == pytest.approx(
        [*map(math.log, sizes.values())], abs=1e-8
    )
