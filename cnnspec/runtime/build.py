"""Evaluates a Program into a Keras model. Knows no layer."""

from collections.abc import Iterator, Mapping, Sequence
from inspect import signature
from operator import attrgetter
from typing import Any

import numpy as np

from cnnspec.errors import ExportError
from cnnspec.ir.program import INPUT, Program, Step
from cnnspec.layers.call import Call
from cnnspec.runtime.framework import channels_last, in_float32, keras, seeded

# Keras walks a model by recursion, a call for each layer, and Python allows 1,000 calls in all.
_DEEPEST_FLAT = 800
_PART_LAYERS = 200


def construct(call: Call, **extra: Any) -> Any:
    options = {key: construct(v) if isinstance(v, Call) else v for key, v in call.options.items()}
    return attrgetter(call.target)(keras)(**options, **extra)


def build_model(program: Program) -> Any:
    """A very deep network becomes a model of nested parts, which plain Keras can still build and load."""
    with channels_last():
        outputs = {INPUT: keras.Input(program.input_shape, name=INPUT)}
        if _depth(program) <= _DEEPEST_FLAT:
            _apply(program.steps, outputs)
        else:
            _apply_in_parts(program.steps, outputs)
        last = program.steps[-1].name if program.steps else INPUT
        return keras.Model(outputs[INPUT], outputs[last], name="cnnspec")


def all_layers(model: Any) -> list[Any]:
    """`model.layers`, with each nested part replaced by its own layers."""
    return [inner for layer in model.layers for inner in getattr(layer, "layers", [layer])]


def variable_paths(model: Any, program: Program) -> dict[int, str]:
    """The path of each of the model's variables, by its `id`."""
    layers = {layer.name: layer for layer in all_layers(model)}
    return {id(v): path for step in program.steps for path, v in _variables(step, layers[step.name])}


def _variables(step: Step, layer: Any) -> Iterator[tuple[str, Any]]:
    names = [variable.name for variable in layer.variables]
    for place, variable in enumerate(layer.variables):
        # A layer that holds other layers may have several variables of one name.
        yield f"{step.path}/{variable.name}{names[:place].count(variable.name) or ''}", variable


def weights_of(model: Any, program: Program) -> dict[str, Any]:
    paths = variable_paths(model, program)
    return {paths[id(weight)]: np.asarray(weight.numpy()) for weight in model.weights}


def program_of(model: Any) -> Program:
    """The Program of a model whose spec is not known. Each layer's path is its name."""

    def step(layer: Any) -> Step:
        kind = type(layer)
        defaults = {
            name: parameter.default
            for base in reversed(kind.__mro__)
            for name, parameter in signature(base.__init__).parameters.items()  # type: ignore[misc]
        }
        options = {k: v for k, v in layer.get_config().items() if k != "dtype" and v != defaults.get(k)}
        inputs = tuple(names[id(x)] for x in keras.tree.flatten(layer.input))
        call = Call(f"layers.{kind.__name__}", options)
        return Step(layer.name, call, inputs, layer.output.shape[1:], layer.name)

    names = {id(x): layer.name for layer in model.layers for x in keras.tree.flatten(layer.output)}
    if any(isinstance(layer, keras.Model) for layer in model.layers):
        raise ExportError("a model of nested parts can be exported only where its spec is known")
    return Program(model.input_shape[1:], tuple(map(step, model.layers[1:])))


def assign(model: Any, program: Program, weights: Mapping[str, Any]) -> None:
    """Sets those of its variables that `weights` has."""
    paths = variable_paths(model, program)
    for variable in model.variables:
        if (path := paths[id(variable)]) in weights:
            variable.assign(weights[path])
    for layer in all_layers(model):
        if isinstance(layer, keras.layers.Normalization):  # It computes with a copy of its weights.
            layer.finalize_state()


def model_from(program: Program, weights: Mapping[str, Any], seed: int = 0) -> Any:
    """In float32. The weights that are not given are drawn from the seed."""
    with seeded(seed), in_float32():
        assign(model := build_model(program), program, weights)
    return model


def with_fresh_variables(program: Program, weights: Mapping[str, Any], seed: int) -> dict[str, Any]:
    """With weights and dropout seeds for the other steps. It is far quicker than building the model."""
    shapes = {INPUT: program.input_shape} | {step.name: step.output_shape for step in program.steps}
    given, found = {path.rpartition("/")[0] for path in weights}, dict(weights)
    with seeded(seed), in_float32(), channels_last():
        for step in (step for step in program.steps if step.path not in given):
            layer = construct(step.call)
            layer.build(_unwrapped([(None, *shapes[name]) for name in step.inputs]))
            found |= {path: np.asarray(variable.numpy()) for path, variable in _variables(step, layer)}
    return found


def _depth(program: Program) -> int:
    depths = {INPUT: 0}
    for step in program.steps:
        depths[step.name] = 1 + max(depths[name] for name in step.inputs)
    return max(depths.values())


def _unwrapped(tensors: list[Any]) -> Any:
    return tensors if len(tensors) > 1 else tensors[0]


def _apply(steps: Sequence[Step], outputs: dict[str, Any]) -> None:
    for step in steps:
        layer = construct(step.call, name=step.name, **({"trainable": False} if step.frozen else {}))
        outputs[step.name] = layer(_unwrapped([outputs[name] for name in step.inputs]))


def _apply_in_parts(steps: Sequence[Step], outputs: dict[str, Any]) -> None:
    last_read = {name: index for index, step in enumerate(steps) for name in step.inputs}
    for number, start in enumerate(range(0, len(steps), _PART_LAYERS), 1):
        end = start + _PART_LAYERS
        own = steps[start:end]
        taken = list(dict.fromkeys(name for step in own for name in step.inputs if name in outputs))
        given = [step.name for step in own if last_read.get(step.name, end) >= end]
        inner = {name: keras.Input(outputs[name].shape[1:], name=f"part_{number}_{name}") for name in taken}
        _apply(own, inner)
        ends = (_unwrapped([inner[name] for name in names]) for names in (taken, given))
        results = keras.Model(*ends, name=f"part_{number}")(_unwrapped([outputs[name] for name in taken]))
        outputs.update(zip(given, keras.tree.flatten(results), strict=True))
