"""A network as a graph of Keras calls: what is built, rewritten for speed, and printed as source."""

from dataclasses import dataclass

from cnnspec.layers.call import Call
from cnnspec.shapes import Shape

INPUT = "input"
"""The name by which steps read the program's input."""


@dataclass(frozen=True)
class Step:
    """One Keras layer, called `name`, applied to the outputs of earlier steps."""

    name: str
    call: Call
    inputs: tuple[str, ...]
    output_shape: Shape


@dataclass(frozen=True)
class Program:
    """Steps in running order; the last gives the output."""

    input_shape: Shape
    steps: tuple[Step, ...]
