"""Layers that change each value and keep the shape."""

from collections.abc import Sequence
from dataclasses import dataclass

from cnnspec.layers.base import Layer, given, spatial_rank, unless
from cnnspec.layers.call import Call, Shape
from cnnspec.layers.parameters import argument, option
from cnnspec.layers.values import BOOLEAN, NUMBER, SHARE


@dataclass(frozen=True)
class Dropout(Layer):
    """Zeroes a random share of the values, in training only."""

    word = "dropout"
    examples = ("input 8x8x4; dropout 0.2; dropout 0.1 spatial",)

    rate: float = argument(SHARE, "the share dropped")
    spatial: bool = argument(BOOLEAN, "drop whole channels", False)

    def output_shape(self, shape: Shape) -> Shape:
        if self.spatial:
            spatial_rank("dropout spatial", shape)
        return shape

    def base_name(self, shape: Shape) -> str:
        return f"spatial_dropout{len(shape) - 1}d" if self.spatial else self.word

    def lower(self, shape: Shape) -> Sequence[Call]:
        target = f"SpatialDropout{len(shape) - 1}D" if self.spatial else "Dropout"
        return [Call(f"layers.{target}", {"rate": self.rate})]


@dataclass(frozen=True)
class Rescale(Layer):
    """Multiplies, then adds. A spec that has it gets no input scaling from `train`."""

    word = "rescale"
    examples = ("input 8x8x3; rescale 1/127.5 offset=-1",)

    scale: float = argument(NUMBER, "the factor")
    offset: float = option(NUMBER, "added after scaling", 0.0)

    def base_name(self, shape: Shape) -> str:
        return "rescaling"

    def lower(self, shape: Shape) -> Sequence[Call]:
        return [Call("layers.Rescaling", given(scale=self.scale, offset=unless(0, self.offset)))]
