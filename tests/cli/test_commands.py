import csv
import io
import json
import math
from pathlib import Path

import pytest
from support import MODELS

BUDGET, CONFLICT, RANKING = MODELS / "budget.xcd", MODELS / "conflict.xcd", MODELS / "ranking.xcd"
ROSTER = (MODELS / "roster.xcd", "--data", MODELS / "roster.json")


def test_sample_prints_results_only_and_its_guarantee_aside(cli):
    done = cli("sample", BUDGET, "-n", 5, "--seed", 1, "--given", 'spend["fun"] == 7', "--report", "report.json")
    spent = [json.loads(line)["spend"] for line in done.out.splitlines()]
    assert [(sum(parts), parts[2]) for parts in spent] == [(100, 7)] * 5
    assert done.err.startswith("engine exact, guarantee exact")
    assert done.err.count("\n") == 1
    assert json.loads(Path("report.json").read_text()).keys() >= {"seed", "oracle_calls", "xors", "seconds"}


def test_the_extension_sets_the_format(cli):
    assert cli("sample", *ROSTER, "-n", 3, "-o", "duty.csv").out == ""
    rows = list(csv.DictReader(io.StringIO(Path("duty.csv").read_text(encoding="utf-8"))))
    assert len(rows) == 3
    assert rows[0]["duty[Björn,1]"] in ("off", "day", "night")


def test_count_marginals_and_map_as_json(cli):
    counted = json.loads(cli("count", BUDGET, "-D", "total=3", "--json").out)
    assert (counted["count"], counted["interval"], counted["guarantee"]) == (10, None, "exact")
    assert counted["log_z"] == pytest.approx(math.log(10))
    shares = json.loads(cli("marginals", BUDGET, "-D", "total=1", "--only", "spend[fun]", "--json").out)["marginals"]
    assert shares == {"spend[fun]": pytest.approx({"0": 2 / 3, "1": 1 / 3})}
    best = json.loads(cli("map", MODELS / "knapsack.xcd", "-k", 3, "--json").out)
    assert (best["score"], best["optimal"]) == (pytest.approx(5.83), True)
    scores = [one["score"] for one in best["solutions"]]
    assert scores == sorted(scores, reverse=True)
    assert len(scores) == 3


def test_a_definition_wins_over_a_file(cli):
    Path("data.json").write_text('{"total": 5}')
    assert cli("count", BUDGET, "-D", "total=1", "--data", "data.json").out == "3\n"


def test_uai_answers_in_the_competitions_form(cli):
    Path("m.uai").write_text("MARKOV\n2\n2 2\n1\n2 0 1\n4\n1 2 3 4\n")
    Path("m.evid").write_text("1 0 1\n")
    kind, log10_z = cli("count", "m.uai", "--format", "pr").out.split()
    assert (kind, float(log10_z)) == ("PR", pytest.approx(1))
    cli("marginals", "m.uai", "--evidence", "m.evid", "-o", "m.MAR")
    kind, *numbers = Path("m.MAR").read_text().split()
    assert (kind, list(map(float, numbers))) == ("MAR", pytest.approx([2, 2, 0, 1, 2, 3 / 7, 4 / 7]))


@pytest.mark.parametrize("name", ["m.uai", "m.cnf"])
def test_a_compiled_file_reads_back_with_the_same_z(cli, name):
    assert cli("compile", *ROSTER, "-o", name).status == 0
    log_z = json.loads(cli("count", *ROSTER, "--json").out)["log_z"]
    assert json.loads(cli("count", name, "--json").out)["log_z"] == pytest.approx(log_z)


def test_each_answers_for_every_example(cli):
    Path("cases.jsonl").write_text('{"n": 3}\n{"n": 4, "choice": [2, 1, null, null]}\n')
    counts = [json.loads(line) for line in cli("count", RANKING, "--each", "cases.jsonl", "--json").out.splitlines()]
    assert [(one["example"], one["count"]) for one in counts] == [(1, 6), (2, 2)]
    drawn = [json.loads(line) for line in cli("sample", RANKING, "--each", "cases.jsonl", "-n", 2).out.splitlines()]
    assert [(one["example"], len(one["choice"])) for one in drawn] == [(1, 3), (1, 3), (2, 4), (2, 4)]
    assert drawn[-1]["choice"][:2] == [2, 1]


