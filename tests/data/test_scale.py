"""The scale is settled once, and a sample's values depend on nothing but the sample."""

import struct
import zlib

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from cnnspec.data.encoding.profile import Profile, statistics
from cnnspec.data.storage import cache_folder
from cnnspec.errors import DataError
from cnnspec.inference.inputs import gather
from tests.data.files import contents, loaded, noise, said, write_folders

X, Y = noise(0, (12, 8, 8)), np.arange(12) % 2
TRAINED_ON = {
    "bytes": X,
    "fractions": X / 255,
    "digits": X // 15 % 17,
    "12 bits": X.astype(np.uint16) * 16,
    "loud and quiet": X / 255 * np.where(Y, 200, 0.9)[:, None, None],
    "bright floats": X * 0.999,
}


def fed(trained_on, given, value_range=None, shape=None):
    """What the model gets."""
    encoding = loaded((TRAINED_ON[trained_on], Y), shape).encoding
    with gather(given, encoding, None, value_range).chunks(None) as chunks:
        return np.concatenate(list(chunks))[..., 0]


def save_png16(path, pixels):
    def chunk(kind, content):
        return (
            struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
        )

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 16, 2, 0, 0, 0)
    parts = chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(parts))


@pytest.mark.parametrize(
    ("trained_on", "sample", "factor"),
    [
        ("bytes", X[0] // 10, 1),
        ("bytes", np.float32(X[0] / 255), 255),
        ("bytes", np.float32(X[0] / 252), 255),
        ("bytes", np.float32(X[0] > 99), 255),
        ("bytes", X[0].astype(np.uint16) * 257, 1 / 257),
        ("bytes", X[0].astype(np.uint16), 1),
        ("fractions", X[0] // 10, 1 / 255),
        ("fractions", np.float32(X[0]), 1 / 255),
        ("digits", X[0] // 16, 1),
        ("digits", X[0], 16 / 255),
        ("12 bits", X[0].astype(np.uint16) // 9, 1),
        ("12 bits", X[0].astype(np.uint16) * 200, 1),
        ("12 bits", X[0], 4095 / 255),
        ("loud and quiet", np.float32(X[0] / 300), 1),
    ],
)
def test_a_path_an_image_and_an_array_agree(tmp_path, trained_on, sample, factor):
    Image.fromarray(sample).save(path := tmp_path / "a.tif")
    as_array, *others = (fed(trained_on, each) for each in (sample, path, Image.open(path)))
    assert as_array[0] == pytest.approx(sample * float(factor), rel=1e-6)
    assert all((each == as_array).all() for each in others)


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_large_photo_is_the_same_in_every_form(tmp_path, name):
    mode = 4 if name.endswith("png") else 3
    Image.fromarray(noise(1, (9, 12, mode))).resize((400, 300)).save(path := tmp_path / name)
    forms = (path, Image.open(path), np.asarray(Image.open(path)))
    first, *others = (fed("bytes", each, shape=(20, 20, 3)) for each in forms)
    assert all((each == first).all() for each in others)


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(list(TRAINED_ON)),
    st.lists(st.sampled_from([0, 0.003, 1 / 255, 0.05, 0.5, 1, 16, 257]), min_size=2, max_size=3),
    st.sampled_from(["float32", "uint16", "uint8"]),
)
def test_company_changes_no_sample(trained_on, gains, dtype):
    batch = (X[: len(gains)] * np.array(gains)[:, None, None]).clip(max=255 if dtype == "uint8" else None)
    try:
        together = fed(trained_on, batch.astype(dtype), shape=(5, 5, 1))
    except DataError as refusal:
        assert "--value-range" in str(refusal)
        return
    for sample, expected in zip(batch.astype(dtype), together, strict=True):
        assert (fed(trained_on, sample, shape=(5, 5, 1))[0] == expected).all()


@pytest.mark.parametrize(
    ("trained_on", "given", "white"),
    [
        ("bytes", X[0].astype(np.uint16) * 16, 4095),
        ("bytes", X[0] / 127.5 - 1, 1),
        ("fractions", X[0] / 25.5, 10),
        ("bright floats", X[0] / 255, 1),
        ("bytes", np.stack([X[0] / 255, X[1] * 1.0]), 255),
    ],
)
def test_an_unclear_scale_is_refused_until_it_is_stated(trained_on, given, white):
    with pytest.raises(DataError, match=r"not clear.*--value-range"):
        fed(trained_on, given)
    peak = 1 if trained_on == "fractions" else 255
    assert fed(trained_on, given, white).ravel() == pytest.approx(given.ravel() * (peak / white), rel=1e-5)


@pytest.mark.parametrize(
    ("high", "dtype", "channels", "save", "peak"),
    [
        (120, np.uint16, (), lambda p, a: Image.fromarray(a).save(p, "PNG"), 255),
        (1000, np.uint16, (), tifffile.imwrite, 1023),
        (4000, np.uint16, (3,), save_png16, 4095),
        (4000, np.uint16, (3,), tifffile.imwrite, 4095),
        (4000, np.uint16, (3,), lambda p, a: tifffile.imwrite(p, a, compression="zlib", byteorder=">"), 4095),
        (
            4000,
            np.uint16,
            (3,),
            lambda p, a: tifffile.imwrite(p, np.moveaxis(a, 2, 0), photometric="rgb"),
            4095,
        ),
        (300, np.float32, (), tifffile.imwrite, 511),
        (1, np.float64, (), tifffile.imwrite, 1),
        (1, np.float32, (3,), lambda p, a: tifffile.imwrite(p, a, photometric="rgb"), 1),
        (-900, np.int16, (), tifffile.imwrite, None),
    ],
)
def test_deep_files_keep_their_values_on_one_scale(tmp_path, high, dtype, channels, save, peak):
    written = {}
    for index in range(6):
        name = f"{index % 2}/{index}.tif"
        written[name] = (noise(index, (8, 8, *channels)) / 255 * high / (1 + index % 2)).astype(dtype)
        (tmp_path / name).parent.mkdir(exist_ok=True)
        save(tmp_path / name, written[name])
    dataset = loaded(tmp_path)
    assert dataset.encoding.peak == peak and len(contents(dataset)) == 6
    for name, (_, values) in contents(dataset).items():
        assert (values.squeeze() == written[name].astype(np.float32)).all()
    assert loaded(tmp_path, value_range=65535).encoding.peak == 65535


def test_a_deep_file_among_8_bit_ones_is_brought_to_their_white(tmp_path):
    loaded(write_folders(tmp_path, "a b"))
    save_png16(tmp_path / "b/deep.png", noise(5).astype(np.uint16) * 257)
    dataset = loaded(tmp_path)
    assert contents(dataset)["b/deep.png"][1] == pytest.approx(noise(5), abs=1e-3)
    assert (contents(dataset)["a/0.png"][1] == noise(tmp_path / "a/0.png")).all()
    assert "0 to 65535 are scaled to 0 to 255" in said(dataset)


def test_a_signal_that_float32_would_lose_is_centred_as_it_is_read(tmp_path):
    signal = np.random.default_rng(0).normal(size=(12, 40))
    rows = np.c_[Y, signal + 1e9]
    header = ",".join(["label", *(f"t{n}" for n in range(40))])
    np.savetxt(tmp_path / "a.csv", rows, "%.4f", ",", header=header, comments="")
    for source in ((signal[..., None] + 1e9, Y), tmp_path / "a.csv"):
        dataset = loaded(source, (40, 1))
        first = next(values for name, (_, values) in contents(dataset).items() if name in ("x[0]", "a.csv:2"))
        assert first[:, 0] + (dataset.encoding.origin[0] - 1e9) == pytest.approx(signal[0], abs=1e-3)
        assert "is subtracted" in said(dataset)


def write_table(path, headings, order, rows=slice(None)):
    values = np.c_[Y, X.reshape(12, -1)[:, order]][rows]
    np.savetxt(path, values, "%d", ",", header=",".join(["label", *np.array(headings)[order]]), comments="")


@pytest.mark.parametrize("pattern", ["pixel{}", "{}", "Band {} (nm)"])
@pytest.mark.parametrize("scrambled", ["train", "test"])
def test_columns_match_by_heading(tmp_path, pattern, scrambled):
    headings = [pattern.format(n) for n in range(64)]
    for split, rows in (("train", slice(8)), ("test", slice(8, None))):
        order = np.argsort(headings) if split == scrambled else np.arange(64)
        write_table(tmp_path / f"{split}.csv", headings, order, rows)
    dataset = loaded(tmp_path, validation=0)
    assert (dataset.train.take(range(8))[..., 0] == X[:8]).all()
    assert (dataset.test.take(range(4))[..., 0] == X[8:]).all()
    with gather(tmp_path / "test.csv", dataset.encoding, None, None).chunks(None) as chunks:
        assert (next(chunks)[..., 0] == X[8:]).all()


def test_a_missing_column_is_named(tmp_path):
    headings = [f"p{n}" for n in range(64)]
    write_table(tmp_path / "train.csv", headings, np.arange(64), slice(8))
    write_table(tmp_path / "test.csv", [*headings[:-1], "weight1"], np.arange(64), slice(8, None))
    with pytest.raises(DataError, match="lacks the training data's columns p63"):
        loaded(tmp_path)


def test_inputs_unlike_the_training_data_get_a_note():
    dataset = loaded("digits")
    encoding, test = dataset.encoding, dataset.test.take(range(len(dataset.test)))
    profile = Profile.of(statistics(dataset.train.take(dataset.train.spread_indices()), encoding))

    def notes(given):
        inputs = gather(given, encoding, profile, None)
        with inputs.chunks(None) as chunks:
            list(chunks)
        return " ".join(inputs.notes)

    assert not notes(test)
    assert "unlike the training samples (like their inverse" in notes(16 - test)
    assert "too flat" in notes(np.full((8, 8), 4, np.uint8))


@pytest.mark.parametrize("place", [0, 0.3, 0.7, 0.9999])
def test_a_damaged_cache_is_rebuilt(tmp_path, place):
    before = contents(loaded(write_folders(tmp_path, "a b")))
    (path,) = cache_folder().glob("*.pixels")
    content = bytearray(path.read_bytes())
    content[int(place * len(content))] ^= 1
    path.write_bytes(content)
    after = contents(loaded(tmp_path))
    (path,) = cache_folder().glob("*.pixels")
    assert path.read_bytes() != content and all((after[name][1] == before[name][1]).all() for name in before)
