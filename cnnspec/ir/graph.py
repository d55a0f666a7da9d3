"""The checked graph: one node for each row of the summary."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import ceil, prod
from typing import Any, NamedTuple

from cnnspec.ir.program import INPUT
from cnnspec.language.diagnostics import Mistake
from cnnspec.language.limits import MAX_LAYERS, MAX_VALUES
from cnnspec.language.source import Span
from cnnspec.layers.base import Layer, Weight, Window
from cnnspec.layers.joins import Join
from cnnspec.shapes import Shape, format_shape


class LimitPassed(Mistake):
    """Ends the whole check."""

    def __init__(self, code: str, message: str, help: str) -> None:
        super().__init__(code, message, help=help)


class Frame(NamedTuple):
    """One run of a body: a block's call, a loop, a `residual` or a `concat`."""

    keyword: str
    label: str
    span: Span
    serial: int


class View(NamedTuple):
    """In input positions along each axis: how much one position sees, and how far apart neighbours are."""

    field: tuple[float, ...]
    step: tuple[float, ...]


class Node(NamedTuple):
    name: str
    kind: str
    layer: Layer
    inputs: tuple[str, ...]
    input_shape: Shape
    """Of the first input."""
    output_shape: Shape
    weights: tuple[Weight, ...]
    params: int
    macs: int
    view: View | None
    span: Span
    argument_spans: Mapping[str, Span]
    frames: tuple[Frame, ...]
    inserted: str
    """Why the compiler added it (`flatten`, `projection`, `neck`, `grey`); empty if the spec names it."""
    frozen: bool = False
    pretrained: bool = False
    """Whether it is part of a backbone."""

    @property
    def line(self) -> int:
        return self.span.line

    @property
    def block(self) -> tuple[str, ...]:
        """The bodies that it is in, outermost first."""
        return tuple(frame.label for frame in self.frames)

    @property
    def trainable_params(self) -> int:
        return sum(prod(weight.shape) for weight in self.weights if weight.trainable)

    @property
    def receptive_field(self) -> Shape | None:
        """The input positions that one output position depends on, padding included; None means all."""
        return tuple(ceil(side - 1e-9) for side in self.view.field) if self.view else None

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "kind": self.kind,
            "inputs": list(self.inputs),
            "output_shape": list(self.output_shape),
            "params": self.params,
            "trainable_params": self.trainable_params,
            "macs": self.macs,
            "receptive_field": list(field) if (field := self.receptive_field) else None,
            "weights": [{**weight._asdict(), "shape": list(weight.shape)} for weight in self.weights],
            "file": self.span.source.name,
            "line": self.line,
            "block": list(self.block),
            "inserted": bool(self.inserted),
            "frozen": self.frozen,
        }


class Tensor(NamedTuple):
    """The input, or what a node gives."""

    name: str
    shape: Shape
    view: View | None
    step: tuple[float, ...]
    """The product of the strides so far. Unlike the view, it survives a join with a global pool."""
    parent: "Tensor | None" = None
    node: Node | None = None


class Output:
    """The value of a name given with `as`. Its tensor is None after a mistake."""

    def __init__(self, tensor: Tensor | None) -> None:
        self.tensor = tensor

    def __str__(self) -> str:
        return "an output"


def input_tensor(shape: Shape) -> Tensor:
    check_size(shape)
    ones = (1.0,) * (len(shape) - 1)
    return Tensor(INPUT, shape, View(ones, ones), ones)


def check_size(shape: Shape, params: int = 0) -> None:
    if prod(shape) > MAX_VALUES or params > MAX_VALUES:
        what = f"{params:,} parameters are" if params > MAX_VALUES else f"a shape of {format_shape(shape)} is"
        raise Mistake(
            "too-large", f"{what} too much for one layer", help=f"the limit is {MAX_VALUES:,} values"
        )


class _Facts(NamedTuple):
    shape: Shape
    weights: tuple[Weight, ...]
    params: int
    macs: int
    window: Window | None
    base_name: str


