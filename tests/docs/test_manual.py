"""The manual's code runs: a page's blocks in order, in one folder.

A block after a line that ends in "`name`:" is saved under that name. Python blocks share their names. Of a `console`
block the `$ xcd` lines run, and where output is shown for `count`, that must be what comes.
"""

import re
import runpy
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:`([\w.]+\.\w+)`:\n\n)?^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.filterwarnings("ignore::xcd.XcdWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs_and_its_links_lead_somewhere(page, cli):
    text, names = page.read_text(encoding="utf-8"), {}
    for file, language, code in BLOCK.findall(text):
        if file:
            Path(file).write_text(code, encoding="utf-8")
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "console":
            for line, shown in re.findall(r"^\$ xcd (.*)\n((?:[^$].*\n)*)", code, re.MULTILINE):
                done = cli(*shlex.split(line, comments=True))
                assert done.status == (3 if "no solution" in shown else 0), f"{line}\n{done.err}"
                assert not line.startswith("count") or done.out in shown or not shown, line
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text, flags=re.DOTALL)
    assert [link for link in re.findall(r"\]\((?!http|#)([^)#]+)", prose) if not (page.parent / link).exists()] == []


def test_the_library_page_is_up_to_date():
    page = runpy.run_path(str(ROOT / "docs" / "generate_stdlib.py"))["page"]()
    assert page == (ROOT / "docs" / "stdlib.md").read_text(encoding="utf-8")
    assert "|  |" not in page, "a function has no comment"
