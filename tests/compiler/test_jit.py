import os
import subprocess
import sys

import pytest

import xcd
from xcd.compiler.first_run import announce_compiling
from xcd.engines.base import Engine

PROGRAM = """
from xcd.compiler.first_run import on_compiling
from xcd.compiler.jit import kernel

@kernel
def twice(number):
    return 2 * number

heard = []
with on_compiling(heard.append):
    print(twice(21), heard)
"""
COMPILED, CACHED = "42 [True, False]\n", "42 []\n"
NO_FOLDER_IS_WRITABLE = """
from numba.core import caching

def refuse(_):
    raise PermissionError

caching._CacheLocator.ensure_cache_path = refuse
"""


def output(folder, program=PROGRAM):
    if not (folder / "program.py").exists():
        (folder / "program.py").write_text(program)
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(folder / "cache")}
    return subprocess.check_output([sys.executable, folder / "program.py"], env=environment, text=True)


def test_only_the_first_run_compiles_and_an_empty_file_in_the_cache_is_made_again(tmp_path):
    assert [output(tmp_path), output(tmp_path)] == [COMPILED, CACHED]
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(b"")
    assert output(tmp_path) == COMPILED and index.stat().st_size


def test_a_read_only_install_compiles_without_a_cache(tmp_path):
    assert output(tmp_path, NO_FOLDER_IS_WRITABLE + PROGRAM) == COMPILED
    assert not list(tmp_path.rglob("*.nbi"))


def test_a_time_limit_that_compiling_used_up_says_so(monkeypatch):
    class Compiling(Engine):
        def count(self, theta, seed):
            announce_compiling(True)
            raise xcd.OutOfBudget("the time limit was reached")

    monkeypatch.setattr("xcd.api.run.choose", lambda name, model, settings, *_: Compiling(model, settings))
    with pytest.raises(xcd.OutOfBudget, match="reached; some of the time went on compiling"):
        xcd.parse("var on: bool").count(time_limit=0.9)
