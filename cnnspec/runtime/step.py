"""One step of training or evaluation as a pure function. Every backend runs this same code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from cnnspec.runtime.forward import Context, Forward, Tensor
from cnnspec.runtime.framework import keras
from cnnspec.runtime.optimizer import Optimizer

ops = keras.ops

Batch = Mapping[str, Any]
"""`samples`, `labels`, `mask` and, for training, `sample_weight`, `augment_params` and `rate`."""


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
    ends_in_logits: bool
    label_smoothing: float

    def _split(self, values: Tensor) -> list[Tensor]:
        return list(ops.split(values, self.shards)) if self.shards > 1 else [values]

    def _log_probabilities(self, outputs: Tensor) -> Tensor:
        outputs = ops.cast(outputs, "float32")
        single = outputs.shape[-1] == 1
        if self.ends_in_logits:
            return ops.log_softmax(ops.pad(outputs, [[0, 0], [1, 0]]) if single else outputs)
        outputs = ops.concatenate([1 - outputs, outputs], axis=1) if single else outputs
        return ops.log(
            ops.maximum(outputs / ops.maximum(ops.sum(outputs, axis=1, keepdims=True), 1e-7), 1e-7)
        )

    def train(self, state: State, batch: Batch) -> tuple[State, Tensor]:
        """The next state, and the batch's summed loss and number right."""
        count = ops.sum(batch["mask"])
        context = Context(True, self._split(batch["mask"]), count)
        labels, sample_weight = self._split(batch["labels"]), self._split(batch["sample_weight"])
        augment_params = {name: self._split(values) for name, values in batch["augment_params"].items()}
        inputs = [
            self.augment(x, {name: values[shard] for name, values in augment_params.items()})
            if augment_params
            else x
            for shard, x in enumerate(self._split(batch["samples"]))
        ]

        def loss(weights: list[Tensor]) -> tuple[Tensor, Any]:
            outputs = self.forward(weights, state.buffers, [ops.cast(x, "float32") for x in inputs], context)
            objective, reported, right = outputs.penalty, outputs.penalty * count, 0.0
            for shard, output in enumerate(outputs.shards):
                scores = self._log_probabilities(output)
                classes = ops.arange(scores.shape[1], dtype="int32")
                truth = ops.cast(ops.equal(labels[shard][:, None], classes), "float32")
                targets = truth * (1 - self.label_smoothing) + self.label_smoothing / scores.shape[1]
                objective -= ops.sum(scores * (targets * sample_weight[shard][:, None] / count))
                # Reported without smoothing, so that it compares with the validation loss.
                reported -= ops.sum(scores * truth * sample_weight[shard][:, None])
                hits = ops.equal(ops.argmax(scores, axis=1), labels[shard])
                right += ops.sum(ops.cast(hits, "float32") * context.mask[shard])
            return objective, (outputs.buffers, ops.stack([reported, right]))

        gradients, (buffers, totals) = self.gradient(loss, state.weights)
        weights, slots = self.update(state.slots, gradients, state.weights, batch["rate"])
        return State(weights, buffers, slots), totals

    def evaluate(self, state: State, batch: Batch) -> Tensor:
        """The batch's summed loss and number right."""
        count = ops.sum(batch["mask"])
        context = Context(False, self._split(batch["mask"]), count)
        inputs = [ops.cast(x, "float32") for x in self._split(batch["samples"])]
        outputs = self.forward(state.weights, state.buffers, inputs, context)
        scores = self._log_probabilities(ops.concatenate(outputs.shards))
        true_scores = ops.take_along_axis(scores, batch["labels"][:, None], axis=1)[:, 0]
        hits = ops.cast(ops.equal(ops.argmax(scores, axis=1), batch["labels"]), "float32")
        loss = outputs.penalty * count - ops.sum(true_scores * batch["mask"])
        return ops.stack([loss, ops.sum(hits * batch["mask"])])
