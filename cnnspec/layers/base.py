"""What every layer kind tells the compiler."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from cnnspec.language.diagnostics import Mistake
from cnnspec.layers.call import Call
from cnnspec.shapes import Shape, format_shape, square_picture

if TYPE_CHECKING:
    from cnnspec.layers.keras_config import KerasConfig

Fields = dict[str, Any]
"""A statement's arguments by field name, as a spec would give them. None leaves one at its default."""


class Weight(NamedTuple):
    name: str
    shape: Shape
    trainable: bool = True


class Window(NamedTuple):
    """How far one output position sees along each axis, and how far its neighbour's view is moved."""

    extent: Sequence[float]
    stride: Sequence[float]


class Stage(NamedTuple):
    """A call whose output has a shape of its own. `reads` counts back: 1 is the call just before."""

    call: Call
    shape: Shape
    reads: tuple[int, ...] = (1,)


class Layer(ABC):
    """A layer kind: a frozen dataclass whose fields are the statement's arguments.

    Every method takes the incoming shape, and the others are called only if `output_shape` accepts it.
    """

    word: ClassVar[str]
    """The statement's first word."""
    examples: ClassVar[Sequence[str]] = ()
    """Whole specs, shown in the reference and each held against Keras by the contract test."""
    leading: ClassVar[Sequence[str]] = ()
    """Fields that are written before those of a base class."""
    needs_vector: ClassVar[bool] = False
    """Whether a flatten is inserted when a feature map comes in."""
    keras_classes: ClassVar[Sequence[str]] = ()
    """The Keras layers that `from_keras` reads, without their rank: `Conv` for `Conv2D`."""

    @classmethod
    def words(cls) -> Mapping[str, Mapping[str, Any]]:
        """The words that start this statement, each with the fields that it fills in."""
        return {cls.word: {}}

    @classmethod
    def from_keras(cls, config: "KerasConfig", shape: Shape) -> Fields | None:
        """The way back from a Keras layer; None leaves it to another kind. An unread option is an error."""
        return {}

    @property
    def kind(self) -> str:
        return self.word

    @property
    def applied_activation(self) -> str | None:
        """The function that this layer ends with, if any."""
        return None

    def validate(self) -> None:
        """Raises `Mistake` for arguments that are wrong together, whatever comes in."""
        return

    def output_shape(self, shape: Shape) -> Shape:
        """Raises `Mistake` if the layer cannot take this shape."""
        return shape

    def weights(self, shape: Shape) -> Sequence[Weight]:
        """In the order of Keras's `weights`."""
        return ()

    def macs(self, shape: Shape) -> int:
        """Multiply-adds for one sample."""
        return 0

    def window(self, shape: Shape) -> Window | None:
        """None for a layer that treats each position alone."""
        return None

    def base_name(self, shape: Shape) -> str:
        """What Keras would call the layer."""
        return self.word

    @abstractmethod
    def lower(self, shape: Shape) -> Sequence[Call | Stage]:
        """Stock Keras layers to apply in turn. A plain `Call` gives the layer's output shape."""


def given(**options: Any) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def unless(default: Any, value: Any) -> Any:
    """None for a value at Keras's default, so that `given` leaves it out."""
    return None if value == default else value


def spatial_rank(word: str, shape: Shape) -> int:
    if len(shape) == 1:
        as_map = format_shape(square_picture(shape[0]) or (shape[0], 1))
        raise Mistake(
            "needs-map",
            f"`{word}` needs a feature map, but gets a vector of {shape[0]}",
            help=f"move it before `flatten` or `dense`, or first `reshape {as_map}`",
        )
    return len(shape) - 1


def per_axis(sides: Shape, shape: Shape, argument: str) -> Shape:
    """A size with one number for each of the map's axes."""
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
