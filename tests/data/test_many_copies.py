"""Hundreds of copies of a picture are one group, and plain pictures that match can still be trained on."""

import numpy as np
import pytest
from PIL import Image

from cnnspec.data.similarity.near_copies import connected, near_copies
from cnnspec.data.similarity.thumbnails import thumbnails
from cnnspec.errors import DataError
from tests.data.files import loaded, noise, said

UNSEEN = "score is not on unseen data"


def photos(count):
    return np.stack([Image.fromarray(noise(n, (9, 9, 3))).resize((32, 32), 3) for n in range(count)])


def noisy(rows, seed=0):
    return (rows + np.random.default_rng(seed).normal(0, 3, rows.shape)).clip(0, 255).astype("uint8")


def bars(count):
    """Upright in class 0 and level in class 1, at each of ten places in turn."""
    labels, rows = np.arange(count) % 2, np.zeros((count, 16, 16), "uint8")
    for index, picture in enumerate(rows):
        (picture if labels[index] else picture.T)[3 + index // 2 % 10 :][:2] = 255
    return rows, labels


@pytest.mark.parametrize("each", [70, 200])
def test_the_frames_of_a_photo_stay_on_one_side(each):
    owners = np.arange(16).repeat(each)
    dataset = loaded((noisy(photos(16)[owners]), owners % 2))
    sides = [set(owners[split.positions]) for split in (dataset.train, dataset.validation, dataset.test)]
    assert all(sides) and sum(map(len, sides)) == 16


@pytest.mark.parametrize("form", ["pictures", "signals"])
def test_large_and_small_groups_and_lone_samples_are_told_apart(form):
    owners = np.arange(60).repeat([160, 150, 130, 90, 70, 45] + [5] * 14 + [1] * 40)
    rows = noisy((photos(60) if form == "pictures" else noise(0, (60, 100, 2)))[owners])
    if form == "pictures":
        rows[::2] = rows[::2, :, ::-1]
    found = connected(len(rows), near_copies(thumbnails(rows), rows.ndim - 1))
    assert np.array_equal(found, np.searchsorted(owners, owners))


def test_a_turned_bar_of_another_class_is_no_copy_but_a_turned_photo_is():
    rows, labels = bars(20)
    train = loaded(((rows, labels), (rows[:1], labels[:1])), validation=0).train
    assert 0 not in train.positions and (train.strata == 1).sum() == 10
    rows = photos(20)
    train = loaded(((rows, labels), (np.rot90(rows[:1], axes=(1, 2)), labels[1:2])), validation=0).train
    assert train.positions.tolist() == list(range(1, 20))


@pytest.mark.parametrize("kind", ["colours", "bars"])
def test_plain_pictures_that_the_test_split_shares_are_trained_on_with_a_note(kind):
    rows, labels = bars(60)
    if kind == "colours":
        rows = np.eye(3, dtype="uint8")[labels, None, None] * np.full((16, 16, 1), 200, "uint8")
    dataset = loaded(((rows, labels), (rows[:10], labels[:10])), validation=0)
    assert len(dataset.train) == 60 and UNSEEN in said(dataset)


def test_only_a_class_of_one_look_keeps_its_shared_photos():
    rows, labels = photos(20), np.arange(20) // 10
    with pytest.raises(DataError, match="no score would be honest"):
        loaded(((rows, labels), (rows[:18], labels[:18])))
    rows[:10] = rows[0]
    dataset = loaded(((rows, labels), (rows[:18], labels[:18])), validation=0)
    assert dataset.train.positions.tolist() == [*range(10), 18, 19]
    assert UNSEEN in said(dataset) and "Left out 8 train samples" in said(dataset)


def test_group_none_leaves_nothing_out():
    rows, labels = photos(20), np.arange(20) % 2
    dataset = loaded(((rows, labels), (rows[:4], labels[:4])), validation=0, group="none")
    assert len(dataset.train) == 20 and UNSEEN in said(dataset)
