import os
import subprocess
import sys

PROGRAM = """
from xcd.compiler.jit import kernel

@kernel
def twice(number):
    return 2 * number

print(twice(21))
"""


def test_an_empty_file_in_the_cache_is_made_again(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def output():
        return subprocess.check_output([sys.executable, tmp_path / "program.py"], env=environment, text=True)

    assert output() == "42\n"
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(b"")
    assert output() == "42\n" and index.stat().st_size
