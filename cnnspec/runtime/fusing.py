"""Compiles a function into few passes, with XLA on TensorFlow. JAX does that for the whole step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from cnnspec.runtime.framework import keras

FusedCalls = dict[Any, tuple[Callable[..., Any], Any]]
"""For each form that XLA has to compile, the function and the arguments of one call."""

_calls: ContextVar[FusedCalls | None] = ContextVar("calls", default=None)


def fuse(function: Callable[..., Any]) -> Callable[..., Any]:
    if keras.backend.backend() != "tensorflow":
        return function
    import tensorflow as tf

    fused = tf.function(function, jit_compile=True, autograph=False)

    def call(*arguments: Any) -> Any:
        if (calls := _calls.get()) is not None:
            calls[fused.get_concrete_function(*arguments)] = fused, arguments
        return fused(*arguments)

    return call


@contextmanager
def noting_fused_calls() -> Iterator[FusedCalls]:
    token = _calls.set(calls := FusedCalls())
    try:
        yield calls
    finally:
        _calls.reset(token)