def test_each_keeps_the_answers_before_an_impossible_example(cli):
    Path("cases.jsonl").write_text('{"n": 2}\n{"n": 3, "choice": [1, 1, null]}\n')
    done = cli("map", RANKING, "--each", "cases.jsonl", "--json")
    assert (done.status, done.out.count("\n")) == (3, 1)
    assert "cases.jsonl:2: there is no solution" in done.err


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (("count", "absent.xcd"), 1, "absent.xcd"),
        (("count", BUDGET, "-D", "totl=3"), 1, "did you mean `total`"),
        (("count", BUDGET, "--given", "spend = 3"), 1, "--given:1:7"),
        (("count", *ROSTER, "--given", 'duty["Ana", 1] == day'), 1, 'in quotes: "day"'),
        (("sample", BUDGET, "-o", "no/such.csv"), 1, "there is no folder"),
        (("sample", BUDGET, "--format", "xml"), 2, "no format `xml`"),
        (("sample", BUDGET, "--engine", "fast"), 2, "no engine `fast`"),
        (("sample", BUDGET, "--plot", "x.bmp"), 2, "extension must be"),
        (("marginals", BUDGET, "--only", "spent"), 2, "did you mean `spend`"),
        (("compile", BUDGET, "-o", "m.txt"), 2, ".lp, .mps, .cnf or .uai"),
        (("sample", CONFLICT), 3, "`narrow`"),
        (("map", CONFLICT), 3, "`spread`"),
        (("sample", BUDGET, "-n", 10**9, "--plot", "p.png", "--memory-limit", "1GB"), 4, "memory limit"),
    ],
)
def test_a_failure_has_its_status_and_cause(cli, words, status, message):
    done = cli(*words)
    assert (done.status, done.out) == (status, "")
    assert message in done.err


def test_an_infeasible_model_counts_zero_and_says_why(cli):
    done = cli("count", CONFLICT)
    assert (done.status, done.out) == (0, "0\n")
    assert "`spread`" in done.err


def test_a_failed_run_leaves_the_old_output(cli):
    Path("out.csv").write_text("precious")
    assert cli("sample", CONFLICT, "-o", "out.csv").status == 3
    assert Path("out.csv").read_text() == "precious"


def test_check_and_backends_list_what_can_be_used(cli):
    assert "3 variables, 1 constraint" in cli("check", BUDGET).out
    assert [line.split()[:2] for line in cli("backends").out.splitlines()].count(["cbc", "yes"]) == 1


@pytest.mark.parametrize(
    "words",
    [
        "sample m.xcd --data n=n.csv -o n.csv",
        "sample m.xcd --data n=n.csv --each e.csv -o ./e.csv",
        "sample m.xcd --data n=n.csv -o new.csv --report new.csv",
        "count m.xcd --data n=n.csv -o m.xcd",
        "map m.xcd --data n=n.csv --params w.json -o w.json",
        "learn m.xcd e.csv --data n=n.csv -o n.csv",
        "learn m.xcd e.csv --data n=n.csv -o new.json --report e.csv",
        "score m.xcd e.csv --data n=n.csv --report e.csv",
        "compile m.cnf -o m.cnf",
        "marginals m.xcd --data n=n.csv -o new.csv",
    ],
)
def test_an_output_that_would_spoil_a_file_is_refused(cli, words):
    files = {"m.xcd": "data n: int var x: 1..n param w factor w * x", "n.csv": "n\n3\n", "e.csv": "x\n2\n"}
    files |= {"w.json": '{"w": 1}', "m.cnf": "p cnf 1 1\n1 0\n"}
    for name, text in files.items():
        Path(name).write_text(text)
    assert cli(*words.split()).status == 2
    assert {path.name: path.read_text() for path in Path().iterdir()} == files


def test_map_writes_csv_that_score_reads(cli):
    assert cli("map", MODELS / "knapsack.xcd", "-k", 3, "-o", "best.csv").status == 0
    assert cli("score", MODELS / "knapsack.xcd", "best.csv", "-o", "score.json").status == 0
    assert json.loads(Path("score.json").read_text())["examples"] == 3


def test_a_failure_of_the_system_is_a_message(cli, monkeypatch):
    assert "File name too long" in cli("count", BUDGET, "-o", "x" * 300).err

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("xcd.formats.samples.SampleWriter", full)
    done = cli("sample", BUDGET)
    assert (done.status, done.err) == (1, "error: cannot go on: No space left on device\n")
