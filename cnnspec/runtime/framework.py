"""Loads Keras: quietly, tuned, and without changing what a host program chose."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras

__all__ = ["channels_last", "keras"]


@contextmanager
def channels_last() -> Iterator[None]:
    """A host's global `channels_first` would change every shape."""
    before = keras.config.image_data_format()
    keras.config.set_image_data_format("channels_last")
    try:
        yield
    finally:
        keras.config.set_image_data_format(before)
