"""Wrong programs and their full messages.

In the files of wrong/, a line of `===` parts the cases and a line of `---` parts a program from its message.
"""

from pathlib import Path

import pytest
from support import ground

from xcd.dsl.errors import ModelError

CASES = [
    pytest.param(*case.split("\n---\n"), id=f"{path.stem}-{at}")
    for path in sorted(Path(__file__).with_name("wrong").glob("*.txt"))
    for at, case in enumerate(path.read_text(encoding="utf-8").split("===\n"), 1)
]


@pytest.mark.parametrize(("program", "message"), CASES)
def test_the_full_message(program, message):
    with pytest.raises(ModelError) as caught:
        ground(program)
    assert f"{caught.value}\n" == message
