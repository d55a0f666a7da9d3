"""What is settled or refused before the framework loads."""

from dataclasses import replace

import numpy as np
import pytest

import cnnspec
from cnnspec.artifacts.folder import fresh_folder
from cnnspec.compiler.settings.reading import parse_setting
from cnnspec.compiler.settings.values import Augment, EarlyStop, TrainSettings
from cnnspec.tasks.classification.task import Classification
from cnnspec.training.batches import BatchLoader
from cnnspec.training.history import best_epoch, has_stalled, rates
from cnnspec.training.plan import make_plan
from cnnspec.training.request import Request
from tests.data.files import loaded
from tests.training.running import SPEC, blobs


def plan(spec=SPEC, data="digits", set=None, **settings):
    return make_plan(Request.of(spec, data, settings, set=set))


def test_a_flag_wins_over_the_spec():
    made = plan(f"let n = 3\n{SPEC}\ntrain {{ epochs n; batch 7; seed 4 }}", batch=9, set={"n": 5})
    assert (made.epochs, made.batch, made.seed) == (5, 9, 4)


def test_a_data_path_in_a_spec_is_relative_to_it(tmp_path):
    x, y = blobs()
    np.savez(tmp_path / "mine.npz", x_train=x, y_train=y)
    (tmp_path / "net.cnn").write_text(f"{SPEC}\ntrain {{ data mine.npz }}")
    assert plan(tmp_path / "net.cnn", None).settings.data == str(tmp_path / "mine.npz")


def test_own_images_are_never_flipped_or_rotated():
    augment = plan(data=blobs(shape=(32, 32, 3)), epochs=30).augment
    assert (augment.flip, augment.rotate) == (None, 0)


def test_the_recipe_leaves_a_written_momentum_alone():
    steps = plan("conv 4 3 bn; batchnorm momentum=0.5; dense classes").program.steps
    assert [step.call.options["momentum"] for step in steps if "Norm" in step.call.target] == [0.9, 0.5]


def test_mixed_precision_is_chosen_only_where_it_pays():
    large = "input 64x64x1; conv 256 3 relu; conv 256 3 relu; pool global avg; dense classes"
    assert plan(large).for_device(True).settings.precision == "mixed"
    assert plan(large).for_device(False).settings.precision == "float32"
    assert plan(large, optimizer="adam").for_device(True).settings.precision == "float32"
    assert plan().for_device(True).settings.precision == "float32"


@pytest.mark.parametrize(
    ("spec", "options", "error", "named"),
    [
        ("dense 100 softmax", {}, cnnspec.SpecError, "100 outputs, but the data has 10"),
        ("dense 10 relu", {}, cnnspec.SpecError, "ends with `relu`"),
        ("dense 90k; repeat 30 { dense 90k relu }; dense 10", {}, cnnspec.RunError, "this machine has"),
        (SPEC, {"data": None}, cnnspec.UsageError, "say what to train on"),
        (SPEC, {"epoch": 3}, cnnspec.UsageError, "no setting `epoch`"),
        (SPEC, {"epochs": 0}, cnnspec.UsageError, "epochs"),
        (SPEC, {"early_stop": 3, "validation": 0}, cnnspec.UsageError, "turns that off"),
    ],
)
def test_refusals(spec, options, error, named):
    with pytest.raises(error, match=named):
        plan(spec, **options)


def test_every_sample_is_dealt_once_an_epoch():
    train = plan(data=blobs()).dataset.train
    loader, weights = BatchLoader(batch=7, width=8, most_steps=4), np.ones(len(train), "float32")

    def epoch(number):
        chunks = loader.training(train, 0, number, np.ones(99, "float32"), weights, Augment())
        return [sample.tobytes() for chunk in chunks for sample in chunk["samples"][chunk["mask"] > 0]]

    assert sorted(epoch(1)) == sorted(sample.tobytes() for sample in train.take(range(len(train))))
    assert epoch(1) == epoch(1) != epoch(2)


def test_balanced_weights():
    train = loaded((np.arange(40.0)[:, None], np.repeat([0, 1], [30, 10])), validation=0).train
    weights = Classification(("0", "1")).sample_weights(train, TrainSettings(class_weight="balanced"))
    assert np.bincount(train.targets, weights) == pytest.approx([len(train) / 2] * 2)
    lacking_a_class = replace(train.subset(np.arange(4)), targets=np.array([0, 0, 0, 2]))
    weights = Classification(("0", "1", "2")).sample_weights(
        lacking_a_class, TrainSettings(class_weight="balanced")
    )
    assert weights[[0, 3]] == pytest.approx([2 / 3, 2])


def rows(*losses):
    return [
        {"epoch": n, "loss": 1, "val_loss": loss, "val_accuracy": -loss} for n, loss in enumerate(losses, 1)
    ]


@pytest.mark.parametrize(
    ("schedule", "history", "expected"),
    [
        ("constant", rows(1), [1, 1]),
        ("linear warmup=0.25", [], [0.5, 1]),
        ("linear floor=0.2", rows(1, 1), [0.6, 0.5]),
        ("cosine", rows(1, 1), [0.5, 0.30866]),
        ("exponential rate=0.25", rows(1), [0.25, 0.125]),
        ("step every=2 factor=0.5", rows(1, 1, 1), [0.5, 0.5]),
        ("plateau patience=2 factor=0.5", rows(3, 4, 4), [0.5, 0.5]),
        ("plateau patience=2 factor=0.5", rows(3, 4, 2), [1, 1]),
    ],
)
def test_schedules(schedule, history, expected):
    assert rates(parse_setting("schedule", schedule), history, 2, 4) == pytest.approx(expected, abs=1e-5)


def test_patience_counts_from_the_best_epoch():
    rule = EarlyStop(patience=2, min_delta=0.5)
    assert best_epoch(rows(5, 3, 2.9), rule, Classification.metrics[0]) == 2
    assert not has_stalled(rows(5, 3, 2.9), rule, Classification.metrics[0])
    assert has_stalled(rows(5, 3, 2.9, 2.8), rule, Classification.metrics[0])


def test_numbered_folders_count_on_from_the_highest(tmp_path):
    (tmp_path / "net-7").mkdir()
    assert [fresh_folder(tmp_path, "net").name for _ in range(2)] == ["net-8", "net-9"]
