"""Find a shortest tour of a TSPLIB instance, and prove that it is one."""

from __future__ import annotations

import argparse
import json
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import xcd

MODEL = Path(__file__).with_name("tsp.xcd")
# The cells that each layout lists, in order. A symmetric matrix's upper columns are its lower rows.
_LAYOUTS = {
    "FULL_MATRIX": lambda n: tuple(np.indices((n, n)).reshape(2, -1)),
    **dict.fromkeys(["UPPER_ROW", "LOWER_COL"], lambda n: np.triu_indices(n, 1)),
    **dict.fromkeys(["LOWER_ROW", "UPPER_COL"], lambda n: np.tril_indices(n, -1)),
    **dict.fromkeys(["UPPER_DIAG_ROW", "LOWER_DIAG_COL"], np.triu_indices),
    **dict.fromkeys(["LOWER_DIAG_ROW", "UPPER_DIAG_COL"], np.tril_indices),
}


def read_distances(text: str) -> NDArray[np.int64]:
    header = dict(re.findall(r"^\s*([A-Z_]+)[ \t]*:[ \t]*(\S+)", text, re.MULTILINE))
    sections = dict(re.findall(r"([A-Z_]+)_SECTION[\s:]*((?:[-+]?[\d.]+(?:[eE][-+]?\d+)?\s*)*)", text))
    n, kind = int(header["DIMENSION"]), header["EDGE_WEIGHT_TYPE"]
    if kind != "EXPLICIT":
        places = np.array(sections["NODE_COORD"].split(), dtype=float).reshape(n, -1)[:, 1:]
        return _between(places, kind).astype(np.int64)
    rows, columns = _LAYOUTS[header["EDGE_WEIGHT_FORMAT"]](n)
    weights = np.array(sections["EDGE_WEIGHT"].split(), dtype=np.int64)
    distances = np.zeros((n, n), dtype=np.int64)
    distances[columns, rows] = weights
    distances[rows, columns] = weights
    return distances


def _between(places: NDArray[np.float64], kind: str) -> NDArray[np.float64]:
    """TSPLIB's own rounded distances."""
    if kind == "GEO":
        degrees = np.trunc(places)
        latitude, longitude = (3.141592 * (degrees + 5 * (places - degrees) / 3) / 180).T
        across = np.cos(np.subtract.outer(longitude, longitude))
        apart, together = np.cos(np.subtract.outer(latitude, latitude)), np.cos(np.add.outer(latitude, latitude))
        return np.floor(6378.388 * np.arccos((((1 + across) * apart - (1 - across) * together) / 2).clip(-1, 1)) + 1)
    squared = ((places[:, None] - places) ** 2).sum(axis=2)
    nearest = np.floor(np.sqrt(squared) + 0.5)
    by_kind = {"EUC_2D": nearest, "EUC_3D": nearest, "CEIL_2D": np.sqrt(squared), "ATT": np.sqrt(squared / 10)}
    return np.ceil(by_kind[kind])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("instance", type=Path, help="a .tsp or .atsp file")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--write-data", type=Path, metavar="F.json", help="only write the data, for `xcd map --data`")
    arguments = parser.parse_args()
    try:
        distances = read_distances(arguments.instance.read_text())
    except KeyError as error:
        raise SystemExit(f"{arguments.instance}: {error} is missing, or is not supported") from None
    except (OSError, ValueError) as error:
        raise SystemExit(f"{arguments.instance}: {error}") from None
    data = {"n": len(distances), "distance": distances.tolist()}
    if arguments.write_data:
        arguments.write_data.write_text(json.dumps(data))
        return
    try:
        best = xcd.load(MODEL, data=data).map(backend=arguments.backend)
    except xcd.XcdError as error:
        raise SystemExit(str(error)) from None
    tour = [1]
    while len(tour) < len(distances):
        tour.append(int(best["next"][tour[-1] - 1]))
    print("tour", *tour)
    print("length", round(-best.score), "proven optimal" if best.optimal else "not proven optimal")


if __name__ == "__main__":
    main()
