"""Cuts off the part of a Program that training cannot change, so that it is run once for each sample."""

import re
from collections.abc import Container
from dataclasses import replace
from itertools import accumulate
from math import prod
from typing import NamedTuple

from cnnspec.ir.program import INPUT, Program, Step
from cnnspec.layers.call import Call
from cnnspec.shapes import Shape

_RANDOM = re.compile("Dropout|Noise|Rand|MixUp|Mix$")


class Cut(NamedTuple):
    prefix: Program
    rest: Program
    """It takes the prefix's output."""
    crossing: dict[str, Shape]
    """The outputs that the prefix gives, in order."""


def constant_prefix(program: Program, weighted: Container[str]) -> Cut | None:
    """None unless some frozen weights are in it. `weighted` has the paths of the steps with weights."""
    constant = {INPUT}
    for step in program.steps[:-1]:
        is_fixed = (step.frozen or step.path not in weighted) and not _RANDOM.search(step.call.target)
        if is_fixed and constant.issuperset(step.inputs) and "activity_regularizer" not in step.call.options:
            constant.add(step.name)
    has_weights = any(step.name in constant and step.path in weighted for step in program.steps)
    return cut_after(program, constant) if has_weights else None


def cut_after(program: Program, constant: Container[str]) -> Cut:
    """`constant` names the input and the steps of the prefix."""
    first = [step for step in program.steps if step.name in constant]
    rest = Program((), tuple(step for step in program.steps if step.name not in constant))
    shapes = {INPUT: program.input_shape} | {step.name: step.output_shape for step in first}
    read = {name: shapes[name] for step in rest.steps for name in step.inputs if name in constant}
    if len(read) == 1:
        ((name, shape),) = read.items()
        return Cut(replace(program, steps=tuple(first)), Program(shape, rest.reading(INPUT, name)), read)

    def step_of(
        name: str, target: str, inputs: tuple[str, ...], shape: tuple[int, ...], **options: object
    ) -> Step:
        return Step(f"cut_{name}", Call(f"layers.{target}", options), inputs, shape, f"cut_{name}")

    # Several outputs cross the cut end to end, as one vector.
    flat = [step_of(f"flat_{name}", "Flatten", (name,), (prod(shape),)) for name, shape in read.items()]
    *starts, total = accumulate((prod(shape) for shape in read.values()), initial=0)
    packed = step_of("packed", "Concatenate", tuple(step.name for step in flat), (total,))
    unpacking = [step_of("column", "Reshape", (INPUT,), (total, 1), target_shape=(total, 1))]
    for start, (name, shape) in zip(starts, read.items(), strict=True):
        margins = (start, total - start - prod(shape))
        piece = step_of(f"piece_{name}", "Cropping1D", ("cut_column",), (prod(shape), 1), cropping=margins)
        unpacking += [piece, step_of(name, "Reshape", (piece.name,), shape, target_shape=shape)]
        rest = replace(rest, steps=rest.reading(f"cut_{name}", name))
    return Cut(
        replace(program, steps=(*first, *flat, packed)), Program((total,), (*unpacking, *rest.steps)), read
    )
