"""What `train { }` and `augment { }` say. A setting that is None was not given."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

CHOICE_DEFAULTS: Mapping[str, Mapping[str, Any]] = {
    "muon": {"lr": 0.02, "momentum": 0.85, "adam_lr": 0.003, "steps": 3},
    "exponential": {"rate": 0.9},
    "step": {"every": 10, "factor": 0.1},
    "plateau": {"patience": 10, "factor": 0.1},
}
"""For the optimizer and the schedules whose defaults Keras does not supply."""


@dataclass(frozen=True)
class Choice:
    """A named thing with its options, such as `adam lr=1e-3`. Holds only the options that were written."""

    name: str
    options: Mapping[str, Any] = field(default_factory=dict)

    def with_defaults(self) -> dict[str, Any]:
        return {**CHOICE_DEFAULTS.get(self.name, {}), **self.options}


@dataclass(frozen=True)
class EarlyStop:
    patience: int = 5
    monitor: str = "val_loss"
    min_delta: float = 0.0


@dataclass(frozen=True)
class TrainSettings:
    data: str | None = None
    task: str | None = None
    labels: str | None = None
    sample: str | None = None
    target: tuple[str, ...] | None = None
    ignore: str | None = None
    split: str | None = None
    group: str | None = None
    layout: Literal["planar", "interleaved"] | None = None
    value_range: float | None = None
    weights: str | None = None
    epochs: int | None = None
    batch: int | None = None
    optimizer: Choice | None = None
    schedule: Choice | None = None
    head_epochs: int | None = None
    tune_rate: float | None = None
    early_stop: EarlyStop | None = None
    validation: float | None = None
    folds: int | None = None
    seed: int | None = None
    label_smoothing: float | None = None
    calibration: Literal["temperature", "none"] | None = None
    class_weight: Literal["balanced", "none"] | None = None
    fit: Literal["stretch", "pad", "crop"] | None = None
    scaling: Literal["unit", "standard"] | None = None
    bn_momentum: float | None = None
    precision: Literal["float32", "mixed"] | None = None


@dataclass(frozen=True)
class Augment:
    flip: Literal["horizontal", "vertical", "both"] | None = None
    shift: int = 0
    rotate: float = 0.0
    zoom: float = 0.0
    cutout: int = 0
    brightness: float = 0.0
    contrast: float = 0.0
    noise: float = 0.0


MOVES = frozenset({"flip", "shift", "rotate", "zoom"})
"""The changes that a mask or a target picture undergoes with its sample."""


def is_cacheable(augment: Augment | None) -> bool:
    """Whether it gives only a few views of a sample, as flips do."""
    return replace(augment or Augment(), flip=None) == Augment()


def as_json(value: Any) -> Any:
    """Settings as JSON values. What is unset or at its default is left out."""
    if isinstance(value, Choice):
        return {"name": value.name, **value.options}
    if isinstance(value, Augment | EarlyStop):
        usual = vars(type(value)())
        return {name: item for name, item in vars(value).items() if item != usual[name] or name == "patience"}
    if isinstance(value, Mapping):
        return {name: as_json(item) for name, item in value.items() if item is not None}
    return [as_json(item) for item in value] if isinstance(value, tuple | list) else value
