"""Spreads work over every core, in order."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from typing import TypeVar

from cnnspec.errors import DataError

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_WORKERS = 16


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
            pending.append(pool.submit(work, item))
            if len(pending) > max(ahead, 2 * workers):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenExecutor:
        raise DataError("a process that was decoding images died; the machine may be out of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _can_fork() -> bool:
    """Only a process with no threads of its own or a framework's. Spawning would rerun a host's script."""
    is_plain = threading.active_count() == 1 and not multiprocessing.current_process().daemon
    return sys.platform == "linux" and is_plain and not {"tensorflow", "jax", "torch"} & sys.modules.keys()


def _follow_parent() -> None:
    """Ctrl-C is the parent's to handle; and if it is killed, a worker must not live on, holding its locks."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
