"""Chooses what to change after a run, from its curves, its data and its settings."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from math import ceil, log

import numpy as np

from cnnspec.backbones.catalog import TINY_SIDE, TRAINED_SHAPE
from cnnspec.compiler.settings.reading import settings_text
from cnnspec.compiler.settings.values import Augment, Choice, EarlyStop, TrainSettings
from cnnspec.data.info import IMBALANCED
from cnnspec.drawing.html import text
from cnnspec.shapes import format_shape
from cnnspec.tasks.classification.advice_piece import Advice
from cnnspec.tasks.classification.network_advice import (
    batch_norm,
    convolutions,
    more_dropout,
    smaller_head,
    wider,
)
from cnnspec.tasks.classification.verdict import (
    ENOUGH_VALIDATION,
    GOOD_FIT,
    Fitness,
    best_fit,
    class_sizes,
    fitness,
    has_little_validation,
    was_cut_short,
)
from cnnspec.tasks.run_summary import RunSummary
from cnnspec.tasks.verdict import is_falling

_MOST_PIECES = 4
_FEW_A_CLASS = 100
_VERY_IMBALANCED = 10
_MOST_VALIDATION = 0.3
_AMPLE_PHOTOS, _ENOUGH_TO_TUNE = 20_000, 500
_NEARLY_ALL, _MANY_SUSPECTS = 0.98, 0.01
_BEST_BACKBONE = "convnext_tiny"
_USUAL_RATES = dict.fromkeys(("adam", "adamw", "nadam", "rmsprop"), 1e-3) | {"muon": 0.02}
"""For the optimizers whose best rate varies little from net to net."""


def advice(run: RunSummary) -> list[Advice]:
    """The most promising first. None suggests what the run has already."""
    return list(islice(_advice(run), _MOST_PIECES)) or [
        Advice("Nothing stands out. Look through the mistakes below for wrong labels.")
    ]


def _advice(run: RunSummary) -> Iterator[Advice]:
    found, sizes = fitness(run), class_sizes(run)
    ratio = max(sizes) / min(sizes)
    if found != "sound":
        yield from _rate(run, found)
    yield from _backbone(run)
    if ratio >= _VERY_IMBALANCED:
        yield from _balance(run, ratio)
    if run.is_solved:
        yield from _better_features(run)
    elif found == "not learning":
        yield from _patience(run)
        yield from _recipe(run)
        yield from _longer(run)
        yield Advice("Check that the labels in the samples below are right.")
    elif found == "unstable":
        yield from _recipe(run)
        yield from batch_norm(run.network)
    elif found == "overfitting":
        yield from _against_overfitting(run)
    elif found in ("unknown", "undecided"):
        yield from _without_evidence(run)
    elif found != "sound":
        yield from _for_a_better_fit(run, is_rising=found == "improving")
    yield from _wrong_labels(run)
    if IMBALANCED <= ratio < _VERY_IMBALANCED:
        yield from _balance(run, ratio)
    if found != "undecided":
        yield from _more_data(run)


def _against_overfitting(run: RunSummary) -> Iterator[Advice]:
    if run.anneals:
        yield from _patience(run)
    yield from _augmentation(run)
    yield from more_dropout(run.network)
    yield from smaller_head(run.network)
    yield from _recipe(run)
    yield from _early_stop(run)


def _for_a_better_fit(run: RunSummary, is_rising: bool) -> Iterator[Advice]:
    yield from _patience(run)
    if is_rising:
        yield from _longer(run)
    if best_fit(run) < GOOD_FIT:
        yield from _better_features(run) if _has_trained_layers(run) else wider(run.network)
    if not is_rising and is_falling(run, "loss"):
        yield from _longer(run)
    yield from _recipe(run)
    if best_fit(run) < GOOD_FIT:
        yield from batch_norm(run.network)


def _without_evidence(run: RunSummary) -> Iterator[Advice]:
    """What the training curve alone supports, and how to get better evidence."""
    yield from _patience(run)
    if best_fit(run) >= GOOD_FIT:
        yield from _augmentation(run)
    elif is_falling(run, "loss"):
        yield from _longer(run)
    yield from _more_validation(run)
    if run.validation_samples:
        yield from _more_data(run)
    yield from _recipe(run)


def _has_trained_layers(run: RunSummary) -> bool:
    """Whether it has layers that were trained before, and so cannot be changed."""
    return any(node.pretrained or node.frozen for node in run.network.layers)


def _has_room(run: RunSummary) -> bool:
    return run.kept.get("val_accuracy", 0) <= _NEARLY_ALL


def _backbone(run: RunSummary) -> Iterator[Advice]:
    train, encoding = run.dataset.train, run.dataset.encoding
    shape, sizes = encoding.picture_shape, train.stored.sizes
    if _has_trained_layers(run) or run.settings.weights or len(shape) != 3 or shape[-1] not in (1, 3):
        return
    sides = shape[:2] if sizes is None else np.median(sizes[train.positions, :2], axis=0)
    if encoding.peak and max(sides) > TINY_SIDE and len(train) < _AMPLE_PHOTOS and _has_room(run):
        yield Advice(
            f"Start from a pretrained backbone: on {len(train):,} photos, one usually makes far fewer "
            "mistakes than a network trained from scratch. Run <code>cnnspec train --data …</code> with no "
            "spec, or make the spec <code>backbone mobilenetv3_large</code> and "
            "<code>dense classes softmax</code>."
        )


def _better_features(run: RunSummary) -> Iterator[Advice]:
    """For a network whose first layers were trained before."""
    if not _has_room(run):
        return
    network = run.network
    if network.backbones:
        options = network.backbones[0].options
        if options.name != _BEST_BACKBONE:
            words = f"<code>backbone {_BEST_BACKBONE}</code> is slower, and usually makes fewer mistakes"
            yield Advice(f"Use better features: {words}.")
        if max(network.input_shape[:-1]) < TRAINED_SHAPE[0]:
            size = f"<code>input {format_shape(TRAINED_SHAPE)}</code>"
            yield Advice(f"Give the backbone the size that it was trained at: {size}.")
    is_tuned = any(node.pretrained and not node.frozen for node in network.layers)
    if not is_tuned and len(run.dataset.train) >= _ENOUGH_TO_TUNE:
        how = "write <code>tune=1</code> in place of" if network.backbones else "move the last layers out of"
        ridge = ", and remove any <code>optimizer ridge</code> and <code>epochs 1</code>" * run.is_solved
        yield Advice(f"To fit the features to this data, {how} <code>frozen</code>{ridge}.")


def _wrong_labels(run: RunSummary) -> Iterator[Advice]:
    # A few are flagged in most real data, and they would crowd out better advice.
    count = sum(suspect.split_name != "test" for suspect in run.labels.suspects)
    if count > _MANY_SUSPECTS * run.labels.checked:
        yield Advice('Look through the <a href="#labels">probably wrong labels</a>, and mend those that are.')


def _setting(words: str, train: TrainSettings, augment: Augment | None = None) -> Advice:
    """The words, then the blocks that they stand for."""
    blocks = settings_text(train, augment).splitlines()
    lines = [line.strip() for line in blocks if line.startswith(" ")]
    settings = dict(line.split(" ", 1) for line in lines)
    shown = [f"train {{ {'; '.join(lines)} }}"] if lines else []
    if augment:
        settings["augment"] = blocks[0].removeprefix("augment {").removesuffix("}").strip()
        shown.insert(0, blocks[0])
    return Advice(f"{words}: {' and '.join(f'<code>{text(each)}</code>' for each in shown)}.", settings)


def _rate(run: RunSummary, found: Fitness) -> Iterator[Advice]:
    optimizer, history = run.settings.optimizer, run.history
    # An `optimizer` line would turn the whole recipe off.
    if run.has_recipe or optimizer is None or "lr" not in optimizer.options:
        return
    rate, usual = optimizer.options["lr"], _USUAL_RATES.get(optimizer.name)
    # Guessing costs log(classes), so a loss far above that means that the steps overshot.
    overshot = max(row["loss"] for row in history) > 1.2 * log(len(run.dataset.classes))
    if usual and rate >= 10 * usual and found != "overfitting":
        words, rate = f"Lower the learning rate, which is {rate / usual:,.0f} times the usual one", usual
    elif usual and rate <= usual / 10 and best_fit(run) < GOOD_FIT and not _has_trained_layers(run):
        words, rate = f"Raise the learning rate, which is 1/{usual / rate:,.0f} of the usual one", usual
    elif found == "unstable" or (found == "not learning" and overshot):
        words, rate = "Lower the learning rate", float(f"{rate / 10:.2g}")
    else:
        return
    yield _setting(words, TrainSettings(optimizer=Choice(optimizer.name, {**optimizer.options, "lr": rate})))


def _recipe(run: RunSummary) -> Iterator[Advice]:
    optimizer = run.settings.optimizer
    # A run's own `spec.cnn` spells the recipe out, with one of these as its optimizer.
    own = "adamw" if _has_trained_layers(run) else "muon"
    if not run.has_recipe and optimizer and optimizer.name != own:
        words = "Remove the <code>optimizer</code> setting: the default recipe usually does better."
        yield Advice(words, {"optimizer": None})


def _balance(run: RunSummary, ratio: float) -> Iterator[Advice]:
    if run.settings.class_weight != "balanced":
        yield _setting(
            f"The largest class has {ratio:.0f} times the samples of the smallest. To find more of the rare "
            "ones, at some cost to the common ones, make them count equally",
            TrainSettings(class_weight="balanced"),
        )


def _more_epochs(run: RunSummary) -> TrainSettings:
    schedule = run.settings.schedule
    # These two do not stretch with the run, so added epochs would have almost no learning rate.
    runs_down = schedule is not None and schedule.name in ("exponential", "step")
    epochs = max(10, 2 * len(run.history))
    return TrainSettings(epochs=epochs, schedule=Choice("cosine") if runs_down else None)


def _longer(run: RunSummary) -> Iterator[Advice]:
    if not run.stopped_early:
        yield _setting("Train for longer", _more_epochs(run))


def _patience(run: RunSummary) -> Iterator[Advice]:
    rule = run.settings.early_stop
    if rule is None or not was_cut_short(run):
        return
    if run.anneals:
        reason = "the schedule lowers the rate over all the planned epochs, and the last ones gain the most"
    elif has_little_validation(run):
        reason = "so few validation samples stop a run by chance"
    else:
        patient = replace(rule, patience=10)
        yield _setting("Wait longer before stopping", TrainSettings(early_stop=patient))
        return
    yield Advice(f"Remove <code>early_stop</code>: {reason}.", {"early_stop": None})


def _early_stop(run: RunSummary) -> Iterator[Advice]:
    if run.settings.early_stop or run.anneals or has_little_validation(run):
        return
    if run.lowest["val_accuracy"] > run.kept["val_accuracy"]:
        yield _setting("Keep the best epoch", TrainSettings(early_stop=EarlyStop()))


def _augmentation(run: RunSummary) -> Iterator[Advice]:
    own = run.augment
    missing = {name: safe for name, safe in vars(run.safe_augment).items() if not getattr(own, name)}
    if (augment := replace(own, **missing)) == own or not convolutions(run.network):
        return
    if run.stopped_early:
        yield _setting("Vary the samples", TrainSettings(), augment)
    else:
        yield _setting("Vary the samples, which then take longer to learn", _more_epochs(run), augment)


def _more_validation(run: RunSummary) -> Iterator[Advice]:
    samples, asked = run.validation_samples, run.settings.validation
    if asked == 0 and not samples:
        yield _setting("Set data aside, to see whether it overfits", TrainSettings(validation=0.1))
        return
    total, old = samples + len(run.dataset.train), asked or 0.1
    share = ceil(20 * ENOUGH_VALIDATION / total + 0.1) / 20
    # Another size means that the data brought its own split, which the setting does not change.
    is_our_split = abs(samples / total - old) < old / 10
    if is_our_split and old < share <= _MOST_VALIDATION:
        yield _setting("Validate on more samples", TrainSettings(validation=share))
    elif samples:
        yield Advice(f"Validate on {ENOUGH_VALIDATION} samples or more before you compare settings.")


def _more_data(run: RunSummary) -> Iterator[Advice]:
    sizes = class_sizes(run)
    if sum(sizes) < _FEW_A_CLASS * len(sizes):
        yield Advice(f"Collect more data: {sum(sizes) / len(sizes):.0f} training samples a class is few.")
