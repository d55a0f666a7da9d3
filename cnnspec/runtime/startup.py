"""What has to be settled before the framework loads: its backend, its settings and its noise."""

import gc
import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from cnnspec.errors import MissingExtraError, UsageError

_SETTINGS = {
    # Off by default on many processors where it is much faster.
    "TF_ENABLE_ONEDNN_OPTS": "1",
    # Lets the training loop have threads of its own, so that a host's TensorFlow keeps its own.
    "TF_OVERRIDE_GLOBAL_THREADPOOL": "true",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}

_requested_backend: str | None = None


def request_backend(name: str) -> None:
    """Keras has one backend a process, so this can only confirm the choice once it is loaded."""
    global _requested_backend
    if name not in ("tensorflow", "jax"):
        raise UsageError(f"the backend is `tensorflow` or `jax`, not `{name}`")
    if find_spec(name) is None:
        raise MissingExtraError("the JAX backend", "jax")
    if "keras" in sys.modules and (loaded := sys.modules["keras"].backend.backend()) != name:
        raise UsageError(f"Keras is already loaded on {loaded}; set KERAS_BACKEND={name} before it loads")
    _requested_backend = name


def _jax_sees_a_gpu() -> bool:
    # Without a device plugin there is no GPU to see, and no need to spend a second importing JAX.
    if find_spec("jax") is None or find_spec("jax_plugins") is None:
        return False
    import jax

    return bool(jax.default_backend() == "gpu")


@contextmanager
def silenced_stderr() -> Iterator[None]:
    """The frameworks' C++ code writes its first lines before it reads any log level."""
    sys.stderr.flush()
    kept = os.dup(2)
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


@contextmanager
def quiet_start() -> Iterator[None]:
    """Apply our settings while the framework loads, then put the process back as it was."""
    environment, generator, collecting = dict(os.environ), random.getstate(), gc.isenabled()
    os.environ.update(_SETTINGS | environment)
    # The import makes a million objects that all stay; collecting among them only costs time.
    gc.disable()
    try:
        with silenced_stderr():
            if _requested_backend:
                os.environ["KERAS_BACKEND"] = _requested_backend
            elif "keras" not in sys.modules and "KERAS_BACKEND" not in environment and _jax_sees_a_gpu():
                os.environ["KERAS_BACKEND"] = "jax"
            yield
    finally:
        for name in (*_SETTINGS, "KERAS_BACKEND"):
            os.environ.pop(name, None)
        os.environ.update(environment)
        random.setstate(generator)
        if collecting:
            gc.enable()
