import gzip
import struct

import numpy as np
import pytest

from cnnspec.data import storage as rows
from cnnspec.data.info import survey
from cnnspec.data.readers.named import CLASS_NAMES, data_folder
from cnnspec.errors import DataError
from cnnspec.tasks.classification.labels import classes_of
from tests.data.files import loaded, noise, pairs, said

X = noise(0, (30, 8, 8, 3))
Y = np.arange(30) % 3


def expected(x=X, names="012"):
    return sorted((names[label], row.ravel().tolist()) for label, row in zip(Y, x, strict=True))


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (Y + 1, "123"),
        (Y * 5, ["0", "5", "10"]),
        (Y[:, None].astype(float), "012"),
        (np.eye(3)[Y], "012"),
        (np.array(list("abc"))[Y], "abc"),
        (np.array(list("abc"), object)[Y], "abc"),
        (np.array([b"a", b"b", b"c"])[Y], "abc"),
    ],
)
def test_labels_are_reported_as_written(labels, names):
    dataset = loaded((X, labels))
    assert dataset.classes == tuple(names) and pairs(dataset) == expected(names=names)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "keys",
    [
        "x_train y_train x_val y_val x_test y_test",
        "train_images train_labels val_images val_labels test_images test_labels",
        "trainX trainY validX validY testX testY",
    ],
)
def test_npz_keys(tmp_path, save, keys):
    arrays = (X[:20], Y[:20], np.asfortranarray(X[20:26]), Y[20:26], X[26:], Y[26:])
    save(tmp_path / "a.npz", **dict(zip(keys.split(), arrays, strict=True)))
    dataset = loaded(tmp_path / "a.npz")
    assert (len(dataset.train), len(dataset.validation), len(dataset.test)) == (20, 6, 4)
    assert pairs(dataset) == expected()


def test_a_folder_of_npy_files(tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", Y)
    assert pairs(loaded(tmp_path)) == expected()


@pytest.mark.parametrize(
    ("x", "scale", "dtype"),
    [
        (X, 1 / 255, np.uint8),
        (X.astype(float), 1 / 255, np.uint8),
        (X * 0.999, 1 / 255, np.float32),
        (X / 255, 1, np.float32),
        (X > 127, 1, np.uint8),
        (X.astype(np.uint16) * 257, 1 / 65535, np.float32),
        (X / 64 - 2, 1, np.float32),
    ],
)
def test_values_are_scaled_once(x, scale, dtype):
    dataset = loaded((x, Y))
    assert (dataset.value_scale, dataset.train.take([0]).dtype) == (scale, dtype)
    assert pairs(dataset) == expected(x.astype(dtype))


def test_a_test_split_on_the_other_scale_is_brought_to_the_training_one():
    dataset = loaded(((X[:20] / 255, Y[:20]), (X[20:], Y[20:])))
    assert np.allclose(dataset.test.take(range(10)), X[20:] / 255) and "scaled to 0 to 1" in said(dataset)


@pytest.mark.parametrize(
    ("raw", "natural"),
    [
        ((28, 28), (28, 28, 1)),
        ((3, 8, 9), (8, 9, 3)),
        ((1, 8, 8), (8, 8, 1)),
        ((12, 12, 12), (12, 12, 12, 1)),
        ((1, 6, 6, 6), (6, 6, 6, 1)),
        ((32, 32, 6), (32, 32, 6)),
        ((200, 4), (200, 4)),
        ((784,), (784,)),
    ],
)
def test_natural_shapes(raw, natural):
    assert loaded((noise(1, (30, *raw)), Y)).train.take([0]).shape == (1, *natural)


@pytest.mark.parametrize("shape", [(8, 8, 3), (192,)])
def test_channels_first_is_transposed_not_reshaped(shape):
    assert pairs(loaded((X.transpose(0, 3, 1, 2), Y), shape)) == expected()


@pytest.mark.parametrize(
    ("raw", "shape"),
    [((64,), (8, 8, 1)), ((64,), (12, 12, 3)), ((50,), (50, 1)), ((8, 8), (8, 8)), ((6, 6, 6), (8, 8, 8, 1))],
)
def test_the_input_settles_the_shape(raw, shape):
    assert loaded((noise(1, (30, *raw)), Y), shape).train.take([0, 1]).shape == (2, *shape)


@pytest.mark.parametrize(
    ("raw", "shape"), [((8, 8), (100,)), ((200, 4), (100, 4)), ((32, 32, 6), (32, 32, 3))]
)
def test_what_cannot_be_fitted_is_refused(raw, shape):
    with pytest.raises(DataError, match="cannot be fitted"):
        loaded((noise(1, (30, *raw)), Y), shape)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X, "y": np.where(Y == 2, np.nan, Y / 2)}, r"y\[2\] is NaN"),
        ({"x": X, "y": Y[1:]}, "30 samples but `y` has 29"),
        ({"x": X, "y": Y * 0}, "only one class"),
        ({"x": X.astype(object), "y": Y}, "never unpickled"),
        ({"x": X, "y": Y.astype(object)}, "never unpickled"),
        (
            {"x": np.where(Y[:, None] == 2, np.nan, np.ones((30, 4))), "y": Y},
            r"x\[2\] has a value that is NaN",
        ),
        ({"a": X, "b": Y}, "use the keys"),
        ({"x": X}, "no labelled samples"),
    ],
)
def test_unusable_arrays_are_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(DataError, match=message):
        loaded(tmp_path / "a.npz")


