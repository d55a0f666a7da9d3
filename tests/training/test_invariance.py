from dataclasses import replace

import numpy as np
import pytest

from cnnspec.compiler.settings.values import Augment
from cnnspec.data.dataset import Split
from cnnspec.training.recipe.invariance import safe_augment
from cnnspec.training.recipe.probe import separation
from tests.training import picture_sets as sets

BOTH = Augment(flip="horizontal", shift=2)


def made(maker):
    random = np.random.default_rng(1)
    return maker(random, sets.clouds(random))


def choice(x, y, shift=2):
    return safe_augment(sets.split_of((x, y), x.shape[1:]), shift)


@pytest.mark.parametrize("name", sets.HARMFUL)
def test_no_change_that_alters_the_class(name):
    maker, harmful = sets.HARMFUL[name]
    x, y = made(maker)
    chosen = choice(x, y, round(x.shape[1] / 16))
    assert not [change for change in harmful.split() if getattr(chosen, change)]


def test_symmetric_shapes_at_random_places_get_both():
    assert choice(*made(sets.shapes)) == BOTH


def test_each_change_is_judged_alone():
    assert choice(*made(sets.chirps)) == Augment(shift=2)
    assert choice(*made(sets.bands)) == Augment()
    assert choice(*made(sets.shapes), shift=0) == Augment(flip="horizontal")


def test_handed_glyphs_are_not_flipped_though_no_two_are_twins():
    random = np.random.default_rng(0)
    x, y = sets.stamped(random, sets.noise(random, 300, 32), [sets.B, sets.ARROW, sets.RING], zoom=2)
    assert choice(x, y) == Augment(shift=2)


@pytest.mark.parametrize("twins", [False, True])
def test_two_twins_are_found_among_sixty_classes(twins):
    random = np.random.default_rng(0)
    halves = random.random((60, 7, 4)) > 0.5
    signs = list(np.concatenate([halves, halves[..., -2::-1]], axis=2))
    if twins:
        signs[-2:] = sets.B, sets.B[:, ::-1]
    x, y = sets.stamped(random, sets.noise(random, 3000, 32), signs, zoom=2)
    assert choice(x, y).flip == (None if twins else "horizontal")


@pytest.mark.parametrize(
    "recode",
    [
        sets.as_bytes,
        lambda x: x * 1e-25,
        lambda x: x * 50 - 1e5,
        lambda x: x.repeat(7, axis=3),
        lambda x: x.repeat(3, axis=2)[:, :, 1:-1],
    ],
    ids=["bytes", "tiny units", "large offset", "seven channels", "wide"],
)
def test_the_encoding_does_not_matter(recode):
    x, y = made(sets.shapes)
    assert choice(recode(x), y) == BOTH


def test_neither_order_nor_subsample_matters(monkeypatch):
    random = np.random.default_rng(0)
    train = sets.split_of(sets.stamped(random, sets.noise(random, 1000, 32), sets.SYMMETRIC[:2]))
    rekeyed = replace(train, stored=replace(train.stored, keys=random.permutation(train.stored.keys)))
    assert safe_augment(rekeyed, 2) == BOTH

    read, take = [], Split.take
    monkeypatch.setattr(Split, "take", lambda self, at: read.extend(self.keys[at]) or take(self, at))
    assert safe_augment(train, 2) == safe_augment(train.subset(random.permutation(1000)), 2) == BOTH
    assert read[:600] == read[600:]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x, y: (x, np.roll(y, 1)),
        lambda x, y: (x * 0, y),
        lambda x, y: (x[:20], y[:20]),
        lambda x, y: (x, np.arange(len(y)) // 2),
        lambda x, y: (x[:, :4, :4], y),
    ],
    ids=["random labels", "blank", "twenty samples", "two of each class", "tiny pictures"],
)
def test_no_evidence_means_no_change(spoil):
    assert choice(*spoil(*made(sets.shapes))) == Augment()


def test_the_probe_scores_each_pair_of_classes_on_held_out_samples():
    labels = np.arange(600) // 200
    features = np.random.default_rng(0).normal(size=(600, 1000)).astype(np.float32)
    features[labels == 2, 7] += 8
    areas = separation(features, labels)
    assert areas == pytest.approx(areas.T)
    assert areas[0, 1] == pytest.approx(0.5, abs=0.1)
    assert areas[:2, 2].min() > 0.99


def test_copies_count_once():
    x, y = made(sets.shapes)
    assert choice(x.repeat(5, axis=0), y.repeat(5)) == BOTH
    assert choice(x[:12].repeat(50, axis=0), y[:12].repeat(50)) == Augment()
