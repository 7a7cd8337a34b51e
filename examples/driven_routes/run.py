"""Learn how drivers order their stops, and hold samples against the routes as driven."""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import xcd

HERE = Path(__file__).parent
KM_A_DEGREE = 111.195
# Some stops share a position, and the logarithm of their distance must be finite.
SHORTEST_KM = 0.02
MEASURES = ["length in km", "km between the stops", "zone changes"]


def read_routes(folder):
    """An example for each route."""
    routes = json.loads((folder / "new_route_data.json").read_text(encoding="utf-8"))
    sequences = json.loads((folder / "new_actual_sequences.json").read_text(encoding="utf-8"))
    for name, route in routes.items():
        ids = sorted(route["stops"], key=lambda stop: (route["stops"][stop]["type"] != "Station", stop))
        stops = [route["stops"][stop] for stop in ids]
        degrees = np.array([[stop["lng"], stop["lat"]] for stop in stops])
        points = (degrees - degrees[0]) * [np.cos(np.radians(degrees[:, 1].mean())), 1] * KM_A_DEGREE
        km = np.linalg.norm(points[:, None] - points, axis=2)
        # A stop with no zone, which the file gives as NaN, takes that of the nearest stop that has one.
        zoned = [at for at, stop in enumerate(stops) if isinstance(stop["zone_id"], str)]
        zones = np.array(
            [stops[at if at in zoned else zoned[km[at, zoned].argmin()]]["zone_id"] for at in range(len(ids))]
        )
        other_zone, log_km = (zones[:, None] != zones).astype(float), np.log(km + SHORTEST_KM)
        other_zone[0] = log_km[0] = 0
        order = 1 + np.argsort([sequences[name]["actual"][stop] for stop in ids])
        yield {"n": len(ids), "km": km, "log_km": log_km, "other_zone": other_zone, "stop": order}


def measures(example, orders):
    """The mean length, the same without the two legs at the station, and the mean number of zone changes."""
    here, there = orders - 1, np.roll(orders, -1, axis=1) - 1
    km, changes = example["km"][here, there], example["other_zone"][here, there]
    return np.array([km.sum(), km[:, 1:-1].sum(), changes[:, 1:-1].sum()]) / len(orders)


def plot(path, driven, sampled, parts):
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    for at, name in enumerate(MEASURES):
        axes = figure.add_subplot(1, 3, at + 1, title=name, xlabel="as driven", ylabel="mean of the samples")
        for title, part in parts.items():
            axes.plot(driven[part, at], sampled[part, at], "o", label=title)
        axes.axline((driven[0, at],) * 2, slope=1, color="grey", linewidth=0.6)
    axes.legend()
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds new_route_data.json and new_actual_sequences.json")
    parser.add_argument("--left-out", type=int, default=3, help="how many routes, from the end, are not learned from")
    parser.add_argument("--samples", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--plot", type=Path, default=HERE / "measures.png")
    args = parser.parse_args()

    examples = list(read_routes(args.folder))
    cut = len(examples) - args.left_out
    start = time.perf_counter()
    fit = xcd.load(HERE / "driven.xcd").learn(examples[:cut], engine="mcmc", seed=1, jobs=args.jobs)
    print(f"fit in {time.perf_counter() - start:.0f} s:", {name: f"{w:.3f}" for name, w in fit.params.items()})

    models = fit.model.each([{**example, "stop": None} for example in examples])
    drawn = [model.sample(args.samples, engine="mcmc", seed=2, jobs=args.jobs)["stop"] for model in models]
    driven = np.array([measures(example, example["stop"][None]) for example in examples])
    sampled = np.array([measures(example, orders) for example, orders in zip(examples, drawn, strict=True)])
    parts = {"training": slice(cut)} | ({"left out": slice(cut, None)} if args.left_out else {})
    for title, part in parts.items():
        for name, real, ours in zip(MEASURES, driven[part].mean(axis=0), sampled[part].mean(axis=0), strict=True):
            print(f"{title}, {name}: driven {real:.2f}, sampled {ours:.2f} ({ours / real - 1:+.1%})")
    plot(args.plot, driven, sampled, parts)


if __name__ == "__main__":
    main()
