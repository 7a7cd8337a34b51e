import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import ground

from xcd.backends.cms import CmsOracle
from xcd.backends.cms_session import open_session
from xcd.compiler.budget import Budget
from xcd.compiler.cnf.lower import lower
from xcd.dsl.errors import Source
from xcd.formats.dimacs import parse_dimacs

pycryptosat = pytest.importorskip("pycryptosat")


def test_local_search_finds_a_solution_of_random_3_sat():
    rng = random.Random(1)
    clauses = [[v * rng.choice((1, -1)) for v in rng.sample(range(1, 421), 3)] for _ in range(1743)]
    text = "p cnf 420 1743\n" + "".join(f"{a} {b} {c} 0\n" for a, b, c in clauses)
    assert CmsOracle(parse_dimacs(Source("random.cnf", text))).solve(Budget(work=10)).verdict == "yes"


def test_a_build_that_takes_no_options_is_given_none(monkeypatch):
    solver = pycryptosat.Solver
    monkeypatch.delattr(pycryptosat, "get_option_names", raising=False)
    monkeypatch.setattr(pycryptosat, "Solver", lambda: solver())
    assert CmsOracle(ground("var x: 0..9  constraint x * x == 49")).solve(Budget()).row.tolist() == [7]


def test_ctrl_c_during_a_threads_short_searches_reaches_the_main_thread(capfd):
    formula = lower(ground("var x[1..3]: 0..999  constraint x[1] * x[2] > x[3]")).formula

    def search(done):
        with open_session(formula, Budget()) as session:
            while not done.is_set():
                session.solve()

    for _ in range(8):
        done = threading.Event()
        with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
            try:
                pool.submit(search, done)
                threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
                for _ in range(500):
                    done.wait(0.01)
            finally:
                done.set()
    assert not capfd.readouterr().out
