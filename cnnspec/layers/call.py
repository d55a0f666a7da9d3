"""A Keras constructor call as data, so that building a model and printing its source cannot drift apart."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Call:
    """A call of a Keras constructor, `keras.<target>(**options)`. `Layer.lower` returns these.

    Args:
        target: The class's path under `keras`, such as `layers.Conv2D`.
        options: Its keyword arguments. Each is a literal, a tuple of literals, or another `Call`.

    >>> penalty = cnnspec.Call("regularizers.L2", {"l2": 1e-4})
    >>> call = cnnspec.Call("layers.Dense", {"units": 10, "kernel_regularizer": penalty})
    >>> call.target, call.options["units"]
    ('layers.Dense', 10)
    """

    target: str
    options: Mapping[str, Any] = field(default_factory=dict)


def given(**options: Any) -> dict[str, Any]:
    """The options that are not None."""
    return {key: value for key, value in options.items() if value is not None}


def unless(default: Any, value: Any) -> Any:
    """The value, or None if it is Keras's default, so that `given` leaves it out."""
    return None if value == default else value
