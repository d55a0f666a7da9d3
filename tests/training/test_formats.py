"""Run folders that a release wrote keep opening."""

import shutil
from pathlib import Path

import pytest

import cnnspec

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
