"""Write ballots.jsonl: made-up voters who like curry, and are split over salad."""

from pathlib import Path

import xcd

HERE = Path(__file__).parent
TASTES = [[1.5, 0.5, 0.5, -1], [0.5, 1, -1, 0], [0, 0, -1, 0.5], [-1, -1, 1, 0.5]]

if __name__ == "__main__":
    xcd.load(HERE / "ranking.xcd", params={"at": TASTES}).sample(200, seed=1).save(HERE / "ballots.jsonl")
