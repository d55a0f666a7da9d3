"""Layers that join several outputs into one."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from cnnspec.language.diagnostics import Mistake
from cnnspec.layers.base import Fields, Layer
from cnnspec.layers.call import Call
from cnnspec.layers.keras_config import KerasConfig
from cnnspec.shapes import Shape, format_shape


class ShapeMismatch(Mistake):
    def __init__(self, message: str, help: str, shapes: Sequence[Shape]) -> None:
        super().__init__("shape-mismatch", message, help=help)
        self.shapes = shapes


@dataclass(frozen=True)
class Join(Layer):
    """A layer with several inputs. Its statement names outputs, so it has no fields."""

    def joined_shape(self, shapes: Sequence[Shape]) -> Shape:
        """The output's shape. Sides of 1 broadcast, as in NumPy."""
        axes = [set(sides) for sides in zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)]
        if any(len(sides - {1}) > 1 for sides in axes):
            help = "give them one shape, or use `residual { }`, which adds a projection"
            raise self._mismatch(shapes, help)
        return tuple(max(sides) for sides in reversed(axes))

    def _mismatch(self, shapes: Sequence[Shape], help: str) -> Mistake:
        distinct = list(dict.fromkeys(map(format_shape, shapes)))[:6]
        return ShapeMismatch(f"`{self.word}` cannot join {' and '.join(distinct)}", help, shapes)

    def lower(self, shape: Shape) -> Sequence[Call]:
        return [Call(f"layers.{self.keras_classes[0]}")]


class Add(Join):
    """Adds the named outputs to the current one."""

    word = "add"
    keras_classes = ("Add",)
    examples = ("input 8x8x4; conv 4 3 same as skip; conv 4 3 same relu; add skip input",)


class Multiply(Join):
    """Multiplies the current output by the named ones. A vector scales a map's channels."""

    word = "multiply"
    keras_classes = ("Multiply",)
    examples = ("input 8x8x4 as map; pool global avg; dense channels sigmoid; multiply map",)


class Concat(Join):
    """Puts the channels of the named outputs after those of the current one."""

    word = "concat"
    keras_classes = ("Concatenate",)
    keras_name = "concatenate"
    examples = ("input 8x8x4; conv 2 3 same relu; concat input",)

    @classmethod
    def from_keras(cls, config: KerasConfig, shape: Shape) -> Fields:
        config.require_channel_axis(shape)
        return {}

    def joined_shape(self, shapes: Sequence[Shape]) -> Shape:
        if len({shape[:-1] for shape in shapes}) > 1:
            raise self._mismatch(shapes, "only the channels may differ: use `same`, and equal strides")
        return (*shapes[0][:-1], sum(shape[-1] for shape in shapes))
