"""One step of training or evaluation as a pure function. Every backend runs this same code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from cnnspec.runtime.forward import Forward, Outputs
from cnnspec.runtime.ops import Context, Tensor, ops
from cnnspec.runtime.optimizer import Optimizer

Batch = Mapping[str, Any]
"""`samples`, `targets`, `mask` and, for training, `sample_weight`, `augment_params`, `moves` and `rate`."""


class State(NamedTuple):
    weights: list[Tensor]
    buffers: list[Tensor]
    """Moving statistics and dropout's seeds."""
    slots: list[list[Tensor]]
    """The optimizer's."""


class Gradient(Protocol):
    def __call__(
        self, loss: Callable[[list[Tensor]], tuple[Tensor, Any]], weights: list[Tensor]
    ) -> tuple[list[Tensor], Any]:
        """The gradient of the loss's first result, and its second result."""


@dataclass(frozen=True)
class Stepper:
    forward: Forward
    update: Optimizer
    gradient: Gradient
    augment: Callable[[Tensor, Mapping[str, Tensor]], Tensor]
    shards: int
    measure: Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]
    """The task's: from outputs and targets, each sample's objective, loss and tallies."""
    batch_objective: Callable[[Tensor], Tensor]
    move_targets: Callable[[Tensor, Mapping[str, Tensor]], Tensor]
    figures: int
    """The length of a step's totals: the loss and the tallies."""

    def _split(self, values: Tensor) -> list[Tensor]:
        return list(ops.split(values, self.shards)) if self.shards > 1 else [values]

    def _totals(self, outputs: Outputs, batch: Batch, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The batch's mean objective, and its sums of the loss and of each tally."""
        count, shards, targets = ops.sum(batch["mask"]), outputs.shards, [batch["targets"]]
        if len(shards[0].shape) > 2:  # A map's loss is worth a core of its own.
            targets = self._split(batch["targets"])
            if moves := {name: self._split(values) for name, values in batch.get("moves", {}).items()}:
                targets = [
                    self.move_targets(y, {k: v[n] for k, v in moves.items()}) for n, y in enumerate(targets)
                ]
        else:
            shards = [ops.concatenate(shards)]
        measured = [self.measure(ops.cast(x, "float32"), y) for x, y in zip(shards, targets, strict=True)]
        objective, loss, tallies = map(ops.concatenate, zip(*measured, strict=True))
        sums = ops.sum(tallies * batch["mask"][:, None], axis=0)
        totals = ops.concatenate([(outputs.penalty * count + ops.sum(loss * weights))[None], sums])
        return outputs.penalty + ops.sum(objective * weights) / count + self.batch_objective(sums), totals

    def train(self, state: State, batch: Batch) -> tuple[State, Tensor]:
        """The next state, and the batch's totals."""
        context = Context(True, self._split(batch["mask"]), ops.sum(batch["mask"]))
        augment_params = {name: self._split(values) for name, values in batch["augment_params"].items()}
        inputs = [
            self.augment(x, {name: values[shard] for name, values in augment_params.items()})
            if augment_params
            else x
            for shard, x in enumerate(self._split(batch["samples"]))
        ]

        def loss(weights: list[Tensor]) -> tuple[Tensor, Any]:
            outputs = self.forward(weights, state.buffers, [ops.cast(x, "float32") for x in inputs], context)
            objective, totals = self._totals(outputs, batch, batch["sample_weight"])
            return objective, (outputs.buffers, totals)

        gradients, (buffers, totals) = self.gradient(loss, state.weights)
        weights, slots = self.update(state.slots, gradients, state.weights, batch["rate"])
        return State(weights, buffers, slots), totals

    def evaluate(self, state: State, batch: Batch) -> Tensor:
        context = Context(False, self._split(batch["mask"]), ops.sum(batch["mask"]))
        inputs = [ops.cast(x, "float32") for x in self._split(batch["samples"])]
        return self._totals(
            self.forward(state.weights, state.buffers, inputs, context), batch, batch["mask"]
        )[1]
