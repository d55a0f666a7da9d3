"""Each Keras layer as the layer kind that reads it."""

from typing import Any, NamedTuple

from cnnspec.importing.augmentation import AUGMENTATIONS, augment_lines
from cnnspec.importing.keras_graph import INPUT, KerasGraph, LayerCall
from cnnspec.importing.sources import ModelError
from cnnspec.language.diagnostics import Mistake
from cnnspec.layers.base import Fields, Layer
from cnnspec.layers.joins import Join
from cnnspec.layers.keras_config import Inexpressible, KerasConfig
from cnnspec.layers.parameters import signature_of
from cnnspec.layers.registry import layer_words
from cnnspec.layers.shaping import check_rank
from cnnspec.layers.values import SIZE
from cnnspec.shapes import Shape, format_shape

_MOST_PROBLEMS = 12


class ImportedLayer(NamedTuple):
    layer: Layer
    inputs: tuple[int, ...]
    """Places in the list of operations, or INPUT."""
    owners: tuple[tuple[str, ...], ...] = ()
    """The paths of the Keras layers that hold its weights."""


class Translation:
    """Raises ModelError, which names all that it can of what cannot be expressed."""

    def __init__(self, graph: KerasGraph, input_shape: Shape | None, weights_only: bool = False) -> None:
        self.input_shape = _input_shape(graph, input_shape)
        self.operations: list[ImportedLayer] = []
        self.augment: dict[str, str] = {}
        self.notes: dict[str, None] = {}
        """What the spec does otherwise than the model, without changing its outputs."""
        self._graph, self._weights_only = graph, weights_only
        self._kinds = list(dict.fromkeys(entry.kind for entry in layer_words().values()))
        self._shapes = {INPUT: self.input_shape}
        self._owners: set[tuple[str, ...]] = set()
        places, problems = {INPUT: INPUT}, []
        for index, call in enumerate(graph.calls):
            config = KerasConfig(call.class_name, call.options, graph.from_keras_2)
            try:
                kinds = self._kinds_for(call, config)
                if all(source in places for source in call.inputs):
                    places[index] = self._add(call, config, kinds, tuple(places[i] for i in call.inputs))
                    self._check_the_rest(call, config)
            except (Inexpressible, Mistake) as problem:
                problems.append(f"{call.title}: {getattr(problem, 'message', problem)}")
        if problems:
            more = [f"and {len(problems) - _MOST_PROBLEMS} more"] * (len(problems) > _MOST_PROBLEMS)
            raise ModelError("no spec can say all of this model:", *problems[:_MOST_PROBLEMS], *more)
        self.output = places[graph.output]
        if self.output == INPUT:
            raise ModelError("the model has no layers")

    def _kinds_for(self, call: LayerCall, config: KerasConfig) -> list[type[Layer]]:
        kinds = [kind for kind in self._kinds if config.kind in kind.keras_classes]
        if call.class_name == "Lambda":
            raise Inexpressible("it holds Python code, which is never run")
        if not kinds and config.kind not in (*AUGMENTATIONS, "Identity"):
            raise Inexpressible("the language has no such layer")
        if call.problem:
            raise Inexpressible(call.problem)
        config.require("data_format", "channels_last")
        return kinds

    def _add(
        self, call: LayerCall, config: KerasConfig, kinds: list[type[Layer]], inputs: tuple[int, ...]
    ) -> int:
        shapes = [self._shapes[source] for source in inputs]
        if config.kind in AUGMENTATIONS:
            self._augmentation(call, config, inputs[0])
        if not kinds:
            return inputs[0]
        for kind in kinds:
            if (fields := kind.from_keras(config, shapes[0])) is not None:
                break
        else:
            raise Inexpressible("the language has no such layer")
        layer, weights = _made(kind, fields), False
        if isinstance(layer, Join):
            if len(inputs) == 1:
                return inputs[0]
            shape = layer.joined_shape(shapes)
        elif len(inputs) > 1:
            raise Inexpressible("it is called with more than one tensor")
        else:
            shape, weights = layer.output_shape(shapes[0]), bool(layer.weights(shapes[0]))
        if weights:
            self._claim_weights(call, layer)
        self._shapes[len(self.operations)] = shape
        self.operations.append(ImportedLayer(layer, inputs, (call.path,) * weights))
        return len(self.operations) - 1

    def _claim_weights(self, call: LayerCall, layer: Layer) -> None:
        if call.path in self._owners:
            raise Inexpressible("it is called more than once, and a spec shares no weights")
        self._owners.add(call.path)
        if layer.kind == "normalize":
            self.notes["`normalize` changes nothing until its mean and variance are copied in."] = None
        elif not (call.options.get("trainable", True) or self._weights_only):
            raise Inexpressible("its trainable=False cannot be expressed; set `model.trainable = True` first")

    def _augmentation(self, call: LayerCall, config: KerasConfig, source: int) -> None:
        if any(operation.layer.kind not in ("rescale", "resize") for operation in self.operations):
            raise Inexpressible("`augment { }` works on the input, and this comes after other layers")
        if sum(min(other.inputs) <= call.inputs[0] for other in self._graph.calls) > call.inputs[0] + 2:
            raise Inexpressible("`augment { }` works on the whole input, and this is on one of several paths")
        lines = augment_lines(config, self._shapes[source], self.input_shape)
        if lines.keys() & self.augment.keys():
            raise Inexpressible("`augment { }` makes each kind of change once")
        self.augment |= lines
        self.notes["`augment` stands for the random layers, with the same ranges."] = None

    def _check_the_rest(self, call: LayerCall, config: KerasConfig) -> None:
        config.refuse_unread()
        if config.had_seed:
            self.notes["The layers' own seeds are left out: `train { seed N }` seeds them all."] = None
        policy: Any = call.options.get("dtype") or "float32"
        name = str(policy["config"].get("name") if isinstance(policy, dict) else policy)
        if name.startswith("mixed_"):
            self.notes["The model has mixed precision, which is `train { precision mixed }` here."] = None
        elif name != "float32":
            raise Inexpressible(f"its dtype={name} cannot be expressed; a spec's layers are float32")


def _made(kind: Any, fields: Fields) -> Layer:
    """The values go through the same checks as a spec's."""
    parameters = {} if issubclass(kind, Join) else {p.name: p for p in signature_of(kind).parameters}
    layer: Layer = kind(
        **{
            name: parameters[name].type.read(value, parameters[name].spelling)
            for name, value in fields.items()
            if value is not None
        }
    )
    layer.validate()
    return layer


def _input_shape(graph: KerasGraph, given: Shape | None) -> Shape:
    saved = graph.input_shape
    shape: Shape | None = given or SIZE.convert(saved)
    if shape is None:
        has = f"the input {format_shape(saved).replace('None', '?')}" if saved else "no input shape"
        raise ModelError(f"the model has {has}; give the whole shape, as in `--input 224x224x3`")
    if saved and (
        len(saved) != len(shape) or any(a not in (None, b) for a, b in zip(saved, shape, strict=True))
    ):
        raise ModelError(
            f"the model's input is {format_shape(saved).replace('None', '?')}, not {format_shape(shape)}"
        )
    try:
        check_rank(shape)
    except Mistake as mistake:
        raise ModelError(f"the input {mistake.message}") from None
    return shape
