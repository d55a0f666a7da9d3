"""What training adds to a network as it was written: scaling at either end, and batch norm's momentum."""

from dataclasses import dataclass, replace

from cnnspec.compiler.rewrites.batch_norm import BATCH_NORM
from cnnspec.ir.program import INPUT, Program, Step
from cnnspec.layers.call import Call

SCALING = "input_scaling"


@dataclass(frozen=True)
class Scaling:
    """`x * scale + offset`; a list has a value for each channel."""

    scale: float | list[float]
    offset: float | list[float] = 0.0
    bound: float | None = None
    """If given, the result is clipped to -1..1 and multiplied by this."""

    def calls(self) -> dict[str, Call]:
        options = {"scale": self.scale, "offset": self.offset} if self.offset else {"scale": self.scale}
        calls = {SCALING: Call("layers.Rescaling", options)}
        if self.bound:
            calls["input_clipping"] = Call("layers.Activation", {"activation": "hard_tanh"})
            calls["input_range"] = Call("layers.Rescaling", {"scale": self.bound})
        return calls


def with_scaling(program: Program, scaling: Scaling | None) -> Program:
    taken, last, added = {step.name for step in program.steps}, INPUT, []
    for name, call in scaling.calls().items() if scaling else ():
        while name in taken:
            name += "_"
        added.append(Step(name, call, (last,), program.input_shape, name))
        last = name
    return Program(program.input_shape, (*added, *program.reading(last)))


def with_momentum(program: Program, momentum: float | None) -> Program:
    """For each batch norm that sets none of its own."""
    steps = [
        replace(step, call=Call(BATCH_NORM, {"momentum": momentum, **step.call.options}))
        if step.call.target == BATCH_NORM and momentum is not None
        else step
        for step in program.steps
    ]
    return Program(program.input_shape, tuple(steps))


def with_output_scaling(program: Program, scaling: Scaling | None) -> Program:
    if scaling is None:
        return program
    name, last = "output_scaling", program.steps[-1]
    while any(step.name == name for step in program.steps):
        name += "_"
    added = Step(name, scaling.calls()[SCALING], (last.name,), last.output_shape, name)
    return Program(program.input_shape, (*program.steps, added))
