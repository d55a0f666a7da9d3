"""Spreads work over every core, in order."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from math import ceil
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from cnnspec.cgroups import cpu_quota
from cnnspec.errors import DataError

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_WORKERS = 16
_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


_limiting = threading.Lock()
_blas_limits: list[Any] = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For many small matrix products, on which BLAS's threads wait a hundredfold if a core is busy."""
    with _limiting:
        # Only the first of several threads knows the limit to go back to.
        _blas_limits.append(_blas_limits[0] if _blas_limits else threadpool_limits(1, "blas"))
    try:
        yield
    finally:
        with _limiting:
            limit = _blas_limits.pop()
            if not _blas_limits:
                limit.restore_original_limits()


def usable_cores() -> int:
    """A container sees all of the machine's cores, however few its quota pays for."""
    seen = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return ceil(min(seen, cpu_quota()))


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], ahead: int = 0, forking: bool = False
) -> Iterator[Result]:
    """Like `map`. It runs only some items `ahead`, so memory does not grow with their number.

    `forking` asks for processes, for work that can be pickled and that holds the interpreter lock too long
    for threads. Where a fork is not safe, it gets threads all the same.
    """
    workers = min(usable_cores(), _MOST_WORKERS)
    pool: Executor = (
        ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _follow_parent)
        if forking and workers > 1 and _can_fork()
        else ThreadPoolExecutor(workers)
    )
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item) if pending else _submit_first(pool, work, item))
            if len(pending) > max(ahead, 2 * workers):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenExecutor:
        raise DataError("a process that was decoding images died; the machine may be out of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _submit_first(pool: Executor, work: Callable[[Item], Result], item: Item) -> "Future[Result]":
    """This forks the workers. They keep the signals blocked, since stopping is the parent's to handle."""
    if not isinstance(pool, ProcessPoolExecutor):
        return pool.submit(work, item)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        return pool.submit(work, item)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _can_fork() -> bool:
    """Only a process with no threads of its own or a framework's. Spawning would rerun a host's script."""
    is_plain = threading.active_count() == 1 and not multiprocessing.current_process().daemon
    return sys.platform == "linux" and is_plain and not {"tensorflow", "jax", "torch"} & sys.modules.keys()


def _follow_parent() -> None:
    """A worker must not live on, holding its locks, when the parent is killed or tells it to end."""
    parent = multiprocessing.parent_process()
    assert parent

    def await_death() -> None:
        parent.join()
        os._exit(1)

    def await_order() -> None:
        # Dying of a signal to the whole group could leave half a result in the pipe, and the pool stuck.
        while signal.sigwaitinfo({signal.SIGTERM}).si_pid != parent.pid:
            pass
        os._exit(1)

    for wait in (await_death, await_order):
        threading.Thread(target=wait, daemon=True).start()
