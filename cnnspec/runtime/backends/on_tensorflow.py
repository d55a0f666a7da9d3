"""The gradient call and the loop on TensorFlow."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from cnnspec.errors import RunError
from cnnspec.runtime.framework import quiet_tracing
from cnnspec.runtime.fusing import FusedCalls, noting_fused_calls
from cnnspec.runtime.ops import Tensor
from cnnspec.runtime.private import TENSORFLOW_NO_INLINE
from cnnspec.runtime.step import Batch, State, Stepper


class TensorFlowDevice:
    replicas = 1
    memory: int | None = None

    def __init__(self) -> None:
        gpus = tf.config.get_visible_devices("GPU")
        details = tf.config.experimental.get_device_details(gpus[0]) if gpus else {}
        self.is_gpu = bool(gpus)
        self.splits_by_hand = not gpus
        self.has_fast_bfloat16 = details.get("compute_capability", (0, 0)) >= (8, 0)
        self.description = f"{details.get('device_name', 'GPU') if gpus else 'CPU'} (TensorFlow)"

    def gradient(
        self, loss: Callable[[list[Tensor]], tuple[Tensor, Any]], weights: list[Tensor]
    ) -> tuple[list[Tensor], Any]:
        value, extra = loss(weights)
        return tf.gradients(value, weights, unconnected_gradients="zero"), extra

    def loop(self, stepper: Stepper, cores: int) -> "_Loop":
        return _Loop(stepper, cores, self.is_gpu)


Program = Callable[[State, Batch], Any]


def _traced(function: Program, state: State, chunk: Batch) -> Any:
    """For chunks of any number of steps."""
    specs = (
        tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), state),
        tf.nest.map_structure(lambda x: tf.TensorSpec((None, *x.shape[1:]), x.dtype), chunk),
    )
    with quiet_tracing():
        return tf.function(function, autograph=False).get_concrete_function(*specs)


class _Session:
    """A traced function on the CPU: unlike `tf.function`, a session can have its own threads."""

    def __init__(self, traced: Any, cores: int, shards: int) -> None:
        config = tf.compat.v1.ConfigProto(
            device_count={"GPU": 0},  # It would take even those that the host has hidden.
            use_per_session_threads=True,
            inter_op_parallelism_threads=cores,
            intra_op_parallelism_threads=max(1, cores // shards),
        )
        # Grappler takes seconds and gains nothing here: its fused layers reorder their weights on every call.
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        graph = traced.graph
        self._inputs = [tensor.name for tensor in graph.inputs[: len(graph.inputs) - len(graph.captures)]]
        self._outputs = tf.nest.pack_sequence_as(graph.structured_outputs, graph.outputs)
        # Constants that a layer made before the trace.
        self._captured = {inner.name: outer.numpy() for outer, inner in graph.captures}
        self.session = tf.compat.v1.Session(graph=graph, config=config)

    def compile(self, calls: FusedCalls) -> None:
        """On all cores at once. In a step, each call would wait for the one before it."""
        feeds = {}

        def blank(value: Any) -> Any:
            if not tf.is_tensor(value):
                return value
            place = tf.compat.v1.placeholder(value.dtype, value.shape)
            feeds[place.name] = np.zeros(value.shape, value.dtype.as_numpy_dtype)
            return place

        with self.session.graph.as_default(), quiet_tracing():
            results = [fused(*tf.nest.map_structure(blank, arguments)) for fused, arguments in calls.values()]
        self.session.run(results, feeds)

    def __call__(self, state: State, chunk: Batch) -> Any:
        feeds = self._captured | dict(zip(self._inputs, tf.nest.flatten((state, chunk)), strict=True))
        return self.session.run(self._outputs, feeds)


def _scan(
    step: Callable[[Any, Batch], tuple[Any, Tensor]], carried: Any, chunk: Batch, figures: int
) -> tuple[Any, Tensor]:
    def body(index: Tensor, carried: Any, totals: Tensor) -> tuple[Tensor, Any, Tensor]:
        # A slice, since a GPU has no kernel that gathers bytes.
        carried, own = step(carried, tf.nest.map_structure(lambda x: x[index], chunk))
        return index + 1, carried, totals + own

    steps = tf.shape(chunk["mask"])[0]
    # Two steps in flight let the next batch be prepared while this one's weights are updated.
    _, carried, totals = tf.while_loop(
        lambda index, *_: index < steps, body, (0, carried, tf.zeros(figures)), parallel_iterations=2
    )
    return carried, totals


class _Loop:
    """On a GPU the function is called as it is, so that the state stays there between chunks."""

    def __init__(self, stepper: Stepper, cores: int, on_gpu: bool) -> None:
        self._stepper, self._cores, self._on_gpu = stepper, cores, on_gpu
        self._programs: dict[str, Program] = {}

    def _compiled(self, function: Program, state: State, chunk: Batch) -> Program:
        if self._on_gpu:
            return _traced(function, state, chunk)  # type: ignore[no-any-return]
        with noting_fused_calls() as calls:
            traced = _traced(function, state, chunk)
        session = _Session(traced, self._cores, self._stepper.shards)
        session.compile(calls)
        return session

    def _run(self, function: Program, state: State, chunk: Batch) -> Any:
        try:
            if (name := function.__name__) not in self._programs:
                self._programs[name] = self._compiled(function, state, chunk)
            return self._programs[name](state, chunk)
        except tf.errors.ResourceExhaustedError as error:
            raise RunError("the device ran out of memory; use a smaller batch or input") from error

    def prefetch(self, chunk: Batch) -> Batch:
        return chunk

    def train(self, state: State, chunk: Batch) -> tuple[State, Tensor]:
        def training(state: State, chunk: Batch) -> tuple[State, Tensor]:
            step = self._stepper.train
            if self._stepper.forward.has_stock_max_pool:
                # Inlined in the loop's cyclic graph, some of their gradients miss oneDNN and take ten times
                # as long. A call costs a little on every step, so only such nets pay it.
                step = tf.function(step, autograph=False, experimental_attributes=TENSORFLOW_NO_INLINE)
            return _scan(step, state, chunk, self._stepper.figures)

        state, totals = self._run(training, state, chunk)
        return state, totals

    def evaluate(self, state: State, chunk: Batch) -> Tensor:
        def evaluation(state: State, chunk: Batch) -> Tensor:
            return _scan(
                lambda _, batch: ((), self._stepper.evaluate(state, batch)), (), chunk, self._stepper.figures
            )[1]

        return self._run(evaluation, state._replace(slots=[]), chunk)

    def close(self) -> None:
        for program in self._programs.values():
            if isinstance(program, _Session):
                program.session.close()
