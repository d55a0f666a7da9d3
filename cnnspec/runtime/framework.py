"""Loads Keras: quietly, tuned, and without changing what a host program chose."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

from cnnspec.runtime.startup import quiet_start

with quiet_start():
    import keras

    # TensorFlow reads its settings, and logs, when it first touches a device.
    keras.ops.zeros(1)

__all__ = ["channels_last", "keras", "seeded"]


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
def seeded(seed: int) -> Iterator[None]:
    """Keras seeds new layers from Python's generator: borrow it, and give the host its state back."""
    before = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(before)
