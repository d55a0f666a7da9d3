"""Fills in the settings that a spec leaves out.

A spec that names an optimizer gets Keras's defaults and nothing else. One that names none gets the recipe.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil

from cnnspec.compiler.settings.values import Augment, Choice, TrainSettings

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

_FEWEST_STEPS = 500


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


def filled(settings: TrainSettings, defaults: TrainSettings) -> TrainSettings:
    return replace(defaults, **{name: value for name, value in vars(settings).items() if value is not None})


def complete(settings: TrainSettings, augment: Augment | None, facts: Facts) -> tuple[TrainSettings, Augment]:
    if settings.optimizer is not None:
        plain = PLAIN if facts.suits_unit_scaling else replace(PLAIN, scaling="standard")
        return filled(settings, plain), augment or Augment()
    epochs = settings.epochs or min(max(ceil(30_000 / facts.samples), 10), 50)
    batch = settings.batch or _batch(facts.samples * epochs, facts.largest_batch)
    steps = epochs * ceil(facts.samples / batch)
    recipe = TrainSettings(
        epochs=epochs,
        batch=batch,
        optimizer=_optimizer(batch, steps),
        schedule=Choice("linear", {"warmup": 0.05}),
        # Smoothing holds confidence down, so it is used only where calibration can undo that.
        label_smoothing=0.1 if facts.can_calibrate else 0.0,
        calibration="temperature" if facts.can_calibrate else None,
        scaling="standard",
        # Keras's 0.99 needs hundreds of steps to forget the statistics of weights that are long gone.
        bn_momentum=0.9 if facts.has_batch_norm else None,
    )
    return filled(settings, filled(recipe, PLAIN)), _augment(facts, epochs) if augment is None else augment


def _batch(passes: int, largest: int) -> int:
    """Large batches are quicker, but a run needs some hundreds of steps to learn."""
    fitting = [size for size in (16, 32, 64, 128) if passes / size >= _FEWEST_STEPS]
    return min(max(fitting, default=16), largest)


def _optimizer(batch: int, steps: int) -> Choice:
    # Muon's steps have a fixed length, so noisier batches and longer runs both want shorter ones.
    rate = 0.04 * (min(batch, 512) / 128) ** 0.5 * min(_FEWEST_STEPS / steps, 1) ** 0.15
    return Choice(
        "muon", {"lr": float(f"{rate:.2g}"), "momentum": 0.85, "adam_lr": 0.003, "weight_decay": 0.02}
    )


def _augment(facts: Facts, epochs: int) -> Augment:
    """It pays only where a convolutional net has the time and the weights to memorize its pictures."""
    if facts.side is None or facts.parameters < facts.samples or epochs < 5:
        return Augment()
    return facts.safe_augment(usual_shift(facts.side) if epochs >= 8 else 0)


def usual_shift(side: int) -> int:
    return round(side / 16) if side >= 24 else 0
