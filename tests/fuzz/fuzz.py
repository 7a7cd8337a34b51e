"""Coverage-guided fuzzing: `python tests/fuzz/fuzz.py TARGET FOLDER -max_total_time=60`.

The targets are those of targets.py. FOLDER keeps the corpus and any input that crashed; other arguments go to
libFuzzer. It needs `pip install atheris`.
"""

import sys
import warnings
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["xcd", "targets"]):
    import targets


def main():
    name, folder, *options = sys.argv[1:]
    corpus = Path(folder, name)
    corpus.mkdir(parents=True, exist_ok=True)
    for at, seed in enumerate(targets.TARGETS[name][1]):
        (corpus / f"seed-{at}").write_bytes(seed)
    targets.lower_limits(setattr)
    warnings.simplefilter("ignore")
    warnings.simplefilter("error", RuntimeWarning)
    arguments = [sys.argv[0], str(corpus), f"-artifact_prefix={folder}/", "-max_len=600", "-timeout=10", *options]
    atheris.Setup(arguments, lambda data: targets.run(name, data))
    atheris.Fuzz()


if __name__ == "__main__":
    main()
