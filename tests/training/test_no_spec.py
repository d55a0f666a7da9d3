"""The spec that cnnspec writes for some data."""

import numpy as np
import pytest

import cnnspec
from cnnspec.api.init import seconds_in
from cnnspec.cli.main import main
from cnnspec.training.auto import timing
from tests.data.files import noise, write_image
from tests.training.running import assert_same_weights, blobs


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my photos")
    for number in range(20):
        write_image(folder / "ab"[number % 2] / f"{number}.jpg", noise(number, (240, 320, 3)))
    return folder


@pytest.mark.parametrize("shape", [(20,), (500, 2), (3, 1), (28, 28, 1), (9, 200, 6), (6, 20, 20, 1)])
def test_what_is_no_photo_gets_a_clean_net_from_scratch(shape):
    result = cnnspec.check(cnnspec.init(data := blobs(30, shape)), data=data)
    assert result.ok and not result.diagnostics and not result.network.backbones


def test_photos_get_a_backbone_with_no_download(photos, tmp_path, capsys):
    assert main(["init", "--data", str(photos), "-o", str(tmp_path / "net.cnn")]) == 0
    network = cnnspec.load(tmp_path / "net.cnn")
    assert (network.train.data, network.diagnostics) == (str(photos), ())
    assert network.backbones[0].options.frozen and network.source in capsys.readouterr().out
    assert main(["init", "--data", str(photos), "-o", str(tmp_path / "net.cnn")]) == 2


def test_check_describes_data_alone(photos, capsys):
    assert (
        main(["check", "--data", str(photos)]) == 0 and "20 samples in 2 classes" in capsys.readouterr().out
    )
    assert main(["check"]) == 2


def test_more_time_buys_more_and_the_end_of_that_is_said(photos, monkeypatch):
    monkeypatch.setattr(timing, "seconds_a_pixel", lambda name, _: 1e-4 if "convnext" in name else 1e-5)
    texts = [cnnspec.init(photos, time=time) for time in (1, 20, "1m", "3 min", "1h")]
    costs = [cnnspec.parse(text).macs for text in texts]
    assert costs == sorted(set(costs))
    assert "needs more than the time" in texts[0] and "may end early" in texts[-1]


def test_time_sets_the_epochs_of_a_net_from_scratch(monkeypatch):
    monkeypatch.setattr(timing, "_TIMED_SECONDS", 0.01)
    measured, plain = [], timing.epoch_seconds
    monkeypatch.setattr(timing, "epoch_seconds", lambda *given: measured.append(plain(*given)) or (0, 100))
    assert cnnspec.parse(cnnspec.init(blobs(60, (20,)), time="1h")).train.epochs == 36
    assert min(measured[0]) > 0


def test_the_written_spec_repeats_the_run(tmp_path, capsys):
    np.savez(tmp_path / "rows.npz", **dict(zip("xy", blobs(90, (20,)), strict=True)))
    data, first = str(tmp_path / "rows.npz"), tmp_path / "first"
    assert main(["train", "--data", data, "--epochs", "2", "--out", str(first)]) == 0
    assert "Written by cnnspec" in capsys.readouterr().out
    assert main(["train", "--out", str(first), "--resume"]) == 0
    assert_same_weights(first, cnnspec.train(first / "spec.cnn", out=tmp_path / "second").folder)


def test_what_cannot_be_meant_is_refused():
    assert [seconds_in(text) for text in ("90s", "1.5m", "1h30m", "2 minutes", 7)] == [90, 90, 5400, 120, 7]
    for options, words in [
        ({}, "give a spec"),
        ({"data": "digits", "time": "5"}, "needs a unit: 5s for seconds, or 5m"),
        ({"data": "digits", "time": "soon"}, "such as 90s"),
        ({"data": "digits", "spec": "dense 10", "time": "5m"}, "leave the spec out"),
        ({"data": "digits", "weights": "a.h5"}, "takes a run"),
    ]:
        with pytest.raises(cnnspec.UsageError, match=words):
            cnnspec.train(**options)
