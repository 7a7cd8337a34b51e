"""A Dask cluster's workers."""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from xcd.dsl.errors import Unsupported, UsageError

_CONNECT_SECONDS = 10
# A worker that died is given so long to be started again.
_RESTART_SECONDS = 30
_SECONDS_BETWEEN_LOOKS = 0.5


class WorkersLost(Exception):
    """No more work can be done. The message says why."""


class Cluster:
    """A task whose worker dies is run again by the scheduler, with the same result."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise Unsupported("a cluster needs Dask: pip install distributed") from None
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UsageError(f"no Dask scheduler answers at {address}: {error}") from None
        self._address, self._call_there = address, _version_checked()
        threads = sum(self._client.nthreads().values())
        # A cluster that grows on demand starts with no workers, and may take long to get them.
        self.count, self._has_had_workers = max(1, threads), threads > 0

    def submit(self, *call: Any) -> Any:
        import cloudpickle

        with self._noticing_loss():
            return self._client.submit(self._call_there, cloudpickle.dumps(call), pure=False)

    def result(self, future: Any) -> Any:
        last_seen = time.monotonic()
        while not future.done():
            with self._noticing_loss():
                with suppress(TimeoutError):
                    future.exception(timeout=_SECONDS_BETWEEN_LOOKS)
                    break
                if self._client.nthreads():
                    last_seen, self._has_had_workers = time.monotonic(), True
            if self._has_had_workers and time.monotonic() - last_seen > _RESTART_SECONDS:
                raise WorkersLost(f"the Dask cluster at {self._address} has lost all its workers")
        with self._noticing_loss():
            mismatch, result = future.result()
        if mismatch:
            raise UsageError(mismatch)
        return result

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _noticing_loss(self) -> Iterator[None]:
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        try:
            yield
        except KilledWorker as error:
            worker = error.last_worker.address
            raise WorkersLost(
                f"a task killed the Dask worker {worker} and others, perhaps for want of memory"
            ) from None
        except Exception as error:
            # Dask has many errors for a scheduler that is gone, and a task's own must pass.
            if self._client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
                raise
            raise WorkersLost(f"the connection to the Dask scheduler at {self._address} was lost") from None


def _version_checked() -> Callable[[bytes], tuple[str | None, Any]]:
    """Inner functions travel by value, so a worker can run these whichever xcd it has, or none."""
    from importlib import metadata

    def installed() -> str:
        try:
            return f"xcd {metadata.version('xcd-lang')}"
        except metadata.PackageNotFoundError:
            return "no xcd installed"

    here = installed()

    def call_there(packed: bytes) -> tuple[str | None, Any]:
        from distributed import get_worker

        if installed() != here:
            return f"the Dask worker {get_worker().address} has {installed()}, and this machine has {here}", None
        function, *arguments = pickle.loads(packed)
        return None, function(*arguments)

    return call_there
