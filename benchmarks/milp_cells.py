"""Independent 4x4 Latin squares through CBC. With `--released`, beside an earlier xcd."""

import json
import tempfile
from pathlib import Path

import harness


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--samples", type=int, default=100)
    count = parser.parse_args().samples
    flags = "-D", "n=4", "-n", count, "--seed", 1, "--engine", "xor", "--backend", "cbc", "--format", "jsonl"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.json"
        ours = harness.xcd("sample", harness.MODELS / "latin.xcd", *flags, "--report", path)
        report = json.loads(path.read_text(encoding="utf-8"))
    assert len(ours.output.splitlines()) == count and report["guarantee"] == "bounded"
    note = f"{report['cells']} cells, {report['oracle_calls']} calls, factor {report['factor']:.3f}"
    harness.show(f"{count} squares", ours, note)


if __name__ == "__main__":
    main()