def _facts(layer: Layer, shape: Shape, output: Shape) -> _Facts:
    weights = tuple(layer.weights(shape))
    params = sum(prod(weight.shape) for weight in weights)
    check_size(output, params)
    return _Facts(output, weights, params, layer.macs(shape), layer.window(shape), layer.base_name(shape))


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.frames: list[Frame] = []
        self._counts: Counter[str] = Counter()
        self._names = {INPUT}
        self._known: dict[object, _Facts] = {}
        self._is_frozen = False

    @contextmanager
    def freezing(self, frozen: bool) -> Iterator[None]:
        before, self._is_frozen = self._is_frozen, self._is_frozen or frozen
        try:
            yield
        finally:
            self._is_frozen = before

    def take_back(self, count: int) -> list[Node]:
        """Removes the last nodes, which nothing reads yet, and frees their names."""
        taken = [self.nodes.pop() for _ in range(count)][::-1]
        for node in taken:
            self._counts[node.layer.base_name(node.input_shape)] -= 1
            self._names.remove(node.name)
        return taken

    def add(
        self,
        layer: Layer,
        inputs: Sequence[Tensor],
        span: Span,
        argument_spans: Mapping[str, Span] | None = None,
        inserted: str = "",
    ) -> Tensor:
        if len(self.nodes) >= MAX_LAYERS:
            raise LimitPassed("too-large", f"the network has over {MAX_LAYERS:,} layers", "repeat less")
        first = inputs[0]
        if isinstance(layer, Join):
            facts = _facts(layer, first.shape, layer.joined_shape([tensor.shape for tensor in inputs]))
            view = _joined_view(inputs)
            step = max(inputs, key=lambda tensor: (len(tensor.shape), prod(tensor.shape[:-1]))).step
        else:
            facts = self._recall(layer, first.shape)
            view, step = _view_after(layer, first, facts)
        shape = facts.shape
        node = Node(
            self._fresh_name(facts.base_name),
            layer.kind,
            layer,
            tuple([tensor.name for tensor in inputs]),
            first.shape,
            shape,
            tuple(w._replace(trainable=False) for w in facts.weights) if self._is_frozen else facts.weights,
            facts.params,
            facts.macs,
            view,
            span,
            argument_spans or {},
            tuple(self.frames),
            inserted,
            self._is_frozen,
        )
        self.nodes.append(node)
        return Tensor(node.name, shape, view, step, first, node)

    def _recall(self, layer: Layer, shape: Shape) -> _Facts:
        """Deep networks repeat a few layers on a few shapes, so each pair is worked out once."""
        try:
            return self._known[layer, shape]
        except KeyError:
            keep = True
        except TypeError:  # An option such as `max_norm(3)` has no hash.
            keep = False
        facts = _facts(layer, shape, tuple(layer.output_shape(shape)))
        if keep:
            self._known[layer, shape] = facts
        return facts

    def _fresh_name(self, base: str) -> str:
        while True:
            count = self._counts[base]
            self._counts[base] += 1
            if (name := f"{base}_{count}" if count else base) not in self._names:
                self._names.add(name)
                return name

    def leading_to(self, output: Tensor) -> list[Node]:
        needed, live = {output.name}, []
        for node in reversed(self.nodes):
            if node.name in needed:
                needed.update(node.inputs)
                live.append(node)
        return live[::-1]


def _view_after(layer: Layer, source: Tensor, facts: _Facts) -> tuple[View | None, tuple[float, ...]]:
    shape, window = facts.shape, facts.window
    view, ones = source.view, (1.0,) * (len(shape) - 1)
    if window and len(shape) == len(source.shape):
        step = tuple(
            [min(old * new, MAX_VALUES) for old, new in zip(source.step, window.stride, strict=True)]
        )
        if not view:
            return None, step
        field = [
            seen + (extent - 1) * gap
            for seen, extent, gap in zip(view.field, window.extent, view.step, strict=True)
        ]
        return View(tuple(field), step), step
    if shape[:-1] == source.shape[:-1]:
        return (None if layer.needs_vector else view), source.step
    # Positions were laid out anew. If no window came before, the new layout counts as the input's.
    untouched = view is not None and not window and set(view.field) <= {1.0} and ones
    return (View(ones, ones) if untouched else None), ones


def _joined_view(inputs: Sequence[Tensor]) -> View | None:
    views = [tensor.view for tensor in inputs if tensor.view]
    if len(views) < len(inputs) or len({len(view.field) for view in views}) > 1:
        return None
    return View(tuple(map(max, zip(*(view.field for view in views), strict=True))), views[0].step)
