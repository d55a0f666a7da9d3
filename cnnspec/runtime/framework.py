"""Loads Keras: quietly, tuned, and without changing what a host program chose."""

import logging
import random
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec

from cnnspec.runtime.startup import quiet_start

with quiet_start():
    import keras

    # TensorFlow reads its settings, and logs, when it first touches a device.
    keras.ops.zeros(1)
    if find_spec("tensorflow"):
        # On any backend Keras imports it as soon as a model is saved or loaded; here that is quiet.
        import_module("tensorflow")

__all__ = ["channels_last", "in_float32", "keras", "quiet_tracing", "seeded"]


@contextmanager
def channels_last() -> Iterator[None]:
    """A host's global `channels_first` would change every shape."""
    before = keras.config.image_data_format()
    keras.config.set_image_data_format("channels_last")
    try:
        yield
    finally:
        keras.config.set_image_data_format(before)


@contextmanager
def in_float32() -> Iterator[None]:
    """A run's precision is its own setting, whatever a host's global policy is."""
    floatx, policy = keras.config.floatx(), keras.config.dtype_policy()
    keras.config.set_floatx("float32")
    keras.config.set_dtype_policy("float32")
    try:
        yield
    finally:
        keras.config.set_floatx(floatx)
        keras.config.set_dtype_policy(policy)


@contextmanager
def quiet_tracing() -> Iterator[None]:
    """TensorFlow warns when one function is traced for many shapes, as any deep net's kernels are."""

    def is_news(record: logging.LogRecord) -> bool:
        return "retracing" not in str(record.msg)

    logger = logging.getLogger("tensorflow")
    logger.addFilter(is_news)
    try:
        yield
    finally:
        logger.removeFilter(is_news)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Keras seeds new layers from Python's generator: borrow it, and give the host its state back."""
    before = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(before)
