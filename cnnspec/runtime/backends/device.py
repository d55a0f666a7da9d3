"""What a backend gives the trainer: a gradient, and loops that run many steps in one call."""

from collections.abc import Callable
from typing import Any, Protocol

from cnnspec.errors import RunError
from cnnspec.runtime.framework import keras
from cnnspec.runtime.ops import Tensor
from cnnspec.runtime.step import Batch, State, Stepper


class Loop(Protocol):
    """A chunk is a Batch with a leading axis of steps. Both calls return the sum of the steps' totals."""

    def prefetch(self, chunk: Batch) -> Batch:
        """Starts moving a chunk to the device. Another thread may call it while the last chunk runs."""

    def train(self, state: State, chunk: Batch) -> tuple[State, Tensor]: ...

    def evaluate(self, state: State, chunk: Batch) -> Tensor: ...

    def close(self) -> None: ...


class Device(Protocol):
    description: str
    is_gpu: bool
    has_fast_bfloat16: bool
    memory: int | None
    """The bytes that one GPU lets us use, if the backend tells."""
    splits_by_hand: bool
    """Whether the step itself deals shards out to cores, and uses our own kernels on them."""
    replicas: int
    """The number of devices that the backend spreads each batch over."""

    def gradient(
        self, loss: Callable[[list[Tensor]], tuple[Tensor, Any]], weights: list[Tensor]
    ) -> tuple[list[Tensor], Any]: ...

    def loop(self, stepper: Stepper, cores: int) -> Loop: ...


def find_device() -> Device:
    backend = keras.backend.backend()
    if backend == "tensorflow":
        from cnnspec.runtime.backends.on_tensorflow import TensorFlowDevice

        return TensorFlowDevice()
    if backend == "jax":
        from cnnspec.runtime.backends.on_jax import JaxDevice

        return JaxDevice()
    raise RunError(f"Keras is on its {backend} backend; training needs KERAS_BACKEND=tensorflow or jax")
