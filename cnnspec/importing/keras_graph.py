"""A saved architecture as one flat list of layer calls, whichever Keras wrote it and however models nest."""

import re
from collections.abc import Iterator, Sequence
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from cnnspec.importing.sources import ModelError
from cnnspec.language.limits import MAX_LAYERS
from cnnspec.layers.keras_config import as_written, is_stock

INPUT = -1
"""The index that stands for the model's input."""

# A statement may stand for several Keras layers.
_MAX_CALLS = 4 * MAX_LAYERS
_OPERATORS = {
    **dict.fromkeys(("__operators__.add", "math.add"), "Add"),
    "math.multiply": "Multiply",
    "math.subtract": "Subtract",
    "math.truediv": "TrueDivide",
}

LayerPath = tuple[str, ...]
"""The names of the models that a layer is nested in, then its own."""


class LayerCall(NamedTuple):
    path: LayerPath
    class_name: str
    options: dict[str, Any]
    inputs: tuple[int, ...]
    error: str = ""
    """Why it cannot be expressed, whatever its options."""
    frozen: bool = False
    inference: bool = False
    """Whether it, or a model that it is in, is called with `training=False`."""

    @property
    def title(self) -> str:
        return f"layer `{'/'.join(self.path)}` ({self.class_name})"


class _Arguments(NamedTuple):
    references: list[tuple[str, int, int]]
    """Each is a layer's name, which of its calls, and which of that call's outputs."""
    others: dict[Any, Any]
    """The other arguments, by keyword or position."""


class _Within(NamedTuple):
    """What a model passes on to its layers."""

    path: LayerPath = ()
    frozen: bool = False
    inference: bool = False


class KerasGraph:
    def __init__(self, saved: dict[str, Any]) -> None:
        self.calls: list[LayerCall] = []
        self.input_shape: tuple[Any, ...] | None = None
        """A side that the model leaves open is None."""
        self.from_keras_2 = str(saved.get("keras_version")).startswith(("2", "tfjs"))
        found = re.match(r"3\.(\d+)", str(saved.get("keras_version")))
        self._minor_version = int(found[1]) if found else None
        if not _is_model(saved):
            raise ModelError(
                f"`{saved['class_name']}` is not a Sequential or Functional model;",
                "a subclassed model's layers are wired in its code, which is never run",
            )
        self._all_frozen = "trainable" in saved["config"] and not saved["config"]["trainable"]
        outputs = self._model(saved, _Within(), [INPUT])
        if len(outputs) != 1:
            raise ModelError(f"the model has {len(outputs)} outputs, and a spec has one")
        self.output = outputs[0]

    def _model(self, saved: dict[str, Any], within: _Within, inputs: list[int]) -> list[int]:
        config = saved["config"]
        layers = config if isinstance(config, list) else config["layers"]
        if "input_layers" in config:
            return self._functional(config, within, inputs)
        for layer in layers:
            self._note_shape(layer["config"], inputs)
            if layer["class_name"] != "InputLayer":
                inputs = self._call(layer, within, inputs, {})
        if not self.input_shape and not within.path and isinstance(config, dict):
            self._note_shape({"batch_shape": config.get("build_input_shape")}, [INPUT])
        return inputs

    def _note_shape(self, options: dict[str, Any], inputs: list[int]) -> None:
        shape = as_written(options.get("batch_shape") or options.get("batch_input_shape"))
        # Not every file has a version, but Keras 3 never uses this key.
        self.from_keras_2 |= "batch_input_shape" in options
        if shape and inputs == [INPUT] and not self.input_shape:
            self.input_shape = shape[1:]

    def _functional(self, config: dict[str, Any], within: _Within, inputs: list[int]) -> list[int]:
        layers = {layer["name"]: layer for layer in config["layers"]}
        starts = [name for name, _, _ in _references(config["input_layers"])]
        if len(starts) != len(inputs):
            raise ModelError(f"the model has {len(starts)} inputs ({', '.join(starts)}), and a spec has one")
        self._note_shape(layers[starts[0]]["config"], inputs)
        results = {(name, 0): [source] for name, source in zip(starts, inputs, strict=True)}
        uses = {
            (name, index): _arguments(node)
            for name, layer in layers.items()
            for index, node in enumerate(layer["inbound_nodes"])
        }

        def use(name: str, index: int) -> tuple[str, int]:
            if not _is_model(layers[name]):
                return name, index
            # Versions of Keras disagree on how a nested model's calls are counted.
            if len(layers[name]["inbound_nodes"]) > 1:
                raise ModelError(f"the model `{name}` is called more than once; a spec shares no weights")
            return name, 0

        def found(references: Sequence[tuple[str, int, int]]) -> list[int]:
            return [results[use(name, index)][output] for name, index, output in references]

        needs = {key: [use(name, call) for name, call, _ in given.references] for key, given in uses.items()}
        for key in TopologicalSorter(needs).static_order():
            if key not in results:
                sources, others = uses[key]
                results[key] = self._call(layers[key[0]], within, found(sources), others)
        return found(list(_references(config["output_layers"])))

    def _call(
        self, saved: dict[str, Any], within: _Within, inputs: list[int], others: dict[Any, Any]
    ) -> list[int]:
        options = saved["config"]
        path = (*within.path, str(saved.get("name") or options["name"]))
        trainable = options.get("trainable", not within.frozen)
        # In Keras 3, a layer of a frozen nested model can be made to train. In Keras 2, it cannot.
        frozen = not trainable or self._all_frozen or (within.frozen and self.from_keras_2)
        inference = within.inference or (others.get("training") is False and self._obeys_training(saved))
        others = {
            key: value
            for key, value in others.items()
            if value is not None and key != "name" and (key != "training" or value)
        }
        if _is_model(saved) and not others:
            return self._model(saved, _Within(path, frozen, inference), inputs)
        if len(self.calls) >= _MAX_CALLS:
            raise ModelError(f"the model has over {_MAX_CALLS:,} layers")
        call = LayerCall(path, saved["class_name"], options, tuple(inputs), "", frozen, inference)
        if call.class_name == "TFOpLambda":
            function = options["function"]
            call = call._replace(class_name=_OPERATORS.get(function, f"tf.{function}"), options={})
        if others:
            call = _with_constant(call, others)
        self.calls.append(call if is_stock(saved) else call._replace(error="it is not a stock Keras layer"))
        return [len(self.calls) - 1]

    def _obeys_training(self, saved: dict[str, Any]) -> bool:
        """Keras 3.0 to 3.15 override `training=False` in `fit`, and save it for every random layer."""
        if self._minor_version is not None:
            return self._minor_version >= 16
        return self.from_keras_2 or _is_model(saved) or saved["class_name"] == "BatchNormalization"


