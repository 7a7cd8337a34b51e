"""Workbooks, compressed files, and the files that could be read in two ways."""

import datetime
import gzip
import json
import math

import pytest
from openpyxl import Workbook

import xcd
from xcd.dsl.errors import DataWarning

COSTS = """
set Nurse = {"Ana", "Bo"}
set Shift = {"day", "night"}
data cost[Nurse, Shift]: real = 0
var duty[Nurse]: Shift
factor cost[n, duty[n]] for n in Nurse
"""
MATRIX = [["Costs for March"], [], [None, "Nurse", "night", "day"], [None, "Bo", 2, 1.234], [None, "Ana", 1.5]]
LOG_Z = math.log((math.exp(2) + math.exp(1.234)) * (math.exp(1.5) + 1))


@pytest.fixture
def workbook(tmp_path):
    def saved(**sheets):
        book = Workbook()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return saved


@pytest.mark.parametrize("sheets", [{"March": MATRIX}, {"Notes": [["Ask Bo"]], "Cost": MATRIX}])
def test_a_sheet_is_read_as_its_csv(workbook, sheets):
    assert xcd.parse(COSTS, {"cost": workbook(**sheets)}).count().log_z == pytest.approx(LOG_Z)


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"March": MATRIX, "April": MATRIX}, "`March`, `April` each hold a table; call the right one `cost`"),
        ({"March": [*MATRIX[:-1], [None, "Ana", "#DIV/0!"]]}, "book.xlsx:5: .*#DIV/0!"),
        ({"March": [*MATRIX[:-1], [None, "Ana", "=1+1"]]}, "cell C5: this formula has no saved value"),
        ({}, "the table is empty"),
    ],
)
def test_a_doubtful_workbook_is_refused(workbook, sheets, message):
    with pytest.raises(xcd.DataError, match=message):
        xcd.parse(COSTS, {"cost": workbook(**sheets)}).count()


def test_a_sheet_of_notes_is_passed_over(workbook):
    with pytest.warns(DataWarning, match="the sheet `March` is read"):
        model = xcd.parse(COSTS, {"cost": workbook(About=[["Saved by Bo"]], March=MATRIX)})
    assert model.count().log_z == pytest.approx(LOG_Z)


def test_a_number_is_not_respelt_by_the_text_beside_it(workbook):
    path = workbook(March=[*MATRIX[:-1], [None, "Ana", "1,5"]])
    assert xcd.parse(COSTS, {"cost": path}).count().log_z == pytest.approx(LOG_Z)


def test_text_under_a_workbooks_name_is_refused(tmp_path):
    (tmp_path / "text.xlsx").write_text("a,b\n")
    with pytest.raises(xcd.DataError, match="cannot be read as an"):
        xcd.parse(COSTS, {"cost": tmp_path / "text.xlsx"})


def test_examples_and_solutions_come_from_a_workbook(workbook):
    model = xcd.parse('var day: {"2026-03-01", "2026-03-02"}  var on: bool  var n: 1..3  factor n * on')
    path = workbook(Plan=[["day", "on", "n"], [datetime.date(2026, 3, 2), True, 3.0]])
    assert model.explain(path)[0].score == 3
    assert model.score(path).mean_log_likelihood == pytest.approx(3 - model.count().log_z)


def test_a_compressed_file_is_known_by_its_inner_extension(tmp_path):
    (tmp_path / "cost.json.gz").write_bytes(gzip.compress(json.dumps([[0, 1.5], [1.234, 2]]).encode()))
    assert xcd.parse(COSTS, {"cost": tmp_path / "cost.json.gz"}).count().log_z == pytest.approx(LOG_Z)


def test_labels_that_differ_in_their_line_ends_survive_csv(tmp_path):
    model = xcd.parse(r'var s: {"a\rb", "a\nb", "a\r\nb"}  factor (s == "a\rb") + 2 * (s == "a\nb")')
    samples = model.sample(60, seed=1)
    samples.save(tmp_path / "samples.csv")
    assert len(set(samples["s"])) == 3
    assert list(model.score(tmp_path / "samples.csv").log_likelihoods) == list(model.score(samples).log_likelihoods)


def test_a_relations_first_row_is_no_silent_header(tmp_path):
    (tmp_path / "edges.csv").write_text("d,e\na,b\n")
    with pytest.warns(DataWarning, match="edges.csv:1: this row is taken for a header"):
        xcd.parse('set V = {"a", "b", "c"}  set E: (V, V)  var x[E]: bool', {"E": tmp_path / "edges.csv"}).count()


def test_two_samples_of_uai_evidence_are_not_read_as_one(tmp_path):
    (tmp_path / "three.uai").write_text("MARKOV 3 2 2 2 0")
    for text in "2 1 0 2 0", "2\n1 0\n2 0\n":
        (tmp_path / "one.evid").write_text(text)
        assert xcd.load(tmp_path / "three.uai", evidence=tmp_path / "one.evid").count().count == 2
    (tmp_path / "two.evid").write_text("2\n1 0 2\n0\n")
    with pytest.raises(xcd.DataError, match="reads as 2 samples"):
        xcd.load(tmp_path / "three.uai", evidence=tmp_path / "two.evid")
