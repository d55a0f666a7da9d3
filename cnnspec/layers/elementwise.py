"""Layers that change each value and keep the shape."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cnnspec.language.diagnostics import Mistake
from cnnspec.layers.base import Fields, Layer, spatial_rank
from cnnspec.layers.call import Call, given, unless
from cnnspec.layers.keras_config import KerasConfig
from cnnspec.layers.parameters import argument, option
from cnnspec.layers.values import BOOLEAN, NUMBER, SHARE, ValueType
from cnnspec.shapes import Shape


def _by_channel(value: Any) -> Any:
    numbers = tuple(map(NUMBER.convert, value if isinstance(value, tuple) else (value,)))
    return None if not numbers or None in numbers else numbers if len(numbers) > 1 else numbers[0]


BY_CHANNEL = ValueType("a number, or one for each channel such as `(0.5, 0.4, 0.3)`", _by_channel)


@dataclass(frozen=True)
class Dropout(Layer):
    """Zeroes a random share of the values, in training only."""

    word = "dropout"
    keras_classes = ("Dropout", "SpatialDropout", "StochasticDepth")
    examples = ("input 8x8x4; dropout 0.2; dropout 0.1 spatial; residual { conv 4 1; dropout 0.1 samples }",)

    rate: float = argument(SHARE, "the share dropped")
    spatial: bool = argument(BOOLEAN, "drop whole channels", False)
    samples: bool = argument(BOOLEAN, "drop whole samples; in a `residual`, this is stochastic depth", False)

    @classmethod
    def from_keras(cls, config: KerasConfig, shape: Shape) -> Fields:
        if config.kind == "StochasticDepth":  # That of `keras.applications.convnext`.
            return {"rate": config.get("drop_path_rate"), "samples": True}
        ones = (1,) * (len(shape) - 1)
        by_sample, by_channel = (None, *ones, 1), [(None, *ones, None), (None, *ones, shape[-1])]
        config.require("noise_shape", None, by_sample, *by_channel)
        noise = config.get("noise_shape")
        spatial = config.kind == "SpatialDropout" or bool(ones and noise and noise != by_sample)
        return {"rate": config.get("rate"), "spatial": spatial, "samples": not spatial and noise == by_sample}

    def validate(self) -> None:
        if self.spatial and self.samples:
            message = "a dropout drops either whole channels or whole samples"
            raise Mistake("conflict", message, help="keep `spatial` or `samples`", argument="samples")

    def output_shape(self, shape: Shape) -> Shape:
        if self.spatial:
            spatial_rank("dropout spatial", shape)
        return shape

    def base_name(self, shape: Shape) -> str:
        return f"spatial_dropout{len(shape) - 1}d" if self.spatial else self.word

    def lower(self, shape: Shape) -> Sequence[Call]:
        target = f"SpatialDropout{len(shape) - 1}D" if self.spatial else "Dropout"
        noise_shape = (None, *[1] * len(shape)) if self.samples else None
        return [Call(f"layers.{target}", given(rate=self.rate, noise_shape=noise_shape))]


@dataclass(frozen=True)
class Rescale(Layer):
    """Multiplies, then adds.

    A `rescale` of the input replaces the input scaling of `train`. It must be on every path from the input,
    with nothing before it but `flatten`, `reshape`, `pad`, `crop`, `resize`, `upsample`, `pool`, `dropout`
    or `concat`.
    """

    word = "rescale"
    keras_classes = ("Rescaling", "Normalization")
    keras_name = "rescaling"
    examples = (
        "input 8x8x3; rescale 1/127.5 offset=-1",
        "input 8x8x3; rescale (0.5, 0.25, 2) offset=(-1, 0, 1)",
    )

    scale: float | tuple[float, ...] = argument(BY_CHANNEL, "the factor")
    offset: float | tuple[float, ...] = option(BY_CHANNEL, "added after scaling", 0.0)

    @classmethod
    def from_keras(cls, config: KerasConfig, shape: Shape) -> Fields | None:
        if config.kind == "Rescaling":
            return {"scale": config.get("scale"), "offset": config.get("offset")}
        if config.get("mean") is None:
            return None
        means, variances = (v if type(v) is tuple else (v,) for v in map(config.get, ("mean", "variance")))
        if config.get("axis") is not None and len(means) > 1:
            config.require_channel_axis(shape)
        scales = tuple(1 / max(variance**0.5, 1e-7) for variance in variances)
        return {"scale": scales, "offset": tuple(-m * s for m, s in zip(means, scales, strict=True))}

    def output_shape(self, shape: Shape) -> Shape:
        for name, values in (("scale", self.scale), ("offset", self.offset)):
            if isinstance(values, tuple) and len(values) != shape[-1]:
                message = f"the {name} has {len(values)} numbers, but {shape[-1]} channels come in"
                raise Mistake("bad-value", message, help="give one, or one for each channel", argument=name)
        return shape

    def lower(self, shape: Shape) -> Sequence[Call]:
        scale, offset = (list(v) if isinstance(v, tuple) else v for v in (self.scale, self.offset))
        return [Call("layers.Rescaling", given(scale=scale, offset=unless(0, offset)))]
