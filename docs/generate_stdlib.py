"""Write docs/stdlib.md from the comments of stdlib/*.xcd."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OPENING = """# The standard library

These functions are always in scope, and a model's own names shadow them. They are written in the language, in
[`stdlib/`](../stdlib); the built-in ones are in [the language](language.md). This page is made from the library's
comments by `python docs/generate_stdlib.py`.
"""


def prose(comment: str) -> str:
    return " ".join(line.removeprefix("#").strip() for line in comment.splitlines())


def page() -> str:
    sections = [OPENING]
    for path in sorted((ROOT / "stdlib").glob("*.xcd")):
        heading, _, body = path.read_text(encoding="utf-8").partition("\n\n")
        # A name that starts with an underscore is the library's own.
        functions = re.findall(r"^((?:#.*\n)*)def ([^_]\w*\([^)]*\))", body, re.MULTILINE)
        rows = "".join(f"| `{call}` | {prose(comment)} |\n" for comment, call in functions)
        sections.append(f"## {path.stem.capitalize()}\n\n{prose(heading)}\n\n| Function | Meaning |\n|---|---|\n{rows}")
    return "\n".join(sections)


if __name__ == "__main__":
    (ROOT / "docs" / "stdlib.md").write_text(page(), encoding="utf-8")