def _is_model(saved: dict[str, Any]) -> bool:
    return saved["class_name"] in ("Sequential", "Functional", "Model") or "input_layers" in saved["config"]


def _with_constant(call: LayerCall, others: dict[Any, Any]) -> LayerCall:
    """Arithmetic with a number, as in `x / 127.5 - 1`, is a `Rescaling`."""
    (place, number), *rest = others.items()
    if not rest and place in (0, 1, "y") and type(number) in (int, float) and number:
        forms = {"Add": (1, number), "Multiply": (number, 0)}
        if place != 0:
            forms |= {"Subtract": (1, -number), "TrueDivide": (1 / number, 0)}
        if form := forms.get(call.class_name):
            return call._replace(class_name="Rescaling", options={"scale": form[0], "offset": form[1]})
    shown = "a constant" if isinstance(number, list | dict) else number
    written = f"{place}={shown}" if isinstance(place, str) else str(shown)
    return call._replace(error=f"it is called with {written[:60]}, which cannot be expressed")


def _is_reference(value: Any) -> bool:
    return isinstance(value, list) and [type(part) for part in value[:3]] == [str, int, int]


def _references(value: Any) -> Iterator[tuple[str, int, int]]:
    if _is_reference(value):
        yield value[0], value[1], value[2]
    elif isinstance(value, dict) and value.get("class_name") == "__keras_tensor__":
        yield from _references(value["config"]["keras_history"])
    elif isinstance(value, list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _references(part)


def _arguments(node: Any) -> _Arguments:
    if isinstance(node, dict):
        given = dict(enumerate(node["args"])) | node["kwargs"]
    else:  # Keras 2 lists the tensors, and repeats the keywords after each.
        first = node if _is_reference(node) else node[0]
        given = {0: [part[:3] for part in ([node] if first is node else node)]} | dict(*first[3:])
    others = {key: value for key, value in given.items() if not _is_references(value)}
    return _Arguments(list(_references(list(given.values()))), others)


def _is_references(value: Any) -> bool:
    """Whether it is a layer's output, or a list of nothing else: `Add()([x, constant])` is not."""
    if isinstance(value, dict) and value.get("class_name") == "__tuple__":
        value = value.get("items") or value["config"]["value"]
    if isinstance(value, list) and not _is_reference(value):
        return bool(value) and all(map(_is_references, value))
    return any(_references(value))
