"""Where independent pieces of work run."""

from __future__ import annotations

import itertools
import pickle
import signal
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from xcd.dsl.errors import OutOfBudget, UsageError
from xcd.engines.shared.cluster import Cluster, WorkersLost

Task = TypeVar("Task")
Result = TypeVar("Result")

# A worker whose parent was killed leaves after this long.
_IDLE_SECONDS = 30

_kept = threading.local()


class Executor(Protocol):
    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """The results in the tasks' order. `tasks` may be endless, and the caller may stop at any point.

        `work` must pickle, and its result depend on the task alone, so that a seed gives the same bytes anywhere.
        """


class InProcess:
    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        return map(work, tasks)


class Workers(Protocol):
    """Other processes, here or on a cluster. `submit` and `result` raise `WorkersLost` once they are lost."""

    count: int

    def submit(self, *call: Any) -> Any:
        """A future of a function's result on some arguments."""

    def result(self, future: Any) -> Any: ...

    def close(self) -> None: ...


class _Remote:
    """Keeps a few tasks in flight for each worker. `loss` says how the workers were lost, if they were."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self.loss: str | None = None

    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        import cloudpickle

        try:
            # By value, since a backend that the user gave may be a lambda, or stand in a script that no worker runs.
            name, packed = uuid.uuid4().hex, cloudpickle.dumps(work)
        except (pickle.PicklingError, TypeError) as error:
            raise UsageError(f"the work cannot be sent to other processes ({error}); use one job") from None
        futures = (self._workers.submit(_perform, name, packed, task) for task in tasks)
        try:
            waiting = deque(itertools.islice(futures, 3 * self._workers.count))
            # Futures left over are dropped, not cancelled: loky's shutdown fails on a cancelled one.
            while waiting:
                result = self._workers.result(waiting.popleft())
                waiting.extend(itertools.islice(futures, 1))
                yield result
        except WorkersLost as error:
            self.loss = str(error)
            # As Ctrl-C does, this keeps what was finished, and no other engine is tried.
            raise KeyboardInterrupt from None


def _perform(name: str, packed: bytes, task: Any) -> Any:
    """A worker unpacks each work once, so that what it compiles serves its later tasks."""
    if getattr(_kept, "name", None) != name:
        _kept.work, _kept.name = pickle.loads(packed), name
    return _kept.work(task)


@contextmanager
def open_executor(jobs: int, scheduler: str | None) -> Iterator[Executor]:
    if scheduler is None and jobs == 1:
        yield InProcess()
        return
    workers = _Processes(jobs) if scheduler is None else Cluster(scheduler)
    remote = _Remote(workers)
    try:
        yield remote
    except KeyboardInterrupt as stop:
        if remote.loss is None:
            raise
        raise OutOfBudget(remote.loss, getattr(stop, "partial", None)) from None
    finally:
        workers.close()


class _Processes:
    def __init__(self, count: int) -> None:
        import loky

        self.count = count
        self._pool = loky.ProcessPoolExecutor(
            count,
            timeout=_IDLE_SECONDS,
            # Ctrl-C is the parent's to handle: it ends the workers and their solvers.
            initializer=signal.signal,
            initargs=(signal.SIGINT, signal.SIG_IGN),
            # Loky would take a worker's tables for a leak, and restart it.
            env={"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"},
        )

    def submit(self, *call: Any) -> Any:
        with _noticing_death():
            return self._pool.submit(*call)

    def result(self, future: Any) -> Any:
        with _noticing_death():
            return future.result()

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)


@contextmanager
def _noticing_death() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor:
        raise WorkersLost("a worker process was killed, perhaps for want of memory; try fewer jobs") from None
