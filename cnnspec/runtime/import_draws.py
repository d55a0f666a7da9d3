"""Keeps the random numbers that rich and JAX draw as they are imported from coming out of a host's stream."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

_DRAWS = ((random, "getrandbits", random.Random()), (np.random, "rand", np.random.RandomState()))

_lock = threading.Lock()
_importers: list[int] = []
_originals: dict[str, Callable[..., Any]] = {}


def _by_thread(shared: Callable[..., Any], private: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *sizes: (private if threading.get_ident() in _importers else shared)(*sizes)


@contextmanager
def private_draws() -> Iterator[None]:
    """Only this thread's draws are diverted."""
    with _lock:
        if not _importers:
            for module, name, generator in _DRAWS:
                _originals[name] = getattr(module, name)
                setattr(module, name, _by_thread(_originals[name], getattr(generator, name)))
        _importers.append(threading.get_ident())
    try:
        yield
    finally:
        with _lock:
            _importers.remove(threading.get_ident())
            if not _importers:
                for module, name, _ in _DRAWS:
                    setattr(module, name, _originals[name])
