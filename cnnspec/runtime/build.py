"""Evaluates a Program into a Keras model. Knows no layer."""

from operator import attrgetter
from typing import Any

from cnnspec.compiler.program import INPUT, Program
from cnnspec.layers.call import Call
from cnnspec.runtime.framework import channels_last, keras


def construct(call: Call, **extra: Any) -> Any:
    options = {key: construct(v) if isinstance(v, Call) else v for key, v in call.options.items()}
    return attrgetter(call.target)(keras)(**options, **extra)


def build_model(program: Program) -> Any:
    with channels_last():
        outputs = {INPUT: keras.Input(program.input_shape, name=INPUT)}
        output = outputs[INPUT]
        for step in program.steps:
            inputs = [outputs[name] for name in step.inputs]
            layer = construct(step.call, name=step.name)
            output = outputs[step.name] = layer(inputs if len(inputs) > 1 else inputs[0])
        return keras.Model(outputs[INPUT], output, name="cnnspec")
