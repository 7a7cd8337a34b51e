import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest
from support import ground, solutions

from xcd.engines.base import Settings
from xcd.engines.oracle.engine import OracleEngine

EXAMPLE = Path(__file__).parents[2] / "examples" / "tsp"
MODEL = (EXAMPLE / "tsp.xcd").read_text()


def test_circuit_holds_for_tours_alone():
    assert len(solutions(ground(MODEL, n=4, distance=np.ones((4, 4))))) == 6


@pytest.mark.parametrize("backend", ["cbc", "highs"])
def test_subtours_are_cut_until_the_shortest_tour_is_left(backend):
    places = np.array([0, 1, 3, 50, 52, 55, 100, 104]) + 1j * np.array([0, 4, 1, 30, 34, 31, 0, 3])
    distance = np.abs(places[:, None] - places).round()
    model = ground(MODEL, n=8, distance=distance)
    best = OracleEngine(model, Settings(backend=backend)).best(model.start, np.random.SeedSequence(0))
    shortest = min(distance[(0, *rest), (*rest, 0)].sum() for rest in itertools.permutations(range(1, 8)))
    assert (model.score(best.row[None], model.start)[0], best.optimal) == (-shortest, True)
    assert best.report.details["oracle_calls"] > 1


@pytest.mark.parametrize(
    "body",
    [
        "EUC_2D\nNODE_COORD_SECTION\n1 0 0\n2 3.0e0 0\n3 0 -4\nEOF",
        "EXPLICIT\nEDGE_WEIGHT_FORMAT: UPPER_ROW\nEDGE_WEIGHT_SECTION\n3 4\n5\nEOF",
        "EXPLICIT\nEDGE_WEIGHT_FORMAT: LOWER_DIAG_ROW \nEDGE_WEIGHT_SECTION\n0 3 0 4\n5 0\nDISPLAY_DATA_SECTION\n1 9 9",
    ],
)
def test_reads_tsplib(body):
    read = runpy.run_path(str(EXAMPLE / "run.py"))["read_distances"]
    assert read(f"NAME: three\nDIMENSION : 3\nEDGE_WEIGHT_TYPE: {body}").tolist() == [[0, 3, 4], [3, 0, 5], [4, 5, 0]]
