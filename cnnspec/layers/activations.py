"""Activations, as statements of their own and as the ends of other layers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

from cnnspec.language.diagnostics import Mistake
from cnnspec.layers.base import Calls, Fields, Layer, Stage, Weight
from cnnspec.layers.call import Call, given, unless
from cnnspec.layers.keras_config import KerasConfig
from cnnspec.layers.parameters import argument, option
from cnnspec.layers.values import BOOLEAN, NON_NEGATIVE, choice
from cnnspec.shapes import Shape, format_shape

FUNCTIONS = (
    *("relu", "relu6", "leaky_relu", "prelu", "elu", "selu", "celu", "gelu", "silu", "mish", "glu"),
    *("tanh", "sigmoid", "softmax", "log_softmax", "sparsemax", "softplus", "softsign", "squareplus"),
    *("hard_sigmoid", "hard_silu", "hard_tanh", "hard_shrink", "soft_shrink", "tanh_shrink"),
    *("log_sigmoid", "sparse_plus", "sparse_sigmoid", "exponential", "threshold", "linear"),
)
ACTIVATION = choice(*FUNCTIONS, description="an activation", swish="silu", hard_swish="hard_silu")

OWNERS = {"slope": "leaky_relu", "alpha": "elu", "max": "relu", "level": "threshold", "shared": "prelu"}
"""For each option of `Activation`, the one function that takes it."""


@dataclass(frozen=True, kw_only=True)
class Activation(Layer):
    """An activation on its own. Each function is a statement: `relu`, `leaky_relu 0.1`, `softmax`."""

    word = "activation"
    keras_classes = ("Activation", "ReLU", "LeakyReLU", "ELU", "PReLU", "Softmax", "ThresholdedReLU")
    examples = (
        "input 8x8x4; relu; leaky_relu 0.1; elu 0.5; relu max=4; threshold 0.5",
        "input 8x8x4; prelu; prelu shared; glu; activation softmax",
    )

    function: str = argument(ACTIVATION, "which activation")
    slope: float | None = option(
        NON_NEGATIVE, "of `leaky_relu`; 0.2 unless given", aliases=("negative_slope",), follows="leaky_relu"
    )
    alpha: float | None = option(NON_NEGATIVE, "of `elu`; 1 unless given", follows="elu")
    max: float | None = option(NON_NEGATIVE, "the cap of `relu`", aliases=("max_value",))
    level: float | None = option(NON_NEGATIVE, "of `threshold`; 1 unless given", follows="threshold")
    shared: bool = argument(BOOLEAN, "`prelu` learns one slope a channel, not one a value", False)

    @classmethod
    def words(cls) -> Mapping[str, Fields]:
        return {cls.word: {}} | {word: {"function": ACTIVATION.convert(word)} for word in ACTIVATION.words}

    @classmethod
    def from_keras(cls, config: KerasConfig, shape: Shape) -> Fields:
        if config.kind == "Activation":
            ending = config.activation()
            return {"function": ending["activation"], "slope": ending.get("slope")}
        if config.kind == "LeakyReLU":
            return {"function": "leaky_relu", "slope": config.get("negative_slope", config.get("alpha", 0.3))}
        if config.kind == "ELU":
            return {"function": "elu", "alpha": unless(1, config.get("alpha"))}
        if config.kind == "ThresholdedReLU":
            return {"function": "threshold", "level": config.get("theta")}
        if config.kind == "Softmax":
            config.require_channel_axis(shape)
            return {"function": "softmax"}
        if config.kind == "PReLU":
            if config.initializer("alpha_initializer") not in (None, "zeros"):
                raise config.error("alpha_initializer")
            config.require("shared_axes", (), tuple(range(1, len(shape))))
            return {"function": "prelu", "shared": bool(config.get("shared_axes"))}
        if (cap := config.get("max_value")) is not None:
            return {"function": "relu6"} if cap == 6 else {"function": "relu", "max": cap}
        if slope := config.get("negative_slope"):
            return {"function": "leaky_relu", "slope": slope}
        level = config.get("threshold")
        return {"function": "threshold", "level": level} if level else {"function": "relu"}

    @property
    def kind(self) -> str:
        return self.function

    @property
    def applied_activation(self) -> str | None:
        return None if self.function == "linear" else self.function

    @property
    def is_named(self) -> bool:
        """Whether Keras can take it as a name, in `activation=`."""
        tuned = (self.slope, self.alpha, self.max) != (None, None, None)
        return not tuned and self.function not in ("prelu", "glu", "threshold")

    def validate(self) -> None:
        for name, owner in OWNERS.items():
            value = getattr(self, name)
            if value is not None and value is not False and self.function != owner:
                message = f"`{name}` belongs to `{owner}`, not to `{self.function}`"
                raise Mistake("conflict", message, help="remove it", argument=name)

    def output_shape(self, shape: Shape) -> Shape:
        if self.function in ("softmax", "log_softmax", "sparsemax") and shape[-1] == 1:
            raise Mistake(
                "softmax-one-unit",
                f"`{self.function}` over one unit gives the same output for every input",
                help="for two classes use one `sigmoid` unit, or two `softmax` units",
                argument="activation",
            )
        if self.function != "glu":
            return shape
        if shape[-1] % 2:
            message = f"`glu` halves the channels, but gets {format_shape(shape)}"
            raise Mistake("not-divisible", message, help="give it an even number", argument="activation")
        return (*shape[:-1], shape[-1] // 2)

    def weights(self, shape: Shape) -> Sequence[Weight]:
        if self.function != "prelu":
            return ()
        return [Weight("alpha", (*[1] * (len(shape) - 1), shape[-1]) if self.shared else shape)]

    def base_name(self, shape: Shape) -> str:
        return self.function

    def lower(self, shape: Shape) -> Calls:
        if self.function == "prelu":
            axes = tuple(range(1, len(shape))) if self.shared else ()
            return [Call("layers.PReLU", given(shared_axes=axes or None))]
        if self.function == "glu":
            return self._gate(shape)
        if self.is_named:
            return [Call("layers.Activation", {"activation": self.function})]
        if self.function == "leaky_relu":
            return [Call("layers.LeakyReLU", given(negative_slope=unless(0.3, self.slope)))]
        if self.function == "elu":
            return [Call("layers.ELU", given(alpha=unless(1, self.alpha)))]
        if self.function == "relu":
            return [Call("layers.ReLU", {"max_value": self.max})]
        return [Call("layers.ReLU", {"threshold": 1.0 if self.level is None else self.level})]

    def _gate(self, shape: Shape) -> Calls:
        # Keras's Activation layer does not know that `glu` halves the shape, so the gate is spelt out.
        halves = (prod(shape[:-1]), 2, shape[-1] // 2)
        half = (halves[0], 1, halves[2])
        return [
            Stage(Call("layers.Reshape", {"target_shape": halves}), halves),
            Stage(Call("layers.Cropping2D", {"cropping": ((0, 0), (0, 1))}), half),
            Stage(Call("layers.Cropping2D", {"cropping": ((0, 0), (1, 0))}), half, reads=(2,)),
            Stage(Call("layers.Activation", {"activation": "sigmoid"}), half),
            Stage(Call("layers.Multiply"), half, reads=(3, 1)),
            Call("layers.Reshape", {"target_shape": self.output_shape(shape)}),
        ]


@dataclass(frozen=True, kw_only=True)
class Activated:
    """The arguments of a statement that may end with an activation."""

    activation: str | None = argument(ACTIVATION, "applied last", None, aliases=("act",))
    slope: float | None = option(NON_NEGATIVE, "of `leaky_relu`; 0.2 unless given", follows="leaky_relu")

    @property
    def applied_activation(self) -> str | None:
        return None if self.activation == "linear" else self.activation

    @property
    def ending(self) -> Activation | None:
        """The activation as a layer of its own."""
        function = self.applied_activation
        return Activation(function=function, slope=self.slope) if function else None

    def validate(self) -> None:
        if self.slope is not None and self.activation != "leaky_relu":
            message = "only `leaky_relu` has a slope"
            raise Mistake("conflict", message, help="add `leaky_relu`, or remove it", argument="slope")
