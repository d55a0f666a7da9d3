"""The layer kinds by the words that start their statements."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from inspect import isabstract
from typing import NamedTuple, TypeVar

from cnnspec.errors import UsageError
from cnnspec.layers.activations import Activation
from cnnspec.layers.base import Fields, Layer
from cnnspec.layers.convolution import Conv, DepthwiseConv, SeparableConv, TransposedConv
from cnnspec.layers.elementwise import Dropout, Rescale
from cnnspec.layers.joins import Add, Concat, Multiply
from cnnspec.layers.layer_scale import LayerScale
from cnnspec.layers.linear import Dense
from cnnspec.layers.normalization import BatchNorm, GroupNorm, LayerNorm, Normalize
from cnnspec.layers.parameters import signature_of
from cnnspec.layers.pooling import Pool
from cnnspec.layers.shaping import Crop, Flatten, Pad, Reshape, Resize, Upsample

STRUCTURE_WORDS = (
    *("input", "let", "repeat", "for", "block", "use", "residual", "branch"),
    *("as", "from", "assert", "augment", "train", "backbone", "frozen"),
)
YIELDING_WORDS = ("backbone", "frozen", "layerscale", "tconv")
"""A user's own block, constant or layer kind may have one of these names, and then wins."""
BUILT_IN: tuple[type[Layer], ...] = (
    *(Conv, SeparableConv, DepthwiseConv, Pool, Dense, Flatten, Reshape, Pad, Crop, Resize, Upsample),
    *(Dropout, BatchNorm, LayerNorm, GroupNorm, Normalize, Activation, Rescale, Add, Multiply, Concat),
    *(LayerScale, TransposedConv),
)

Kind = TypeVar("Kind", bound=type[Layer])


class Entry(NamedTuple):
    """What a word stands for: a kind, and the fields that the word fills in (`relu` sets `function`)."""

    kind: type[Layer]
    preset: Fields


def _entries(kind: type[Layer]) -> dict[str, Entry]:
    return {word: Entry(kind, preset) for word, preset in kind.words().items()}


_built_in = {word: entry for kind in BUILT_IN for word, entry in _entries(kind).items()}
_layers = _built_in


def built_in_words() -> Mapping[str, Entry]:
    return _built_in


def is_reserved(word: str) -> bool:
    """Whether no block can have this name."""
    is_own = _layers.get(word) is not _built_in.get(word)
    return is_own or ((word in _built_in or word in STRUCTURE_WORDS) and word not in YIELDING_WORDS)


def layer_words() -> Mapping[str, Entry]:
    """The layer kinds by word. It is a snapshot, which later registrations do not change."""
    return _layers


def register_layer(kind: Kind) -> Kind:
    """Adds a layer kind for the whole process; works as a class decorator.

    Registering a word again replaces the earlier kind, as when a notebook cell is run twice.

    Args:
        kind: A frozen dataclass that derives from `Layer`. Each field is an `int`, `float`, `bool`, `str` or
            `tuple[int, ...]`. A spec gives one without a default by position, and any other as `name=value`.

    Returns:
        `kind`, unchanged.

    Raises:
        UsageError: It is no dataclass, it lacks `word` or `lower`, or its word is built in or not lower case.
        TypeError: A field has another type.

    >>> from dataclasses import dataclass
    >>> @cnnspec.register_layer
    ... @dataclass(frozen=True)
    ... class Noise(cnnspec.Layer):
    ...     word = "noise"
    ...     stddev: float
    ...     def lower(self, shape):
    ...         return [cnnspec.Call("layers.GaussianNoise", {"stddev": self.stddev})]
    >>> cnnspec.parse("noise 0.1; dense 10").layers[0].layer
    Noise(stddev=0.1)
    """
    global _layers
    if isabstract(kind) or not hasattr(kind, "word"):
        raise UsageError(f"{kind.__name__} must have a `word` and a `lower` method")
    if not is_dataclass(kind):
        raise UsageError(f"{kind.__name__} must be a dataclass: its fields are the statement's arguments")
    signature_of(kind)
    entries = _entries(kind)
    for word in entries:
        is_taken = (word in _built_in or word in STRUCTURE_WORDS) and word not in YIELDING_WORDS
        if is_taken or not word.isidentifier() or word != word.lower():
            advice = "choose a lower-case word that cnnspec does not use"
            raise UsageError(f"`{word}` cannot name a layer: {advice}")
    _layers = _layers | entries
    return kind
