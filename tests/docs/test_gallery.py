import re
from pathlib import Path

import pytest

import xcd

GALLERY = Path(__file__).parents[2] / "examples" / "gallery"


@pytest.mark.parametrize("path", sorted(GALLERY.glob("*.xcd")), ids=lambda path: path.stem)
def test_a_gallery_model_has_the_answer_that_it_states(path):
    stated = re.search(r"^# Answer: ([\d,]+) solutions", path.read_text(encoding="utf-8"), re.MULTILINE)
    found = xcd.load(path).count()
    assert (found.count, found.guarantee) == (int(stated[1].replace(",", "")), "exact")
    assert path.name in (GALLERY / "README.md").read_text(encoding="utf-8")