def test_a_damaged_npz_is_refused(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, y=Y)
    content = (tmp_path / "a.npz").read_bytes()
    for damaged in (content[:3000], content[:5000] + b"changed" + content[5007:]):
        (tmp_path / "a.npz").write_bytes(damaged)
        with pytest.raises(DataError, match="damaged"):
            loaded(tmp_path / "a.npz")


def test_arrays_are_not_copied_and_large_ones_stream(monkeypatch):
    assert loaded((X, Y)).train.stored.rows is X
    in_memory = loaded((X, Y), (5, 5, 1))
    monkeypatch.setattr(rows, "MEMORY_BYTES", 100)
    streamed = loaded((X, Y), (5, 5, 1))
    assert isinstance(streamed.train.stored.rows, rows.FileRows) and pairs(streamed) == pairs(in_memory)


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype("u1").tobytes()


@pytest.mark.parametrize(
    ("name", "pack"),
    [("{}.idx{}-ubyte", bytes), ("{}-idx{}-ubyte.gz", gzip.compress), ("{}-idx{}-ubyte.gz", bytes)],
)
def test_idx_files(tmp_path, name, pack):
    for split, part in (("train", slice(20)), ("t10k", slice(20, 30))):
        (tmp_path / name.format(f"{split}-images", 3)).write_bytes(pack(idx(X[part, :, :, 0])))
        (tmp_path / name.format(f"{split}-labels", 1)).write_bytes(pack(idx(Y[part])))
    assert pairs(loaded(tmp_path)) == expected(X[..., 0]) and len(loaded(tmp_path).test) == 10
    assert survey(tmp_path / name.format("train-images", 3)).counts == {"train": 20}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<!DOCTYPE html>", "HTML page"),
        (gzip.compress(idx(X))[:900], "cut short"),
        (idx(X)[:900], "ends before"),
    ],
    ids=["html", "cut gzip", "cut"],
)
def test_a_failed_idx_download_is_named(tmp_path, content, message):
    (tmp_path / "images-idx3-ubyte.gz").write_bytes(content)
    (tmp_path / "labels-idx1-ubyte").write_bytes(idx(Y))
    with pytest.raises(DataError, match=message):
        loaded(tmp_path)


def test_digits_needs_no_download():
    dataset = loaded("digits")
    assert (dataset.shape, dataset.value_scale, len(pairs(dataset))) == ((8, 8, 1), 1 / 16, 1797)


def test_a_named_set_is_downloaded_once_and_has_class_names():
    calls = []

    def download(name, path):
        calls.append(name)
        np.savez(path, x_train=X, y_train=Y[:, None], x_test=X[:3], y_test=Y[:3, None])

    found = [survey("cifar100", download=download) for _ in range(2)][-1]
    assert calls == ["cifar100"]
    assert classes_of(found)[::33] == ("apple", "forest", "raccoon", "worm")
    assert list(CLASS_NAMES["cifar100"]) == sorted(set(classes_of(found))) and len(classes_of(found)) == 100


def test_a_set_that_cannot_be_had_says_where_to_put_it():
    def offline(name, path):
        raise Exception("URL fetch failure")

    for download in (None, offline):
        with pytest.raises(DataError, match=f"Put it at {data_folder() / 'mnist.npz'}"):
            survey("mnist", download=download)
    with pytest.raises(DataError, match="did you mean `cifar10`"):
        survey("cifr10")
