"""The layers of a checked network, and what they cost."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod

from cnnspec.ir.graph import Node
from cnnspec.ir.program import INPUT
from cnnspec.language.diagnostics import Diagnostic
from cnnspec.layers.base import Stage
from cnnspec.shapes import Shape

_FLOAT_BYTES = 4
# These move, pick or average values, so what comes out is on the scale of what went in.
_KEEPING_SCALE = ("flatten", "reshape", "pad", "crop", "resize", "upsample", "pool", "dropout", "concat")


@dataclass(frozen=True, eq=False, repr=False)
class NetworkGraph:
    input_shape: Shape
    input_assumed: bool
    """Neither the spec nor the caller gave the input's shape."""
    classes: int | None
    """What `classes` stood for; None if the spec does not use it."""
    classes_assumed: bool
    layers: tuple[Node, ...]
    """In running order, without branches that lead nowhere."""
    diagnostics: tuple[Diagnostic, ...]
    """Warnings."""
    batch: int
    """The batch size that costs are given for."""

    @cached_property
    def paths(self) -> Mapping[str, str]:
        """Each layer's path, such as `stage2/unit1/conv1`, by its name.

        Each kind is counted within its own block, so a new layer changes no path outside that count. Loops
        add nothing to a path: `repeat 2 { unit }` gives the paths of `unit; unit`.
        """
        counts: Counter[str] = Counter()
        taken: set[str] = set()

        def numbered(parent: str, word: str) -> str:
            stem = parent + word + "_" * word[-1].isdigit()
            while (path := f"{stem}{counts[stem] + 1}") in taken:
                counts[stem] += 1
            counts[stem] += 1
            taken.add(path)
            return path

        paths, bodies = {}, dict[int, str]()
        for node in self.layers:
            parent = ""
            for frame in (frame for frame in node.frames if frame.keyword != "loop"):
                if frame.serial not in bodies:
                    word = frame.keyword if frame.keyword == "backbone" else frame.label.split()[0]
                    bodies[frame.serial] = numbered(parent, word) + "/"
                parent = bodies[frame.serial]
            paths[node.name] = numbered(parent, node.inserted or node.kind)
        return paths

    @property
    def output_shape(self) -> Shape:
        return self.layers[-1].output_shape

    @property
    def total_params(self) -> int:
        return sum(node.params for node in self.layers)

    @property
    def trainable_params(self) -> int:
        return sum(node.trainable_params for node in self.layers)

    @property
    def non_trainable_params(self) -> int:
        return self.total_params - self.trainable_params

    @property
    def macs(self) -> int:
        """Multiply-adds of the convolutions and dense layers, for one sample."""
        return sum(node.macs for node in self.layers)

    @property
    def rescales_input(self) -> bool:
        """Whether every path from the input meets a `rescale` before a layer that its scale matters to."""
        unscaled = {INPUT}
        for node in self.layers:
            if node.kind != "rescale" and not unscaled.isdisjoint(node.inputs):
                if node.kind not in _KEEPING_SCALE:
                    return False
                unscaled.add(node.name)
        return self.layers[-1].name not in unscaled

    def memory(self, batch: int | None = None) -> int:
        """Estimated bytes to train in float32, without the framework's own or the data's.

        Each trainable weight has a gradient and two optimizer slots. Every output is kept for the backward
        pass, during which two gradients of at most the largest one's size are alive. Frozen layers at the
        start have no backward pass.
        """
        has_frozen = any(node.frozen for node in self.layers)
        outputs, constant = [prod(self.input_shape)], {INPUT}
        for node in self.layers:
            if constant.issuperset(node.inputs) and has_frozen and not node.trainable_params:
                constant.add(node.name)
                outputs[0] = max(outputs[0], prod(node.output_shape))
                continue
            calls = node.layer.lower(node.input_shape)
            outputs += [prod(call.shape if isinstance(call, Stage) else node.output_shape) for call in calls]
        per_sample = sum(outputs) + 2 * max(outputs)
        return _FLOAT_BYTES * (
            self.total_params + 3 * self.trainable_params + (batch or self.batch) * per_sample
        )
