import re
from dataclasses import replace
from html import unescape

import pytest

import cnnspec
from cnnspec.compiler.settings.values import Augment
from cnnspec.language.diagnostics import apply_edits
from cnnspec.tasks.classification.advice import advice
from cnnspec.tasks.classification.verdict import fitness, verdict
from cnnspec.training.request import Request
from tests.report.outcomes import SOUND, summary_of

NET = "conv 4 3 relu; dense classes"
OVERFITTING = [(0.7, 0.7, 0.5), (0.9, 0.72, 0.6), (0.99, 0.7, 0.9)]
RISING = [(0.6, 0.6, 0.6), (0.7, 0.7, 0.5)]
LEVEL = [(0.7, 0.7, 0.5), (0.7, 0.69, 0.5)]
LAST_EPOCHS_GAIN = [(0.7, 0.7, 0.5)] * 6 + [(0.72, 0.72, 0.45), (0.73, 0.73, 0.42)]
GUESSING = [(0.5, 0.5, 0.7), (0.505, 0.52, 0.7)]
COLLAPSING = [(0.7, 0.7, 0.5), (0.9, 0.9, 0.3), (0.6, 0.6, 0.7)]
CURVES = [SOUND, OVERFITTING, RISING, LEVEL, LAST_EPOCHS_GAIN, GUESSING, COLLAPSING]


def run_of(epochs, train="", net=NET, **options):
    return summary_of(epochs=epochs, spec=f"{net}\ntrain {{ {train} }}", **options)[0]


def words(outcome):
    return " ".join(each.text for each in advice(outcome))


def edited(outcome, piece):
    return apply_edits(outcome.network.source, piece.edits).partition("\ntrain")[0]


@pytest.mark.parametrize(
    ("epochs", "train", "found", "first"),
    [
        (SOUND, "", "sound", "Nothing stands out"),
        (OVERFITTING, "", "overfitting", "dropout 0.3"),
        (RISING, "", "improving", "epochs 10"),
        (RISING, "schedule step every=1", "improving", "epochs 10; schedule cosine"),
        (LEVEL, "", "underfitting", "Double the filters"),
        (LEVEL, "optimizer adam lr=0.05 clipnorm=1", "underfitting", "adam lr=0.001 clipnorm=1"),
        (RISING, "optimizer adam lr=1e-6", "improving", "Raise the learning rate"),
        (GUESSING, "optimizer sgd", "not learning", "default recipe"),
        (COLLAPSING, "optimizer sgd lr=0.5", "unstable", "sgd lr=0.05"),
        (LAST_EPOCHS_GAIN, "", "improving", "epochs 16"),
        (LAST_EPOCHS_GAIN, "schedule linear", "underfitting", "Double the filters"),
        (LAST_EPOCHS_GAIN, "epochs 50; early_stop patience=1", "cut short", "patience=10"),
        (LAST_EPOCHS_GAIN, "epochs 50; early_stop; schedule cosine", "cut short", "Remove <code>early_stop"),
        (LAST_EPOCHS_GAIN, "epochs 50; early_stop", "underfitting", "Double the filters"),
    ],
)
def test_the_diagnosis_and_its_first_advice(epochs, train, found, first):
    outcome = run_of(epochs, train)
    assert fitness(outcome) == found and first in advice(outcome)[0].text


@pytest.mark.parametrize("samples", [260, 2000])
@pytest.mark.parametrize(
    "train",
    [
        "optimizer adam lr=0.1",
        "epochs 50; early_stop patience=2; optimizer adam",
        "epochs 50; early_stop patience=20; class_weight balanced",
        "schedule cosine; label_smoothing 0.1; validation 0.1",
    ],
)
def test_all_advice_can_be_followed_and_changes_the_run(train, samples):
    for epochs in CURVES:
        outcome = replace(run_of(epochs, train, samples=samples), safe_augment=Augment(shift=1))
        for piece in advice(outcome):
            for block in re.findall(r"<code>(\w+ \{.*?\})</code>", unescape(piece.text)):
                assert cnnspec.check(f"{NET}\n{block}").ok
            followed = Request.of(outcome.network, None, piece.settings).header().train
            for name in piece.settings.keys() - {"augment"}:
                own = getattr(outcome.settings, name)
                assert own is not None if piece.settings[name] is None else getattr(followed, name) != own
            if "epochs" in piece.settings:
                assert "epochs 50" not in train and followed.epochs > len(epochs)


