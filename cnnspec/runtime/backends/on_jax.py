"""The gradient call and the loop on JAX, over every device that it sees, on one machine or many."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import jax
import numpy as np
import platformdirs
from jax.experimental.compilation_cache.compilation_cache import reset_cache
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from cnnspec.errors import RunError
from cnnspec.runtime.ops import Tensor
from cnnspec.runtime.step import Batch, State, Stepper

StepFunction = Callable[[State, Batch], tuple[State, Tensor]]

_CACHE_BYTES = 1 << 30
_compiling = threading.Lock()
_ON_DEVICE = "on_device"
# The whole loop as one CUDA graph, in which kernels that do not depend on each other run side by side.
_CUDA_GRAPH = {
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,CONVOLUTION,WHILE",
    "xla_gpu_command_buffer_scheduling_mode": "CONCURRENT",
    "xla_gpu_graph_min_graph_size": 1,
}


class JaxDevice:
    splits_by_hand = False

    def __init__(self) -> None:
        first = jax.local_devices()[0]
        self.replicas = int(jax.device_count())
        self.is_gpu = first.platform != "cpu"
        self.has_fast_bfloat16 = first.platform == "gpu" and _capability(first) >= 8
        self.memory: int | None = (first.memory_stats() or {}).get("bytes_limit")
        name = first.device_kind if self.is_gpu else "CPU"
        count = f"{self.replicas} x " if self.replicas > 1 else ""
        hosts = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
        self.description = f"{count}{name}{hosts} (JAX)"

    def gradient(
        self, loss: Callable[[list[Tensor]], tuple[Tensor, Any]], weights: list[Tensor]
    ) -> tuple[list[Tensor], Any]:
        gradients, extra = jax.grad(loss, has_aux=True)(weights)
        return gradients, extra

    def loop(self, stepper: Stepper, cores: int) -> "_Loop":
        return _Loop(stepper, scans=self.is_gpu)


def _capability(device: Any) -> float:
    try:
        return float(device.compute_capability)
    except (AttributeError, ValueError):  # Not one of NVIDIA's.
        return 0


@contextmanager
def _own_compile_cache() -> Iterator[None]:
    """Keeps compiled steps for the next run. JAX's settings are global, so they are put back at once."""
    folder = platformdirs.user_cache_path("cnnspec") / "jax"
    # Only host 0 would fill its cache, and GPU hosts wait for each other while they compile.
    wanted = jax.config.jax_compilation_cache_dir is None and jax.process_count() == 1
    if wanted:
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (wanted and os.access(folder, os.W_OK)):
        yield
        return
    settings = {
        "jax_compilation_cache_dir": str(folder),
        "jax_compilation_cache_max_size": _CACHE_BYTES,
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    before = {name: jax.config.values[name] for name in settings}
    try:
        _configure_cache(settings)
        yield
    finally:
        _configure_cache(before)


def _configure_cache(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    reset_cache()


def _repeated(
    step: StepFunction, figures: int, state: State, batches: Batch, steps: Tensor
) -> tuple[State, Tensor]:
    """The count of steps is an argument, so that a shorter last chunk needs no second compilation."""

    def body(index: Tensor, carried: tuple[State, Tensor]) -> tuple[State, Tensor]:
        state, totals = step(carried[0], jax.tree.map(lambda x: x[index], batches))
        return state, carried[1] + totals

    state, totals = jax.lax.fori_loop(0, steps, body, (state, jax.numpy.zeros(figures)))
    return state, totals


def _compile(lowered: Any, as_cuda_graph: bool) -> Any:
    with _compiling, _own_compile_cache():
        if as_cuda_graph:
            with suppress(jax.errors.JaxRuntimeError):  # An older XLA lacks some of the options.
                return lowered.compile(_CUDA_GRAPH)
        return lowered.compile()


class _Loop:
    """On a GPU a chunk is one call. On a CPU it is a call a step, since XLA's loops are slow there."""

    def __init__(self, stepper: Stepper, scans: bool) -> None:
        self._mesh = Mesh(np.array(jax.devices()), ("samples",))
        self._whole = NamedSharding(self._mesh, PartitionSpec())
        self._scans, self._figures = scans, stepper.figures
        self._compiled: dict[str, Any] = {}
        self._lengths: dict[frozenset[str], int] = {}
        self._steps: dict[str, StepFunction] = {
            "train": stepper.train,
            "evaluate": lambda state, batch: (state, stepper.evaluate(state, batch)),
        }

    def _place(self, values: Any, samples_axis: int | None = None) -> Any:
        """Each device gets its own samples, and the whole of anything that has no such axis."""
        if isinstance(values, jax.Array):
            return values
        values, sharding = np.asarray(values), self._whole
        if samples_axis is not None and values.ndim > samples_axis:
            sharding = NamedSharding(self._mesh, PartitionSpec(*[None] * samples_axis, "samples"))
        return jax.make_array_from_callback(values.shape, sharding, lambda part: values[part])

    def prefetch(self, chunk: Batch) -> Batch:
        if not self._scans or _ON_DEVICE in chunk:
            return chunk
        steps, kind = len(chunk["mask"]), frozenset(chunk)
        length = self._lengths[kind] = max(steps, self._lengths.get(kind, 0))

        def place(x: Any) -> Any:
            return self._place(x if steps == length else np.resize(x, (length, *x.shape[1:])), 1)

        with _refusing_for_memory():
            return {**chunk, _ON_DEVICE: (jax.tree.map(place, chunk), self._place(np.int32(steps)))}

    def _calls(self, chunk: Batch) -> Iterator[tuple[Any, ...]]:
        if self._scans:
            yield self.prefetch(chunk)[_ON_DEVICE]
        else:
            for step in range(len(chunk["mask"])):
                yield (jax.tree.map(lambda x, step=step: self._place(x[step], 0), chunk),)

    def _jitted(self, step: StepFunction) -> Any:
        """The step is written for the whole batch; the compiler adds the sums across devices."""
        run = partial(_repeated, step, self._figures) if self._scans else step

        def call(weights: Any, buffers: Any, slots: Any, *arguments: Any) -> tuple[State, Tensor]:
            return run(State(weights, buffers, slots), *arguments)

        # The weights are not donated, since Ctrl-C in the middle of a call must still find some to save.
        return jax.jit(call, out_shardings=self._whole, donate_argnames=["slots"] * self._scans)

    def _run(self, name: str, state: State, chunk: Batch) -> tuple[State, Tensor]:
        totals = np.zeros(self._figures)
        with _refusing_for_memory():
            state = jax.tree.map(self._place, state)
            for arguments in self._calls(chunk):
                if (key := f"{name} {arguments[0]['mask'].shape}") not in self._compiled:
                    lowered = self._jitted(self._steps[name]).lower(*state, *arguments)
                    self._compiled[key] = _compile(lowered, self._scans and self._mesh.size == 1)
                state, own = self._compiled[key](*state, *arguments)
                totals += np.asarray(own)
        return state, totals

    def train(self, state: State, chunk: Batch) -> tuple[State, Tensor]:
        return self._run("train", state, chunk)

    def evaluate(self, state: State, chunk: Batch) -> Tensor:
        return self._run("evaluate", state._replace(slots=[]), chunk)[1]

    def close(self) -> None:
        self._compiled.clear()


@contextmanager
def _refusing_for_memory() -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" in str(error):
            raise RunError("the device ran out of memory; use a smaller batch or input") from error
        raise
