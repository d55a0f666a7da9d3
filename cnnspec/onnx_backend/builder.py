"""An ONNX graph under construction, and the layout of each of its tensors."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from cnnspec.data.samples import Array
from cnnspec.shapes import Shape


class Nodes:
    """Each node has one output, and is named after it."""

    def __init__(self, scope: str = "") -> None:
        self.scope = scope
        self.nodes: list[NodeProto] = []
        self.constants: dict[str, Array] = {}
        self._counts: Counter[str] = Counter()

    def _name(self, word: str) -> str:
        name = f"{self.scope}/{word}"
        self._counts[name] += 1
        return name if self._counts[name] == 1 else f"{name}_{self._counts[name]}"

    def constant(self, values: Any, dtype: Any = np.float32, word: str = "constant") -> str:
        self.constants[name := self._name(word)] = np.asarray(values, dtype)
        return name

    def integers(self, values: Any) -> str:
        return self.constant(values, np.int64)

    def add(self, operator: str, *inputs: str | float | Array, **attributes: Any) -> str:
        """An input that is not a tensor's name becomes a float32 constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        name = self._name(operator)
        self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def initializers(self, nodes: Iterable[NodeProto]) -> list[TensorProto]:
        """The constants that these nodes read."""
        read = {name for node in nodes for name in node.input}
        return [numpy_helper.from_array(v, name) for name, v in self.constants.items() if name in read]


def leading_to(output: str, nodes: Sequence[NodeProto]) -> list[NodeProto]:
    needed, live = {output}, []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            live.append(node)
    return live[::-1]


@dataclass(frozen=True)
class Value:
    """A batch. ONNX convolves with the channels first, so a map stays so for as long as it can."""

    name: str
    shape: Shape
    """As the Program has it, with the channels last."""
    channels_first: bool = False
    linear: tuple[str, str] | None = None
    """The kernel and bias that gave it, if nothing else reads it, so that a batch norm can fold into them."""
    padding: "tuple[Value, Sequence[Sequence[int]]] | None" = None
    """The value that it pads and by how much, so that a convolution can do the padding itself."""

    @property
    def rank(self) -> int:
        return len(self.shape) - 1

    @property
    def channel_axis(self) -> int:
        return 1 if self.channels_first else -1

    def like(self, name: str, shape: Shape | None = None) -> "Value":
        return Value(name, shape or self.shape, self.channels_first)

    def arranged(self, values: Any) -> Array:
        """Values that broadcast to `shape`, in this layout."""
        array = np.asarray(values)
        if not (self.channels_first and array.ndim):
            return array
        return np.moveaxis(array.reshape((1,) * (len(self.shape) - array.ndim) + array.shape), -1, 0)


class Builder(Nodes):
    def __init__(self) -> None:
        super().__init__()
        self._transposed: dict[str, Value] = {}

    def first(self, value: Value) -> Value:
        return value if value.channels_first or not value.rank else self._transpose(value)

    def last(self, value: Value) -> Value:
        return self._transpose(value) if value.channels_first else value

    def _transpose(self, value: Value) -> Value:
        if value.name not in self._transposed:
            rank = value.rank
            order = [*range(2, rank + 2), 1] if value.channels_first else [rank + 1, *range(1, rank + 1)]
            name = self.add("Transpose", value.name, perm=[0, *order])
            self._transposed[value.name] = Value(name, value.shape, not value.channels_first)
        return self._transposed[value.name]

    def reshape(self, name: str, sides: Sequence[int]) -> str:
        return self.add("Reshape", name, self.integers([-1, *sides]))

    def affine(self, value: Value, scale: Any, offset: Any) -> Value:
        """`value * scale + offset`, folded into the layer before it where that is linear."""
        scale, offset = np.asarray(scale, np.float64), np.asarray(offset, np.float64)
        if (scale == 1).all() and not offset.any():
            return value
        if value.linear and max(scale.ndim, offset.ndim) <= 1:
            kernel, bias = (self.constants[name] for name in value.linear)
            folded = kernel * scale.reshape(-1, *[1] * (kernel.ndim - 1)), bias * scale + offset
            self.constants |= {n: v.astype(np.float32) for n, v in zip(value.linear, folded, strict=True)}
            return value
        # Broadcasting along a short last axis is slow.
        value = self.first(value) if value.shape[-1] <= 4 else value
        name = value.name if (scale == 1).all() else self.add("Mul", value.name, value.arranged(scale))
        name = self.add("Add", name, value.arranged(offset)) if offset.any() else name
        return replace(value, name=name, linear=None, padding=None)
