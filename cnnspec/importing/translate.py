"""Turns each Keras layer into a layer of the language, through the `from_keras` of its kind."""

from typing import Any, NamedTuple

from cnnspec.importing.augmentation import AUGMENTATIONS, augment_statement
from cnnspec.importing.keras_graph import INPUT, KerasGraph, LayerCall
from cnnspec.importing.sources import ModelError
from cnnspec.language.diagnostics import Mistake
from cnnspec.layers.base import Fields, Layer
from cnnspec.layers.call import given
from cnnspec.layers.elementwise import Dropout
from cnnspec.layers.joins import Join
from cnnspec.layers.keras_config import Inexpressible, KerasConfig
from cnnspec.layers.parameters import signature_of
from cnnspec.layers.registry import layer_words
from cnnspec.layers.shaping import check_rank
from cnnspec.layers.values import SIZE
from cnnspec.shapes import Shape, format_shape

_MOST_ERRORS = 12
_ONLY_IN_TRAINING = (*AUGMENTATIONS, *Dropout.keras_classes)


class ImportedLayer(NamedTuple):
    layer: Layer
    inputs: tuple[int, ...]
    """Indices in the list of imported layers, or INPUT."""
    shape: Shape
    """The shape of its first input."""
    frozen: bool = False

    @property
    def learns(self) -> bool:
        """Whether it has weights that training changes, unless it is frozen."""
        return any(weight.trainable for weight in self.layer.weights(self.shape))


class Translation:
    """A Keras graph as layers of the language. Raises ModelError, listing what cannot be expressed."""

    def __init__(self, graph: KerasGraph, input_shape: Shape | None) -> None:
        self.input_shape = _input_shape(graph, input_shape)
        self.layers: list[ImportedLayer] = []
        self.augment: dict[str, str] = {}
        self.notes: dict[str, None] = {}
        """An ordered set of remarks on where the spec differs from the model, with equal outputs."""
        self._graph = graph
        self._kinds = list(dict.fromkeys(entry.kind for entry in layer_words().values()))
        self._shapes = {INPUT: self.input_shape}
        self._owners: set[tuple[str, ...]] = set()
        indices, errors = {INPUT: INPUT}, []
        for index, call in enumerate(graph.calls):
            config = KerasConfig(call.class_name, call.options, graph.from_keras_2)
            try:
                kinds = self._kinds_for(call, config)
                if all(source in indices for source in call.inputs):
                    if call.inference and config.kind in _ONLY_IN_TRAINING:
                        self.notes["Random layers that are called with `training=False` are left out."] = None
                        indices[index] = indices[call.inputs[0]]
                        continue
                    indices[index] = self._add(call, config, kinds, tuple(indices[i] for i in call.inputs))
                    self._check_the_rest(call, config)
            except (Inexpressible, Mistake) as error:
                errors.append(f"{call.title}: {error}")
        if errors:
            more = [f"and {len(errors) - _MOST_ERRORS} more"] * (len(errors) > _MOST_ERRORS)
            raise ModelError("no spec can say all of this model:", *errors[:_MOST_ERRORS], *more)
        self.output = indices[graph.output]
        if self.output == INPUT:
            raise ModelError("the model has no layers")

    def _kinds_for(self, call: LayerCall, config: KerasConfig) -> list[type[Layer]]:
        kinds = [kind for kind in self._kinds if config.kind in kind.keras_classes]
        if call.class_name == "Lambda":
            raise Inexpressible("it holds Python code, which is never run")
        if not kinds and config.kind not in (*AUGMENTATIONS, "Identity"):
            raise Inexpressible("the language has no such layer")
        if call.error:
            raise Inexpressible(call.error)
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
        layer, weights = _build(kind, fields), False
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
        self._shapes[len(self.layers)] = shape
        self.layers.append(ImportedLayer(layer, inputs, shapes[0], call.frozen))
        return len(self.layers) - 1

    def _claim_weights(self, call: LayerCall, layer: Layer) -> None:
        if call.path in self._owners:
            raise Inexpressible("it is called more than once, and a spec shares no weights")
        self._owners.add(call.path)
        if layer.kind == "normalize":
            self.notes["`normalize` changes nothing until its mean and variance are copied in."] = None
        elif call.frozen:
            self.notes["`frozen` layers do not train, so they need the model's weights."] = None
        elif call.inference and layer.kind == "batchnorm":
            self.notes[
                "Unlike with `training=False`, a batch norm that trains also updates its statistics here."
            ] = None

    def _augmentation(self, call: LayerCall, config: KerasConfig, source: int) -> None:
        if any(imported.layer.kind not in ("rescale", "resize") for imported in self.layers):
            raise Inexpressible("`augment { }` works on the input, and this comes after other layers")
        # In a chain, only the calls up to this one read the input or a call before this one.
        if sum(min(other.inputs) <= call.inputs[0] for other in self._graph.calls) > call.inputs[0] + 2:
            raise Inexpressible("`augment { }` works on the whole input, and this is on one of several paths")
        if len(self._shapes[source]) != 3:
            raise Inexpressible("it does not get a 2-D map")
        statement = augment_statement(config, self.input_shape)
        if (word := statement.split()[0]) in self.augment:
            raise Inexpressible("`augment { }` makes each kind of change once")
        self.augment[word] = statement
        self.notes["`augment` stands for the random layers, with the same ranges."] = None

    def _check_the_rest(self, call: LayerCall, config: KerasConfig) -> None:
        config.require_all_read()
        if config.had_seed:
            self.notes["The layers' own seeds are left out: `train { seed N }` seeds them all."] = None
        policy: Any = call.options.get("dtype") or "float32"
        name = str(policy["config"].get("name") if isinstance(policy, dict) else policy)
        if name.startswith("mixed_"):
            self.notes["The model has mixed precision, which is `train { precision mixed }` here."] = None
        elif name != "float32":
            raise Inexpressible(f"its dtype={name} cannot be expressed; a spec's layers are float32")


def _build(kind: Any, fields: Fields) -> Layer:
    """Builds the layer. Its fields go through the same checks as a spec's arguments."""
    parameters, values = {p.name: p for p in signature_of(kind).parameters}, {}
    for name, value in given(**fields).items():
        values[name] = parameters[name].type.read(value, parameters[name].spelling)
    layer: Layer = kind(**values)
    layer.validate()
    return layer


def _input_shape(graph: KerasGraph, requested: Shape | None) -> Shape:
    saved = graph.input_shape or ()
    shown = format_shape(saved).replace("None", "?")
    shape: Shape | None = requested or SIZE.convert(saved)
    if shape is None:
        has = f"the input {shown}" if saved else "no input shape"
        raise ModelError(f"the model has {has}; give the whole shape, as in `--input 224x224x3`")
    sides_differ = any(side not in (None, wanted) for side, wanted in zip(saved, shape, strict=False))
    if saved and (len(saved) != len(shape) or sides_differ):
        raise ModelError(f"the model's input is {shown}, not {format_shape(shape)}")
    try:
        check_rank(shape)
    except Mistake as error:
        raise ModelError(f"the input {error.message}") from None
    return shape
