"""The gradient call and the loop on TensorFlow."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from cnnspec.errors import RunError
from cnnspec.runtime.framework import quiet_tracing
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
        return _Loop(stepper, cores)


class _Program:
    """A traced function in a session: unlike `tf.function`, a session can have its own threads."""

    def __init__(
        self, function: Callable[[State, Batch], Any], state: State, chunk: Batch, config: Any
    ) -> None:
        specs = (
            tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), state),
            tf.nest.map_structure(lambda x: tf.TensorSpec((None, *x.shape[1:]), x.dtype), chunk),
        )
        with quiet_tracing():
            graph = tf.function(function, autograph=False).get_concrete_function(*specs).graph
        self._inputs = [tensor.name for tensor in graph.inputs[: len(tf.nest.flatten(specs))]]
        self._outputs = tf.nest.pack_sequence_as(graph.structured_outputs, graph.outputs)
        # Constants that a layer made before the trace.
        self._captured = {inner.name: outer.numpy() for outer, inner in graph.captures}
        self.session = tf.compat.v1.Session(graph=graph, config=config)

    def __call__(self, state: State, chunk: Batch) -> Any:
        feeds = self._captured | dict(zip(self._inputs, tf.nest.flatten((state, chunk)), strict=True))
        try:
            return self.session.run(self._outputs, feeds)
        except tf.errors.ResourceExhaustedError as error:
            raise RunError("the device ran out of memory; use a smaller batch or input") from error


def _scan(
    step: Callable[[Any, Batch], tuple[Any, Tensor]], carried: Any, chunk: Batch, figures: int
) -> tuple[Any, Tensor]:
    def body(index: Tensor, carried: Any, totals: Tensor) -> tuple[Tensor, Any, Tensor]:
        carried, own = step(carried, tf.nest.map_structure(lambda x: tf.gather(x, index), chunk))
        return index + 1, carried, totals + own

    steps = tf.shape(chunk["mask"])[0]
    # Two steps in flight let the next batch be prepared while this one's weights are updated.
    _, carried, totals = tf.while_loop(
        lambda index, *_: index < steps, body, (0, carried, tf.zeros(figures)), parallel_iterations=2
    )
    return carried, totals


class _Loop:
    def __init__(self, stepper: Stepper, cores: int) -> None:
        self._stepper = stepper
        self._programs: dict[str, _Program] = {}
        self._config = tf.compat.v1.ConfigProto(
            allow_soft_placement=True,
            use_per_session_threads=True,
            inter_op_parallelism_threads=cores,
            intra_op_parallelism_threads=max(1, cores // stepper.shards),
        )
        # oneDNN's fused layers reorder their weights on every call: a gain only when weights stay the same.
        rewrites = self._config.graph_options.rewrite_options
        rewrites.remapping = rewrites.OFF

    def _run(self, function: Callable[[State, Batch], Any], state: State, chunk: Batch) -> Any:
        if function.__name__ not in self._programs:
            self._programs[function.__name__] = _Program(function, state, chunk, self._config)
        return self._programs[function.__name__](state, chunk)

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
            program.session.close()
