"""Ganak in a process of its own, since nothing else can stop it. This is run as a script, so as not to import xcd.

The arguments are its limits in seconds and bytes. Standard input holds C ints: the number of variables, the counted
variables and a 0, and then each clause and a 0. The last line of standard output is the count, in hexadecimal.
"""

from __future__ import annotations

import contextlib
import itertools
import resource
import signal
import sys
from array import array


def main() -> None:
    import pyganak

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # The limit on time ends it even if its parent is killed. Not every system can limit memory.
    for kind, most in (resource.RLIMIT_CORE, 0), (resource.RLIMIT_CPU, sys.argv[1]), (resource.RLIMIT_AS, sys.argv[2]):
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(kind, (int(most), int(most)))
    numbers = array("i", sys.stdin.buffer.read())
    counted, *clauses = (list(group) for filled, group in itertools.groupby(numbers[1:], bool) if filled)
    counter = pyganak.Counter()
    counter.new_vars(numbers[0])
    counter.add_clauses(clauses)
    if len(counted) < numbers[0]:
        counter.set_sampling_set(counted)
    print(f"\n{counter.count():x}")


if __name__ == "__main__":
    main()
