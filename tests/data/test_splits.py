import json

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from rich.console import Console

from cnnspec.compiler.settings.values import TrainSettings
from cnnspec.data.info import survey
from cnnspec.report.data_summary import data_summary, data_table
from cnnspec.tasks.binding import Binding
from tests.data.files import loaded, noise, said, write_folders

X = noise(0, (400, 6, 6))
Y = np.repeat([0, 1], [300, 100])


def members(split):
    return {split.take([index]).tobytes() for index in range(len(split or ()))}


def test_validation_is_stratified_and_seeded():
    first, again, other = (loaded(((X, Y), (noise(1, (9, 6, 6)), Y[:9])), seed=seed) for seed in (0, 0, 1))
    assert np.bincount(first.validation.targets).tolist() == [30, 10] and len(first.train) == 360
    assert members(first.validation) == members(again.validation) != members(other.validation)
    assert loaded((X, Y), validation=0).validation is None


def test_the_held_out_test_part_depends_on_no_setting():
    first, other = loaded((X, Y)), loaded((X, Y), (9, 9, 3), seed=5, validation=0.3)
    assert first.test.positions.tolist() == other.test.positions.tolist()
    assert np.bincount(first.test.targets).tolist() == [45, 15] and "60 samples are held out" in said(first)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 24), max_size=60), st.integers(0, 9), st.floats(0.05, 0.9))
def test_copies_stay_together_and_nothing_is_lost(picks, seed, share):
    picks = np.array([0, 1, 2, *picks])
    dataset = loaded((X[picks], picks % 3), seed=seed, validation=share)
    splits = [split for split in (dataset.train, dataset.validation, dataset.test) if split]
    assert sum(map(len, splits)) == len(picks)
    assert sum(len(members(split)) for split in splits) == len(set(picks))
    assert set(dataset.train.targets) == {0, 1, 2}


def test_tiny_data_is_all_trained_on():
    dataset = loaded((X[:4], [0, 0, 1, 1]))
    assert (len(dataset.train), dataset.validation, dataset.test) == (4, None, None)
    assert "not tested" in said(dataset)


def test_the_summary_counts_and_names_what_is_wrong(tmp_path):
    write_folders(tmp_path, "train/[red]cat", count=12)
    write_folders(tmp_path, "train/dog test/dog", count=3)
    Image.open(tmp_path / "train/dog/0.png").save(tmp_path / "test/dog/copy.bmp")
    (tmp_path / "train/dog/bad.jpg").touch()
    found = survey(tmp_path)
    summary = json.loads(json.dumps(data_summary(found, Binding.of(found).task, None, TrainSettings())))
    assert summary["class_counts"] == {"train": {"[red]cat": 12, "dog": 3}, "test": {"[red]cat": 0, "dog": 4}}
    assert summary["unreadable"] == [{"path": "train/dog/bad.jpg", "reason": "empty file"}]
    assert summary["shared"] == [{"splits": ["train", "test"], "samples": ["test/dog/copy.bmp"]}]
    assert (summary["sizes"], summary["imbalance"]) == ({"8x8x3": 19}, 4)
    console = Console(record=True, width=200)
    console.print(data_table(summary))
    text = console.export_text()
    assert "[red]cat" in text and "class_weight balanced" in text and "copy.bmp" in text
