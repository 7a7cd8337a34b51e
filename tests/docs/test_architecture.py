"""The architecture page's global constraint, as the one file that it claims to be."""

import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"
USE = """
import sys
from xcd.compiler import globals as folder
folder.__path__.append(sys.argv[1])
import xcd
for rule, count in ("increasing(x)", 15), ("not increasing(x)", 6**4 - 15):
    model = xcd.parse(f"var x[1..4]: 1..6  constraint {rule}")
    for engine in "exact", "smc":
        assert model.count(engine=engine, seed=1).count == count
for backend in "cbc", "cms":
    assert xcd.parse("var x[1..4]: 1..6  constraint increasing(x)").count(backend=backend, seed=1).count == 15
long = xcd.parse("var x[1..20]: 1..30  constraint increasing(x)")
assert (long.count().count, long.count().guarantee) == (30045015, "exact")
"""


def test_a_new_global_is_one_file(tmp_path):
    code = re.search(r"`increasing.py`:\n\n```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1]
    (tmp_path / "increasing.py").write_text(code, encoding="utf-8")
    done = subprocess.run([sys.executable, "-c", USE, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
