"""What training adds to a network as it was written: input scaling, and batch norm's momentum."""

from dataclasses import replace

from cnnspec.compiler.program import INPUT, Program, Step
from cnnspec.compiler.rewrites.batch_norm import BATCH_NORM
from cnnspec.layers.call import Call

SCALING = "input_scaling"


def with_scaling(program: Program, scale: float | list[float], offset: float | list[float] = 0.0) -> Program:
    """A list gives one value for each channel."""
    options = {"scale": scale, "offset": offset} if offset else {"scale": scale}
    name = SCALING
    while any(step.name == name for step in program.steps):
        name += "_"
    scaling = Step(name, Call("layers.Rescaling", options), (INPUT,), program.input_shape)
    steps = [
        Step(step.name, step.call, tuple(name if n == INPUT else n for n in step.inputs), step.output_shape)
        for step in program.steps
    ]
    return Program(program.input_shape, (scaling, *steps))


def with_momentum(program: Program, momentum: float) -> Program:
    """For each batch norm that sets none of its own."""
    steps = [
        replace(step, call=Call(BATCH_NORM, {"momentum": momentum, **step.call.options}))
        if step.call.target == BATCH_NORM
        else step
        for step in program.steps
    ]
    return Program(program.input_shape, tuple(steps))
