"""How long the smallest commands take, beside Python importing NumPy; and the first chain, beside the second."""

import sys
import tempfile

import harness

RUNS = 9
BUDGET = harness.MODELS / "budget.xcd"
COMMANDS = {
    "--help": (["--help"], "Commands:"),
    "check budget.xcd": (["check", BUDGET], "3 variables"),
    "sample budget.xcd -n 1000": (["sample", BUDGET, "-n", 1000], '{"spend":'),
}
CHAINS = {
    "budget.xcd": [BUDGET],
    "route.xcd": [harness.MODELS / "route.xcd", "-D", "n=5", "--params", harness.MODELS / "route5.params.json"],
}


def median(command: list[object]) -> harness.Run:
    return harness.median(harness.run([sys.executable, *command]) for _ in range(RUNS))


def first_and_second(model: list[object], *environment: str) -> list[harness.Run]:
    """Two runs of a chain that share a new cache."""
    with tempfile.TemporaryDirectory() as cache:
        command = ["env", f"NUMBA_CACHE_DIR={cache}", *environment, sys.executable, "-m", "xcd", "sample", *model]
        runs = [harness.run([*command, "--engine", "mcmc", "-n", 100, "--seed", 1]) for _ in range(2)]
    assert runs[0].output == runs[1].output
    return runs


def main() -> None:
    harness.arguments(__doc__).parse_args()
    numpy = median(["-c", "import numpy"])
    for task, (words, expected) in COMMANDS.items():
        ours = median(["-m", "xcd", *words])
        assert expected in ours.output
        harness.compare(task, ours, "importing NumPy", numpy)
    for name, model in CHAINS.items():
        first, second = first_and_second(model)
        harness.compare(f"the first chain on {name}", first, "the second", second)
        for source in harness.RELEASED:
            theirs = first_and_second(model, f"PYTHONPATH={source}")[0]
            harness.compare(f"the first chain on {name}", first, "released", theirs)


if __name__ == "__main__":
    main()
