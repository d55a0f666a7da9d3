"""A checked network, with the spec that it came from."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

from cnnspec.backbones.catalog import BackboneOptions
from cnnspec.compiler.expressions.scope import Symbols
from cnnspec.compiler.settings.values import Augment, TrainSettings
from cnnspec.compiler.spec import Options, Spec
from cnnspec.drawing.summary import summary_text
from cnnspec.ir.network_graph import NetworkGraph
from cnnspec.language.source import Span
from cnnspec.shapes import format_shape

DEFAULT_BATCH = 32

LOOSE = "loose settings"
"""Among a network's places, the settings that stand outside `train { }` and `augment { }`."""


class BackboneUse(NamedTuple):
    """One `backbone` statement, as it ran."""

    options: BackboneOptions
    span: Span
    spans: Mapping[str, Span]
    """Of its arguments."""
    stages: int
    layers: list[str]
    """The names of its layers, in order, with those of its neck."""

    @property
    def says_what_trains(self) -> bool:
        return self.options.frozen or self.options.tune is not None


@dataclass(frozen=True, eq=False, repr=False)
class Network(NetworkGraph):
    """A spec that passed the checker: its layers, shapes, costs and settings.

    >>> net = cnnspec.parse("input 8x8x1; conv 4 3x3 relu; dense 10")
    >>> [layer.output_shape for layer in net.layers], net.total_params
    ([(6, 6, 4), (144,), (10,)], 1490)
    """

    train: TrainSettings
    augment: Augment | None
    spec: Spec
    options: Options
    symbols: Symbols
    places: Mapping[str, list[Span]]
    """Where the spec has `classes`, and each statement of `augment { }`."""
    backbones: tuple[BackboneUse, ...] = ()
    size_limit: float = inf
    """What `assert size` allows `model.onnx`."""

    @property
    def name(self) -> str:
        return self.spec.main.source.name

    @property
    def source(self) -> str:
        return self.spec.main.source.text

    def summary(self, *, width: int = 80, fold: bool = True) -> str:
        """The table that `cnnspec check` prints, `width` columns wide; `fold` gives a block one row."""
        return summary_text(self, width=width, fold=fold)

    def _repr_html_(self) -> str:
        from cnnspec.drawing.html import network_html  # Checking does without Jinja.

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
                | {"path": self.paths[node.name]}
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