def test_overfitting_is_seen_after_the_epoch_that_early_stopping_kept():
    outcome = replace(run_of(OVERFITTING, "epochs 50; early_stop patience=2"), kept_epoch=1)
    assert fitness(outcome) == "overfitting"
    assert "after 3 of 50 epochs, and kept epoch 1" in verdict(outcome)[-1]


def test_a_rising_loss_is_no_overfitting_where_confidence_is_set_otherwise():
    epochs = [(0.9, 0.95, 0.1), (0.99, 0.96, 0.2), (1, 0.96, 0.3)]
    assert fitness(run_of(epochs)) == "overfitting"
    assert fitness(run_of(epochs, "label_smoothing 0.1")) == "sound"
    assert fitness(run_of(epochs, "calibration temperature")) == "sound"


def test_dropout_explains_a_low_training_accuracy():
    outcome = run_of([(0.8, 0.93, 0.3)] * 3, net="conv 4 3 relu; dropout 0.5; dense classes")
    assert fitness(outcome) == "sound" and "with dropout on" in verdict(outcome)[-1]


def test_22_validation_samples_show_only_a_very_wide_gap():
    narrow, wide = (run_of([(1, right / 22, 0.5)] * 3, samples=260) for right in (22, 12))
    assert narrow.validation_samples == 22
    assert (fitness(narrow), fitness(wide)) == ("undecided", "overfitting")
    assert fitness(run_of([(0.9, 17 / 22, 0.5)] * 3, samples=260)) == "undecided"
    assert re.search("too small.* 22 samples.* 85% to 100%", verdict(narrow)[-1])
    assert "too small" in verdict(wide)[-1] and "early_stop" not in words(wide)


def test_the_recipe_is_never_turned_off_by_an_optimizer():
    outcome = replace(run_of(COLLAPSING, "optimizer muon lr=0.3"), has_recipe=True)
    assert "optimizer" not in words(outcome)


def test_only_safe_augmentation_that_the_run_lacks_is_advised():
    outcome = run_of(OVERFITTING, net=f"{NET}; augment {{ shift 3; noise 0.1 }}")
    assert "augment" not in words(outcome) + words(replace(outcome, safe_augment=Augment(shift=1)))
    first = advice(replace(outcome, safe_augment=Augment(flip="horizontal", shift=1)))[0]
    assert first.settings["augment"] == "flip horizontal; shift 3; noise 0.1"


@pytest.mark.parametrize(
    ("epochs", "before", "after"),
    [
        (OVERFITTING, "conv 4 3; dense 2; softmax", "conv 4 3; dropout 0.3; dense 2; softmax"),
        (OVERFITTING, "conv 4 3; dropout 0.1; dense 2", "conv 4 3; dropout 0.5; dense 2"),
        (OVERFITTING, "conv 4 3; dropout rate=0.1; dense 2", "conv 4 3; dropout rate=0.5; dense 2"),
        (LEVEL, "conv filters=4 3; dense(8); dense 2", "conv filters=8 3; dense(16); dense 2"),
        (LEVEL, "for w in 2, 4 { conv w 3 }; dense 2", "for w in 2, 4 { conv (2 * w) 3 }; dense 2"),
        (LEVEL, "conv 4 3; conv channels 3; dense 2", "conv 8 3; conv channels 3; dense 2"),
    ],
)
def test_the_edit_that_advice_stands_for(epochs, before, after):
    outcome = run_of(epochs, net=before)
    assert edited(outcome, advice(outcome)[0]) == after


def test_no_edit_breaks_a_budget_or_lowers_dropout():
    assert "Double" not in words(run_of(LEVEL, net=f"{NET}; assert params < 500"))
    assert "dropout" not in words(run_of(OVERFITTING, net="conv 4 3; dropout 0.6; dense 2"))


def test_accuracy_is_set_against_the_majority_baseline():
    balanced, _ = summary_of()
    assert re.search(r"75\.0%.* 300 test.*69\.8% to 79\.6%.*is clearly better.*50\.0%", verdict(balanced)[0])
    lopsided, _ = summary_of(names=["cat"] * 9 + ["dog"], validation=0)
    assert "worse than" in verdict(lopsided)[0] and "class_weight balanced" in words(lopsided)
    assert "cannot be judged" in verdict(lopsided)[-1]
