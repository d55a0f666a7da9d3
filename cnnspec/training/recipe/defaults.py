"""Fills in the settings that a spec leaves out.

A spec that names an optimizer gets Keras's defaults and nothing else. One that names none gets the recipe.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil
from typing import Literal

from cnnspec.compiler.settings.values import Augment, Choice, TrainSettings, is_cacheable

PLAIN = TrainSettings(
    epochs=10,
    batch=32,
    schedule=Choice("constant"),
    seed=0,
    label_smoothing=0.0,
    class_weight="none",
    fit="stretch",
    scaling="unit",
    precision="float32",
)

SCHEDULE = Choice("linear", {"warmup": 0.05})
HEAD_OPTIMIZER = Choice("adamw", {"lr": 0.001, "weight_decay": 0.01})
RIDGE = Choice("ridge")

StartKind = Literal["fresh", "frozen", "pretrained", "own"]
"""Of the weights that are trained already: there are none; none train; they are others'; they are a run's."""

_FEWEST_STEPS = 500
_OF_STEPS = ("optimizer", "epochs", "schedule", "early_stop", "head_epochs", "label_smoothing")
_FEWEST_TO_TUNE, _MOST_TO_SOLVE = 500, 10_000


@dataclass(frozen=True)
class Facts:
    """What the recipe knows of the net and the data."""

    samples: int
    largest_batch: int
    """The most that fits in memory."""
    side: int | None
    """The shorter side, if the samples are pictures and the net convolves them."""
    parameters: int
    has_batch_norm: bool
    safe_augment: Callable[[int], Augment]
    """Which of a flip and a shift of so many pixels keep a sample's class."""
    suits_unit_scaling: bool
    can_calibrate: bool
    start: StartKind = "fresh"
    has_fresh_layers: bool = True
    can_solve: bool = False
    """Whether all that trains is one dense layer after frozen ones."""
    task: str = "classification"
    last_inputs: int = 0
    """How many values each output of the last layer with a kernel sums."""

    @property
    def has_maps(self) -> bool:
        return self.task in ("segmentation", "image")


def filled(settings: TrainSettings, defaults: TrainSettings) -> TrainSettings:
    return replace(defaults, **{name: value for name, value in vars(settings).items() if value is not None})


def complete(settings: TrainSettings, augment: Augment | None, facts: Facts) -> tuple[TrainSettings, Augment]:
    if settings.optimizer is not None:
        plain = PLAIN if facts.suits_unit_scaling else replace(PLAIN, scaling="standard")
        plain = replace(plain, epochs=1) if settings.optimizer == RIDGE else plain
        return filled(settings, plain), augment or Augment()
    if facts.start in ("frozen", "pretrained") and not facts.has_maps:
        return _for_transfer(settings, augment, facts)
    # Each map holds many targets, so fewer samples make a batch, and a run.
    passes, sizes = (6000, (4, 8, 16, 32)) if facts.has_maps else (30_000, (16, 32, 64, 128))
    passes //= 2 if facts.start in ("frozen", "pretrained") else 1
    epochs = settings.epochs or min(max(ceil(passes / facts.samples), 10), 50)
    batch = settings.batch or _batch(facts.samples * epochs, sizes, facts.largest_batch)
    steps = epochs * ceil(facts.samples / batch)
    recipe = TrainSettings(
        epochs=epochs,
        batch=batch,
        optimizer=_optimizer(batch, steps, facts),
        schedule=SCHEDULE,
        tune_rate={"own": 0.25, "pretrained": 0.05}.get(facts.start),
        head_epochs=_head_epochs(facts) if facts.start == "own" and not facts.has_maps else None,
        # Smoothing holds confidence down, so it is used only where calibration can undo that.
        label_smoothing=0.1 if facts.can_calibrate else 0.0,
        calibration="temperature" if facts.can_calibrate else None,
        scaling="standard",
        # Keras's 0.99 needs hundreds of steps to forget the statistics of weights that are long gone.
        bn_momentum=0.9 if facts.has_batch_norm else None,
    )
    return filled(settings, filled(recipe, PLAIN)), _augment(facts, epochs) if augment is None else augment


def stages_to_tune(samples: int) -> int:
    """Of a backbone that does not say. On few samples, tuning only memorizes them."""
    return int(samples >= _FEWEST_TO_TUNE)


def would_solve(settings: TrainSettings, augment: Augment | None, samples: int) -> bool:
    """Whether a lone dense layer after frozen ones gets `ridge`."""
    asks_for_steps = any(getattr(settings, name) is not None for name in _OF_STEPS)
    return samples <= _MOST_TO_SOLVE and not asks_for_steps and is_cacheable(augment)


def _for_transfer(
    settings: TrainSettings, augment: Augment | None, facts: Facts
) -> tuple[TrainSettings, Augment]:
    """Weights that are good already want few, short steps; a lone dense layer wants none."""
    common = replace(PLAIN, calibration="temperature" if facts.can_calibrate else None)
    common = common if facts.suits_unit_scaling else replace(common, scaling="standard")
    if facts.can_solve and would_solve(settings, augment, facts.samples):
        return filled(settings, replace(common, optimizer=RIDGE, epochs=1)), augment or Augment()
    is_tuned = facts.start == "pretrained"
    recipe = TrainSettings(
        epochs=4 if is_tuned else 10,
        batch=min(32, facts.largest_batch),
        optimizer=HEAD_OPTIMIZER,
        schedule=SCHEDULE,
        head_epochs=_head_epochs(facts),
        tune_rate=0.3 if is_tuned else None,
        label_smoothing=0.1 if facts.can_calibrate else 0.0,
        bn_momentum=0.9 if facts.has_batch_norm else None,
    )
    if augment is None:
        augment = Augment(facts.safe_augment(0).flip) if is_tuned and facts.side else Augment()
    return filled(settings, filled(recipe, common)), augment


def _head_epochs(facts: Facts) -> int | None:
    return min(max(ceil(15_000 / facts.samples), 2), 50) if facts.has_fresh_layers else None


def _batch(passes: int, sizes: tuple[int, ...], largest: int) -> int:
    """Large batches are quicker, but a run needs some hundreds of steps to learn."""
    fitting = [size for size in sizes if passes / size >= _FEWEST_STEPS]
    return min(max(fitting, default=sizes[0]), largest)


def _optimizer(batch: int, steps: int, facts: Facts) -> Choice:
    # Muon's steps have a fixed length, so noisier batches and longer runs both want shorter ones.
    rate = 0.04 * (min(batch, 512) / 128) ** 0.5 * min(_FEWEST_STEPS / steps, 1) ** 0.15
    last = 0.01 if facts.task == "segmentation" else 0.003
    if facts.task in ("regression", "multilabel"):
        # Their outputs have further to go than a softmax's, though none may leap in one step.
        rate, last = 2 * rate, float(f"{min(0.02, 100 / max(facts.last_inputs, 1)):.1g}")
    return Choice(
        "muon", {"lr": float(f"{rate:.2g}"), "momentum": 0.85, "adam_lr": last, "weight_decay": 0.02}
    )


def _augment(facts: Facts, epochs: int) -> Augment:
    """It pays only where a convolutional net has the time and the weights to memorize its pictures."""
    if facts.side is None or facts.parameters < facts.samples or epochs < 5:
        return Augment()
    return facts.safe_augment(usual_shift(facts.side) if epochs >= 8 else 0)


def usual_shift(side: int) -> int:
    return round(side / 16) if side >= 24 else 0
