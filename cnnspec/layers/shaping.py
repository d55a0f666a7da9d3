"""Layers that change a shape and have no weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, ClassVar

from cnnspec.language.diagnostics import Mistake
from cnnspec.language.source import Span
from cnnspec.layers.base import Calls, Fields, Layer, Stage, Window, per_axis, spatial_rank
from cnnspec.layers.call import Call, given, unless
from cnnspec.layers.keras_config import KerasConfig, shortest
from cnnspec.layers.parameters import argument, option
from cnnspec.layers.values import NATURAL, SIZE, ValueType, choice, size
from cnnspec.layers.windows import WindowTooLarge, a_size
from cnnspec.shapes import Shape, format_shape

Sides = tuple[tuple[int, int], ...]
"""For each axis, the amounts before and after."""

MAX_RANK = 4
_MARGIN = size(0, "a size such as `1` or `0x2`")
_TARGET = size(-1, "a shape such as `28x28x1`, in which one side may be -1")
_INTERPOLATION = choice("nearest", "bilinear", "bicubic")


def _sides(value: Any) -> Shape | Sides | None:
    if isinstance(value, tuple) and value and all(isinstance(pair, tuple) for pair in value):
        pairs = tuple(map(_MARGIN.convert, value))
        return pairs if all(pair and len(pair) == 2 for pair in pairs) else None
    return _MARGIN.convert(value)  # type: ignore[no-any-return]


def reshaped(shape: Shape) -> Stage:
    return Stage(Call("layers.Reshape", {"target_shape": shape}), shape)


def check_rank(shape: Shape, span: Span | None = None) -> None:
    if len(shape) > MAX_RANK:
        help = "a shape is a vector, or one to three sides and then the channels; leave out the batch"
        message = f"{format_shape(shape)} has too many axes"
        raise Mistake("bad-value", message, span, help=help, argument="shape")


@dataclass(frozen=True)
class Flatten(Layer):
    """Lays a map out as a vector."""

    word = "flatten"
    keras_classes = ("Flatten",)
    examples = ("input 4x4x2; flatten",)

    def output_shape(self, shape: Shape) -> Shape:
        return (prod(shape),)

    def lower(self, shape: Shape) -> Sequence[Call]:
        return [Call("layers.Flatten")]


@dataclass(frozen=True)
class Reshape(Layer):
    """Gives the same values another shape."""

    word = "reshape"
    keras_classes = ("Reshape",)
    examples = ("input 784; reshape 28x28x1; reshape (-1, 28)",)

    shape: Shape = argument(_TARGET, "a side of -1 takes what is left", aliases=("target_shape",))

    @classmethod
    def from_keras(cls, config: KerasConfig, shape: Shape) -> Fields:
        config.require("newshape", None)  # That of `keras.ops.reshape`, which includes the batch.
        *sides, last = config.get("target_shape")
        # `1x1x-1` suits a vector of any width, so blocks of several widths can share the statement.
        return {"shape": (*sides, -1 if set(sides) == {1} and (last,) == shape else last)}

    def validate(self) -> None:
        check_rank(self.shape)
        if 0 in self.shape or self.shape.count(-1) > 1:
            message = f"{format_shape(self.shape)} is no shape"
            raise Mistake("bad-value", message, help=f"give {_TARGET.description}", argument="shape")

    def output_shape(self, shape: Shape) -> Shape:
        values, fixed = prod(shape), abs(prod(self.shape))
        target = tuple(values // fixed if side == -1 else side for side in self.shape)
        if prod(target) != values:
            raise Mistake(
                "reshape-mismatch",
                f"{format_shape(shape)} has {values:,} values, which do not fill {format_shape(self.shape)}",
                help=f"choose sides whose product is {values:,}",
                argument="shape",
            )
        return target

    def lower(self, shape: Shape) -> Sequence[Stage]:
        return [reshaped(self.output_shape(shape))]


@dataclass(frozen=True, kw_only=True)
class _Border(Layer):
    """What `pad` and `crop` share: an amount for each side of each axis."""

    keras_option: ClassVar[str]

    amount: Shape | Sides | None = argument(
        ValueType("`2`, `1x2` or `((0, 1), (0, 1))`", _sides),
        "for all sides, for each axis, or for each side of each axis",
        None,
        aliases=("padding", "cropping"),
    )
    before: Shape | None = option(_MARGIN, "at the start of each axis")
    after: Shape | None = option(_MARGIN, "at the end of each axis")
    top: int | None = option(NATURAL, "at the start of the last axis but one")
    bottom: int | None = option(NATURAL, "at its end")
    left: int | None = option(NATURAL, "at the start of the last axis")
    right: int | None = option(NATURAL, "at its end")

    @classmethod
    def from_keras(cls, config: KerasConfig, shape: Shape) -> Fields:
        pairs = config.get(cls.keras_option)
        pairs = (pairs,) if len(shape) == 2 else pairs
        before, after = map(shortest, zip(*pairs, strict=True))
        if before == after:
            return {"amount": before}
        return {"before": unless((0,), before), "after": unless((0,), after)}

    def validate(self) -> None:
        if all(value is None for value in vars(self).values()):
            help = f"write `{self.word} 2`, or name sides: `{self.word} bottom=1 right=1`"
            raise Mistake("missing-argument", f"`{self.word}` needs its amount", help=help)

    def sides(self, shape: Shape) -> Sides:
        rank = spatial_rank(self.word, shape)
        amount: Any = self.amount or (0,)
        if isinstance(amount[0], tuple):
            starts, ends = zip(*amount, strict=True)
        elif rank == 1 and len(amount) == 2:  # As in Keras, a pair in 1-D is the two ends.
            starts, ends = amount[:1], amount[1:]
        else:
            starts = ends = amount
        before = list(per_axis(self.before or starts, shape, "before" if self.before else "amount"))
        after = list(per_axis(self.after or ends, shape, "after" if self.after else "amount"))
        named = {"top": (before, -2), "bottom": (after, -2), "left": (before, -1), "right": (after, -1)}
        for name, (amounts, axis) in named.items():
            if (value := getattr(self, name)) is not None:
                if -axis > rank:
                    message = f"a 1-D input has no {name}"
                    raise Mistake("rank-mismatch", message, help="use `left` and `right`", argument=name)
                amounts[axis] = value
        return tuple(zip(before, after, strict=True))

    def window(self, shape: Shape) -> Window:
        ones = (1,) * (len(shape) - 1)
        return Window(ones, ones)

    def lower(self, shape: Shape) -> Sequence[Call]:
        sides = self.sides(shape)
        options = {self.keras_option: sides[0] if len(sides) == 1 else sides}
        return [Call(f"layers.{self.keras_classes[0]}{len(sides)}D", options)]


class Pad(_Border):
    """Adds zeros around a map."""

    word = "pad"
    keras_classes = ("ZeroPadding",)
    keras_name = "zero_padding{rank}d"
    keras_option = "padding"
    examples = (
        "input 8x8x3; pad 2; pad 0x2; pad bottom=1 right=1; pad ((0, 1), (2, 3))",
        "input 9x2; pad after=3",
    )

    def output_shape(self, shape: Shape) -> Shape:
        return (*(side + sum(pair) for side, pair in zip(shape, self.sides(shape), strict=False)), shape[-1])


class Crop(_Border):
    """Cuts a border off a map."""

    word = "crop"
    keras_classes = ("Cropping",)
    keras_name = "cropping{rank}d"
    keras_option = "cropping"
    examples = ("input 12x12x3; crop 2; crop top=1 left=3", "input 6x6x6x1; crop before=1 after=0x1x2")

    def output_shape(self, shape: Shape) -> Shape:
        cut = [sum(pair) for pair in self.sides(shape)]
        kept = [side - lost for side, lost in zip(shape, cut, strict=False)]
        if min(kept) < 1:
            message = f"cutting {format_shape(cut)} leaves nothing of {a_size(shape[:-1])} input"
            raise WindowTooLarge(message, "amount", None)
        return (*kept, shape[-1])


@dataclass(frozen=True, kw_only=True)
class Resize(Layer):
    """Interpolates a map to the given sides."""

    word = "resize"
    keras_classes = ("Resizing",)
    keras_name = "resizing"
    examples = ("input 8x8x3; resize 12x10", "input 9x2; resize 5 nearest", "input 4x4x4x2; resize 3x5x6")

    size: Shape = argument(SIZE, "the new sides, without channels")
    interpolation: str = argument(_INTERPOLATION, "how new values are found", "bilinear")

    @classmethod
    def from_keras(cls, config: KerasConfig, shape: Shape) -> Fields:
        if len(shape) != 3:
            raise config.error("height", "it does not get a 2-D map")
        size = config.get("height"), config.get("width")
        return {"size": size, "interpolation": config.get("interpolation")}

    def output_shape(self, shape: Shape) -> Shape:
        spatial_rank(self.word, shape)
        return (*per_axis(self.size, shape, "size"), shape[-1])

    def window(self, shape: Shape) -> Window:
        sides = self.output_shape(shape)[:-1]
        return Window([1] * len(sides), [old / new for old, new in zip(shape, sides, strict=False)])

    def _resizing(self, shape: Shape) -> Stage:
        options = given(height=shape[0], width=shape[1], interpolation=unless("bilinear", self.interpolation))
        return Stage(Call("layers.Resizing", options), shape)

    def lower(self, shape: Shape) -> Calls:
        target, channels = self.output_shape(shape), shape[-1]
        if len(shape) == 3:
            return [self._resizing(target)]
        # Keras resizes only pictures; interpolation goes axis by axis, so other ranks can pass as pictures.
        if len(shape) == 2:
            column = reshaped((shape[0], 1, channels))
            return [column, self._resizing((target[0], 1, channels)), reshaped(target)]
        rows, depth = target[0] * target[1], shape[2] * channels
        return [
            reshaped((*shape[:2], depth)),
            self._resizing((*target[:2], depth)),
            reshaped((rows, shape[2], channels)),
            self._resizing((rows, target[2], channels)),
            reshaped(target),
        ]


@dataclass(frozen=True, kw_only=True)
class Upsample(Resize):
    """Enlarges a map by a whole factor."""

    word = "upsample"
    keras_classes = ("UpSampling",)
    keras_name = "up_sampling{rank}d"
    examples = (
        "input 4x4x3; upsample 2; upsample 1x2 bilinear",
        "input 3x3x3x1; upsample 2",
        "input 5x2; upsample 3 bicubic",
    )

    size: Shape = argument(SIZE, "the factor")
    interpolation: str = argument(_INTERPOLATION, "how new values are found", "nearest")

    @classmethod
    def from_keras(cls, config: KerasConfig, shape: Shape) -> Fields:
        return {"size": config.size("size"), "interpolation": config.get("interpolation")}

    def output_shape(self, shape: Shape) -> Shape:
        *factors, channels = super().output_shape(shape)
        return (*(side * factor for side, factor in zip(shape, factors, strict=False)), channels)

    def lower(self, shape: Shape) -> Calls:
        factors = per_axis(self.size, shape, "size")
        if len(factors) != 2 and self.interpolation != "nearest":
            return super().lower(shape)
        size = factors[0] if len(factors) == 1 else factors
        options = given(size=size, interpolation=unless("nearest", self.interpolation))
        return [Call(f"layers.UpSampling{len(factors)}D", options)]
