"""A Keras layer's saved options. Reads are recorded, so that an option that no kind reads is an error."""

import re
import struct
from collections.abc import Mapping
from typing import Any

from cnnspec.layers.values import Applied
from cnnspec.layers.weight_options import CONSTRAINTS, INITIALIZERS
from cnnspec.shapes import Shape

_GENERAL_OPTIONS = {"name", "trainable", "dtype", "autocast", "batch_input_shape", "input_shape"}
# Keras's defaults that are not falsy, for options that a kind may leave unread.
_DEFAULTS = {
    "data_format": "channels_last",
    "groups": 1,
    "renorm_momentum": 0.99,
    "fill_mode": "constant",
    "bounding_box_format": "xyxy",
}
_NAMED_SCALINGS: dict[tuple[Any, ...], str] = {
    (scale, mode, distribution): f"{author}_{ending}"
    for author, scale, mode in (("glorot", 1, "fan_avg"), ("he", 2, "fan_in"), ("lecun", 1, "fan_in"))
    for ending, distribution in (("uniform", "uniform"), ("normal", "truncated_normal"))
}


class Inexpressible(Exception):
    """An option of a Keras layer that the language cannot express."""


def as_written(value: Any) -> Any:
    """Lists as tuples, and Keras 2's float32 numbers (0.10000000149) as their authors typed them."""
    if isinstance(value, list | tuple):
        return tuple(map(as_written, value))
    if isinstance(value, dict) and value.get("class_name") in ("__tuple__", "__numpy__", "__tensor__"):
        return as_written(value["items"] if "items" in value else value["config"]["value"])
    if isinstance(value, dict) and value.get("type") == "ndarray":  # Keras 2.2 saves `ReLU(6)` so.
        return as_written(value["value"])
    if isinstance(value, float) and abs(value) < 1e38:
        short = float(f"{value:.6g}")
        rounded = struct.unpack("f", struct.pack("f", short))[0] == value
        return short if rounded or abs(short - value) < 1e-15 * abs(value) else value
    return value


class KerasConfig:
    def __init__(self, class_name: str, options: Mapping[str, Any], from_keras_2: bool = False) -> None:
        self.kind = re.sub("[123]D(?=$|Transpose$)", "", class_name)
        """The class without its rank, such as `Conv` for `Conv2D`."""
        self.from_keras_2 = from_keras_2
        self.had_seed = False
        self._options = options
        self._read = set(_GENERAL_OPTIONS)

    def get(self, key: str, default: Any = None) -> Any:
        self._read.add(key)
        value = self._options.get(key)
        return default if value is None else as_written(value)

    def size(self, key: str) -> Shape | None:
        """The option as a size, in which one number stands for equal sides."""
        sides = self.get(key)
        return sides and shortest(sides if isinstance(sides, tuple) else (sides,))

    def error(self, key: str, reason: str = "") -> Inexpressible:
        value = as_written(self._options.get(key))
        shown = f"{value.get('class_name', '')}({value.get('config', '')})" if type(value) is dict else value
        return Inexpressible(f"its {key}={str(shown)[:80]} cannot be expressed{reason and '; '}{reason}")

    def require(self, key: str, *allowed: Any) -> None:
        """Raises `Inexpressible` unless the option has an allowed value. The first is Keras's default."""
        if self.get(key, allowed[0]) not in allowed:
            raise self.error(key)

    def require_channel_axis(self, shape: Shape) -> None:
        # `get` takes None for the default, but to a softmax it means all axes at once.
        if self._options.get("axis", -1) is None:
            raise self.error("axis")
        self.require("axis", -1, (-1,), len(shape), (len(shape),))

    def require_all_read(self) -> None:
        self.had_seed |= self.get("seed") is not None
        for key, value in self._options.items():
            if value and key not in self._read and _DEFAULTS.get(key) != value:
                raise self.error(key)

    def activation(self) -> dict[str, Any]:
        """The `activation` and `slope` of a statement that ends with one."""
        name = self.get("activation", "linear")
        layer = name["class_name"] if isinstance(name, dict) and is_stock(name) else None
        if layer == "LeakyReLU":
            slope = name["config"].get("negative_slope", name["config"].get("alpha"))
            return {"activation": "leaky_relu", "slope": as_written(slope)}
        if layer == "ReLU" and name["config"].get("max_value") is None:
            name = name if name["config"].get("negative_slope") or name["config"].get("threshold") else "relu"
        if self.from_keras_2 and name == "hard_sigmoid":
            raise self.error("activation", "Keras 3's function of that name has another slope")
        if not isinstance(name, str) or name in ("glu", "threshold", "prelu"):
            raise self.error("activation")
        return {"activation": name}

    def _object(self, key: str) -> tuple[str, dict[str, Any]]:
        """The class and options of an initializer, regularizer or constraint."""
        saved = self.get(key)
        if not (isinstance(saved, dict) and isinstance(saved["config"], dict) and is_stock(saved)):
            raise self.error(key)
        options = {name: as_written(value) for name, value in saved["config"].items() if value is not None}
        self.had_seed |= options.pop("seed", None) is not None
        options.pop("dtype", None)
        return saved["class_name"], options

    def _named(self, key: str, table: Mapping[str, tuple[str, Mapping[str, Any]]]) -> Any:
        if not isinstance(self.get(key), dict):
            return self.get(key)
        target, options = self._object(key)
        if options.get("distribution") == "normal":  # Keras's older name for it.
            options["distribution"] = "truncated_normal"
        scaling = (options.get("scale"), options.get("mode"), options.get("distribution"))
        if target == "VarianceScaling" and len(options) == 3 and scaling in _NAMED_SCALINGS:
            return _NAMED_SCALINGS[scaling]
        for name, (known, types) in table.items():
            if known == target and options.keys() <= types.keys():
                return Applied(name, (), options) if options else name
        raise self.error(key)

    def initializer(self, key: str) -> Any:
        return self._named(key, INITIALIZERS)

    def constraint(self, key: str) -> Any:
        return self._named(key, CONSTRAINTS)

    def penalties(self, key: str, prefix: str = "") -> dict[str, float]:
        if self.get(key) is None:
            return {}
        target, options = self._object(key)
        if target not in ("L1", "L2", "L1L2"):
            raise self.error(key)
        return {prefix + norm: options[norm] for norm in ("l1", "l2") if options.get(norm)}


def shortest(sides: tuple[Any, ...]) -> tuple[Any, ...]:
    """Equal sides as one number: `(3, 3)` as `(3,)`."""
    return sides[:1] if len(set(sides)) == 1 else sides


def is_stock(saved: Mapping[str, Any]) -> bool:
    """Whether the class is Keras's own. Its name cannot tell, since a user's class may have the same."""
    return (saved.get("module") or "keras").partition(".")[0] in ("keras", "tf_keras", "tensorflow")
