"""Batch, layer and group normalization."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cnnspec.language.diagnostics import Mistake
from cnnspec.layers.base import Fields, Layer, Weight
from cnnspec.layers.call import Call, given, unless
from cnnspec.layers.keras_config import KerasConfig
from cnnspec.layers.parameters import argument, option
from cnnspec.layers.values import BOOLEAN, COUNT, POSITIVE, UNIT
from cnnspec.layers.weight_options import INITIALIZER, check_vector_init
from cnnspec.shapes import Shape


@dataclass(frozen=True, kw_only=True)
class _Normalization(Layer):
    epsilon: float = option(POSITIVE, "added to the variance", 1e-3)
    center: bool = option(BOOLEAN, "learn an offset (beta)", True)
    scale: bool = option(BOOLEAN, "learn a factor (gamma)", True)
    gamma_init: str | Call = option(INITIALIZER, "of the factor", "ones", aliases=("gamma_initializer",))
    beta_init: str | Call = option(INITIALIZER, "of the offset", "zeros", aliases=("beta_initializer",))

    @classmethod
    def from_keras(cls, config: KerasConfig, shape: Shape) -> Fields:
        config.require_channel_axis(shape)
        fields = {name: config.get(name) for name in ("epsilon", "center", "scale")}
        gamma, beta = config.initializer("gamma_initializer"), config.initializer("beta_initializer")
        return fields | {"gamma_init": gamma, "beta_init": beta}

    def validate(self) -> None:
        check_vector_init(self.gamma_init, "gamma_init")
        check_vector_init(self.beta_init, "beta_init")

    def weights(self, shape: Shape) -> Sequence[Weight]:
        learned = {"gamma": self.scale, "beta": self.center}
        return [Weight(name, shape[-1:]) for name in learned if learned[name]]

    def _call(self, target: str, **own: Any) -> Sequence[Call]:
        options = given(
            **own,
            epsilon=unless(1e-3, self.epsilon),
            center=unless(True, self.center),
            scale=unless(True, self.scale),
            gamma_initializer=unless("ones", self.gamma_init),
            beta_initializer=unless("zeros", self.beta_init),
        )
        return [Call(target, options)]


@dataclass(frozen=True, kw_only=True)
class BatchNorm(_Normalization):
    """Normalizes each channel over the batch, and keeps moving statistics for evaluation."""

    word = "batchnorm"
    keras_classes = ("BatchNormalization",)
    keras_name = "batch_normalization"
    examples = ("input 8x8x4; batchnorm; batchnorm scale=false momentum=0.9",)

    momentum: float = option(UNIT, "of the moving statistics", 0.99)

    @classmethod
    def from_keras(cls, config: KerasConfig, shape: Shape) -> Fields:
        for key, usual in (("moving_mean_initializer", "zeros"), ("moving_variance_initializer", "ones")):
            if config.initializer(key) not in (None, usual):
                raise config.error(key)
        return super().from_keras(config, shape) | {"momentum": config.get("momentum")}

    def weights(self, shape: Shape) -> Sequence[Weight]:
        moving = [Weight(name, shape[-1:], trainable=False) for name in ("moving_mean", "moving_variance")]
        return [*super().weights(shape), *moving]

    def lower(self, shape: Shape) -> Sequence[Call]:
        return self._call("layers.BatchNormalization", momentum=unless(0.99, self.momentum))


class LayerNorm(_Normalization):
    """Normalizes the channels at each position."""

    word = "layernorm"
    keras_classes = ("LayerNormalization",)
    keras_name = "layer_normalization"
    examples = ("input 8x8x4; layernorm epsilon=1e-6",)

    def lower(self, shape: Shape) -> Sequence[Call]:
        return self._call("layers.LayerNormalization")


@dataclass(frozen=True, kw_only=True)
class GroupNorm(_Normalization):
    """Normalizes groups of channels over all positions; `groupnorm channels` is instance normalization."""

    word = "groupnorm"
    keras_classes = ("GroupNormalization",)
    keras_name = "group_normalization"
    examples = ("input 8x8x4; groupnorm 2",)

    groups: int = argument(COUNT, "must divide the channels")

    @classmethod
    def from_keras(cls, config: KerasConfig, shape: Shape) -> Fields:
        groups = config.get("groups")
        return super().from_keras(config, shape) | {"groups": shape[-1] if groups == -1 else groups}

    def output_shape(self, shape: Shape) -> Shape:
        check_groups(self.groups, shape[-1], "incoming channels")
        return shape

    def lower(self, shape: Shape) -> Sequence[Call]:
        return self._call("layers.GroupNormalization", groups=self.groups)


@dataclass(frozen=True)
class Normalize(Layer):
    """Keras's `Normalization`, for imported models: each channel's mean and variance, kept as weights.

    They are 0 and 1 until weights are copied in, and training leaves them alone.
    """

    word = "normalize"
    keras_classes = ("Normalization",)
    keras_name = "normalization"
    examples = ("input 8x8x3; normalize",)

    @classmethod
    def from_keras(cls, config: KerasConfig, shape: Shape) -> Fields | None:
        if config.get("mean") is not None:
            return None
        config.require_channel_axis(shape)
        return {}

    def weights(self, shape: Shape) -> Sequence[Weight]:
        shapes = {"mean": shape[-1:], "variance": shape[-1:], "count": ()}
        return [Weight(name, sides, trainable=False) for name, sides in shapes.items()]

    def lower(self, shape: Shape) -> Sequence[Call]:
        return [Call("layers.Normalization")]


def check_groups(groups: int, count: int, noun: str) -> None:
    if count % groups:
        divisors = [str(n) for n in range(1, min(count, 64) + 1) if count % n == 0]
        message = f"{groups} groups do not divide {count} {noun}"
        help = f"use a divisor of {count}: {', '.join(divisors)}"
        raise Mistake("not-divisible", message, help=help, argument="groups")
