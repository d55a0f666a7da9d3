"""`cnnspec.train`, and what it leaves in the run folder."""

import csv
import errno
import json
import logging
import os
import random
from pathlib import Path

import numpy as np
import pytest

import cnnspec
from cnnspec.artifacts.folder import RunFolder
from cnnspec.runtime.framework import keras
from cnnspec.training.reporter import Reporter
from tests.training.running import SPEC, assert_same_weights, blobs


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return cnnspec.train(cnnspec.parse(SPEC), "digits", out=tmp_path_factory.mktemp("run"), epochs=6)


def test_the_recipe_learns_digits(run):
    assert run.test_accuracy > 0.9
    assert run.classes == tuple("0123456789")


def test_the_folder_holds_what_is_documented(run):
    names = {path.name for path in run.folder.iterdir()} - {".lock"}
    assert names == {
        "spec.cnn",
        "test_results.npy",
        "model.keras",
        "history.csv",
        "report.html",
        "metrics.json",
        "run.json",
        "weights.safetensors",
        "model.onnx",
    }
    metrics = json.loads((run.folder / "metrics.json").read_text())
    assert (metrics["format"], metrics["test_accuracy"]) == (2, run.test_accuracy)
    assert sum(metrics["samples"].values()) == 1797
    assert metrics["data_fingerprint"] and metrics["versions"]["keras"] == keras.__version__
    rows = list(csv.DictReader((run.folder / "history.csv").read_text().splitlines()))
    assert list(rows[0]) == ["epoch", "loss", "accuracy", "val_loss", "val_accuracy", "seconds"]
    assert [float(row["loss"]) for row in rows] == [row["loss"] for row in run.history]


def test_a_run_folder_opens_again(run):
    opened = cnnspec.open_run(run.folder)
    assert (opened.test_accuracy, opened.history, opened.spec) == (run.test_accuracy, run.history, run.spec)
    assert opened.model.count_params() == cnnspec.parse(run.spec).total_params


def test_the_resolved_spec_repeats_the_run_exactly(run, tmp_path):
    assert "optimizer muon" in run.spec
    cnnspec.train(run.folder / "spec.cnn", out=tmp_path)
    assert_same_weights(run.folder, tmp_path)


def test_an_earlier_run_is_never_overwritten(run, tmp_path):
    with pytest.raises(cnnspec.RunError, match="already holds a run"):
        cnnspec.train(SPEC, "digits", out=run.folder)
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(cnnspec.RunError, match="other files"):
        cnnspec.train(SPEC, "digits", out=tmp_path, resume=True)


def test_resuming_a_finished_run_changes_nothing(run):
    before = (run.folder / "model.keras").read_bytes()
    assert cnnspec.train(f"# a comment\n{SPEC}", "digits", out=run.folder, resume=True).history == run.history
    assert (run.folder / "model.keras").read_bytes() == before


@pytest.mark.parametrize(
    ("spec", "options", "named"),
    [
        (SPEC.replace("conv 8", "conv 9"), {}, r"layer 1 was Conv2D.*filters=8.* is now Conv2D.*filters=9"),
        (SPEC, {"seed": 1}, "`seed 0` is now `seed 1`"),
        (SPEC, {"augment": "shift 1"}, "shift 1"),
        (SPEC, {"data": blobs(classes=10)}, "the data had 1,797 samples and now has 120"),
    ],
)
def test_resuming_names_what_changed(run, spec, options, named):
    with pytest.raises(cnnspec.RunError, match=named):
        cnnspec.train(spec, **{"data": "digits"} | options, out=run.folder, resume=True)


def test_a_second_process_is_turned_away(run):
    with RunFolder(run.folder).locked(), pytest.raises(cnnspec.RunError, match="another process"):
        cnnspec.train(SPEC, "digits", out=run.folder, resume=True)


def test_a_newer_format_is_named(tmp_path):
    (tmp_path / "run.json").write_text('{"format": 9}')
    with pytest.raises(cnnspec.RunError, match="format 9"):
        cnnspec.train(SPEC, "digits", out=tmp_path, resume=True)


