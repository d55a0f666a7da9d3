"""A Keras constructor call as data, so that building a model and printing its source cannot drift apart."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Call:
    """`keras.<target>(**options)`, such as `Call("layers.Conv2D", {"filters": 32, "kernel_size": (3, 3)})`.

    An option is a literal, a tuple of literals, or another `Call`. Options at Keras's default are left out.
    """

    target: str
    options: Mapping[str, Any] = field(default_factory=dict)
