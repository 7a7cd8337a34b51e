"""Where independent pieces of work run."""

from __future__ import annotations

import itertools
import pickle
import signal
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from xcd.dsl.errors import OutOfBudget, Unsupported, UsageError

Task = TypeVar("Task")
Result = TypeVar("Result")

# A worker whose parent was killed leaves after this long.
_IDLE_SECONDS = 30
_CONNECT_SECONDS = 10

_kept = threading.local()


class Executor(Protocol):
    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """The results in the tasks' order. `tasks` may be endless, and the caller may stop at any point.

        `work` must pickle, and its result depend on the task alone, so that a seed gives the same bytes anywhere.
        """


class InProcess:
    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        return map(work, tasks)


class _Remote:
    """Keeps a few tasks in flight for each worker. `submit` returns a future."""

    def __init__(self, submit: Callable[..., Any], workers: int) -> None:
        self._submit = submit
        self._ahead = 3 * workers

    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        import cloudpickle

        try:
            # By value, since a backend that the user gave may be a lambda, or stand in a script that no worker runs.
            name, packed = uuid.uuid4().hex, cloudpickle.dumps(work)
        except (pickle.PicklingError, TypeError) as error:
            raise UsageError(f"the work cannot be sent to other processes ({error}); use one job") from None
        futures = (self._submit(_perform, name, packed, task) for task in tasks)
        waiting = deque(itertools.islice(futures, self._ahead))
        # Futures left over are dropped, not cancelled: loky's shutdown fails on a cancelled one.
        while waiting:
            result = waiting.popleft().result()
            waiting.extend(itertools.islice(futures, 1))
            yield result


def _perform(name: str, packed: bytes, task: Any) -> Any:
    """A worker unpacks each work once, so that what it compiles serves its later tasks."""
    if getattr(_kept, "name", None) != name:
        _kept.work, _kept.name = pickle.loads(packed), name
    return _kept.work(task)


@contextmanager
def open_executor(jobs: int, scheduler: str | None) -> Iterator[Executor]:
    if scheduler is None and jobs == 1:
        yield InProcess()
    else:
        with _processes(jobs) if scheduler is None else _cluster(scheduler) as executor:
            yield executor


@contextmanager
def _processes(jobs: int) -> Iterator[Executor]:
    import loky

    pool = loky.ProcessPoolExecutor(
        jobs,
        timeout=_IDLE_SECONDS,
        # Ctrl-C is the parent's to handle: it ends the workers and their solvers.
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
        # Loky would take a worker's tables for a leak, and restart it.
        env={"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"},
    )
    try:
        yield _Remote(pool.submit, jobs)
    except loky.BrokenProcessPool:
        raise OutOfBudget("a worker process was killed, perhaps for want of memory; try fewer jobs") from None
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise Unsupported("a cluster needs Dask: pip install distributed") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        # A task whose worker dies is run again by the scheduler, with the same result.
        yield _Remote(lambda *call: client.submit(*call, pure=False), max(1, sum(client.nthreads().values())))
