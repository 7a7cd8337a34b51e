"""The exact fit beside XOR-CD, for the routes and field trials examples."""

import time

import xcd

LEARNERS = {"auto": "exact fit", "xor": "XOR-CD"}


def add_flags(parser):
    parser.add_argument("--xor", action="store_true", help="also fit each model by XOR-CD")
    parser.add_argument("--time-limit", type=float, default=600, help="seconds for each fit")


def timed_fit(model, examples, **options):
    """The fitted model, the processor's seconds, and a note. A fit at its time limit is taken as it stands."""
    started = time.process_time()
    try:
        fit = model.learn(examples, l2=1e-4, **options)
    except xcd.OutOfBudget as stop:
        return stop.partial.model if stop.partial else model, time.process_time() - started, "stopped by the limit"
    dropped = fit.report.get("dropped", 0)
    return fit.model, time.process_time() - started, f"{dropped:,} samples dropped" if dropped else fit.guarantee
