"""Run folders that a release wrote keep opening."""

import json
import shutil
from pathlib import Path

import pytest

import cnnspec
from tests.training.format1.cases import CASES

FORMAT_1 = Path(__file__).with_name("format1")


def test_a_finished_run_opens_and_scores_as_it_did():
    run = cnnspec.open_run(FORMAT_1 / "finished")
    assert run.classes == tuple("0123456789") and len(run.history) == 3
    assert cnnspec.load(run.folder / "spec.cnn").total_params == run.model.count_params()
    assert cnnspec.evaluate(run.folder, "digits").accuracy == run.test_accuracy


def test_a_stopped_run_resumes_to_the_same_end(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "stopped", tmp_path / "run")
    run = cnnspec.train(folder / "spec.cnn", out=folder, resume=True)
    finished = cnnspec.open_run(FORMAT_1 / "finished")
    assert run.history[0]["loss"] == finished.history[0]["loss"]
    assert run.test_loss == pytest.approx(finished.test_loss, rel=0.01)


@pytest.mark.parametrize("name", ["awkward", "signals"])
def test_a_killed_run_resumes_with_the_choices_that_it_began_with(name, tmp_path):
    spec, data = CASES[name]
    folder = shutil.copytree(FORMAT_1 / f"{name}-killed", tmp_path / "run")
    run, finished = cnnspec.train(spec, data, out=folder, resume=True), cnnspec.open_run(FORMAT_1 / name)
    assert run.metrics["samples"] == finished.metrics["samples"]
    assert [row["loss"] for row in run.history] == pytest.approx(
        [row["loss"] for row in finished.history], 0.02
    )
    assert run.test_loss == pytest.approx(finished.test_loss, rel=0.02)
    assert cnnspec.evaluate(FORMAT_1 / name, data).loss == pytest.approx(finished.test_loss, rel=1e-4)
    cnnspec.export(FORMAT_1 / name, tmp_path / "net.py")
    assert (tmp_path / "net.py").read_text().count("layers.Rescaling(scale") <= 1


def test_a_killed_sweep_resumes_twice_to_the_same_end(tmp_path):
    spec, data = CASES["sweep"]
    folder = shutil.copytree(FORMAT_1 / "sweep-killed", tmp_path / "sweep")
    expected = json.loads((FORMAT_1 / "sweep.json").read_text())
    for _ in range(2):
        found = cnnspec.sweep(spec, data, out=folder, resume=True).to_json()
        assert found["winner"] == expected["winner"]
        for ours, theirs in zip(found["variants"], expected["variants"], strict=True):
            assert ours["status"] == theirs["status"]
            assert ours["val_loss"] == pytest.approx(theirs["val_loss"], rel=0.02)
