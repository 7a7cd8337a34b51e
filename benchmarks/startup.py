"""How long the smallest commands take, beside Python importing NumPy. Each figure is the median of some runs."""

import sys

import harness

RUNS = 9
BUDGET = harness.MODELS / "budget.xcd"
COMMANDS = {
    "--help": (["--help"], "Commands:"),
    "check budget.xcd": (["check", BUDGET], "3 variables"),
    "sample budget.xcd -n 1000": (["sample", BUDGET, "-n", 1000], '{"spend":'),
}


def median(command: list[object]) -> harness.Run:
    return harness.median(harness.run([sys.executable, *command]) for _ in range(RUNS))


def main() -> None:
    harness.arguments(__doc__).parse_args()
    numpy = median(["-c", "import numpy"])
    for task, (words, expected) in COMMANDS.items():
        ours = median(["-m", "xcd", *words])
        assert expected in ours.output
        harness.compare(task, ours, "importing NumPy", numpy)


if __name__ == "__main__":
    main()
