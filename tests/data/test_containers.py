"""Archives, Parquet, HEIC and TIFF give what plain files give; what is not read is called what it is."""

import json
import shutil
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import pillow_heif
import pyarrow
import pyarrow.parquet
import pytest
import tifffile
from PIL import Image

import cnnspec
from cnnspec.data.containers import unpacking
from cnnspec.data.images.reading import read_image
from cnnspec.data.info import survey
from cnnspec.data.stated import Stated
from cnnspec.errors import DataError
from tests.data.files import contents, loaded, noise, pairs, said, write_folders


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CNNSPEC_CACHE", str(folder := tmp_path / "cache"))
    return folder


def smooth(seed, side=32):
    return np.asarray(Image.fromarray(noise(seed, (3, 3, 3))).resize((side, side), Image.BICUBIC))


@pytest.mark.parametrize("form", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_gives_what_its_folder_gives(tmp_path, cache, form):
    folder = write_folders(tmp_path / "in" / "photos", "chêne pin")
    write_folders(tmp_path / "in" / "__MACOSX" / "photos", "pin")
    archive = shutil.make_archive(tmp_path / "out" / "photos", form, folder.parent)
    assert pairs(loaded(archive)) == pairs(loaded(folder))
    assert len(list((tmp_path / "out").iterdir())) == len(list(cache.glob("*.unpacked"))) == 1
    write_folders(folder, "elm")
    shutil.make_archive(tmp_path / "out" / "photos", form, folder.parent)
    assert loaded(archive).classes == ("chêne", "elm", "pin")


@pytest.mark.parametrize("name", ["../../out.png", "/tmp/out.png", "a\\..\\..\\..\\out.png", "C:/out.png"])
def test_nothing_is_written_outside_the_cache(tmp_path, cache, name):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("fine/0.png", b"x")
        archive.writestr(name, b"x")
    with pytest.raises(DataError, match="outside its folder"):
        survey(tmp_path / "a.zip")
    assert not list(tmp_path.rglob("*.png"))


def test_links_cut_files_and_sizes_past_the_limit_are_refused(tmp_path, cache, monkeypatch):
    with tarfile.open(tmp_path / "link.tar", "w") as archive:
        link = tarfile.TarInfo("cat")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(link)
    with zipfile.ZipFile(tmp_path / "large.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("cat/0.png", bytes(10**6))
    (tmp_path / "cut.zip").write_bytes((tmp_path / "large.zip").read_bytes()[:200])
    monkeypatch.setattr(unpacking, "ALWAYS_ALLOWED", 1000)
    for name, cause in {
        "link.tar": "a link",
        "large.zip": "more than the limit",
        "cut.zip": "cut short",
    }.items():
        with pytest.raises(DataError, match=f"{name} .*{cause}"):
            survey(tmp_path / name)
    assert not [path for path in cache.iterdir() if path.is_dir()]


def test_parquet_from_the_hub_gives_its_pictures_classes_and_splits(tmp_path, cache):
    folder = write_folders(tmp_path / "plain", "train/oak train/pine test/oak test/pine")
    features = {"image": {"_type": "Image"}, "label": {"names": ["pine", "oak"], "_type": "ClassLabel"}}
    (tmp_path / "hub/data").mkdir(parents=True)
    for split in ("train", "test"):
        for label, kind in enumerate(["pine", "oak"]):
            paths = sorted((folder / split / kind).iterdir())
            rows = [
                {"image": {"bytes": path.read_bytes(), "path": "../x.png"}, "label": label} for path in paths
            ]
            table = pyarrow.Table.from_pylist(
                rows, metadata={"huggingface": json.dumps({"info": {"features": features}})}
            )
            pyarrow.parquet.write_table(table, tmp_path / f"hub/data/{split}-0000{label}-of-00002.parquet")
    assert pairs(loaded(tmp_path / "hub")) == pairs(loaded(folder))
    assert survey(tmp_path / "hub").counts == {"train": 8, "test": 8}


@pytest.mark.parametrize("name", ["IMG_1.HEIC", "renamed.jpg"])
def test_heic_is_read_upright(tmp_path, name):
    image, exif = Image.fromarray(smooth(0, 64)[:, :48]), Image.Exif()
    exif[274] = 6
    pillow_heif.from_bytes("RGB", image.size, image.tobytes()).save(
        tmp_path / name, quality=-1, chroma=444, exif=exif.tobytes()
    )
    picture = read_image(tmp_path / name, (48, 64, 3), "stretch")
    assert np.abs(picture.pixels - np.rot90(np.asarray(image), -1).astype(int)).max() <= 3


@pytest.mark.parametrize("planes", ["contig", "separate"])
@pytest.mark.parametrize(
    ("bands", "kind"),
    [(2, "uint8"), (3, "float32"), (3, "int8"), (4, "uint8"), (5, "int16"), (13, "uint16"), (6, "float64")],
)
def test_a_tiff_keeps_every_band(tmp_path, bands, kind, planes):
    values = (noise(0, (9, 8, bands)).astype(int) - (0 if kind[0] == "u" else 128)).astype(kind)
    colours = 3 if bands in (3, 4) else 1
    tifffile.imwrite(
        tmp_path / "a.tif",
        values if planes == "contig" else values.transpose(2, 0, 1),
        photometric="rgb" if colours == 3 else "minisblack",
        planarconfig=planes,
        extrasamples=[0] * (bands - colours),
        metadata=None,
    )
    assert np.array_equal(read_image(tmp_path / "a.tif", values.shape, "stretch").pixels, values)


def test_a_folder_of_many_bands_keeps_one_scale_and_names_the_odd_file(tmp_path):
    for number in range(12):
        (path := tmp_path / "ab"[number % 2] / f"{number}.tif").parent.mkdir(exist_ok=True)
        values = noise(number, (8, 8, 13 if number else 5)).astype(np.uint16) * (1 + 9 * (number % 2))
        tifffile.imwrite(path, values, photometric="minisblack", planarconfig="contig")
    means = {
        (label, round(float(np.log10(values.mean()))))
        for label, values in contents(loaded(tmp_path)).values()
    }
    assert survey(tmp_path).shape == (8, 8, 13) and len(means) == 2
    assert "5 bands" in str(cnnspec.check("dense classes", data=tmp_path).data["unreadable"])


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_rows_of_colour_pixels_are_not_scrambled(tmp_path, order):
    pictures = np.stack([smooth(seed) for seed in range(12)])
    rows = pictures.transpose(0, *(axis + 1 for axis in order)).reshape(12, -1)
    head = ",".join([*(f"pixel_{i}" for i in range(3072)), "label"])
    np.savetxt(tmp_path / "train.csv", np.c_[rows, np.arange(12) % 2], "%d", ",", header=head, comments="")
    dataset = loaded(tmp_path / "train.csv")
    assert pairs(dataset) == pairs(loaded((pictures, np.arange(12) % 2)))
    assert ("plane of each colour" in said(dataset)) or order == (0, 1, 2)


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("scan", bytes(128) + b"DICM", "DICOM"),
        ("data_batch_1", b"\x80\x02}q\x01", "pickle.*--data cifar10"),
        ("data.h5", b"\x89HDF\r\n", "HDF5"),
        ("photos.rar", b"Rar!\x1a\x07", "RAR"),
        ("photos.zip", b"<!DOCTYPE html>", "HTML page"),
        ("train.parquet", b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
    ],
)
def test_a_sound_file_is_called_what_it_is(tmp_path, cache, name, content, kind):
    (folder := tmp_path / "in").mkdir()
    (folder / name).write_bytes(content)
    for source in (folder, folder / name):
        with pytest.raises(DataError, match=kind):
            survey(source, stated=Stated())
    reason = read_image((folder / name).rename(folder / "a.jpg"), (8, 8, 3), "stretch")
    assert kind.split(".")[0] in reason and "damaged" not in reason


def test_no_librarys_log_reaches_the_terminal(tmp_path):
    write_folders(tmp_path, "a b")
    for compression in ("tiff_lzw", "jpeg", "tiff_adobe_deflate"):
        Image.fromarray(noise(0, (64, 64, 3))).save(
            path := tmp_path / "a" / f"{compression}.tif", compression=compression
        )
        path.write_bytes(path.read_bytes()[:8] + b"\xff" * 900 + path.read_bytes()[908:])
    (tmp_path / "b/cut.tif").write_bytes(b"II*\0\x08\0\0\0\x09")
    (tmp_path / "b/cut.heic").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(64))
    code = "import cnnspec, sys; print(len(cnnspec.check('dense 2', data=sys.argv[1]).data['unreadable']))"
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr) == ("5\n", "")


def test_a_zip_of_many_bands_is_trained_on_predicted_and_explained(tmp_path, cache):
    for number in range(12):
        (path := tmp_path / "in" / "ab"[number % 2] / f"{number}.tif").parent.mkdir(
            parents=True, exist_ok=True
        )
        tifffile.imwrite(path, noise(number, (8, 8, 5)), photometric="minisblack", planarconfig="contig")
    archive = shutil.make_archive(tmp_path / "bands", "zip", tmp_path / "in")
    run = cnnspec.train("conv 2 3; gap; fc classes; epochs 1; lr 0.01", data=archive)
    of_archive = {each.path: each.confidence for each in cnnspec.predict(run, archive)}
    assert of_archive["b/11.tif"] == pytest.approx(cnnspec.predict(run, noise(11, (8, 8, 5)))[0].confidence)
    assert len(cnnspec.explain(run, path)) == 1
