"""Grad-CAM: what each position of a convolutional map adds to a logit.

Each position keeps its own gradient. Where the head averages the map, that is Grad-CAM exactly; where it
flattens the map, the mean gradient would lose the place.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from cnnspec.artifacts.weights import Weights
from cnnspec.compiler.rewrites.constant_prefix import cut_after
from cnnspec.compiler.rewrites.draft import activation_of
from cnnspec.data.resize import Fit
from cnnspec.data.samples import Array
from cnnspec.errors import UsageError
from cnnspec.inference.maps import Grid, convolved, grids, last_maps, leading_to
from cnnspec.ir.program import INPUT, Program
from cnnspec.layers.call import Call
from cnnspec.shapes import Shape


@dataclass(frozen=True)
class Heat:
    """Of one sample."""

    maps: Sequence[tuple[Array, Grid]]
    sides: Shape
    """Of the network's input."""

    def over(self, sides: Shape, fit: Fit = "stretch") -> Array:
        """From 0 to 1, on the sample as it was before it was fitted. What a crop cut off has none."""
        ratios = np.divide(self.sides, sides)
        spans = {"stretch": ratios, "pad": ratios.min(), "crop": ratios.max()}[fit] / ratios
        places = [0.5 + ((np.arange(n) + 0.5) / n - 0.5) * span for n, span in zip(sides, spans, strict=True)]
        total = np.zeros(sides, np.float32)
        for values, grid in self.maps:
            for axis, (place, first, gap) in enumerate(zip(places, *grid, strict=True)):
                along = np.moveaxis(values, axis, -1)
                cells = np.clip(exact := (place - first) / gap, 0, along.shape[-1] - 1)
                # Past the outermost cells it fades, or they would streak to the edge.
                kept = np.clip(1.5 - np.abs(exact - cells), 0, 1) * ((place >= 0) & (place <= 1))
                low, high = along[..., np.floor(cells).astype(int)], along[..., np.ceil(cells).astype(int)]
                between = (low + (high - low) * (cells % 1)) * kept
                values = np.moveaxis(between, -1, axis)
            # For each unit of area, so that a coarse map and a fine one count as they do in the logit.
            total += values / grid.gap.prod()
        return np.asarray(np.maximum(total, 0) / max(float(total.max()), 1e-30))


class GradCam:
    """`front` needs no gradient, so any runtime can run it. Only the layers after it are differentiated."""

    def __init__(self, program: Program, weights: Weights, layer: str | None = None) -> None:
        """`layer` is a step's name. Without it, all the maps that the head reads count."""
        maps = convolved(program)
        if not maps:
            raise UsageError("the network has no convolution with several positions to show heat on")
        if layer:
            after = set[str]()
            for step in program.steps:
                if layer in step.inputs or not after.isdisjoint(step.inputs):
                    after.add(step.name)
            constant = {INPUT, *(step.name for step in program.steps)} - after
        else:
            constant = leading_to(program, last_maps(program))
        self.front, head, self._crossing = cut_after(_ending_in_logits(program), constant)
        self.layers = [layer] if layer else [name for name in maps if name in self._crossing]
        self._grids = grids(program)
        if len({len(self._crossing[name]) for name in self.layers}) > 1:
            raise UsageError("the head reads maps with different numbers of axes; choose one with `--layer`")
        self.rank = len(self._crossing[self.layers[0]]) - 1
        from cnnspec.runtime.build import model_from  # Only now, with all checked, is the framework loaded.

        self.head = model_from(head, weights)
        """From `front`'s outputs to the logits."""

    def __call__(self, fronts: Array, shares: Array, sides: Shape) -> list[Heat]:
        """For `front`'s outputs. Each sample's row of `shares` says how much each logit counts."""
        from cnnspec.runtime.gradients import input_gradient

        added = (fronts * input_gradient(self.head, fronts, shares)).reshape(len(fronts), -1)
        ends = np.cumsum([prod(shape) for shape in self._crossing.values()])
        parts = dict(zip(self._crossing, np.split(added, ends[:-1], axis=1), strict=True))
        maps = {name: parts[name].reshape(-1, *self._crossing[name]).sum(-1) for name in self.layers}
        return [
            Heat([(values[index], self._grids[name]) for name, values in maps.items()], sides)
            for index in range(len(fronts))
        ]


def _ending_in_logits(program: Program) -> Program:
    *steps, last = program.steps
    if last.call.target == "layers.Softmax":
        last = replace(last, call=Call("layers.Activation", {"activation": "linear"}))
    elif activation_of(last) in ("softmax", "sigmoid", "log_softmax"):
        last = replace(last, call=Call(last.call.target, {**last.call.options, "activation": "linear"}))
    return replace(program, steps=(*steps, last))


def logit_shares(classes: Array, units: int) -> Array:
    """Picks each sample's class. One unit speaks for the second class, and against the first."""
    chosen = np.asarray(classes)[:, None]
    return np.asarray(chosen == np.arange(units) if units > 1 else 2 * chosen - 1, np.float32)
