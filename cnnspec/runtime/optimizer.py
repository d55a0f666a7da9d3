"""The optimizer as a pure function, in groups of variables that separate cores can update at once."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any

from cnnspec.compiler.settings.values import Choice
from cnnspec.errors import UsageError
from cnnspec.runtime import private
from cnnspec.runtime.build import all_layers
from cnnspec.runtime.framework import keras
from cnnspec.runtime.muon import MAX_STRIP, Muon
from cnnspec.runtime.ops import Tensor

Fuse = Callable[[Callable[..., Any]], Callable[..., Any]]

# Below this much work, another core costs more to wake than it saves. The groups follow from the model
# alone, so that a checkpoint opens on any machine.
_SMALLEST_SHARE = 150_000
_MOST_GROUPS = 8


class _NamingSlots(keras.Optimizer):  # type: ignore[misc]
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.slot_owners: dict[int, tuple[int, str | None]] = {}

    def add_variable_from_reference(
        self, reference_variable: Any, name: str | None = None, **options: Any
    ) -> Any:
        slot = super().add_variable_from_reference(reference_variable, name, **options)
        self.slot_owners[id(slot)] = id(reference_variable), name
        return slot


def _stateless(kind: type, **options: Any) -> Callable[[], Any]:
    base = type("Stateless", (_NamingSlots,), private.stateless_optimizer_methods())
    return partial(type(kind.__name__, (kind, base), {}), **options)


def _keras_optimizer(choice: Choice) -> Callable[[], Any]:
    options = dict(choice.options)
    if "lr" in options:
        options["learning_rate"] = float(options.pop("lr"))
    return _stateless(type(keras.optimizers.get(choice.name)), **options)


def _balanced(indices: list[int], work: list[int], most: int) -> list[list[int]]:
    count = max(1, min(most, len(indices), sum(work[i] for i in indices) // _SMALLEST_SHARE))
    groups: list[list[int]] = [[] for _ in range(count)]
    for index in sorted(indices, key=lambda i: -work[i]):
        min(groups, key=lambda group: sum(work[i] for i in group)).append(index)
    return [group for group in groups if group]


def _hidden_kernels(model: Any) -> list[int]:
    """Muon suits matrices that mix channels inside the net: not the classifier, nor depthwise filters."""
    mixing = [
        variable
        for layer in all_layers(model)
        if not type(layer).__name__.startswith("Depthwise")
        for variable in layer.trainable_variables
        if variable.name in ("kernel", "pointwise_kernel")
    ]
    hidden = {id(variable) for variable in mixing[:-1]}
    return [index for index, variable in enumerate(model.trainable_variables) if id(variable) in hidden]


class Optimizer:
    def __init__(self, model: Any, choice: Choice, fuse: Fuse, factors: Sequence[float] = ()) -> None:
        """`factors` scale each trainable variable's learning rate."""
        variables = model.trainable_variables
        work = [prod(variable.shape) for variable in variables]
        everything = list(range(len(variables)))
        if choice.name == "muon":
            options = choice.with_defaults()
            hidden = _hidden_kernels(model)
            for index in hidden:
                work[index] *= 1 + min(variables[index].shape[-1], MAX_STRIP) // 16
            adam = _keras_optimizer(Choice("adam", {"lr": options.pop("adam_lr"), "beta_2": 0.99}))
            muon = _stateless(Muon, learning_rate=float(options.pop("lr")), **options)
            families = [(muon, hidden), (adam, sorted(set(everything) - set(hidden)))]
        else:
            families = [(_keras_optimizer(choice), everything)]
        # That norm is over every gradient.
        most = 1 if "global_clipnorm" in choice.options else _MOST_GROUPS
        factors = factors or [1.0] * len(variables)
        if most == 1 and len(set(factors)) > 1:
            raise UsageError("`global_clipnorm` needs one learning rate for all weights; set `tune_rate 1`")
        self._groups = [
            (make(), group)
            for make, indices in families
            for factor in sorted(set(factors))
            for group in _balanced([index for index in indices if factors[index] == factor], work, most)
        ]
        self._factors = [factors[group[0]] for _, group in self._groups]
        for optimizer, group in self._groups:
            optimizer.build([variables[index] for index in group])
        self._apply = [fuse(partial(self._apply_group, optimizer)) for optimizer, _ in self._groups]

    @property
    def variables(self) -> list[list[Any]]:
        return [optimizer.variables for optimizer, _ in self._groups]

    def slot_paths(self, paths: Mapping[int, str]) -> list[list[str]]:
        """`paths` maps a weight's `id` to its path. A shared slot, such as a step count, has its group's."""

        def path(optimizer: Any, group: int, place: int, slot: Any) -> str:
            owner, name = optimizer.slot_owners.get(id(slot), (None, None))
            return f"optimizer:{paths[owner]}/{name}" if owner in paths else f"optimizer:{group}/{place}"

        return [
            [path(optimizer, group, *each) for each in enumerate(optimizer.variables)]
            for group, (optimizer, _) in enumerate(self._groups)
        ]

    def settled(self, slots: Sequence[list[Tensor]], weights: Sequence[Tensor]) -> list[Tensor]:
        """With `use_ema`, `model.fit` ends by replacing the weights with their moving averages."""
        result = list(weights)
        for (optimizer, group), own in zip(self._groups, slots, strict=True):
            if optimizer.use_ema:
                values = {
                    id(variable): value for variable, value in zip(optimizer.variables, own, strict=True)
                }
                for index, average in zip(group, private.moving_averages(optimizer), strict=True):
                    result[index] = values[id(average)]
        return result

    @staticmethod
    def _apply_group(
        optimizer: Any, slots: list[Tensor], gradients: list[Tensor], weights: list[Tensor], rate: Tensor
    ) -> tuple[list[Tensor], list[Tensor]]:
        at = next(index for index, v in enumerate(optimizer.variables) if v is optimizer.learning_rate)
        scheduled = [*slots[:at], slots[at] * rate, *slots[at + 1 :]]
        weights, updated = optimizer.stateless_apply(scheduled, gradients, weights)
        return weights, [*updated[:at], slots[at], *updated[at + 1 :]]

    def __call__(
        self,
        slots: Sequence[list[Tensor]],
        gradients: Sequence[Tensor],
        weights: Sequence[Tensor],
        rate: Tensor,
    ) -> tuple[list[Tensor], list[list[Tensor]]]:
        """`rate` is the schedule's factor on the optimizer's own learning rate."""
        new_weights, new_slots = list(weights), []
        for (_, group), apply, own, factor in zip(
            self._groups, self._apply, slots, self._factors, strict=True
        ):
            scaled = rate if factor == 1 else rate * factor
            changed, own = apply(own, [gradients[i] for i in group], [weights[i] for i in group], scaled)
            new_slots.append(own)
            for index, weight in zip(group, changed, strict=True):
                new_weights[index] = weight
        return new_weights, new_slots
