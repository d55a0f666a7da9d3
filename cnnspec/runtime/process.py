"""What only a command may do, since its process is its own: handle signals, and redirect streams."""

import os
import signal
import sys
from functools import partial
from types import FrameType
from typing import Any

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SECONDS_TO_RETRY = 0.05

_is_owned = False
_stopped_by: int | None = None


def take_process(*, at_once: bool = False) -> None:
    """Makes SIGTERM act as Ctrl-C, also in process 1 of a container, which would ignore it.

    Both raise KeyboardInterrupt, or with `at_once` end the process there and then.
    """
    global _is_owned
    _is_owned = True
    for number in _STOP_SIGNALS:
        # A shell has its background jobs ignore Ctrl-C.
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, (lambda number, _: os._exit(128 + number)) if at_once else _stop)
    sys.unraisablehook = _retry_lost_stop


def release_process() -> None:
    """The work is over, so from here a signal simply ends the process, with no traceback."""
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) is _stop:
            signal.signal(number, signal.SIG_DFL)


def owns_process() -> bool:
    return _is_owned


def stop_status() -> int:
    """The exit status by which a shell knows which signal ended a command."""
    return 128 + (_stopped_by or signal.SIGINT)


def raise_if_stopped() -> None:
    """For after code that may have swallowed the interruption."""
    if _stopped_by:
        raise KeyboardInterrupt


def _stop(number: int, frame: FrameType | None) -> None:
    global _stopped_by
    # `timeout` and schedulers signal both a process and its group. That must not cut the saving short.
    if number == signal.SIGTERM and _is_stopping():
        return
    _stopped_by = number
    raise KeyboardInterrupt


def _is_stopping() -> bool:
    error = sys.exception()
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def _retry_lost_stop(unraisable: Any) -> None:
    """Python drops an exception that is raised in a finalizer, and the frameworks run many."""
    if _stopped_by and isinstance(unraisable.exc_value, KeyboardInterrupt):
        import threading

        # On Windows `os.kill` would end the process at once. Elsewhere only it wakes the main thread.
        send = signal.raise_signal if sys.platform == "win32" else partial(os.kill, os.getpid())
        threading.Timer(_SECONDS_TO_RETRY, send, (_stopped_by,)).start()
    else:
        sys.__unraisablehook__(unraisable)
