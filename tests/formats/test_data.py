"""Data as people save it gives the clean file's values, or a message that names the cause."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest

from xcd.compiler.ground.grounder import Grounder
from xcd.dsl.errors import DataError, DataWarning, Source, UsageError
from xcd.dsl.parser import parse
from xcd.formats.data import Inputs, from_definition, from_json, from_table, from_values

SETS = 'set Nurse = {"Ana", "Zoë"} set Shift = {"day", "night"} '
COST = SETS + "data d[Nurse, Shift]: real output o = d"
DISTANCE = SETS + "data d[Nurse, Nurse]: int = 0 output o = d"
EXPECTED = [1.5, 1200.25, -0.75, 3]

LONG = "Nurse,Shift,d\nAna,day,1.5\nAna,night,1200.25\nZoë,day,-0.75\nZoë,night,3\n"
MATRIX = "Nurse,day,night\nAna,1.5,1200.25\nZoë,-0.75,3\n"


def values(text, *sources):
    model = Grounder(parse(Source("model.xcd", text)), Inputs(sources)).model
    block = model.outputs["o"]
    return [model.shown(block.kind, node.lo) for node in block.nodes]


@pytest.fixture
def read(tmp_path):
    def from_file(model, content, name="d.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return values(model, from_json(path) if name == "all.json" else from_table("d", path))

    return from_file


def by_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def european(text):
    return text.replace(",", ";").replace(".", ",")


SAVED = {
    "clean": str,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": european,
    "quoted decimal commas": lambda text: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', text),
    "thousands": lambda text: european(text).replace("1200", "1.200"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "windows": lambda text: text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "separate accents": lambda text: text.replace("ë", "e\u0308"),
    "title": lambda text: "Costs of March\n" + text,
    "padded title": lambda text: "Costs of March,,\n,,\n" + text,
    "blank rows": lambda text: text.replace("\n", "\n\n") + ",,\n",
    "spaces": lambda text: text.replace(",", " , "),
    "all quoted": by_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "reversed columns": by_line(lambda line: ",".join(reversed(line.split(",")))),
    "extra column": by_line(lambda line: line + ",note"),
    "trailing separator": by_line(lambda line: line + ","),
    "capital headings": lambda text: re.sub(r".*", lambda line: line[0].upper(), text, count=1),
    "reversed rows": lambda text: "\n".join([text.splitlines()[0], *text.splitlines()[:0:-1]]),
    "all at once": lambda text: ("\ufeffCosts, in euros;;\n\n" + european(text) + ";;\n").replace("\n", "\r\n"),
}


@pytest.mark.parametrize("table", [LONG, MATRIX], ids=["long", "matrix"])
@pytest.mark.parametrize("way", SAVED)
def test_tables_saved_in_many_ways(read, table, way):
    assert read(COST, SAVED[way](table)) == EXPECTED


@pytest.mark.parametrize(
    "table",
    ["1.5,1200.25\n-0.75,3\n", "1,5;1200,25\n-0,75;3\n", ",Zoë,Ana\nnight,3,1200.25\nday,-0.75,1.5\n"],
    ids=["bare", "bare with decimal commas", "transposed"],
)
def test_other_matrices(read, table):
    assert read(COST, table) == EXPECTED


@pytest.mark.parametrize(
    "table",
    ["from,to,d\nAna,Zoë,7", "d,to,from\n7,Zoë,Ana", ",Zoë,Ana\nZoë,0,0\nAna,7,0", "Zoë,Ana,\n7,0,Ana\n0,0,Zoë"],
)
def test_a_square_table_keeps_its_direction(read, table):
    assert read(DISTANCE, table) == [0, 7, 0, 0]


def test_headings_tell_apart_indices_with_the_same_keys(read):
    sets = "set Week = 1..2 set Day = 1..2 "
    assert read(sets + "data d[Week, Day]: int = 0 output o = d", "Day,Week,d\n2,1,7\n") == [0, 7, 0, 0]
    assert read("data d[a in 1..2, b in 1..2]: int = 0 output o = d", "b,a,d\n2,1,7\n") == [0, 7, 0, 0]
    assert read(sets + "set d: (Week, Day) output o = [w for (w, _) in d]", "Day,Week\n2,1\n") == [1]


def test_a_matrix_with_integer_labels_is_matched_by_label(read):
    assert read("data d[1..2, 1..2]: int output o = d", ",2,1\n2,40,30\n1,20,10\n") == [10, 20, 30, 40]


@pytest.mark.parametrize(("yes", "no"), [("true", "false"), ("TRUE", "FALSE"), ("1", "0"), (" Yes", "no ")])
def test_truth_values(read, yes, no):
    assert read(SETS + "data d[Nurse]: bool output o = d", f"Nurse,d\nZoë,{yes}\nAna,{no}\n") == [False, True]


def test_sets(read):
    members = "set d output o = [m for m in d]"
    assert read(members, "d\nAna\n\n Bo Li \n") == ["Ana", "Bo Li"]
    assert read(members, "age;name\n30;Ana\n41;Bo\n") == ["Ana", "Bo"]
    assert read(members, "3\n1\n2\n") == [3, 1, 2]
    assert read(members, "id\n007\n8\n") == ["007", "8"]
    assert read(members, "Team\n\nd\nAna\nBo\n") == read(members, "d name\nAna\nBo\n") == ["Ana", "Bo"]
    assert values(members, from_values({"d": pd.Series(["Ana", "Bo"], index=[3, 5])}, "data")) == ["Ana", "Bo"]
    with pytest.warns(DataWarning, match="`person` is taken for a heading"):
        assert read(members, "person\nAna\nBo\n") == ["Ana", "Bo"]


@pytest.mark.parametrize("content", ["Ana\nBo\n", "Ana\n", "add\nsub\n", "Team\nd\nAna\n", "Title\nsizes\n1\n2\n"])
def test_a_set_does_not_lose_its_first_member(read, content):
    with pytest.raises(DataError, match="could be a title, a heading or a member"):
        read("set d output o = [m for m in d]", content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ana,DAY\nZoë,day\n", "`ana` is not in"),
        ("Ana\nZoë,day\n", "a title or an unfinished row"),
        ("Nurse,Shift,away\nAna,day,x\nZoë,day,\n", "marks rows as true or false"),
        ("Nurse,Shift,away\nAna,day,Y\nZoë,day,N\n", "marks rows as true or false"),
        ("Nurse,Shift,away\nAna,day,FALSE\n", "marks rows as true or false"),
    ],
)
def test_a_relation_neither_loses_nor_gains_a_row(read, content, message):
    with pytest.raises(DataError, match=message):
        read(SETS + "set d: (Nurse, Shift) output o = [n for (n, _) in d]", content)


def test_a_misspelt_first_row_is_not_dropped_in_silence(read):
    relation = SETS + "set d: (Nurse, Shift) output o = [n for (n, _) in d]"
    with pytest.warns(DataWarning, match="could be a misspelt member"):
        assert read(relation, "Anna,days\nZoë,day\n") == ["Zoë"]
    with warnings.catch_warnings(action="error"):
        assert read(relation, "nurse,when\nZoë,day\n") == ["Zoë"]


@pytest.mark.parametrize("first", ["d,e", "i,e", "Nurse 1,e"])
def test_one_usual_word_does_not_make_a_header(read, first):
    with pytest.warns(DataWarning, match="d.csv:1: this row is taken for a header"):
        read(SETS + "set d: (Nurse, Nurse) output o = [n for (n, _) in d]", f"{first}\nZoë,Ana\n")


@pytest.mark.parametrize(("kind", "value"), [("bool = false", "yes"), ('Shift = "day"', "night")])
def test_an_arrays_misspelt_first_row_is_not_dropped_in_silence(read, kind, value):
    with pytest.warns(DataWarning, match="could be a misspelt cell of `d`"):
        read(SETS + f"data d[Nurse]: {kind} output o = d", f"Anna,{value}\nZoë,{value}\n")


PAY = SETS + "data d[Nurse]: real output o = d"


def pay(separator, first, second):
    return f'Nurse|d\nAna|"{first}"\nZoë|"{second}"\n'.replace("|", separator)


@pytest.mark.parametrize(
    ("separator", "first", "second", "expected"),
    [
        (",", "1.200", "3", 1.2),
        (",", "1,200", "0.5", 1200),
        ("\t", "1.200", "0.5", 1.2),
        (";", "1.200", "0,5", 1200),
        (";", "1,200", "0,5", 1.2),
    ],
)
def test_the_separator_gives_the_decimal_mark(read, separator, first, second, expected):
    with warnings.catch_warnings(action="error"):
        assert read(PAY, pay(separator, first, second))[0] == expected


@pytest.mark.parametrize(
    ("separator", "second", "expected", "reason"),
    [(",", "0,5", 1200, "since `0,5`"), (";", "0.5", 1.2, "since `0.5`"), ("\t", "950", 1.2, "though nothing shows")],
)
def test_any_other_reading_is_announced(read, separator, second, expected, reason):
    with pytest.warns(DataWarning, match=f"d.csv:2: .*`1.200` is read as .*{reason}.* write 1200 for thousands"):
        assert read(PAY, pay(separator, "1.200", second))[0] == expected


def test_a_number_in_a_frame_is_not_respelt_by_the_text_beside_it():
    frame = pd.DataFrame({"Nurse": ["Ana", "Zoë"], "d": [1.234, "0,5"]})
    assert values(PAY, from_values({"d": frame}, "data")) == [1.234, 0.5]


def test_values_in_order_beside_notes(read):
    with pytest.warns(DataWarning, match="in the order of its set"):
        assert read(PAY, "d,note\n2,checked\n1,checked\n") == [2, 1]
    with pytest.raises(DataError, match="`zoe` is not in"):
        read(PAY, "d,who\n2,zoe\n1,anna\n")


def test_one_index_arrays(read):
    numbers = "data d[1..3]: real output o = d"
    assert read(numbers, "d\n0,5\n2\n-7,25\n") == read(numbers, "Costs\nd\n0.5\n2\n-7.25\n") == [0.5, 2, -7.25]
    assert read(numbers, "price,id\n3,1\n1,2\n2,3\n") == [3, 1, 2]
    with pytest.raises(DataError, match="needs a header"):
        read(numbers, "d\n1,5\n2,5\n3,5\n")
    with pytest.raises(DataError, match="needs 2 values, and the table has 3"):
        read(SETS + "data d[Nurse]: Shift output o = d", "night\nday\nnight\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LONG.replace("Zoë,day", "Zoe,day"), r"d.csv:4: `Zoe` is not in \{Ana, Zoë\}; did you mean `Zoë`"),
        (LONG + "Ana,day,2\n", r"d.csv:6: `d\[Ana,day\]` was given on line 2"),
        (LONG.replace("Zoë,night,3\n", ""), r"no value for d\[Zoë,night\]"),
        (LONG.replace("1.5", "n/a"), r"d.csv:2: `d\[Ana,day\]`: expected a number, found `n/a`"),
        (LONG.replace("1.5", "1,5"), "d.csv:2: `5` stands beyond the last heading"),
        (LONG.replace("1.5", '"1.5'), "d.csv:2: not valid CSV"),
        ("Nurse;day;night\nAna;1.200;2\nZoë;3;4\n", "`1.200` could be 1.200 or 1200"),
        ("Nurse,Shift,a,b\nAna,day,1,2\n", "cannot tell which column holds the values; head it `d`"),
        ('Nurse,day,night\nAna,"1,200",2\nZoë,3,4\n', "write 1200 for thousands, or 1,2000 for decimals"),
        ('Nurse,day,night\nAna,1.200,0.5\nZoë,"0,5",4\n', "`1.200` could be 1.200 or 1200"),
        ("Who,When,Euros\n" + LONG, "d.csv:2: .* make the header one row"),
        (LONG.replace("\n", "\n,,$\n", 1), "d.csv:2: .* a row of units"),
        ("Nurse,day,night\n", "no rows under this header"),
        (f"```csv\n{LONG}```\n", "code fence"),
        ("1 2\n3 4\n", "not spaces"),
        (LONG.encode("cp1252"), "not UTF-8"),
        (LONG.encode("utf-16"), "not UTF-8"),
        ("", "the table is empty"),
    ],
)
def test_faulty_tables(read, content, message):
    with pytest.raises(DataError, match=message):
        read(COST, content)


@pytest.mark.parametrize(
    "content",
    [
        '{"d": [[1.5, 1200.25], [-0.75, 3]]}',
        '\ufeff{\r\n"d": {"Zoë": {"night": 3, "day": -0.75}, "Ana": [1.5, 1200.25]}}\r\n',
    ],
)
def test_json(read, content):
    assert read(COST, content, "all.json") == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"d": [[1, 2], [3, 4]],}', r"all.json:1:\d+: not valid JSON.*no comma after"),
        ('{"d": [[1, 2], [3]]}', r"`d\[Zoë,:\]` must have 2 values, not 1"),
        ('{"d": [[1, 2], [3, NaN]]}', "expected a finite number"),
        ('{"d": 1, "d": 2}', "appears twice"),
        ('{"D": 1}', "no data called `D`; did you mean `d`"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=range(6),
)
def test_faulty_json(read, content, message):
    with pytest.raises(DataError, match=message):
        read(COST, content, "all.json")


def test_arrays_and_frames(tmp_path):
    array = np.array(EXPECTED).reshape(2, 2)
    np.save(tmp_path / "d.npy", np.asfortranarray(array))
    frame = pd.DataFrame(array[::-1], index=["Zoë", "Ana"], columns=["day", "night"])
    for value in (array, tmp_path / "d.npy", frame):
        assert values(COST, from_values({"d": value}, "data")) == EXPECTED


def test_a_pickled_array_is_not_loaded(tmp_path):
    np.save(tmp_path / "d.npy", np.array([{}], dtype=object))
    with pytest.raises(DataError, match=r"not a \.npy file of numbers or text"):
        from_table("d", tmp_path / "d.npy")


def test_definitions_win_over_earlier_sources():
    assert values("data n: int output o = n", from_values({"n": 1}, "file"), from_definition("n = 2")) == [2]
    assert values(SETS + "data who: Nurse output o = who", from_definition("who=Ana")) == ["Ana"]
    assert values('data s[1..3]: {"A", "C"} output o = s', from_definition("s=ACA")) == ["A", "C", "A"]
    with pytest.raises(UsageError):
        from_definition("n")
