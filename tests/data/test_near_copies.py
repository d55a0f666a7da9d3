import io

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter

from cnnspec.data.similarity.marks import MARK_BYTES, marks, recognised
from cnnspec.data.similarity.near_copies import connected, near_copies
from cnnspec.data.similarity.thumbnails import THUMBNAIL_BYTES, thumbnails

pytestmark = pytest.mark.filterwarnings("error")


def scenes(count, seed=0):
    """Pictures with shapes at several sizes, as photos have."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        layers = [Image.fromarray(random.integers(256, size=(n, n, 3), dtype="uint8")) for n in (3, 6, 12)]
        mixed = np.mean([layer.resize((64, 48), Image.BICUBIC) for layer in layers], 0)
        yield Image.fromarray(mixed.astype("uint8"))


def resaved(picture, quality):
    picture.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def small(pictures):
    return np.concatenate([thumbnails(np.atleast_3d(picture)[None]) for picture in pictures])


def groups(rows):
    return connected(len(rows), near_copies(thumbnails(rows), rows.ndim - 1))


COPIES = {
    "resaved": lambda picture: resaved(picture, 50),
    "resized": lambda picture: picture.resize((150, 150)),
    "grey": lambda picture: picture.convert("L"),
    "mirrored": lambda picture: picture.transpose(Image.FLIP_LEFT_RIGHT),
    "turned": lambda picture: picture.transpose(Image.ROTATE_90),
    "darkened": lambda picture: ImageEnhance.Brightness(picture).enhance(0.6),
    "blurred": lambda picture: picture.filter(ImageFilter.GaussianBlur(1.5)),
    "shifted": lambda picture: picture.rotate(0, translate=(6, -4)),
    "cropped": lambda picture: picture.crop((10, 2, 62, 41)),
    "rotated": lambda picture: picture.rotate(15, Image.BILINEAR),
    "mixed": lambda picture: resaved(
        picture.rotate(-10).crop((0, 4, 58, 48)).transpose(Image.ROTATE_270), 70
    ),
}


@pytest.fixture(scope="module")
def augmented():
    return small(copy(picture) for picture in scenes(20) for copy in COPIES.values())


def test_every_kind_of_copy_joins_its_own_picture_and_no_other(augmented):
    found = connected(len(augmented), near_copies(augmented, 3))
    assert found.tolist() == (np.arange(len(found)) // len(COPIES) * len(COPIES)).tolist()


def test_a_few_copies_are_found_among_many_pictures():
    pictures = list(scenes(1200))
    pictures += [copy(picture) for copy, picture in zip(COPIES.values(), pictures, strict=False)]
    found = connected(len(pictures), near_copies(small(pictures), 3))
    assert found.tolist() == [*range(1200), *range(len(COPIES))]


def test_pairs_do_not_depend_on_the_order(augmented):
    order = np.random.default_rng(0).permutation(len(augmented))
    assert np.array_equal(order[near_copies(augmented[order], 3)], near_copies(augmented, 3))


@pytest.mark.parametrize("shape", [(16, 16, 3), (200, 2), (3000, 1), (12, 12, 12, 1), (64,)])
@pytest.mark.parametrize(("count", "each"), [(40, 5), (6, 50)])
def test_noisy_copies_of_noise(shape, count, each):
    random = np.random.default_rng(0)
    rows = random.integers(256, size=(count, *shape)).repeat(each, 0)
    assert np.array_equal(
        groups(rows + random.integers(9, size=rows.shape)), np.arange(len(rows)) // each * each
    )


@pytest.mark.parametrize(("shape", "noise"), [((8, 8, 1), 100), ((32, 32, 3), 15), ((64, 1), 15)])
def test_a_class_that_is_one_pattern_stays_apart(shape, noise):
    random = np.random.default_rng(0)
    rows = random.integers(156, size=(3, *shape)).repeat(80, 0)
    rows += random.integers(noise, size=rows.shape)
    assert np.array_equal(groups(rows), np.arange(240))
    assert recognised(marks(thumbnails(rows[::2])), thumbnails(rows[1::2])).mean() < 0.01


def test_a_wave_at_every_phase_does_not_chain():
    phases = np.arange(64) * 0.3 + np.linspace(0, 6.2, 200)[:, None]
    assert np.bincount(groups(np.sin(phases)[..., None])).max() <= 25


def test_a_shared_missing_value_code_makes_no_copies():
    rows = np.random.default_rng(0).normal(size=(200, 64, 1))
    rows[::20, 3] = -99999
    assert np.array_equal(groups(rows), np.arange(200))


def test_thousands_of_identical_samples_are_one_group_but_flat_ones_stay_alone():
    rows = np.zeros((3000, 8, 8, 3), "uint8") + np.arange(3000, dtype="int64").reshape(-1, 1, 1, 1) % 200
    rows[1000:] = np.random.default_rng(0).integers(256, size=(8, 8, 3))
    assert groups(rows).tolist() == [*range(1000), *[1000] * 2000]
    assert not recognised(marks(thumbnails(rows[:9])), thumbnails(rows[:9])).any()


@pytest.mark.parametrize("shape", [(9, 9, 2), (1, 40, 1), (40, 1), (2, 2000), (2, 3, 4, 2), (2,)])
@pytest.mark.parametrize("count", [0, 1, 2, 3])
def test_tiny_sets(shape, count):
    rows = np.random.default_rng(0).random((count, *shape))
    assert groups(rows).tolist() == list(range(count))


@pytest.mark.parametrize("shape", [(28, 28, 1), (32, 32, 3), (70, 45, 4), (100, 3), (9, 20, 20, 2), (50,)])
def test_a_thumbnail_depends_on_its_sample_alone_and_not_on_its_scale(shape):
    rows = np.random.default_rng(0).integers(256, size=(20, *shape), dtype="uint8")
    plain = thumbnails(rows)
    assert plain.shape == (20, THUMBNAIL_BYTES)
    assert np.array_equal(thumbnails(rows[3:4]), plain[3:4])
    for same in (rows / 255, rows.astype("uint16") * 257, rows * np.float32(1e-20), rows + 1e9):
        assert np.abs(thumbnails(same).astype(int) - plain).max() <= 1
        assert recognised(marks(plain[:10]), thumbnails(same)).tolist() == [True] * 10 + [False] * 10


def test_values_that_are_not_finite_count_as_the_lowest():
    rows = np.random.default_rng(0).random((2, 8, 8, 1)) + 1
    rows[:, 0, :2, 0], rows[1] = 0, 0
    holed = rows.copy()
    holed[0, 0, 0], holed[1] = np.inf, np.nan
    assert np.array_equal(thumbnails(holed), thumbnails(rows))


def test_training_pictures_are_recognised_in_other_encodings():
    known, others = list(scenes(100)), list(scenes(100, seed=1))
    stored = marks(small(known))
    assert stored.shape == (100, MARK_BYTES)
    assert recognised(stored, small(resaved(picture, 75) for picture in known)).all()
    assert recognised(stored, small(picture.resize((40, 30)) for picture in known)).all()
    assert not recognised(stored, small(others)).any()
    assert not recognised(stored[:0], small(known)).any()


def test_marks_stay_as_model_files_hold_them():
    rows = (np.arange(40 * 40 * 3) ** 2 % 251).reshape(1, 40, 40, 3)
    stored = bytes.fromhex("2ff70d3299ddaf47f7ad799ed08fdf667d093be19d16bf2ddca2fe8eb034dbe6")
    assert recognised(np.frombuffer(stored, "uint8")[None], thumbnails(rows)).all()


def test_a_group_is_numbered_by_its_lowest_index():
    assert connected(6, np.array([[4, 2], [5, 4], [1, 3], [0, 0]])).tolist() == [0, 1, 2, 1, 2, 2]
    chain = np.random.default_rng(0).permutation(100_000)
    assert not connected(len(chain), np.stack([chain[:-1], chain[1:]], 1)).any()
