"""A checked network, and what it costs."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

from cnnspec.compiler.expressions.scope import Symbols
from cnnspec.compiler.settings.values import Augment, TrainSettings
from cnnspec.compiler.spec import Options, ShapeLike, Spec, read_options
from cnnspec.ir.graph import Node
from cnnspec.ir.program import INPUT
from cnnspec.language.diagnostics import Diagnostic
from cnnspec.language.source import Span
from cnnspec.layers.base import Stage
from cnnspec.shapes import Shape, format_shape

DEFAULT_BATCH = 32
_FLOAT_BYTES = 4
# These move, pick or average values, so what comes out is on the scale of what went in.
_KEEPING_SCALE = ("flatten", "reshape", "pad", "crop", "resize", "upsample", "pool", "dropout", "concat")


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    input_shape: Shape
    input_assumed: bool
    """Neither the spec nor the caller gave the input's shape."""
    classes: int | None
    """What `classes` stood for; None if the spec does not use it."""
    classes_assumed: bool
    layers: tuple[Node, ...]
    """In running order, without branches that lead nowhere."""
    train: TrainSettings
    augment: Augment | None
    diagnostics: tuple[Diagnostic, ...]
    """Warnings."""
    spec: Spec
    options: Options
    symbols: Symbols
    places: Mapping[str, list[Span]]
    """Where the spec has `classes`, and each statement of `augment { }`."""

    @property
    def name(self) -> str:
        return self.spec.main.source.name

    @property
    def source(self) -> str:
        return self.spec.main.source.text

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

    @property
    def batch(self) -> int:
        """The batch size that costs are given for."""
        return self.train.batch or DEFAULT_BATCH

    def memory(self, batch: int | None = None) -> int:
        """Estimated bytes to train in float32, without the framework's own or the data's.

        Each trainable weight has a gradient and two optimizer slots. Every output is kept for the backward
        pass, during which two gradients of at most the largest one's size are alive.
        """
        outputs = [prod(self.input_shape)]
        for node in self.layers:
            calls = node.layer.lower(node.input_shape)
            outputs += [prod(call.shape if isinstance(call, Stage) else node.output_shape) for call in calls]
        per_sample = sum(outputs) + 2 * max(outputs)
        return _FLOAT_BYTES * (
            self.total_params + 3 * self.trainable_params + (batch or self.batch) * per_sample
        )

    def bind(self, *, input: ShapeLike | None = None, classes: int | None = None) -> "Network":
        """The same spec, checked again for other data. An `input` line in the spec wins over `input`."""
        from cnnspec.compiler.check import check_spec

        new, old = read_options(input, classes), self.options
        return check_spec(
            self.spec, Options(new.input or old.input, new.classes or old.classes, old.set)
        ).require()

    def summary(self, *, width: int = 80, fold: bool = True) -> str:
        """The table that `cnnspec check` prints."""
        # Against the grain, here and below: the public record offers what the report package draws.
        from cnnspec.drawing.summary import summary_text

        return summary_text(self, width=width, fold=fold)

    def _repr_html_(self) -> str:
        from cnnspec.report.notebook_html import network_html

        return network_html(self)

    def to_json(self) -> dict[str, Any]:
        """What `cnnspec check --json` prints, as plain dicts and lists."""
        params, macs = self.total_params, self.macs
        return {
            "ok": True,
            "file": self.name,
            "input": list(self.input_shape),
            "input_assumed": self.input_assumed,
            "classes_assumed": self.classes_assumed,
            "output": list(self.output_shape),
            "layers": [
                node.to_json()
                | {"params_share": node.params / (params or 1), "macs_share": node.macs / (macs or 1)}
                for node in self.layers
            ],
            "total_params": params,
            "trainable_params": self.trainable_params,
            "non_trainable_params": self.non_trainable_params,
            "macs": macs,
            "batch": self.batch,
            "memory": self.memory(),
            "diagnostics": [diagnostic.to_json() for diagnostic in self.diagnostics],
        }

    def __repr__(self) -> str:
        shapes = f"{format_shape(self.input_shape)} → {format_shape(self.output_shape)}"
        return f"<Network {self.name}: {shapes}, {len(self.layers)} layers, {self.total_params:,} parameters>"
