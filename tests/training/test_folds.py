"""Cross-validation, alone and in a sweep."""

from dataclasses import replace

import numpy as np
import pytest

import cnnspec
from cnnspec.data.splits.dividing import fold_numbers
from cnnspec.training import folds
from tests.data.files import loaded
from tests.training.running import blobs


def test_folds_keep_groups_together_and_classes_even():
    train = loaded(blobs(300), validation=0).train
    groups = train.strata * 1000 + np.arange(len(train)) // 9
    numbers = fold_numbers(replace(train, groups=groups), 4, seed=0)
    assert all(len(set(numbers[groups == group])) == 1 for group in groups)
    assert np.ptp(np.bincount(train.strata * 4 + numbers)) <= 4
    with pytest.raises(cnnspec.DataError, match="3 folds need"):
        fold_numbers(replace(train, groups=groups % 2), 3, seed=0)


def test_a_model_that_memorizes_noise_scores_chance_and_no_fold_is_run_twice(tmp_path, monkeypatch):
    generator = np.random.default_rng(0)
    data = generator.normal(size=(300, 400)), generator.integers(2, size=300)
    options = {"folds": 3, "epochs": 8, "optimizer": "adam lr=0.02", "out": tmp_path / "run"}
    run = cnnspec.train("dense classes", data, **options)
    found, counts = run.metrics["folds"], run.metrics["samples"]
    assert run.history[-1]["accuracy"] > 0.95 and 0.4 < found["mean"] < 0.6
    assert found["std"] == pytest.approx(np.std(found["scores"], ddof=1))
    assert sum(found["samples"]) == counts["train"] + counts["validation"]
    (run.folder / "metrics.json").unlink()
    monkeypatch.setattr(folds, "TrainingLoop", None)
    assert cnnspec.train("dense classes", data, resume=True, **options).metrics["folds"] == found


def test_a_sweep_ranks_by_them(tmp_path):
    spec = "let width = 1; dense width relu; dense classes"
    done = cnnspec.sweep(
        spec, blobs(150, classes=5), set={"width": [1, 16]}, folds=2, epochs=3, out=tmp_path / "s"
    )
    assert done.winner.values == {"width": "16"} and done.run.metrics["folds"] == done.winner.folds
    assert [each.score for each in done.variants] == [each.folds["mean"] for each in done.variants]
