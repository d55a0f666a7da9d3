"""The base class of the layer kinds, and the shape checks that they share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from cnnspec.language.diagnostics import Mistake
from cnnspec.layers.call import Call
from cnnspec.layers.keras_config import KerasConfig
from cnnspec.shapes import Shape, format_shape, square_picture

Fields = dict[str, Any]
"""A statement's arguments by field name, as a spec would give them. None leaves one at its default."""


class Weight(NamedTuple):
    """One weight array of a layer, as `Layer.weights` declares it.

    Args:
        name: Keras's name for it, such as `kernel`.
        shape: Its shape.
        trainable: False for one that gradients do not change, such as a moving mean.

    >>> cnnspec.parse("input 4; dense 3").layers[0].weights[0]
    Weight(name='kernel', shape=(4, 3), trainable=True)
    """

    name: str
    shape: Shape
    trainable: bool = True


class Window(NamedTuple):
    """A sliding window's size (with dilation) and stride along each axis, for the receptive field."""

    extent: Sequence[float]
    stride: Sequence[float]


class Stage(NamedTuple):
    """A call inside a layer, with its output shape. `reads` counts back: 1 is the call just before."""

    call: Call
    shape: Shape
    reads: tuple[int, ...] = (1,)


Calls = Sequence[Call | Stage]


class Layer(ABC):
    """The base class of a layer kind: a frozen dataclass whose fields are the statement's arguments.

    A subclass must have `word` and `lower`, and `register_layer` adds it to the language. Unless it says
    otherwise, it keeps its shape and has no weights. The `shape` that the methods take is that of the layer's
    input, without the batch axis. The other methods are called only with one that `output_shape` accepts.

    >>> from dataclasses import dataclass
    >>> @cnnspec.register_layer
    ... @dataclass(frozen=True)
    ... class Tile(cnnspec.Layer):
    ...     word = "tile"
    ...     times: int
    ...     def output_shape(self, shape):
    ...         return (self.times, *shape)
    ...     def lower(self, shape):
    ...         return [cnnspec.Call("layers.RepeatVector", {"n": self.times})]
    >>> cnnspec.parse("input 8; tile 3").output_shape
    (3, 8)
    """

    word: ClassVar[str]
    """The statement's first word."""
    examples: ClassVar[Sequence[str]] = ()
    """Whole specs. The reference page shows them, and a test compares each with what Keras builds."""
    leading: ClassVar[Sequence[str]] = ()
    """Fields that are written before those of a base class."""
    needs_vector: ClassVar[bool] = False
    """Whether a flatten is inserted when a feature map comes in."""
    keras_classes: ClassVar[Sequence[str]] = ()
    """The Keras layers that `from_keras` reads, without their rank: `Conv` for `Conv2D`."""
    keras_name: ClassVar[str] = ""
    """Keras's default name for the layer, if it is not `word`; `{rank}` stands for the spatial rank."""

    @classmethod
    def words(cls) -> Mapping[str, Fields]:
        """The words that start this statement, each with the fields that it fills in."""
        return {cls.word: {}}

    @classmethod
    def from_keras(cls, config: KerasConfig, shape: Shape) -> Fields | None:
        """Reads a Keras layer of one of `keras_classes`.

        Args:
            config: The layer's saved options. The import fails for one that is set but never read.
            shape: The shape of its input.

        Returns:
            This kind's fields, or None to leave the layer to another kind.
        """
        return {}

    @property
    def kind(self) -> str:
        """The word that the summary shows for this layer."""
        return self.word

    @property
    def applied_activation(self) -> str | None:
        """The function that this layer ends with, if any."""
        return None

    def validate(self) -> None:
        """Raises `Mistake` for arguments that are wrong together, whatever the input's shape."""
        return

    def output_shape(self, shape: Shape) -> Shape:
        """The output's shape for an input of `shape`. Raises `Mistake` if the layer cannot take it."""
        return shape

    def weights(self, shape: Shape) -> Sequence[Weight]:
        """The weights for an input of `shape`, in the order of Keras's `weights`."""
        return ()

    def macs(self, shape: Shape) -> int:
        """The multiply-adds for one sample of `shape`."""
        return 0

    def window(self, shape: Shape) -> Window | None:
        """The window that slides over an input of `shape`; None if each position is treated alone."""
        return None

    def base_name(self, shape: Shape) -> str:
        """The layer's name for an input of `shape`, before a number makes it unique."""
        return self.keras_name.format(rank=len(shape) - 1) or self.word

    @abstractmethod
    def lower(self, shape: Shape) -> Calls:
        """The stock Keras layers to apply in turn to an input of `shape`. A `Call` has the output's shape."""


def spatial_rank(word: str, shape: Shape) -> int:
    """The number of axes before the channels. Raises `Mistake`, naming `word`, for a vector."""
    if len(shape) == 1:
        as_map = format_shape(square_picture(shape[0]) or (shape[0], 1))
        raise Mistake(
            "needs-map",
            f"`{word}` needs a feature map, but gets a vector of {shape[0]}",
            help=f"move it before `flatten` or `dense`, or first `reshape {as_map}`",
        )
    return len(shape) - 1


def per_axis(sides: Shape, shape: Shape, argument: str) -> Shape:
    """Expands a size to one number for each of the map's axes. Raises `Mistake` if it has another rank."""
    rank = len(shape) - 1
    if len(sides) == 1:
        return sides * rank
    if len(sides) != rank:
        forgot_channels = f"; an input's last number is its channels, as in {format_shape((*shape, 1))}"
        raise Mistake(
            "rank-mismatch",
            f"the {argument} {format_shape(sides)} is {len(sides)}-D, "
            f"but the input {format_shape(shape)} is {rank}-D",
            help=f"write `{format_shape(sides[:1] * rank)}`" + forgot_channels * (len(sides) == rank + 1),
            argument=argument,
        )
    return sides