def test_the_library_leaves_its_host_alone(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def host():
        return (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            dict(os.environ),
            logging.root.handlers[:],
        )

    before = host()
    keras.config.set_image_data_format("channels_first")
    keras.config.set_dtype_policy("mixed_float16")
    try:
        run = cnnspec.train(SPEC, blobs(), epochs=1)
        assert keras.config.image_data_format() == "channels_first"
        assert keras.config.dtype_policy().name == "mixed_float16"
    finally:
        keras.config.set_image_data_format("channels_last")
        keras.config.set_dtype_policy("float32")
    assert {layer.compute_dtype for layer in run.model.layers} == {"float32"}
    assert host() == before
    assert capfd.readouterr() == ("", "")
    assert run.folder is None and not list(tmp_path.iterdir())


def test_a_net_of_many_shapes_trains_without_a_warning(caplog):
    spec = "for w in 2, 4, 6, 8, 10, 12 { conv w 1 bn relu; conv w 1 groups=2 }; dense classes"
    cnnspec.train(spec, blobs(40, (2, 2, 1)), epochs=1, validation=0)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_a_named_optimizer_gets_pixels_over_255_and_nothing_unasked():
    run = cnnspec.train(SPEC, blobs(), optimizer="adam", epochs=1, validation=0)
    scaling = run.model.layers[1]
    assert (scaling.scale, scaling.offset) == (1 / 255, 0)
    assert "augment" not in run.spec and "label_smoothing 0\n" in run.spec and "batch 32" in run.spec
    assert "val_loss" not in run.history[0]


def test_early_stopping_keeps_the_best_weights():
    x, y = blobs(200)
    noise = np.random.default_rng(0).permutation(y)
    data = {"x_train": x[:100], "y_train": noise[:100], "x_val": x[100:], "y_val": noise[100:]}
    data |= dict(zip(("x_test", "y_test"), blobs(9, seed=1), strict=True))
    run = cnnspec.train(
        "dense 64 relu; dense 3", data, optimizer="adam lr=0.01", epochs=200, early_stop="patience=3"
    )
    losses = [row["val_loss"] for row in run.history]
    assert np.argmin(losses) + 1 == run.metrics["kept_epoch"] == len(losses) - 3
    assert cnnspec.evaluate(run, (x[100:], noise[100:])).loss == pytest.approx(min(losses), rel=1e-4)


@pytest.mark.parametrize(
    ("spec", "shape", "classes", "settings"),
    [
        (
            "input 16x2; conv 6 3 bn relu; pool max 2; dense classes",
            (16, 2),
            3,
            {"augment": "noise 0.02; cutout 2"},
        ),
        ("conv 4 2 relu; pool avg 2; dense 1 sigmoid", (5, 5, 5, 1), 2, {"class_weight": "balanced"}),
        ("rescale 1/255; conv 4 3; relu; dense 3; softmax", (8, 8, 3), 3, {"augment": "rotate 5; zoom 0.05"}),
    ],
)
def test_other_ranks_and_heads_learn(spec, shape, classes, settings):
    run = cnnspec.train(spec, blobs(200, shape, classes), epochs=10, **settings)
    assert run.test_accuracy > 0.9
    assert sum(type(layer).__name__ == "Rescaling" for layer in run.model.layers) == 1


def test_a_nan_loss_stops_with_advice(tmp_path):
    with pytest.raises(cnnspec.RunError, match=r"NaN.*learning rate") as stop:
        cnnspec.train("dense 9; dense 9; dense 3", blobs(), optimizer="sgd lr=1e12", out=tmp_path)
    assert "clip" not in str(stop.value)  # Muon, the recipe's optimizer, has no such option.
    assert not (tmp_path / "metrics.json").exists()


def test_a_full_disk_harms_nothing_and_the_run_resumes(run, tmp_path, monkeypatch):
    real, calls = Path.write_bytes, []

    def fills_up(path, content):
        if "checkpoint" in path.name:
            calls.append(path)
            if len(calls) == 3:
                real(path, b"half")
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(path, content)

    monkeypatch.setattr(Path, "write_bytes", fills_up)
    with pytest.raises(cnnspec.RunError, match=r"No space left.*--resume"):
        cnnspec.train(SPEC, "digits", out=tmp_path, epochs=6)
    assert len(RunFolder(tmp_path).read_checkpoint([]).history) == 2
    cnnspec.train(SPEC, "digits", out=tmp_path, resume=True)
    assert_same_weights(run.folder, tmp_path)


def test_ctrl_c_hands_over_the_best_model_and_the_run_resumes_on_the_plain_path(tmp_path, monkeypatch):
    def interrupt(self, row, stats):
        if row["epoch"] == 2:
            raise KeyboardInterrupt

    spec, (x, y) = "dense 600 relu; dense 600 relu; dense 3", blobs()
    monkeypatch.setattr(Reporter, "epoch_ended", interrupt)
    with pytest.raises(cnnspec.Interrupted) as stopped:
        cnnspec.train(spec, (x, y), epochs=3, out=tmp_path)
    assert len(stopped.value.history) == 2
    assert np.mean(np.argmax(stopped.value.model(x), axis=1) == y) > 0.9
    run = cnnspec.train(spec, (x, y), out=tmp_path, resume=True, optimize=False)
    assert run.history[:2] == stopped.value.history and len(run.history) == 3


def test_no_export_lands_on_a_trained_model(run):
    with pytest.raises(cnnspec.UsageError, match="a file of that run"):
        cnnspec.export(run.folder / "spec.cnn", run.folder / "model.keras")


def test_a_broken_report_does_not_cost_the_model(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("cnnspec.training.finish.run_page", lambda *_, **__: 1 / 0)
    cnnspec.train(SPEC, blobs(), epochs=2, out=tmp_path, progress=True, tensorboard=True)
    said = capsys.readouterr().out
    assert "The report could not be written" in said and "report.html" not in said
    assert cnnspec.open_run(tmp_path).test_accuracy is not None
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    logs = EventAccumulator(str(tmp_path / "tensorboard" / "validation")).Reload()
    assert [event.step for event in logs.Tensors("epoch_accuracy")] == [1, 2]
