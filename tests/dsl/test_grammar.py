"""The grammar is free of conflicts, and the editors' grammar knows the same words."""

import json
import re
from pathlib import Path

import pytest
from lark import Lark
from lark.parsers.lalr_analysis import LALR_Analyzer
from support import ground, solutions

import xcd
from xcd.compiler.ground.builtins import BUILTINS
from xcd.dsl.parser import GRAMMAR, OPTIONS
from xcd.dsl.syntax_errors import STATEMENTS

RULES = json.loads((Path(__file__).parents[2] / "editors" / "xcd.tmLanguage.json").read_text())["patterns"]
UNRESERVED = {"soft", "draw", "by", "include"}


@pytest.fixture(scope="module")
def lark():
    return Lark(GRAMMAR.read_text(encoding="utf-8"), **OPTIONS)


def words(*scopes):
    rules = [rule["match"] for rule in RULES if rule.get("name", "").startswith(scopes)]
    return {word for rule in rules for word in re.search(r"\\b\(\?:([\w|]+)\)", rule)[1].split("|")}


def test_no_conflict_is_settled_silently(lark):
    LALR_Analyzer(lark.parser.parser_conf, strict=True).compute_lalr()


def test_the_editors_know_each_keyword_and_operator(lark):
    spellings = {terminal.pattern.value for terminal in lark.terminals if terminal.pattern.type == "str"}
    keywords = {spelling for spelling in spellings if spelling.isalpha()}
    assert words("storage", "keyword.control", "keyword.operator.word", "constant.language") == keywords | UNRESERVED
    assert words("storage") == set(STATEMENTS)
    operator = re.compile(RULES[-1]["match"])
    assert all(operator.match(sign)[0] == sign for sign in spellings - keywords - set("()[]{},:"))


def test_the_editors_know_each_built_in():
    assert words("support") == {name for name in BUILTINS if not name.startswith("_")}


def test_the_unreserved_words_are_names_wherever_a_name_can_stand():
    model = ground("var soft: bool  var draw: 0..3  data by: int = 2  soft soft: soft  draw draw by {by: by}")
    assert (len(model.soft), len(model.draws), solutions(model).tolist()) == (1, 1, [[0, 2], [1, 2]])


def test_included_files_are_as_if_written_in_place_and_a_cycle_is_shown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rules").mkdir()
    Path("rules/base.xcd").write_text('data n: int\ninclude "more.xcd"\nconstraint x > least')
    Path("rules/more.xcd").write_text("var x: 1..n")
    model = xcd.parse('data least: int = 2  include "rules/base.xcd"  constraint x != 5', {"n": 9})
    assert model.count().count == 6
    Path("rules/more.xcd").write_text('include "../rules/base.xcd"')
    cycle = "rules/base.xcd includes rules/more.xcd includes rules/../rules/base.xcd"
    with pytest.raises(xcd.ModelError, match=f"rules/more.xcd:1:1: these files include each other: {cycle}"):
        xcd.load("rules/base.xcd")
