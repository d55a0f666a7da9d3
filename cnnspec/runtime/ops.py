"""What the training step and its kernels share, on either backend."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from cnnspec.runtime.framework import keras

Tensor = Any
ops = keras.ops


class Context(NamedTuple):
    training: bool
    mask: Sequence[Tensor]
    """For each shard, 1 for a sample and 0 for the filler that completes a short batch."""
    count: Tensor


def fuse(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles a function's operations into few passes. JAX does that for the whole step anyway."""
    if keras.backend.backend() != "tensorflow":
        return function
    import tensorflow as tf

    return tf.function(function, jit_compile=True, autograph=False)  # type: ignore[no-any-return]
