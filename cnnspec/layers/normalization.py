"""Batch, layer and group normalization."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cnnspec.language.diagnostics import Mistake
from cnnspec.layers.base import Layer, Weight, given, unless
from cnnspec.layers.call import Call, Shape
from cnnspec.layers.parameters import argument, option
from cnnspec.layers.values import BOOLEAN, COUNT, POSITIVE, UNIT
from cnnspec.layers.weight_options import INITIALIZER, check_vector_initializer


@dataclass(frozen=True, kw_only=True)
class _Normalization(Layer):
    epsilon: float = option(POSITIVE, "added to the variance", 1e-3)
    center: bool = option(BOOLEAN, "learn an offset (beta)", True)
    scale: bool = option(BOOLEAN, "learn a factor (gamma)", True)
    gamma_init: str | Call = option(INITIALIZER, "of the factor", "ones", aliases=("gamma_initializer",))
    beta_init: str | Call = option(INITIALIZER, "of the offset", "zeros", aliases=("beta_initializer",))

    def validate(self) -> None:
        check_vector_initializer(self.gamma_init, "gamma_init")
        check_vector_initializer(self.beta_init, "beta_init")

    def weights(self, shape: Shape) -> Sequence[Weight]:
        return [
            Weight(name, shape[-1:]) for name, kept in (("gamma", self.scale), ("beta", self.center)) if kept
        ]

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
    examples = ("input 8x8x4; batchnorm; batchnorm scale=false momentum=0.9",)

    momentum: float = option(UNIT, "of the moving statistics", 0.99)

    def weights(self, shape: Shape) -> Sequence[Weight]:
        moving = [Weight(name, shape[-1:], trainable=False) for name in ("moving_mean", "moving_variance")]
        return [*super().weights(shape), *moving]

    def base_name(self, shape: Shape) -> str:
        return "batch_normalization"

    def lower(self, shape: Shape) -> Sequence[Call]:
        return self._call("layers.BatchNormalization", momentum=unless(0.99, self.momentum))


class LayerNorm(_Normalization):
    """Normalizes the channels at each position."""

    word = "layernorm"
    examples = ("input 8x8x4; layernorm epsilon=1e-6",)

    def base_name(self, shape: Shape) -> str:
        return "layer_normalization"

    def lower(self, shape: Shape) -> Sequence[Call]:
        return self._call("layers.LayerNormalization")


@dataclass(frozen=True, kw_only=True)
class GroupNorm(_Normalization):
    """Normalizes groups of channels over all positions; `groupnorm channels` is instance normalization."""

    word = "groupnorm"
    examples = ("input 8x8x4; groupnorm 2",)

    groups: int = argument(COUNT, "must divide the channels")

    def output_shape(self, shape: Shape) -> Shape:
        check_groups(self.groups, shape[-1], "incoming channels")
        return shape

    def base_name(self, shape: Shape) -> str:
        return "group_normalization"

    def lower(self, shape: Shape) -> Sequence[Call]:
        return self._call("layers.GroupNormalization", groups=self.groups)


def check_groups(groups: int, count: int, noun: str) -> None:
    if count % groups:
        divisors = [str(n) for n in range(1, min(count, 64) + 1) if count % n == 0]
        raise Mistake(
            "not-divisible",
            f"{groups} groups do not divide {count} {noun}",
            help=f"use a divisor of {count}: {', '.join(divisors)}",
            argument="groups",
        )
