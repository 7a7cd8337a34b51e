"""The protein example, on made-up families."""

import functools
import importlib
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import xcd

FOLDER = Path(__file__).parents[2] / "examples" / "proteins"
LETTERS = "AGLPWX"
MATRIX = "# made up\n" + "\n".join(
    [" ".join(LETTERS), *(" ".join([a, *("5" if a == b else "-2" for b in LETTERS)]) for a in LETTERS)]
)


@pytest.fixture
def example(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.chdir(tmp_path)
    names = [path.stem for path in FOLDER.glob("*.py")]
    for name in names:
        monkeypatch.delitem(sys.modules, name, raising=False)
    modules = {name: importlib.import_module(name) for name in names}
    Path("matrix.txt").write_text(MATRIX)
    yield SimpleNamespace(matrix=modules["pairs"].read_matrix(Path("matrix.txt")), **modules)
    for name in names:
        del sys.modules[name]


def write_pairs(name, families, seed):
    """Pairs in which A stands for L and G for P, which the matrix does not know."""
    random, records = np.random.default_rng(seed), []
    for family in range(families):
        first = "".join(random.choice(list("AGLP"), 16))
        second = first.translate(str.maketrans("ALGP", "LAPG"))
        a, b = random.integers(2, 6), random.integers(9, 13)
        rows = first[:a] + "--" + first[a + 2 :], second[:b] + "--" + second[b + 2 :]
        records += [f">F{family}_1|{side}\n{row}\n" for side, row in enumerate(rows)]
    Path(name).write_text("".join(records))


def run(example, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["run.py", "--matrix", "matrix.txt", *arguments])
    example.run.main()


@pytest.mark.filterwarnings("ignore::xcd.XcdWarning")
def test_learning_beats_a_matrix_that_misleads(example, monkeypatch, capsys):
    write_pairs("train.fasta", 8, seed=1)
    write_pairs("test.fasta", 3, seed=2)
    run(example, monkeypatch, "--train", "train.fasta", "--test", "test.fasta")
    last = capsys.readouterr().out.splitlines()[-1]
    recall, baseline = map(float, re.fullmatch(r"recall (\S+) baseline (\S+)", last).groups())
    assert recall > baseline + 0.2


def test_folds_keep_each_family_on_one_side(example):
    write_pairs("pairs.fasta", 5, seed=1)
    pairs = 2 * example.pairs.read_pairs(Path("pairs.fasta"), example.matrix)
    folds = list(example.run.folds_by_family(pairs, 3))
    assert sum(len(test) for _, test in folds) == len(pairs)
    assert all({p.family for p in train}.isdisjoint(p.family for p in test) for train, test in folds)


def test_a_pair_is_read_with_its_places_and_trusted_matches(example):
    Path("pair.fasta").write_text(">F_1|a\nAg-L\nPU\n>F_1|b\n-gWL-A\n")
    (pair,) = example.pairs.read_pairs(Path("pair.fasta"), example.matrix)
    assert (pair.family, pair.first, pair.second, pair.places) == ("F", "AGLPX", "GWLA", (1, 2, 6, 7, 8))
    assert pair.recall([(2, 1), (3, 3)]) == 0.5
    path = {"n": 5, "m": 4, "score": np.zeros((5, 4)), "z": example.distant.moves(pair.matches, 5, 4)}
    model = xcd.load(FOLDER / "fragments.xcd", data={"distant": False})
    assert model.score([path]).mean_log_likelihood == pytest.approx(-np.log(681))


def test_the_baseline_has_the_best_score_under_affine_gaps(example):
    first, second = "WWAGLPPLGAWLLAG", "AGLPWWWWPLGALAGPP"
    scores = example.matrix.between(first, second)

    @functools.cache
    def best(i, j, last):
        options = [scores[i, j] + best(i + 1, j + 1, "match")] if i < len(first) and j < len(second) else []
        options += [best(i + 1, j, "down") - (1 if last == "down" else 11)] if i < len(first) else []
        options += [best(i, j + 1, "right") - (1 if last == "right" else 11)] if j < len(second) else []
        return max(options, default=0)

    data = example.signals.model_data(first, second, example.matrix) | {"Letter": list(LETTERS)}
    model = xcd.load(FOLDER / "alignment.xcd", data=data)
    found = model.with_params(example.run.needleman_wunsch(model.params)).map()
    assert found.score - len(first) - len(second) == best(0, 0, "match")


def test_posterior_decoding_prefers_two_fair_matches_to_one_good_one(example):
    probabilities = np.array([[0.4, 0, 0], [0, 0, 0.4], [0.5, 0, 0]])
    assert example.decoding.most_expected_matches(probabilities) == [(1, 1), (2, 3)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (">a\nAG\n", "two records for each pair"),
        (">a\nAG\n>b\nAGL\n", "not aligned"),
        (">a\nA1\n>b\nAG\n", "'1', which is not a letter"),
        (">a\n--\n>b\nAG\n", "is empty"),
        (">a\nag\n>b\nag\n", "no pair has an upper-case match"),
    ],
)
def test_bad_pairs_are_named(example, monkeypatch, text, cause):
    Path("bad.fasta").write_text(text)
    with pytest.raises(SystemExit, match=rf"bad\.fasta.*{cause}"):
        run(example, monkeypatch, "--train", "bad.fasta", "--test", "bad.fasta")
