"""Layers that join several outputs into one."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, ClassVar

from cnnspec.language.diagnostics import Mistake
from cnnspec.layers.base import Fields, Layer
from cnnspec.layers.call import Call
from cnnspec.shapes import Shape, format_shape

if TYPE_CHECKING:
    from cnnspec.layers.keras_config import KerasConfig


class Join(Layer):
    """Takes outputs, not arguments, so it has no fields. Unless it overrides this, sides of 1 broadcast."""

    target: ClassVar[str]

    def joined_shape(self, shapes: Sequence[Shape]) -> Shape:
        axes = [set(sides) for sides in zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)]
        if any(len(sides - {1}) > 1 for sides in axes):
            raise self._mismatch(
                shapes, "give them one shape, or use `residual { }`, which adds a projection"
            )
        return tuple(max(sides) for sides in reversed(axes))

    def _mismatch(self, shapes: Sequence[Shape], help: str) -> Mistake:
        distinct = list(dict.fromkeys(map(format_shape, shapes)))[:6]
        return Mistake("shape-mismatch", f"`{self.word}` cannot join {' and '.join(distinct)}", help=help)

    def base_name(self, shape: Shape) -> str:
        return self.target.lower()

    def lower(self, shape: Shape) -> Sequence[Call]:
        return [Call(f"layers.{self.target}")]

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other)

    def __hash__(self) -> int:
        return hash(self.word)


class Add(Join):
    """Adds the named outputs to the current one."""

    word = "add"
    keras_classes = ("Add",)
    target = "Add"
    examples = ("input 8x8x4; conv 4 3 same as skip; conv 4 3 same relu; add skip input",)


class Multiply(Join):
    """Multiplies the current output by the named ones. A vector scales a map's channels."""

    word = "multiply"
    keras_classes = ("Multiply",)
    target = "Multiply"
    examples = ("input 8x8x4 as map; pool global avg; dense channels sigmoid; multiply map",)


class Concat(Join):
    """Puts the channels of the named outputs after those of the current one."""

    word = "concat"
    keras_classes = ("Concatenate",)
    target = "Concatenate"
    examples = ("input 8x8x4; conv 2 3 same relu; concat input",)

    @classmethod
    def from_keras(cls, config: "KerasConfig", shape: Shape) -> Fields:
        config.require_channel_axis(shape)
        return {}

    def joined_shape(self, shapes: Sequence[Shape]) -> Shape:
        if len({shape[:-1] for shape in shapes}) > 1:
            raise self._mismatch(shapes, "only the channels may differ: use `same`, and equal strides")
        return (*shapes[0][:-1], sum(shape[-1] for shape in shapes))
