"""Runs a rewritten Program on the weights of the model that was written, over the shards of a batch."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from cnnspec.compiler.rewrites.batch_norm import BATCH_NORM
from cnnspec.compiler.rewrites.draft import MAX_POOLS, is_observed, owner_of
from cnnspec.ir.program import INPUT, Program, Step
from cnnspec.runtime.build import all_layers, construct
from cnnspec.runtime.framework import channels_last, keras
from cnnspec.runtime.ops import Context, Tensor, ops
from cnnspec.shapes import Shape

Kernel = Callable[[Sequence[Tensor], Context], list[Tensor]]


class Outputs(NamedTuple):
    shards: list[Tensor]
    penalty: Tensor
    buffers: list[Tensor]


def _per_sample(values: Tensor, like: Tensor) -> Tensor:
    return ops.reshape(values, (-1,) + (1,) * (len(like.shape) - 1))


def _stock_batch_norm(layer: Any, has_filler: bool) -> Kernel:
    def run(shards: Sequence[Tensor], context: Context) -> list[Tensor]:
        (batch,), (mask,) = shards, context.mask
        mask = ops.broadcast_to(_per_sample(mask, batch)[..., 0], batch.shape[:-1]) if has_filler else None
        return [layer.call(batch, training=context.training, mask=mask)]

    return run


class Forward:
    def __init__(self, model: Any, written: Program, rewritten: Program, has_filler: bool = True) -> None:
        self._model, self._program, self._has_filler = model, rewritten, has_filler
        self.has_stock_max_pool = any(step.call.target in MAX_POOLS for step in rewritten.steps)
        self._twins: list[tuple[Any, Any]] = []
        self._layers = {layer.name: layer for layer in all_layers(model)}
        self._calls = {step.name: step.call for step in written.steps}
        shapes = {INPUT: rewritten.input_shape} | {step.name: step.output_shape for step in rewritten.steps}
        self._operations = {
            step.name: self._operation(step, owner_of(step.name, written), [shapes[n] for n in step.inputs])
            for step in rewritten.steps
        }

    def _operation(self, step: Step, owner: str, shapes: list[Shape]) -> Kernel:
        layer = self._layers[owner]
        if step.call.target == "kernels.Bias":
            return lambda shards, _: [ops.add(x, ops.cast(layer.bias, x.dtype)) for x in shards]
        if step.call.target == "kernels.Winograd":
            from cnnspec.runtime.kernels.winograd import Winograd

            return Winograd(layer, shapes[0], step.output_shape, **step.call.options)
        if step.call.target in ("kernels.ShiftedConv", "kernels.DepthwiseConv"):
            from cnnspec.runtime.kernels.convolution import DepthwiseConv, ShiftedConv

            return (ShiftedConv if "Shifted" in step.call.target else DepthwiseConv)(
                layer, **step.call.options
            )
        if step.call.target == "kernels.Activation":
            from cnnspec.runtime.kernels.activation import Activation

            return Activation(**step.call.options)
        if step.call.target == "kernels.BatchNorm":
            from cnnspec.runtime.kernels.batch_norm import BatchNorm

            return BatchNorm(layer, **step.call.options)
        if step.call.target == "kernels.TiledMaxPool":
            from cnnspec.runtime.kernels.tiled_pool import TiledMaxPool

            return TiledMaxPool(step.output_shape, **step.call.options)
        if step.call != self._calls.get(step.name):
            layer = self._twin(step, layer, shapes)
        if step.call.target == BATCH_NORM and step.frozen:
            return lambda shards, _: [layer(x, training=False) for x in shards]
        if step.call.target == BATCH_NORM:
            return _stock_batch_norm(layer, self._has_filler)
        return lambda shards, context: [layer(x, training=context.training) for x in shards]

    def _twin(self, step: Step, owner: Any, shapes: list[Shape]) -> Any:
        """A layer with the rewritten options, whose variables stand for its owner's."""
        with channels_last():
            twin = construct(step.call, name=step.name)
            batched = [(None, *shape) for shape in shapes]
            twin.build(batched if len(batched) > 1 else batched[0])
        owned = {variable.name: variable for variable in owner.variables}
        self._twins += [(variable, owned[variable.name]) for variable in twin.variables]
        return twin

    def __call__(
        self, weights: Sequence[Tensor], buffers: Sequence[Tensor], shards: Sequence[Tensor], context: Context
    ) -> Outputs:
        trainable, others = self._model.trainable_variables, self._model.non_trainable_variables
        mapping = list(zip([*trainable, *others], [*weights, *buffers], strict=True))
        values = {id(variable): value for variable, value in mapping}
        mapping += [(twin, values[id(variable)]) for twin, variable in self._twins]
        penalties = [v.regularizer(values[id(v)]) for v in trainable if v.regularizer is not None]
        outputs, last = {INPUT: list(shards)}, INPUT
        with keras.StatelessScope(state_mapping=mapping) as scope, channels_last():
            for step in self._program.steps:
                sources = [outputs[name] for name in step.inputs]
                inputs = [list(x) for x in zip(*sources, strict=True)] if len(sources) > 1 else sources[0]
                last = step.name
                outputs[last] = self._operations[last](inputs, context)
                if is_observed(step):
                    regularizer = self._layers[last].activity_regularizer
                    for x, mask in zip(outputs[last], context.mask, strict=True):
                        penalties.append(
                            regularizer(ops.cast(x, "float32") * _per_sample(mask, x)) / context.count
                        )
        updated = {id(variable): twin for twin, variable in self._twins}
        buffers = [scope.get_current_value(updated.get(id(variable), variable)) for variable in others]
        return Outputs(outputs[last], sum(penalties, ops.zeros(())), buffers)
