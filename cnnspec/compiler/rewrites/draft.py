"""A Program being rewritten, and the edits that the rewrites share."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from cnnspec.ir.program import INPUT, Program, Step
from cnnspec.layers.call import Call
from cnnspec.shapes import Shape

CONVOLUTIONS = frozenset(
    f"layers.{family}{rank}D" for family in ("Conv", "SeparableConv", "DepthwiseConv") for rank in (1, 2, 3)
)
MAX_POOLS = frozenset(f"layers.MaxPooling{rank}D" for rank in (1, 2, 3))
POOLS = MAX_POOLS | {f"layers.AveragePooling{rank}D" for rank in (1, 2, 3)}

_PART = "__"


def owner_of(name: str, program: Program) -> str:
    """The step of `program` that a rewritten step is a part of, and whose weights it uses."""
    written = {step.name for step in program.steps}
    while name not in written and _PART in name:
        name = name.rpartition(_PART)[0]
    return name


def activation_of(step: Step) -> str:
    return str(step.call.options.get("activation") or "linear")


def is_observed(step: Step) -> bool:
    """An activity penalty reads every value of the step's output, so that output must stay as it is."""
    return "activity_regularizer" in step.call.options


def per_axis(step: Step, option: str, default: Any = 1) -> tuple[int, ...]:
    value = step.call.options.get(option) or default
    return tuple(value) if isinstance(value, tuple | list) else (value,) * (len(step.output_shape) - 1)


class Draft:
    def __init__(self, program: Program) -> None:
        self.input_shape = program.input_shape
        self.notes: list[str] = []
        self._steps = {step.name: step for step in program.steps}
        self._output = program.steps[-1].name if program.steps else INPUT
        self._readers: dict[str, list[str]] = defaultdict(list)
        for step in program.steps:
            for name in step.inputs:
                self._readers[name].append(step.name)

    def steps(self) -> list[Step]:
        """In running order."""
        ordered: dict[str, Step] = {}
        waiting = [self._output] if self._output != INPUT else []
        while waiting:
            step = self._steps[waiting[-1]]
            missing = [name for name in step.inputs if name != INPUT and name not in ordered]
            if missing:
                waiting.extend(reversed(missing))
            else:
                ordered[waiting.pop()] = step
        return list(ordered.values())

    def program(self) -> Program:
        return Program(self.input_shape, tuple(self.steps()))

    def __getitem__(self, name: str) -> Step:
        return self._steps[name]

    def input_shape_of(self, step: Step) -> Shape:
        source = step.inputs[0]
        return self.input_shape if source == INPUT else self._steps[source].output_shape

    def private_source(self, step: Step) -> Step | None:
        """The step before this one, if nothing else reads its output."""
        source = self._steps.get(step.inputs[0])
        if source is None or len(step.inputs) > 1 or len(self._readers[source.name]) > 1:
            return None
        return None if is_observed(source) else source

    def change(self, name: str, **fields: Any) -> Step:
        step = self._steps[name] = replace(self._steps[name], **fields)
        return step

    def change_options(self, name: str, **options: Any) -> Step:
        call = self._steps[name].call
        return self.change(name, call=Call(call.target, {**call.options, **options}))

    def part_name(self, name: str, role: str) -> str:
        part = f"{name}{_PART}{role}"
        return self.part_name(part, role) if part in self._steps else part

    def insert_after(self, source: str, name: str, call: Call) -> None:
        """Add a step that keeps the shape; what read `source` reads it instead."""
        self._redirect(source, name)
        self._steps[name] = Step(name, call, (source,), self._steps[source].output_shape)
        self._readers[source] = [name]

    def crop_before(self, reader: str, shape: Shape) -> None:
        """Give a step only the first `shape` of its input."""
        step, name = self._steps[reader], self.part_name(reader, "crop")
        (source,) = step.inputs
        cut = tuple((0, have - need) for have, need in zip(self.input_shape_of(step), shape, strict=True))[
            :-1
        ]
        call = Call(f"layers.Cropping{len(cut)}D", {"cropping": cut if len(cut) > 1 else cut[0]})
        self._steps[name] = Step(name, call, (source,), shape)
        self._readers[source][self._readers[source].index(reader)] = name
        self._readers[name] = [reader]
        self.change(reader, inputs=(name,))

    def remove(self, name: str) -> None:
        (source,) = self._steps.pop(name).inputs
        self._readers[source].remove(name)
        self._redirect(name, source)

    def _redirect(self, old: str, new: str) -> None:
        for reader in self._readers.pop(old, []):
            inputs = self._steps[reader].inputs
            self.change(reader, inputs=tuple(new if name == old else name for name in inputs))
            self._readers[new].append(reader)
        if self._output == old:
            self._output = new

    def split_off_tail(self, name: str, after: str) -> None:
        """Take a layer's bias and activation out of it, and apply them after the step `after`."""
        step = self._steps[name]
        self.change_options(name, use_bias=False, activation=None)
        if activation_of(step) != "linear":
            activation = Call("layers.Activation", {"activation": activation_of(step)})
            self.insert_after(after, self.part_name(name, "activation"), activation)
        if step.call.options.get("use_bias", True):
            self.insert_after(after, self.part_name(name, "bias"), Call("kernels.Bias"))
