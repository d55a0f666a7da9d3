"""Loads Keras: quietly, tuned, and without changing what a host program chose.

Keras keeps its settings, and takes its seeds, in places that all threads share. The context managers here
override them for the calling thread only.
"""

import logging
import random
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from cnnspec.runtime import private
from cnnspec.runtime.startup import quiet_start

with quiet_start():
    import keras

    # TensorFlow reads its settings, and logs, when it first touches a device.
    keras.ops.zeros(1)
    if find_spec("tensorflow"):
        # On any backend Keras imports it as soon as a model is saved or loaded; here that is quiet.
        import_module("tensorflow")

__all__ = ["channels_last", "freshly_seeded", "in_float32", "keras", "quiet_tracing", "seeded", "unannounced"]


class _Overrides(threading.local):
    floatx: str | None = None
    image_data_format: str | None = None
    generator: random.Random | None = None
    is_quiet = False
    is_tracing = False


_own = _Overrides()


@contextmanager
def _overriding(name: str, value: object) -> Iterator[None]:
    before = getattr(_own, name)
    setattr(_own, name, value)
    try:
        yield
    finally:
        setattr(_own, name, before)


class _SeedSource:
    """Stands for the `random` module, where Keras draws the seeds of new layers."""

    def __getattr__(self, name: str) -> Any:
        return getattr(_own.generator or random, name)


def _is_news(record: logging.LogRecord) -> bool:
    return not (_own.is_quiet or (_own.is_tracing and "retracing" in str(record.msg)))


private.override_keras_setting(keras.config.floatx, lambda: _own.floatx)
private.override_keras_setting(keras.config.image_data_format, lambda: _own.image_data_format)
private.redirect_keras(_SeedSource(), lambda: _own.is_quiet)
_thread_state = private.keras_thread_state()
logging.getLogger("tensorflow").addFilter(_is_news)


def channels_last() -> AbstractContextManager[None]:
    """A host's global `channels_first` would change every shape."""
    return _overriding("image_data_format", "channels_last")


@contextmanager
def in_float32() -> Iterator[None]:
    """A run's precision is its own setting, whatever a host's global policy is."""
    # Keras keeps a policy for each thread. Its public getter would settle one that is still open.
    policy = _thread_state.get_global_attribute("dtype_policy")
    keras.config.set_dtype_policy("float32")
    try:
        with _overriding("floatx", "float32"):
            yield
    finally:
        _thread_state.set_global_attribute("dtype_policy", policy)


def quiet_tracing() -> AbstractContextManager[None]:
    """TensorFlow warns when one function is traced for many shapes, as any deep net's kernels are."""
    return _overriding("is_tracing", True)


def unannounced() -> AbstractContextManager[None]:
    """Drops what Keras prints and TensorFlow logs."""
    return _overriding("is_quiet", True)


def seeded(seed: int) -> AbstractContextManager[None]:
    """New layers get the seeds that they would get after `random.seed(seed)`."""
    return _overriding("generator", random.Random(seed))


def freshly_seeded() -> AbstractContextManager[None]:
    """New layers get seeds of their own, unless this thread called `keras.utils.set_random_seed`."""
    is_asked_for = _thread_state.get_global_attribute("global_random_seed") is not None
    return _overriding("generator", None if is_asked_for else random.Random())
