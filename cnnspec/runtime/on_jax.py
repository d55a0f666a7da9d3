"""The gradient call and the loop on JAX, over every device that it sees, on one machine or many."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import platformdirs
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from cnnspec.errors import RunError
from cnnspec.runtime.forward import Tensor
from cnnspec.runtime.step import Batch, State, Stepper


class JaxDevice:
    splits_by_hand = False

    def __init__(self) -> None:
        first = jax.devices()[0]
        self.replicas = int(jax.device_count())
        self.is_gpu = first.platform != "cpu"
        self.has_fast_bfloat16 = self.is_gpu and float(getattr(first, "compute_capability", 0)) >= 8
        name = first.device_kind if self.is_gpu else "CPU"
        self.description = f"{self.replicas} x {name} (JAX)" if self.replicas > 1 else f"{name} (JAX)"

    def gradient(
        self, loss: Callable[[list[Tensor]], tuple[Tensor, Any]], weights: list[Tensor]
    ) -> tuple[list[Tensor], Any]:
        gradients, extra = jax.grad(loss, has_aux=True)(weights)
        return gradients, extra

    def fuse(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return function  # The whole loop is compiled.

    def loop(self, stepper: Stepper, cores: int) -> "_Loop":
        return _Loop(stepper)


class _Loop:
    def __init__(self, stepper: Stepper) -> None:
        mesh = Mesh(np.array(jax.devices()), ("samples",))
        self._whole = NamedSharding(mesh, PartitionSpec())
        # The step is written for the whole batch; the compiler adds the sums across devices.
        self._dealt = NamedSharding(mesh, PartitionSpec(None, "samples"))

        def train(state: State, chunk: Batch) -> tuple[State, Tensor]:
            state, totals = jax.lax.scan(stepper.train, state, chunk)
            return state, totals.sum(0)

        def evaluate(state: State, chunk: Batch) -> Tensor:
            return jax.lax.map(lambda batch: stepper.evaluate(state, batch), chunk).sum(0)

        self._train = jax.jit(train, out_shardings=self._whole)
        self._evaluate = jax.jit(evaluate, out_shardings=self._whole)
        self._owns_cache = jax.config.jax_compilation_cache_dir is None
        if self._owns_cache:
            jax.config.update(
                "jax_compilation_cache_dir", str(platformdirs.user_cache_path("cnnspec") / "jax")
            )

    def _run(self, function: Callable[[State, Batch], Any], state: State, chunk: Batch) -> Any:
        def place(x: Any, sharding: Any) -> Any:
            if isinstance(x, jax.Array):
                return x
            return jax.make_array_from_callback(x.shape, sharding, lambda part: x[part])

        state = jax.tree.map(lambda x: place(x, self._whole), state)
        chunk = jax.tree.map(lambda x: place(x, self._dealt if x.ndim > 1 else self._whole), chunk)
        try:
            return jax.block_until_ready(function(state, chunk))
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" in str(error):
                raise RunError("the device ran out of memory; use a smaller batch or input") from error
            raise

    def train(self, state: State, chunk: Batch) -> tuple[State, Tensor]:
        state, totals = self._run(self._train, state, chunk)
        return state, totals

    def evaluate(self, state: State, chunk: Batch) -> Tensor:
        return self._run(self._evaluate, state._replace(slots=[]), chunk)

    def close(self) -> None:
        if self._owns_cache:
            jax.config.update("jax_compilation_cache_dir", None)
