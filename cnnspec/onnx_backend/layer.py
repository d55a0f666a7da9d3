"""One step of a Program, as the function that emits it sees it."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from cnnspec.data.samples import Array
from cnnspec.errors import ExportError
from cnnspec.ir.program import Step
from cnnspec.onnx_backend.builder import Builder, Value
from cnnspec.shapes import Shape

_FOR_TRAINING = re.compile(r".*(initializer|regularizer|constraint)|momentum|seed|trainable|name")


class UnsupportedError(ExportError):
    """A Keras layer, or one of its options, that this back end cannot emit."""


class KerasLayer:
    """It notes which options are read, since one that is passed over would change what is computed."""

    def __init__(self, step: Step, inputs: list[Value], weights: Mapping[str, Array]) -> None:
        self.kind = re.sub(r"[123]D", "", step.call.target.removeprefix("layers."))
        self.inputs, self.output_shape = inputs, step.output_shape
        self._step, self._weights = step, weights
        self._unread = {name for name in step.call.options if not _FOR_TRAINING.fullmatch(name)}

    @property
    def input(self) -> Value:
        return self.inputs[0]

    def option(self, name: str, default: Any = None) -> Any:
        self._unread.discard(name)
        value = self._step.call.options.get(name)
        return default if value is None else value

    def one_of(self, name: str, *allowed: Any) -> Any:
        """The first is Keras's default."""
        if (value := self.option(name, allowed[0])) not in allowed:
            raise self.unsupported(f"{name}={value!r}")
        return value

    def per_axis(self, name: str, default: Any = 1) -> Shape:
        value = self.option(name, default)
        return (value,) * self.input.rank if isinstance(value, int) else tuple(value)

    def weight(self, name: str) -> Array:
        return self._weights[f"{self._step.path}/{name}"]

    def ignore_options(self) -> None:
        self._unread.clear()

    def require_all_read(self) -> None:
        self.one_of("data_format", "channels_last")
        if self._unread:
            raise self.unsupported(min(self._unread))

    def unsupported(self, detail: str = "") -> UnsupportedError:
        what = self._step.call.target + f" with {detail}" * bool(detail)
        return UnsupportedError(f"cnnspec has no ONNX form of keras.{what}")


Emitter = Callable[[Builder, KerasLayer], Value]
