"""What convolutions and `dense` share: a linear map, a bias or batch norm, then an activation."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from cnnspec.language.diagnostics import Mistake
from cnnspec.layers.activations import Activated
from cnnspec.layers.base import Calls, Fields, Layer, Stage, Weight
from cnnspec.layers.call import Call, given, unless
from cnnspec.layers.keras_config import KerasConfig
from cnnspec.layers.normalization import BatchNorm
from cnnspec.layers.parameters import argument, option
from cnnspec.layers.values import BOOLEAN, COUNT, NON_NEGATIVE, POSITIVE, UNIT
from cnnspec.layers.weight_options import CONSTRAINT, INITIALIZER, check_axes, check_vector_init, regularizer
from cnnspec.shapes import Shape


@dataclass(frozen=True, kw_only=True)
class Linear(Activated, Layer):
    bn: bool = argument(BOOLEAN, "no bias, then batch norm, then the activation", False)
    bias: bool | None = option(BOOLEAN, "true unless there is `bn`", aliases=("use_bias",))
    momentum: float = option(UNIT, "of `bn`", 0.99)
    epsilon: float = option(POSITIVE, "of `bn`", 1e-3)
    scale: bool = option(BOOLEAN, "whether `bn` learns a factor (gamma)", True)
    init: str | Call = option(INITIALIZER, "of the kernel", "glorot_uniform", aliases=("kernel_initializer",))
    bias_init: str | Call = option(INITIALIZER, "of the bias", "zeros", aliases=("bias_initializer",))
    l1: float = option(NON_NEGATIVE, "penalty on the kernel", 0.0)
    l2: float = option(NON_NEGATIVE, "penalty on the kernel", 0.0)
    bias_l1: float = option(NON_NEGATIVE, "penalty on the bias", 0.0)
    bias_l2: float = option(NON_NEGATIVE, "penalty on the bias", 0.0)
    activity_l1: float = option(NON_NEGATIVE, "penalty on the output (before `bn`, if any)", 0.0)
    activity_l2: float = option(NON_NEGATIVE, "penalty on the output (before `bn`, if any)", 0.0)
    constraint: str | Call | None = option(CONSTRAINT, "on the kernel", aliases=("kernel_constraint",))
    bias_constraint: str | Call | None = option(CONSTRAINT, "on the bias")

    @abstractmethod
    def mapped_shape(self, shape: Shape) -> Shape:
        """The shape before the activation."""

    @abstractmethod
    def kernels(self, shape: Shape) -> Sequence[Weight]:
        """The weights that multiply; each of their values is used once for each output position."""

    @abstractmethod
    def lower_map(self, shape: Shape, closing: dict[str, Any]) -> Calls:
        """The linear map; its last call takes the `closing` options (bias and activation)."""

    @staticmethod
    def closing_fields(config: KerasConfig) -> Fields:
        """Reads a Keras layer's bias, activation and activity regularizer."""
        ending = config.activation()
        fields = ending | {"activation": unless("linear", ending["activation"])}
        fields |= config.penalties("activity_regularizer", "activity_")
        of_bias = {
            "bias_init": config.initializer("bias_initializer"),
            "bias_constraint": config.constraint("bias_constraint"),
            **config.penalties("bias_regularizer", "bias_"),
        }
        return fields | (of_bias if config.get("use_bias", True) else {"bias": False})

    @staticmethod
    def kernel_fields(config: KerasConfig, kernel: str) -> Fields:
        """Reads the initializer, constraint and regularizer of a `kernel` or `depthwise` weight."""
        return {
            "init": config.initializer(f"{kernel}_initializer"),
            "constraint": config.constraint(f"{kernel}_constraint"),
            **config.penalties(f"{kernel}_regularizer"),
        }

    @property
    def has_bias(self) -> bool:
        return not self.bn if self.bias is None else self.bias

    def validate(self) -> None:
        super().validate()
        if not self.bn and (self.momentum, self.epsilon, self.scale) != (0.99, 1e-3, True):
            name = "momentum" if self.momentum != 0.99 else "epsilon" if self.scale else "scale"
            message = f"`{name}` belongs to `bn`"
            raise Mistake("conflict", message, help="add `bn`, or remove it", argument=name)
        if self.bias_init != "zeros" or self.bias_constraint or self.bias_l1 or self.bias_l2:
            if not self.has_bias:
                help = "add `bias=true`, or remove the options for the bias"
                raise Mistake("conflict", "this layer has no bias to set options for", help=help)
            check_vector_init(self.bias_init, "bias_init")
            check_axes(self.bias_constraint, 1, "bias_constraint")

    def output_shape(self, shape: Shape) -> Shape:
        mapped, ending = self.mapped_shape(shape), self.ending
        if self.constraint:
            check_axes(self.constraint, len(shape) + 1, "constraint")
        return ending.output_shape(mapped) if ending else mapped

    def weights(self, shape: Shape) -> Sequence[Weight]:
        mapped = self.mapped_shape(shape)
        weights = list(self.kernels(shape))
        if self.has_bias:
            weights.append(Weight("bias", mapped[-1:]))
        if self.bn:
            weights += self._norm().weights(mapped)
        if ending := self.ending:
            weights += ending.weights(mapped)
        return weights

    def macs(self, shape: Shape) -> int:
        return prod(self.mapped_shape(shape)[:-1]) * sum(prod(kernel.shape) for kernel in self.kernels(shape))

    def lower(self, shape: Shape) -> Calls:
        mapped, ending = self.mapped_shape(shape), self.ending
        fused = ending.function if ending and ending.is_named and not self.bn else None
        closing = given(
            activation=fused,
            use_bias=unless(True, self.has_bias),
            bias_initializer=unless("zeros", self.bias_init),
            bias_regularizer=regularizer(self.bias_l1, self.bias_l2),
            activity_regularizer=regularizer(self.activity_l1, self.activity_l2),
            bias_constraint=self.bias_constraint,
        )
        calls = [*self.lower_map(shape, closing), *(self._norm().lower(mapped) if self.bn else ())]
        stages = [call if isinstance(call, Stage) else Stage(call, mapped) for call in calls]
        return [*stages, *(ending.lower(mapped) if ending and not fused else ())]

    def kernel_options(self, kernel: str) -> dict[str, Any]:
        """Keras's initializer, regularizer and constraint for a `kernel`, `depthwise` or `pointwise`."""
        options = given(
            initializer=unless("glorot_uniform", self.init),
            regularizer=regularizer(self.l1, self.l2),
            constraint=self.constraint,
        )
        return {f"{kernel}_{name}": value for name, value in options.items()}

    def _norm(self) -> BatchNorm:
        return BatchNorm(momentum=self.momentum, epsilon=self.epsilon, scale=self.scale)


@dataclass(frozen=True, kw_only=True)
class Dense(Linear):
    """A fully connected layer. After a feature map, a flatten is inserted."""

    word = "dense"
    keras_classes = ("Dense",)
    needs_vector = True
    examples = (
        "input 8x8x3; dense 32 bn relu; dense classes softmax",
        "input 20; dense 8 leaky_relu 0.1 init=he_normal bias_init=0.1 l2=1e-4 constraint=max_norm(3)",
    )

    units: int = argument(COUNT, "outputs; `classes` takes the number from the data")

    @classmethod
    def from_keras(cls, config: KerasConfig, shape: Shape) -> Fields:
        own = {"units": config.get("units")}
        return own | cls.closing_fields(config) | cls.kernel_fields(config, "kernel")

    def mapped_shape(self, shape: Shape) -> Shape:
        return (self.units,)

    def kernels(self, shape: Shape) -> Sequence[Weight]:
        return [Weight("kernel", (shape[-1], self.units))]

    def lower_map(self, shape: Shape, closing: dict[str, Any]) -> Sequence[Call]:
        return [Call("layers.Dense", {"units": self.units, **closing, **self.kernel_options("kernel")})]
