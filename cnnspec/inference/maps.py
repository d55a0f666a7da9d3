"""A Program's convolutional maps: which ones its head reads, and where their cells lie on the input."""

import re
from collections.abc import Iterable
from math import prod
from typing import NamedTuple

import numpy as np

from cnnspec.compiler.rewrites.draft import per_axis
from cnnspec.data.samples import Array
from cnnspec.ir.program import INPUT, Program, Step
from cnnspec.shapes import Shape

_AFTER_A_MAP = re.compile(r"layers\.((Max|Average)Pooling|ZeroPadding|\w*Dropout)")


class Grid(NamedTuple):
    """Along each axis, cell `i` has its centre at `first + i * gap`, in shares of the input's side."""

    first: Array
    gap: Array

    @classmethod
    def filling(cls, shape: Shape) -> "Grid":
        return cls(0.5 / np.array(shape[:-1]), 1 / np.array(shape[:-1]))


def shapes_of(program: Program) -> dict[str, Shape]:
    return {INPUT: program.input_shape} | {step.name: step.output_shape for step in program.steps}


def convolved(program: Program) -> dict[str, Step]:
    """The steps that give a map of several positions, which a convolution had a part in."""
    found: dict[str, Step] = {}
    for step in program.steps:
        is_map = prod(step.output_shape[:-1]) > 1 and not re.search("Reshape|Permute", step.call.target)
        if is_map and ("Conv" in step.call.target or any(name in found for name in step.inputs)):
            found[step.name] = step
    return found


def last_maps(program: Program) -> set[str]:
    """Those that the head reads, from before any pooling, where they are finer."""
    maps, head, found = convolved(program), {program.steps[-1].name}, set[str]()
    for step in reversed(program.steps):
        if step.name in head and step.name in maps and not _AFTER_A_MAP.match(step.call.target):
            found.add(step.name)
        elif step.name in head:
            head.update(step.inputs)
    return found


def leading_to(program: Program, names: Iterable[str]) -> set[str]:
    """These, and all that they are computed from."""
    needed = {INPUT, *names}
    for step in reversed(program.steps):
        if step.name in needed:
            needed.update(step.inputs)
    return needed


def grids(program: Program) -> dict[str, Grid]:
    """By name. Unpadded windows and crops leave a map smaller than the input that it is stretched over."""
    shapes, found = shapes_of(program), {INPUT: Grid.filling(program.input_shape)}
    for step in program.steps:
        source = max(step.inputs, key=lambda name: prod(shapes[name][:-1]))
        keeps_axes = len(shapes[source]) == len(step.output_shape) > 1 and "Reshape" not in step.call.target
        found[step.name] = (
            _after(step, shapes[source], found[source]) if keeps_axes else Grid.filling(step.output_shape)
        )
    return found


def _after(step: Step, shape: Shape, grid: Grid) -> Grid:
    options, old, new = step.call.options, np.array(shape[:-1]), np.array(step.output_shape[:-1])
    if window := next((name for name in ("kernel_size", "pool_size") if name in options), None):
        size = np.array(per_axis(step, window))
        extent = (size - 1) * per_axis(step, "dilation_rate") + 1
        stride = np.array(per_axis(step, "strides", options.get("pool_size", 1)))
        padding = np.maximum((new - 1) * stride + extent - old, 0)
        before = extent - 1 if options.get("padding") == "causal" else padding // 2
        return Grid(grid.first + ((extent - 1) / 2 - before) * grid.gap, grid.gap * stride)
    if re.search("ZeroPadding|Cropping", step.call.target):
        margins = np.array(options.get("padding", options.get("cropping", 1)))
        is_in_pairs = margins.size == 2 * len(old)
        moved = margins.reshape(-1, 2)[:, 0] * np.sign(old - new) if is_in_pairs else (old - new) / 2
        return Grid(grid.first + moved * grid.gap, grid.gap)
    return Grid(grid.first + (old / new - 1) * grid.gap / 2, grid.gap * old / new)
