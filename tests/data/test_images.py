import os

import numpy as np
import pytest
from PIL import Image, ImageOps

from cnnspec.data.images import reading as images
from cnnspec.data.images.reading import read_image
from cnnspec.data.info import survey
from cnnspec.data.resize import fit_rows
from cnnspec.errors import DataError
from tests.data.files import contents, loaded, noise, write_folders, write_image

SCENE = np.zeros((16, 32, 3), np.uint8)
SCENE[:, :16], SCENE[:8, 16:] = (204, 51, 51), (51, 51, 204)


def shown(path, shape=SCENE.shape, fit="stretch"):
    return read_image(path, shape, fit).pixels.astype(int)


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("TIFF", "RGB"), ("WEBP", "RGB"), ("PPM", "RGB"), ("GIF", "P"), ("BMP", "RGB"), ("PNG", "P"),
     ("PNG", "RGBA"), ("JPEG", "CMYK"), ("TIFF", "CMYK")],
)  # fmt: skip
def test_every_format_gives_the_picture(tmp_path, kind, mode):
    Image.fromarray(SCENE).convert(mode).save(
        tmp_path / "a.jpg", kind, **{"WEBP": {"lossless": True}}.get(kind, {})
    )
    assert np.abs(shown(tmp_path / "a.jpg") - SCENE).mean() < 1


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_all_kept(tmp_path, kind):
    grey = noise(0, (6, 6)).astype(np.uint16) * 251
    Image.fromarray(grey).save(tmp_path / "a", kind)
    assert (shown(tmp_path / "a", (6, 6, 1))[..., 0] == grey).all()


def test_what_is_transparent_is_white(tmp_path):
    Image.new("RGBA", (4, 4), (255, 0, 0, 0)).save(tmp_path / "a.png")
    Image.new("P", (4, 4)).save(tmp_path / "b.gif", transparency=0)
    assert (shown(tmp_path / "a.png") == 255).all() and (shown(tmp_path / "b.gif") == 255).all()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_exif_rotation_is_applied(tmp_path, kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(SCENE)).save(tmp_path / "a", kind, exif=exif)
    assert read_image(tmp_path / "a", SCENE.shape, "pad").size == SCENE.shape
    assert np.abs(shown(tmp_path / "a", fit="pad") - SCENE).mean() < 8


def test_a_large_jpeg_decoded_small_is_the_same_picture(tmp_path):
    photo = Image.fromarray(noise(1, (6, 8, 3))).resize((800, 600), Image.Resampling.BICUBIC)
    photo.save(tmp_path / "a.jpg", quality=95)
    plain = np.asarray(Image.open(tmp_path / "a.jpg").resize((48, 48), Image.Resampling.BILINEAR))
    quick = read_image(tmp_path / "a.jpg", (48, 48, 3), "stretch", "training")
    assert quick.reduced and np.abs(quick.pixels.astype(int) - plain).mean() < 1.5
    assert (shown(tmp_path / "a.jpg", (48, 48, 3)) == plain).all()


def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path):
    for side in (11_000, 60_000):
        (tmp_path / "a.pgm").write_bytes(b"P5 %d %d 255\n" % (side, side))
        files = images.ImageFiles(tmp_path, ["a.pgm"])
        (reason,) = images.read_images(files, [0], (8, 8, 1), "stretch")
        assert "limit of 120,000,000 pixels" in reason


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("size", [(32, 32), (5, 9), (20, 7)])
def test_a_batch_is_resized_as_pillow_resizes_one_image(channels, size):
    batch = noise(2, (3, 12, 20, channels))
    stretched, cropped = (fit_rows(batch, (*size, channels), fit) for fit in ("stretch", "crop"))
    for index, pixels in enumerate(batch):
        image = Image.fromarray(pixels.squeeze())
        assert (stretched[index].squeeze() == image.resize(size[::-1], Image.Resampling.BILINEAR)).all()
        assert (cropped[index].squeeze() == ImageOps.fit(image, size[::-1], Image.Resampling.BILINEAR)).all()


def test_pad_keeps_the_proportions():
    padded = fit_rows(np.full((1, 10, 20, 1), 200, np.uint8), (8, 8, 3), "pad")[0]
    assert (padded[2:6] == 200).all() and not padded[:2].any() and not padded[6:].any()


@pytest.mark.parametrize("fit", ["stretch", "pad", "crop"])
@pytest.mark.parametrize("shape", [(5, 12, 1), (9, 9, 3), (64,)])
def test_files_and_arrays_give_the_same_input(tmp_path, fit, shape):
    x = noise(3, (4, 8, 8, 3))
    for index, pixels in enumerate(x):
        write_image(tmp_path / str(index // 2) / f"{index}.png", pixels)
    from_files, from_arrays = loaded(tmp_path, shape, fit=fit), loaded((x, [0, 0, 1, 1]), shape, fit=fit)
    assert (from_files.train.take(range(4)) == from_arrays.train.take(range(4))).all()


def test_the_natural_shape_of_a_folder(tmp_path):
    assert survey(write_folders(tmp_path / "small", "a b")).shape == (8, 8, 3)
    for index, size in enumerate([(300, 400), (500, 200)]):
        write_image(tmp_path / "photos" / str(index) / "a.png", np.zeros(size, np.uint8))
    assert survey(tmp_path / "photos").shape == (128, 128, 1)


def test_the_cache_decodes_only_what_changed(tmp_path):
    def decoded():
        steps = [0]
        dataset = loaded(tmp_path, progress=lambda label, done, total: steps.append(total))
        return steps[-1], dataset

    write_folders(tmp_path, "cat dog")
    (tmp_path / "cat/broken.png").write_bytes(b"?")
    changed = tmp_path / "cat/0.png"
    Image.fromarray(noise("old")).save(changed, "BMP")
    (first, before), (second, again) = decoded(), decoded()
    assert (first, second) == (9, 0) and "broken.png" in " ".join(again.notes)

    status = changed.stat()
    Image.fromarray(noise("new")).save(changed, "BMP")
    os.utime(changed, ns=(status.st_atime_ns, status.st_mtime_ns))
    (tmp_path / "cat/broken.png").unlink()
    write_image(tmp_path / "dog/new.png")
    third, after = decoded()
    assert third == 2
    for name, (_, pixels) in contents(after).items():
        assert (pixels == np.asarray(Image.open(tmp_path / name))).all()
    assert (contents(before)["cat/0.png"][1] == noise("old")).all()


def test_a_cache_that_cannot_be_written_names_the_setting(tmp_path, monkeypatch):
    write_folders(tmp_path, "cat dog")
    monkeypatch.setenv("CNNSPEC_CACHE", str(tmp_path / "cat/0.png/cache"))
    with pytest.raises(DataError, match="CNNSPEC_CACHE"):
        loaded(tmp_path)
