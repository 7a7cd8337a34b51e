"""The grammar is free of conflicts, and the editors' grammar knows the same words."""

import json
import re
from pathlib import Path

import pytest
from lark import Lark
from lark.parsers.lalr_analysis import LALR_Analyzer

from xcd.compiler.ground.builtins import BUILTINS
from xcd.dsl.parser import GRAMMAR, OPTIONS
from xcd.dsl.syntax_errors import STATEMENTS

RULES = json.loads((Path(__file__).parents[2] / "editors" / "xcd.tmLanguage.json").read_text())["patterns"]


@pytest.fixture(scope="module")
def lark():
    return Lark(GRAMMAR.read_text(encoding="utf-8"), **OPTIONS)


def words(*scopes):
    rules = [rule["match"] for rule in RULES if rule.get("name", "").startswith(scopes)]
    return {word for rule in rules for word in re.match(r"\\b\(\?:([\w|]+)\)", rule)[1].split("|")}


def test_no_conflict_is_settled_silently(lark):
    LALR_Analyzer(lark.parser.parser_conf, strict=True).compute_lalr()


def test_the_editors_know_each_keyword_and_operator(lark):
    spellings = {terminal.pattern.value for terminal in lark.terminals if terminal.pattern.type == "str"}
    keywords = {spelling for spelling in spellings if spelling.isalpha()}
    assert words("storage", "keyword.control", "keyword.operator.word", "constant.language") == keywords
    assert words("storage") == set(STATEMENTS)
    operator = re.compile(RULES[-1]["match"])
    assert all(operator.match(sign)[0] == sign for sign in spellings - keywords - set("()[]{},:"))


def test_the_editors_know_each_built_in():
    assert words("support") == set(BUILTINS)
